"""Starts a project, from sample files if there are any."""
