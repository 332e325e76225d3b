"""What a DBA adds to Lakefall's objects: how each engine shows it, and how it is put back."""
