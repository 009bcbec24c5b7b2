"""Advection, diffusion and decay in flux form, for every solver that moves a field."""
