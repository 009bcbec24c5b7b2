"""A vessel's chemistry: read from a Cantera file or from rows, checked, and laid out in tables."""
