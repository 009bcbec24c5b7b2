"""From files, groups and overrides to a tree of plain data."""
