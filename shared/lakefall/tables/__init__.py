"""The SQL that Lakefall generates: templates that every engine shares, and dialect fragments."""
