"""Tables in Azure SQL, where the merge is static stored procedures."""
