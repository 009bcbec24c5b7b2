"""Solvers that a script or a game loop drives with NumPy arrays, and the contract they share."""

from wardian.solvers.contract.budget import Budget
from wardian.solvers.contract.context import Context
from wardian.solvers.contract.process import Group, Process, Refusal, Variable
from wardian.solvers.contract.stock import Stock
from wardian.solvers.values.fields import FieldSpec
from wardian.solvers.values.grid import Grid
from wardian.solvers.values.schema import Config
from wardian.solvers.values.series import SeriesSpec

__all__ = [
    "Budget",
    "Config",
    "Context",
    "FieldSpec",
    "Grid",
    "Group",
    "Process",
    "Refusal",
    "SeriesSpec",
    "Stock",
    "Variable",
]
