"""What happens after any format: text becomes typed values, and rows are checked."""
