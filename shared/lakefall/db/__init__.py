"""The database that holds the ledger: connections, transactions and locks."""
