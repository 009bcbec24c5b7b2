"""Heat capacity, energy and chemical potential from polynomial pieces."""

from typing import Any, NamedTuple

import numpy as np

from wardian.solvers.compiler.arrays import LANES, Array, Floats
from wardian.solvers.compiler.kernels import inlined, kernel, load, splat, store
from wardian.solvers.numerics.elementary import ln
from wardian.solvers.numerics.summation import VALUE
from wardian.solvers.vessel.config import COLDEST, HOTTEST

GAS_CONSTANT = 8.31446261815324  # J/(mol K)
STANDARD_TEMPERATURE = 298.15

# cp/R = a0 + a1·T + a2·T² + a3·T³ + a4·T⁴ + f/T + e/T², up to the temperature `high`.
# `enthalpy` and `entropy` are the constants of integration. `shift` is what anchoring added to the
# enthalpy of an imported fit; its potential leaves that out, so that rates are the mechanism's own.
PIECE = np.dtype(
    [(name, np.float64) for name in ("high", "a0", "a1", "a2", "a3", "a4", "e", "f")]
    + [(name, np.float64) for name in ("enthalpy", "entropy", "shift")]
)
# `gas` is 1 or 0. A substance's pieces begin and end with one of constant cp, so that the search
# for a temperature can pass beyond the fit. `mu` is g°/RT, plus ln(RT/p°) for a gas.
SUBSTANCE = np.dtype(
    [(name, np.uint32) for name in ("first_piece", "last_piece")]
    + [(name, np.float64) for name in ("gas", "imported", "low", "high", "molar_mass")]
    + [(name, np.float64) for name in ("molar_volume", "reference_pressure", "ln_reference")]
    + [(name, np.float64) for name in ("u", "cv", "s", "mu")]
    # Scratch for a substep.
    + [(name, np.float64) for name in ("demand", "largest_demand", "flow", "error")]
)
# The largest jump between a substance's pieces, as h/RT or s/R.
JUMP = np.dtype([("height", np.float64), ("temperature", np.float64)])
_MOST_ITERATIONS = 100
# After a Newton step this small, the energy is met to rounding.
_CONVERGED = 1e-8
_FIELDS = len(PIECE.names or ())
# Two vectors, which overlap, cover a piece.
_SECOND = _FIELDS - LANES
assert 0 <= _SECOND <= LANES


@inlined
def heat_capacity_of(p: Any, t: float) -> float:
    """cp/R."""
    series = p.a0 + t * (p.a1 + t * (p.a2 + t * (p.a3 + t * p.a4)))
    return float(series + p.e * (1 / (t * t)) + p.f * (1 / t))


@inlined
def enthalpy_of(p: Any, t: float) -> float:
    """h/R."""
    series = p.a0 + t * (p.a1 * 0.5 + t * (p.a2 * (1 / 3) + t * (p.a3 * 0.25 + t * p.a4 * 0.2)))
    enthalpy = t * series - p.e * (1 / t) + p.enthalpy
    # Only NASA9 pays for the logarithm.
    if p.f != 0:
        enthalpy += p.f * ln(t)
    return float(enthalpy)


@inlined
def _entropy(p: Any, t: float, ln_t: float) -> float:
    """s°/R."""
    series = p.a1 + t * (p.a2 * 0.5 + t * (p.a3 * (1 / 3) + t * p.a4 * 0.25))
    return float(p.a0 * ln_t + t * series - p.e * (0.5 / (t * t)) + p.entropy - p.f * (1 / t))


@inlined
def _piece_at(substance: Any, pieces: Array, t: float) -> Any:
    index = substance.first_piece
    while t > pieces[index].high:
        index += np.uint32(1)
    return pieces[index]


@inlined
def _set_energy(substance: Any, enthalpy: float, capacity: float, t: float) -> None:
    """u = h − RT for a gas, and h − p°v otherwise."""
    gas, work = substance.gas, substance.reference_pressure * substance.molar_volume
    substance.u = GAS_CONSTANT * (enthalpy - gas * t) - work
    substance.cv = GAS_CONSTANT * (capacity - gas)


