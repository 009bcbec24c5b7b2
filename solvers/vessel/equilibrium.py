"""Chemical equilibrium of ideal gases, from their elements alone.

It is the Newton iteration on element potentials, with the damping, of Gordon and McBride (1994),
NASA RP-1311, chapters 2 and 3, here in the logarithms of the amounts, the volume and T.
"""

from typing import NamedTuple

import numpy as np

from wardian.solvers.compiler.arrays import Floats
from wardian.solvers.compiler.kernels import kernel
from wardian.solvers.numerics.elementary import exp, ln
from wardian.solvers.vessel.mechanism.tables import Tables
from wardian.solvers.vessel.thermo.phases import Matter
from wardian.solvers.vessel.thermo.polynomials import GAS_CONSTANT, update_potentials

_MOST_ITERATIONS, _CONVERGED = 1000, 1e-12
# A gas below the first share may rise only to the second in one iteration.
_LN_TRACE, _LN_MINOR = -18.420680743952367, -9.210340371976182
_DEPENDENT = 1e-14
"""A pivot that elimination has cut to this share belongs to an element that others determine."""
_FIRST_GUESS = 1500.0  # K
# The places in `bulk`, and after the elements in the equations.
_VOLUME, _TEMPERATURE = range(2)


class Equilibrium(NamedTuple):
    moles: Floats
    volume: float
    temperature: float


def equilibrium(
    tables: Tables,
    moles: Floats,
    volume: float,
    temperature: float,
    *,
    holds_pressure: bool,
    isothermal: bool,
    atoms: Floats | None = None,
) -> Equilibrium | None:
    """At constant T or energy, and p or V. None if not found. `atoms` stands for the tables'."""
    atoms = tables.atoms if atoms is None else atoms
    stocks = (atoms * moles).sum(axis=1)
    is_absent = (stocks == 0) & (atoms >= 0).all(axis=1)
    free = ~atoms[is_absent].any(axis=0)
    atoms, stocks = np.ascontiguousarray((atoms * free)[~is_absent]), stocks[~is_absent]
    found, bulk = moles.copy(), np.array([volume, temperature], np.float64)
    with np.errstate(divide="ignore", invalid="ignore"):
        most = np.where((atoms > 0) & (stocks[:, None] > 0), stocks[:, None] / atoms, np.inf)
    found[free] = np.minimum(most.min(axis=0, initial=np.inf), moles.sum())[free] / free.sum()
    size = len(stocks) + 2
    work = np.zeros((size + 3, size + 1)), np.zeros((2, len(moles)))
    given = atoms, stocks, free.astype(np.float64), moles, holds_pressure, isothermal
    if not _iterate(tables.packed_matter, *given, found, bulk, *work):
        return None
    return Equilibrium(found, *bulk.tolist())


