"""Turns users' T-SQL into the tree of `models.tree`, reporting each mistake with its line."""
