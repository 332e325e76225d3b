"""Checks on the rows of a table."""
