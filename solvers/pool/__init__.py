"""Resources that diffuse, and the ledger of who took what."""

from wardian.solvers.pool.config import PoolConfig
from wardian.solvers.pool.process import Pool

__all__ = ["Pool", "PoolConfig"]