@kernel
def _iterate(
    matter: Matter,
    atoms: Floats,
    stocks: Floats,
    free: Floats,
    given: Floats,
    holds_pressure: bool,
    isothermal: bool,
    moles: Floats,
    bulk: Floats,
    work: Floats,
    by_gas: Floats,
) -> bool:
    """From `given` in `bulk` and a guess in `moles`, which it leaves at the equilibrium."""
    gases, elements, size = matter.substances, len(stocks), len(stocks) + 2
    row, step, potentials = work[size], work[size + 1], work[size + 2]
    logarithms, changes = by_gas[0], by_gas[1]
    by_volume, by_temperature = elements + _VOLUME, elements + _TEMPERATURE
    volume, t, pressure, energy = bulk[_VOLUME], bulk[_TEMPERATURE], 0.0, 0.0
    update_potentials(gases, matter.pieces, t)
    for gas in range(len(moles)):
        pressure += holds_pressure * given[gas] * GAS_CONSTANT * t / volume
        energy += given[gas] * (gases[gas].u + holds_pressure * GAS_CONSTANT * t)
        logarithms[gas] = ln(moles[gas]) if free[gas] else 0.0
    t = t if isothermal else max(t, _FIRST_GUESS)

    for _ in range(_MOST_ITERATIONS):
        update_potentials(gases, matter.pieces, t)
        rt, ln_volume, total = GAS_CONSTANT * t, ln(volume), 0.0
        for i in range(size):
            for k in range(size + 1):
                work[i, k] = 0.0
        for gas in range(len(moles)):
            # What a step changes its logarithm by, before the unknowns have their share.
            changes[gas], total = ln_volume - gases[gas].mu - logarithms[gas], total + moles[gas]
            for i in range(elements):
                row[i] = atoms[i, gas]
                changes[gas] += row[i] * potentials[i]
            row[by_volume], row[by_temperature] = 1.0, gases[gas].u / rt
            for i in range(size):
                work[i, size] -= moles[gas] * row[i] * (1.0 + free[gas] * changes[gas])
                for k in range(size):
                    work[i, k] += free[gas] * moles[gas] * row[i] * row[k]
            work[by_temperature, by_temperature] += moles[gas] * gases[gas].cv / GAS_CONSTANT
        pv = pressure * volume / rt
        for i in range(elements):
            work[i, size] += stocks[i]
        work[by_volume, by_volume] -= pv
        work[by_volume, by_temperature] += pv
        work[by_temperature, by_volume] += pv
        work[by_volume, size] += pv
        work[by_temperature, size] += energy / rt - pv
        _solve(work, step, size, by_volume if not holds_pressure else -1, isothermal)

        largest = 5.0 * max(abs(step[by_volume]), abs(step[by_temperature]))
        error, share, ln_total = largest, 1.0, ln(total)
        for gas in range(len(moles)):
            change = changes[gas] + step[by_volume] + step[by_temperature] * gases[gas].u / rt
            for i in range(elements):
                change += atoms[i, gas] * step[i]
            changes[gas] = change = change if free[gas] else 0.0
            if logarithms[gas] - ln_total > _LN_TRACE:
                largest = max(largest, change)
            elif change > 0:
                share = min(share, (_LN_MINOR + ln_total - logarithms[gas]) / change)
            moved = abs(exp(min(logarithms[gas] + change, 700.0)) - moles[gas])
            for i in range(elements):
                error = max(error, moved * abs(atoms[i, gas]) / (abs(stocks[i]) or total))
        share = min(share, 2.0 / max(largest, 2.0))
        for gas in range(len(moles)):
            logarithms[gas] += share * changes[gas]
            moles[gas] = exp(logarithms[gas]) if free[gas] else moles[gas]
        for i in range(elements):
            potentials[i] += step[i]
        volume, t = volume * exp(share * step[by_volume]), t * exp(share * step[by_temperature])
        if not (error > _CONVERGED and 0 < t < np.inf):
            bulk[_VOLUME], bulk[_TEMPERATURE] = volume, t
            return bool(error <= _CONVERGED and 0 < t < np.inf and total < np.inf)
    return False


@kernel
def _solve(work: Floats, step: Floats, size: int, held: int, isothermal: bool) -> None:
    """The elements' block is positive semidefinite, so it needs no pivoting.

    The volume's pivot can be 0, so T goes first. An unknown that is held or dependent gets 0.
    """
    for i in range(size):
        step[i] = work[i, i] if i < size - 2 else 0.0
    for turn in range(size):
        i = turn if turn < size - 2 else 2 * size - 3 - turn
        is_kept = i == held or (isothermal and i == size - 1)
        scale = 0.0 if is_kept or abs(work[i, i]) <= _DEPENDENT * step[i] else 1.0 / work[i, i]
        for k in range(size + 1):
            work[i, k] *= scale
        for other in range(size):
            factor = work[other, i] if other != i else 0.0
            for k in range(size + 1):
                work[other, k] -= factor * work[i, k]
    for i in range(size):
        step[i] = work[i, size]
