"""The running totals of the matter that has been put into a vessel and taken out."""

import numpy as np

from wardian.solvers.compiler.arrays import Floats
from wardian.solvers.compiler.kernels import kernel
from wardian.solvers.numerics.summation import accumulate

ADDED, REMOVED, POURED_IN, POURED_OUT = "added", "removed", "poured_in", "poured_out"
SIGNS = {ADDED: 1.0, REMOVED: -1.0, POURED_IN: 1.0, POURED_OUT: -1.0}


class Ledger:
    """By flow, as pairs of value and remainder. Moles are in the order of the tables."""

    def __init__(self, substances: int) -> None:
        self.moles = {flow: np.zeros((substances, 2)) for flow in SIGNS}
        self.energy = {flow: np.zeros(2) for flow in SIGNS}

    def book(self, flow: str, moles: Floats, energy: float) -> None:
        add_to_each(self.moles[flow], moles)
        add_to(self.energy[flow], energy)

    def arrays(self) -> dict[str, Floats]:
        return self.moles | {f"{flow}_energy": total for flow, total in self.energy.items()}


@kernel
def add_to_each(totals: Floats, amounts: Floats) -> None:
    for index in range(len(amounts)):
        accumulate(totals[index], amounts[index])


def add_to(total: Floats, amount: float) -> None:
    add_to_each(total.reshape(1, 2), np.array([amount], np.float64))
