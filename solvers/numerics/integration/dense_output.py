"""Dense output: a step's polynomials, for the unknowns and for the fluxes' integrals.

A *path* has these rows: the values where the step began, the four coefficients pₖ of `tableaux`,
the values where it ended, and what rounding has dropped from those.
"""

import numpy as np

from wardian.solvers.compiler.arrays import Floats
from wardian.solvers.compiler.kernels import inlined, kernel, out_of_line
from wardian.solvers.numerics.integration.rosenbrock import integrate_fluxes
from wardian.solvers.numerics.integration.sparse_lu import solve
from wardian.solvers.numerics.integration.system import System, add_responses, clear, combine
from wardian.solvers.numerics.integration.tableaux import (
    CURVE,
    CURVE_B,
    EXPLICIT_CURVE,
    EXPLICIT_STAGES,
    GAMMA,
    MOST_STAGES,
)
from wardian.solvers.numerics.summation import two_sum

START, P0, P1, P2, P3, END, DROPPED, ROWS = range(8)
# The fraction of an unknown's tolerance by which it may be moved to agree with the integrals.
_LEEWAY = 1e-5
# What rounding may do to a sum, as a fraction of its terms' sizes.
_ROUNDING = 1e-15
_MOST_REFINEMENTS = 6


@kernel
def read_path(path: Floats, fraction: float, out: Floats) -> None:
    """The values at a fraction θ of the step."""
    rest = 1.0 - fraction
    for i in range(len(out)):
        bend = path[P1, i] + fraction * (path[P2, i] + rest * path[P3, i])
        within = path[START, i] + fraction * (path[P0, i] + rest * bend)
        out[i] = within if fraction < 1 else path[END, i]


@inlined
def value_ahead(path: Floats, i: int, fraction: float) -> float:
    """Of one unknown, in a step that is fitted but by which the path is not yet extended."""
    rest = 1.0 - fraction
    bend = path[P1, i] + fraction * (path[P2, i] + rest * path[P3, i])
    return float(path[END, i] + fraction * ((path[P0, i] + path[DROPPED, i]) + rest * bend))


@inlined
def bound_ahead(path: Floats, i: int) -> float:
    """Likewise, a value that it does not go below: its least Bernstein coefficient."""
    start, p0, p1, p2 = path[END, i], path[P0, i] + path[DROPPED, i], path[P1, i], path[P2, i]
    middle = p0 / 2 + p1 / 3 + (p2 + path[P3, i]) / 6
    return float(start + min((p0 + p1) / 4, middle, (3 * p0 + p1 + p2) / 4, p0))


@out_of_line
def lowest_ahead(path: Floats, i: int) -> float:
    """Likewise, the fraction of the step at which it is lowest."""
    p1, p2, p3 = path[P1, i], path[P2, i], path[P3, i]
    # The slope is a + bθ + cθ² + dθ³, which is monotonic between the roots of its own slope.
    a, b, c, d = path[P0, i] + p1, 2 * (p2 + p3 - p1), -3 * (p2 + 2 * p3), 4 * p3
    size = abs(b) + abs(c) + abs(d)
    root = np.sqrt(max((c / size) * (c / size) - 3 * (b / size) * (d / size), 0.0)) * size
    q = -(c + root) if c > 0 else root - c
    one, other = q / (3 * d), b / q
    one, other = one if 0 < one < 1 else 1.0, other if 0 < other < 1 else 1.0
    lowest, start = 1.0, 0.0
    for end in (min(one, other), max(one, other), 1.0):
        low, high, start = start, end, end
        if a + low * (b + low * (c + low * d)) <= 0 < a + high * (b + high * (c + high * d)):
            for _ in range(30):
                middle = 0.5 * (low + high)
                if a + middle * (b + middle * (c + middle * d)) <= 0:
                    low = middle
                else:
                    high = middle
            if value_ahead(path, i, high) < value_ahead(path, i, lowest):
                lowest = high
    return lowest


@kernel
def extend_path(path: Floats) -> None:
    """Begin at the end, and go on by p₀."""
    for i in range(path.shape[1]):
        path[START, i] = path[END, i]
        path[END, i], path[DROPPED, i] = two_sum(path[END, i], path[P0, i] + path[DROPPED, i])


@out_of_line
def fit_explicit(system: System, step: float, path: Floats, integrals: Floats) -> None:
    for k in range(len(EXPLICIT_CURVE)):
        combine(system.stages, EXPLICIT_CURVE[k], EXPLICIT_STAGES, step, path[P0 + k])
        combine(system.rates, EXPLICIT_CURVE[k], EXPLICIT_STAGES, step, integrals[P0 + k])


@out_of_line
def fit_implicit(
    system: System, step: float, tolerances: Floats, path: Floats, integrals: Floats, within: bool
) -> bool:
    """False if the step is too long for the unknowns and the integrals to be made to agree.

    Unless they are wanted `within` the step, the integrals are found only for its end.
    """
    for k in range(len(CURVE)):
        combine(system.stages, CURVE[k], MOST_STAGES, 1.0, path[P0 + k])
        if k and not within:
            clear(integrals[P0 + k])
            continue
        integrate_fluxes(system, CURVE_B[k], MOST_STAGES, step, integrals[P0 + k])
        if not _reconcile(system, step, tolerances, path[P0 + k], integrals[P0 + k]):
            return False
    return True


@inlined
def _reconcile(
    system: System, step: float, tolerances: Floats, change: Floats, integrals: Floats
) -> bool:
    """Make change = S·integrals, which a fast flux's rounding spoils by about ε·h·G·change.

    It is iterative refinement with the step's own matrix, so a gap along a fast flux is put down
    to that flux's integral, and any other gap to the unknowns.
    """
    gaps, sizes, scale = system.scratch, system.change, GAMMA * step
    for _ in range(_MOST_REFINEMENTS):
        for i in range(len(gaps)):
            gaps[i], sizes[i] = -change[i] if i < system.unknowns else 0.0, abs(change[i])
        for term in system.terms:
            moved = term.coefficient * integrals[term.flux]
            gaps[term.unknown] += moved
            sizes[term.unknown] += abs(moved)
        agreed = True
        for i in range(system.unknowns):
            if abs(gaps[i]) <= _LEEWAY * tolerances[i]:
                change[i] += gaps[i]
                gaps[i] = 0.0
            agreed &= abs(gaps[i]) <= _ROUNDING * sizes[i]
        if agreed:
            return True
        solve(system.factors, gaps)
        add_responses(system, gaps, 1.0, integrals)
        for i in range(system.unknowns):
            change[i] += gaps[i] / scale
    return False
