"""Reads a statement as someone saved it. It touches no database. Start with `reading.py`."""
