"""Equations as one graph, and the integrator of all the continuous blocks that are coupled."""
