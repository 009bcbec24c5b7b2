"""The permeability through which a pool's resources and its consumers diffuse."""

from wardian.solvers.medium.config import MediumConfig
from wardian.solvers.medium.process import Medium

__all__ = ["Medium", "MediumConfig"]
