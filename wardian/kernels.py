"""Tools for a solver's compiled loops, which give the same bits on every CPU.

A function marked `kernel` or `inlined` is compiled by numba when it is first called, and kept on
disk until anything that it refers to changes. It uses IEEE arithmetic as written, releases the GIL,
checks no index and allocates nothing: its caller owns every array. Use these elementary functions
in place of `math`'s and NumPy's, whose last bit depends on the machine. `total` sums an array from
Python, and `sum_flat` a vector in a kernel.
"""

from wardian.solvers.compiler.kernels import inlined, kernel
from wardian.solvers.numerics.elementary import cos, exp, ln, power, sin
from wardian.solvers.numerics.summation import accumulate, sum_flat, total

__all__ = [
    "accumulate",
    "cos",
    "exp",
    "inlined",
    "kernel",
    "ln",
    "power",
    "sin",
    "sum_flat",
    "total",
]
