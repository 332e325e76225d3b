"""`after_load` scripts on DuckDB: each statement runs with its T-SQL meaning, or is refused."""
