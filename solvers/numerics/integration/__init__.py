"""Integrators of ordinary differential equations, which know nothing of what they integrate."""
