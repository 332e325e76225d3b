"""Turns users' T-SQL into the typed tree, reporting each mistake with its line."""
