"""Convergence in the tick and in the cells' size."""
