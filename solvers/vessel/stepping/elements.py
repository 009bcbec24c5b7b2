"""Puts back the atoms that clipping and rounding lose in an implicit step.

n ← n∘(1 + Eᵀμ) with (E·diag(n)·Eᵀ)·μ = −drift. Being a factor, it leaves a zero at zero.
"""

from typing import NamedTuple

import numpy as np

from wardian.solvers.compiler.arrays import Floats
from wardian.solvers.compiler.kernels import kernel, on_demand
from wardian.solvers.numerics.summation import VALUE, accumulate, difference

# As shares of each element: a drift that is worth restoring, and the most that may be left.
_NOTICEABLE, _TOLERABLE = 4e-15, 2e-14
_DEPENDENT = 1e-13


class Elements(NamedTuple):
    atoms: Floats
    """E, on (element, substance)."""
    drift: Floats
    """Since the tick began."""
    trial_drift: Floats
    matrix: Floats
    """E·diag(n)·Eᵀ, until it is eliminated."""
    diagonal: Floats
    """Of the matrix as it was."""
    multipliers: Floats
    """−drift, which elimination turns into μ."""


class _Balance(NamedTuple):
    """Of one element."""

    change: float
    held: float
    most_in_a_molecule: float


def new_elements(atoms: Floats) -> Elements:
    count = len(atoms)
    return Elements(
        atoms=atoms,
        drift=np.zeros(count),
        trial_drift=np.zeros(count),
        matrix=np.zeros((count, count)),
        diagonal=np.zeros(count),
        multipliers=np.zeros(count),
    )


@kernel
def restore_elements(
    elements: Elements, before: Floats, trial: Floats, explained: float, always: bool
) -> float:
    """Fix the trial amounts, and return the moles of atoms that this took.

    It is NaN if more is missing than `explained` moles of substance could hold, for that would be a
    leak, or if the substances that are present cannot make up for it.
    """
    noticeable = always
    for element in range(len(elements.atoms)):
        balance = _balance(elements.atoms[element], before, trial)
        if not abs(balance.change) <= balance.most_in_a_molecule * explained:
            return np.nan
        elements.trial_drift[element] = elements.drift[element] + balance.change
        noticeable |= abs(elements.trial_drift[element]) > _NOTICEABLE * balance.held
    if not noticeable:
        return 0.0

    _solve_for_multipliers(elements, trial)
    multipliers = elements.multipliers
    for index in range(len(trial)):
        share = 0.0
        for element in range(len(multipliers)):
            share += elements.atoms[element, index] * multipliers[element]
        if trial[index, VALUE] > 0 and not abs(share) < 0.5:
            return np.nan
        accumulate(trial[index], trial[index, VALUE] * share)
    restored = 0.0
    for element in range(len(multipliers)):
        balance = _balance(elements.atoms[element], before, trial)
        restored += abs(elements.drift[element] + balance.change - elements.trial_drift[element])
        elements.trial_drift[element] = elements.drift[element] + balance.change
        if not abs(elements.trial_drift[element]) <= _TOLERABLE * balance.held:
            return np.nan
    return restored


@kernel
def _balance(atoms: Floats, before: Floats, after: Floats) -> _Balance:
    change, held, most = 0.0, 0.0, 0.0
    for index in range(len(atoms)):
        change += atoms[index] * difference(after[index], before[index])
        held += atoms[index] * before[index, VALUE]
        most = max(most, atoms[index])
    return _Balance(change, held, most)


@on_demand
def _solve_for_multipliers(elements: Elements, amounts: Floats) -> None:
    """Gauss–Jordan. An element that depends on earlier ones, in what is present, gets μ = 0."""
    atoms, matrix, multipliers = elements.atoms, elements.matrix, elements.multipliers
    count = len(atoms)
    for row in range(count):
        for column in range(count):
            entry = 0.0
            for index in range(len(amounts)):
                entry += atoms[row, index] * amounts[index, VALUE] * atoms[column, index]
            matrix[row, column] = entry
        multipliers[row], elements.diagonal[row] = -elements.trial_drift[row], matrix[row, row]
    for step in range(count):
        pivot = matrix[step, step]
        scale = 1.0 / pivot if pivot > _DEPENDENT * elements.diagonal[step] else 0.0
        for column in range(count):
            matrix[step, column] *= scale
        multipliers[step] *= scale
        for row in range(count):
            if row != step:
                multiple = matrix[row, step]
                for column in range(count):
                    matrix[row, column] -= multiple * matrix[step, column]
                multipliers[row] -= multiple * multipliers[step]
