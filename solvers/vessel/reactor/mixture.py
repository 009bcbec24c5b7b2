"""The temperature of gases with a given energy, from the sum of their polynomials."""

from typing import NamedTuple

import numpy as np

from wardian.solvers.compiler.arrays import LANES, Array, Floats
from wardian.solvers.compiler.kernels import inlined, kernel, load, splat, store
from wardian.solvers.vessel.config import COLDEST, HOTTEST
from wardian.solvers.vessel.thermo import GAS_CONSTANT, PIECE, enthalpy_of, heat_capacity_of

_MOST_ITERATIONS = 100
# After a Newton step this small, the energy is met to rounding.
_CONVERGED = 1e-8
_FIELDS = len(PIECE.names or ())
# Two vectors, which overlap, cover a piece.
_SECOND = _FIELDS - LANES
assert 0 <= _SECOND <= LANES


class Mixture(NamedTuple):
    substances: Array
    pieces: Array
    coefficients: Floats
    """The pieces as plain numbers, on (piece, field)."""
    summed: Array
    """One piece: Σ n·piece."""
    sums: Floats
    """That piece as plain numbers."""


def new_mixture(substances: Array, pieces: Array) -> Mixture:
    summed, coefficients = np.zeros(1, PIECE), pieces.view(np.float64).reshape(-1, _FIELDS)
    return Mixture(substances, pieces, coefficients, summed, summed.view(np.float64))


@kernel
def temperature_of(
    mixture: Mixture, moles: Floats, energy: float, work: float, guess: float
) -> float:
    """Solve Σ n·h(T) − work·T = energy, where `work` is R·Σ n for U and 0 for H. NaN if none."""
    t, low, high = min(max(guess, COLDEST), HOTTEST), COLDEST, HOTTEST
    above, up_to = np.inf, np.inf
    for _ in range(_MOST_ITERATIONS):
        if not above < t <= up_to:
            above, up_to = _sum_pieces(mixture, moles, t)
        piece = mixture.summed[0]
        excess = GAS_CONSTANT * enthalpy_of(piece, t) - work * t - energy
        low, high = (t, high) if excess < 0 else (low, t)
        better = t - excess / (GAS_CONSTANT * heat_capacity_of(piece, t) - work)
        if abs(better - t) <= _CONVERGED * t:
            return float(better)
        t = better if low < better < high else 0.5 * (low + high)
    return np.nan


@inlined
def _sum_pieces(mixture: Mixture, moles: Floats, t: float) -> tuple[float, float]:
    """Returns the temperatures between which the same pieces hold."""
    pieces, sums, above, up_to = mixture.pieces, mixture.sums, 0.0, np.inf
    first = second = splat(0.0)
    for substance in range(len(mixture.substances)):
        index, amount = mixture.substances[substance].first_piece, moles[substance]
        while t > pieces[index].high:
            above = max(above, pieces[index].high)
            index += np.uint32(1)
        up_to = min(up_to, pieces[index].high)
        first = first + amount * load(mixture.coefficients[index], 0)
        second = second + amount * load(mixture.coefficients[index], _SECOND)
    store(sums, 0, first)
    store(sums, _SECOND, second)
    return above, up_to
