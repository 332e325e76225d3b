"""Intake: keeps a file in the lake with its typed copy, or refuses it whole."""
