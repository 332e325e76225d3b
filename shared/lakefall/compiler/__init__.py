"""Reads users' SELECTs and expressions, and writes them for each engine. No I/O."""
