"""Rasters: where their cells lie, and how they map onto the grid."""
