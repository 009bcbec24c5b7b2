"""A scalar that spreads, drifts and fades: ∂C/∂t = D∇²C − ∇·(vC) − λC."""

from wardian.solvers.surface.config import SurfaceConfig
from wardian.solvers.surface.process import Surface

__all__ = ["Surface", "SurfaceConfig"]
