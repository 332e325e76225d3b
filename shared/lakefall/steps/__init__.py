"""The steps of a file's way from landing to the tables. Each may be run again."""
