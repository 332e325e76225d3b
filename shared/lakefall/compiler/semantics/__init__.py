"""What T-SQL's operators and functions mean, as typed operations that every engine has."""
