"""From a tree of plain data to a validated scenario."""
