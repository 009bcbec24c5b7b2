"""Puts back the atoms that clipping and rounding lose in an implicit step.

n ← n∘(1 + Eᵀμ) with (E·diag(n)·Eᵀ)·μ = −drift. Being a factor, it leaves a zero at zero.
"""

from typing import NamedTuple

import numpy as np

from wardian.solvers.compiler.arrays import Floats
from wardian.solvers.compiler.kernels import inlined, kernel
from wardian.solvers.numerics.summation import accumulate

# As shares of each element: a drift that is worth restoring, and the most that may be left.
_NOTICEABLE, _TOLERABLE = 4e-15, 2e-14
_DEPENDENT = 1e-13


class Elements(NamedTuple):
    atoms: Floats
    """E, on (element, substance)."""
    drift: Floats
    """Since the tick began."""
    trial_drift: Floats
    system: Floats
    """The matrix, then a column for the right-hand side and one for the original diagonal."""


def new_elements(atoms: Floats) -> Elements:
    count = len(atoms)
    return Elements(atoms, np.zeros(count), np.zeros(count), np.zeros((count, count + 2)))


@kernel
def restore_elements(elements: Elements, before: Floats, trial: Floats, explained: float) -> float:
    """Mend the trial amounts, and return the moles of atoms that this took.

    It is NaN if more is missing than `explained` moles of substance could hold, for that would be a
    leak, or if the substances that are present cannot make up for it.
    """
    noticeable = False
    for element in range(len(elements.atoms)):
        change, held, most = _balance(elements.atoms[element], before, trial)
        if not abs(change) <= most * explained:
            return np.nan
        elements.trial_drift[element] = elements.drift[element] + change
        noticeable |= abs(elements.trial_drift[element]) > _NOTICEABLE * held
    if not noticeable:
        return 0.0

    _solve_for_multipliers(elements, trial)
    multipliers = elements.system[:, len(elements.atoms)]
    for index in range(len(trial)):
        share = 0.0
        for element in range(len(multipliers)):
            share += elements.atoms[element, index] * multipliers[element]
        if trial[index, 0] > 0 and not abs(share) < 0.5:
            return np.nan
        accumulate(trial[index], trial[index, 0] * share)
    restored = 0.0
    for element in range(len(multipliers)):
        change, held, _ = _balance(elements.atoms[element], before, trial)
        restored += abs(elements.drift[element] + change - elements.trial_drift[element])
        elements.trial_drift[element] = elements.drift[element] + change
        if not abs(elements.trial_drift[element]) <= _TOLERABLE * held:
            return np.nan
    return restored


@kernel
def _balance(atoms: Floats, before: Floats, after: Floats) -> tuple[float, float, float]:
    """One element's change, its amount, and its most atoms in a molecule."""
    change, held, most = 0.0, 0.0, 0.0
    for index in range(len(atoms)):
        gained = (after[index, 0] - before[index, 0]) + (after[index, 1] - before[index, 1])
        change += atoms[index] * gained
        held += atoms[index] * before[index, 0]
        most = max(most, atoms[index])
    return change, held, most


@inlined
def _solve_for_multipliers(elements: Elements, amounts: Floats) -> None:
    """Gauss–Jordan. An element that depends on earlier ones, in what is present, gets μ = 0."""
    atoms, system, count = elements.atoms, elements.system, len(elements.atoms)
    for row in range(count):
        for column in range(count):
            system[row, column] = 0.0
            for index in range(len(amounts)):
                system[row, column] += atoms[row, index] * amounts[index, 0] * atoms[column, index]
        system[row, count], system[row, count + 1] = -elements.trial_drift[row], system[row, row]
    for step in range(count):
        pivot = system[step, step]
        scale = 1.0 / pivot if pivot > _DEPENDENT * system[step, count + 1] else 0.0
        for column in range(count + 1):
            system[step, column] *= scale
        for row in range(count):
            multiple = system[row, step] if row != step else 0.0
            for column in range(count + 1):
                system[row, column] -= multiple * system[step, column]
