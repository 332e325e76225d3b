"""Reconcile: the ledger learns from the lake whatever it lacks."""
