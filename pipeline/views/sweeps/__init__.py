"""How a sweep is drawn."""
