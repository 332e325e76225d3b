"""Compiles users' SELECTs, flows and expressions for each engine, with no I/O.

`bind` takes each model through `parsing`, which builds the typed `tree` by the rules of
`semantics`. `lowering` writes that tree as SQL, and `lineage` reads it.
"""
