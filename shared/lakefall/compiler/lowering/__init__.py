"""Writes the tree as an engine's SQL."""
