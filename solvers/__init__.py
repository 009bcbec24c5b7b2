"""Solvers that a script or a game loop drives with NumPy arrays, and the contract they share."""

from wardian.solvers.budget import Budget
from wardian.solvers.context import Context
from wardian.solvers.fields import FieldSpec
from wardian.solvers.grid import Grid
from wardian.solvers.process import Process, Refusal, Variable
from wardian.solvers.schema import Config
from wardian.solvers.series import SeriesSpec

__all__ = [
    "Budget",
    "Config",
    "Context",
    "FieldSpec",
    "Grid",
    "Process",
    "Refusal",
    "SeriesSpec",
    "Variable",
]
