"""Prepare: makes the warehouse's tables and procedures what the settings describe."""
