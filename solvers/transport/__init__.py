"""Advection, diffusion and decay of one field, in flux form."""

from wardian.solvers.transport.boundaries import Walls
from wardian.solvers.transport.engine import Engine, Moved
from wardian.solvers.transport.faces import Faces, harmonic_faces, mean_faces

__all__ = ["Engine", "Faces", "Moved", "Walls", "harmonic_faces", "mean_faces"]
