"""First-order flow from one stock to another, cell by cell."""

from wardian.solvers.transfer.process import Transfer, TransferConfig

__all__ = ["Transfer", "TransferConfig"]
