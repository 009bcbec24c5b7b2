"""A scenario as a tree of plain data, before the config models see it."""
