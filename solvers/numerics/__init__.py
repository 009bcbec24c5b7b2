"""Arithmetic that gives the same bits on every machine, and knows nothing of any model."""
