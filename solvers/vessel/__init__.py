"""Chemistry in a well-mixed volume, one all-or-nothing tick at a time."""

from wardian.solvers.vessel.config import VesselConfig
from wardian.solvers.vessel.process import Vessel
from wardian.solvers.vessel.rack import Rack

__all__ = ["Rack", "Vessel", "VesselConfig"]
