"""Plants as rows of numbers: every kind runs the same code."""

from wardian.solvers.flora.config import FloraConfig
from wardian.solvers.flora.process import Flora

__all__ = ["Flora", "FloraConfig"]
