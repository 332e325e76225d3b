"""Turns a delivered file into its typed copy, or refuses it; and erases purged keys from it."""
