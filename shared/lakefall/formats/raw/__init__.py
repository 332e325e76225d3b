"""What formats are built from: containers, headers, footers, and rows that are still text."""