@kernel
def update_energies(substances: Array, pieces: Array, t: float) -> None:
    for substance in substances:
        piece = _piece_at(substance, pieces, t)
        _set_energy(substance, enthalpy_of(piece, t), heat_capacity_of(piece, t), t)


@kernel
def update_potentials(substances: Array, pieces: Array, t: float) -> None:
    """The energies, and the entropies and potentials too."""
    ln_t = ln(t)
    for substance in substances:
        piece = _piece_at(substance, pieces, t)
        enthalpy, entropy = enthalpy_of(piece, t), _entropy(piece, t, ln_t)
        mu = (enthalpy - piece.shift) * (1 / t) - entropy
        mu += substance.gas * (ln_t - substance.ln_reference)
        _set_energy(substance, enthalpy, heat_capacity_of(piece, t), t)
        substance.s, substance.mu = entropy, mu


@inlined
def energy_and_capacity(substances: Array, amounts: Floats) -> tuple[float, float]:
    """U = Σ n·u and Cv = Σ n·cv, at the temperature of the last update."""
    energy, capacity = 0.0, 0.0
    for index in range(len(substances)):
        energy += amounts[index, VALUE] * substances[index].u
        capacity += amounts[index, VALUE] * substances[index].cv
    return energy, capacity


@inlined
def gas_volume(substances: Array, amounts: Floats, volume: float) -> float:
    for index in range(len(substances)):
        volume -= amounts[index, VALUE] * substances[index].molar_volume
    return volume


@kernel
def join_pieces(substances: Array, pieces: Array, jumps: Array) -> None:
    """Make h and s continuous, outward from the piece of 298.15 K.

    `jumps` gets a `JUMP` for each substance.
    """
    for index in range(len(substances)):
        substance = substances[index]
        first, last = int(substance.first_piece), int(substance.last_piece)
        anchor = first + 1
        for below in range(first + 1, last - 1):
            t = pieces[below].high
            h, s = _jump(pieces[below], pieces[below + 1], t)
            if not max(abs(h / t), abs(s)) <= jumps[index].height:
                jumps[index].height, jumps[index].temperature = max(abs(h / t), abs(s)), t
            if t < STANDARD_TEMPERATURE:
                anchor += 1
        # Upward from the anchor, and then downward from it.
        for step in range(1, last - first + 1):
            moving = anchor + step if anchor + step <= last else last - step
            fixed = moving - 1 if moving > anchor else moving + 1
            piece, t = pieces[moving], pieces[min(moving, fixed)].high
            beyond_fit = not first < moving < last
            if beyond_fit:
                piece.a0 = max(heat_capacity_of(pieces[fixed], t), 2.5)
                piece.shift = pieces[fixed].shift
            h, s = _jump(piece, pieces[fixed], t)
            piece.enthalpy += h
            if substance.imported and not beyond_fit:
                piece.shift = h
            else:
                piece.entropy += s


@inlined
def _jump(before: Any, after: Any, t: float) -> tuple[float, float]:
    ln_t = ln(t)
    enthalpy = enthalpy_of(after, t) - enthalpy_of(before, t)
    return enthalpy, _entropy(after, t, ln_t) - _entropy(before, t, ln_t)


class SummedPolynomials(NamedTuple):
    """To find the temperature of gases from the sum of their polynomials."""

    substances: Array
    pieces: Array
    coefficients: Floats
    """The pieces as plain numbers, on (piece, field)."""
    summed: Array
    """One piece: Σ n·piece."""
    sums: Floats
    """That piece as plain numbers."""


def new_summed_polynomials(substances: Array, pieces: Array) -> SummedPolynomials:
    summed, coefficients = np.zeros(1, PIECE), pieces.view(np.float64).reshape(-1, _FIELDS)
    return SummedPolynomials(substances, pieces, coefficients, summed, summed.view(np.float64))


@kernel
def temperature_of(
    mixture: SummedPolynomials, moles: Floats, energy: float, work: float, guess: float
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
def _sum_pieces(mixture: SummedPolynomials, moles: Floats, t: float) -> tuple[float, float]:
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
