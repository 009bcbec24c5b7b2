"""A network's equations, numbers and events, apart from any engine that steps them."""
