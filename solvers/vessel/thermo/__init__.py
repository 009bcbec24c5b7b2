"""Substances, their thermodynamics and their phases."""
