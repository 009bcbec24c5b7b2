"""A network with no grid, whose steps end at each event and each jump."""
