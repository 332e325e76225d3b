"""The formats. Each is a subclass of `Format`, listed in `formats/registry.py`."""
