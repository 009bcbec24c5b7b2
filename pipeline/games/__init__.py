"""Saved games. Nothing here imports Hydra or xarray."""
