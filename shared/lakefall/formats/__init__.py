"""Turns a delivered file into its typed copy, or refuses it."""

from lakefall.formats.typed_copy import read_file

__all__ = ["read_file"]
