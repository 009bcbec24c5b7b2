"""Solvers that a script or a game loop drives with NumPy arrays, and the contract they share."""

from wardian.solvers.budget import Budget
from wardian.solvers.context import Context
from wardian.solvers.grid import Grid
from wardian.solvers.process import Process, Refusal, Variable

__all__ = ["Budget", "Context", "Grid", "Process", "Refusal", "Variable"]
