"""What all other folders share: errors, the log, the clock, and what a file or a table is."""
