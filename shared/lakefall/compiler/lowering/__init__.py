"""How each engine writes the operations of `models.tree`."""
