"""The user's own equations, in a box or in every cell."""

from wardian.solvers.network.config import NetworkConfig
from wardian.solvers.network.process import Network

__all__ = ["Network", "NetworkConfig"]
