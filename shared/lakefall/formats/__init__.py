"""Turns a delivered file into its typed copy, or refuses it; and erases purged keys from it."""

from lakefall.formats.reading import read_file

__all__ = ["read_file"]
