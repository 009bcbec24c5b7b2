"""Users' files, read as plain data."""
