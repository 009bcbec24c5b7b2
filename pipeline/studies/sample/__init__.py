"""Ensembles, and the sensitivity of their measures."""
