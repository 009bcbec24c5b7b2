"""A field of one block that others may read, withdraw from and add to."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from dataclasses import field as default

import numpy as np
from numpy.typing import ArrayLike

from wardian.solvers.compiler.arrays import Array, Floats, read_only
from wardian.solvers.compiler.kernels import inlined, kernel
from wardian.solvers.contract.inputs import Inputs, numbers
from wardian.solvers.contract.steps import Step, booking
from wardian.solvers.numerics.float32 import lowered, raised
from wardian.solvers.numerics.summation import accumulate, sum_flat
from wardian.solvers.values.errors import bad_input, suggest

TRADES = ("withdrawn", "returned")
"""The two ways that an amount can go, as the owner of a stock calls them."""
WITHDRAWN, RETURNED = range(2)


@dataclass(frozen=True, eq=False)
class Stock:
    """A field of one solver that others may read, withdraw from and add to.

    An owner offers these in `stocks()`, and a partner gets one from `link_stock`. What moves is
    booked three times: by `book` in the owner's budget, in the owner's account with the partner,
    and by the partner itself, whose `exchanges()` the audit holds against the account.
    """

    field: Callable[[], Array]
    """Gives the owner's live array of Float64 or Float32, of at most two dimensions."""
    book: Callable[[str, float], object]
    """Is told `withdrawn` or `returned`, and the sum that moved, which is never negative."""
    _: KW_ONLY
    potential: float = 0.0
    """The energy in a unit of it."""
    units: str | None = None
    """Those of the field, if they are known. A transfer converts between two that are."""
    block: str = ""
    """The name of the owner, under which a partner lists it in `exchanges()`."""
    name: str = ""
    owner: object = default(default=None, repr=False)
    account: Floats = default(default_factory=lambda: np.zeros((len(TRADES), 2)), repr=False)
    """Running totals by trade. `link_stock` fills in this, `block`, `name` and `owner`."""
    totals: Mapping[str, Sequence[tuple[Floats, float]]] = default(default_factory=dict, repr=False)
    """By trade, the running totals and signs with which `book` adds, so that kernels can trade.

    Only a field that is contiguous, and the same array for good, has them.
    """

    def read(self) -> Array:
        """The field as it stands: a read-only view that holds until its owner next changes."""
        return read_only(self.field())

    def withdraw(self, amounts: ArrayLike) -> Floats:
        """Take from each cell, and return what it gave: no more than it holds and can show."""
        return self._trade(amounts, WITHDRAWN)

    def add(self, amounts: ArrayLike) -> Floats:
        """Add to each cell, and return what it accepted. The caller keeps the rest."""
        return self._trade(amounts, RETURNED)

    def is_same_as(self, other: "Stock") -> bool:
        """Names cannot tell, since a script's solvers need have none."""
        return self.name == other.name and self.owner is other.owner

    def item(self, trade: str) -> str:
        """What a partner's `exchanges()` call its total that is `withdrawn` or `returned`."""
        return f"{self.name}.{trade}"

    def move(self, amounts: Floats, trade: int) -> float:
        """Either trade with no copy. The flat `amounts` become what moved; returns their sum."""
        field = self.field()
        if amounts.shape != (field.size,):
            raise self._refusal(amounts.shape)
        cells = field if field.ndim == 2 else field.reshape(1, -1)
        mover = _move_float32 if field.itemsize == 4 else _move_float64
        moved = mover(cells, amounts, trade, self.account)
        if moved < 0:
            raise self._refusal(amounts[~(np.isfinite(amounts) & (amounts >= 0))][0])
        self.book(TRADES[trade], moved)
        return moved

    def bookings(self, trade: int, moved: Floats) -> list[Step]:
        """For a stock with `totals`, the owner's entries of the sum that a step has moved."""
        entries = (self.account[trade], 1.0), *self.totals[TRADES[trade]]
        return [booking(running, moved, sign) for running, sign in entries]

    def _trade(self, amounts: ArrayLike, trade: int) -> Floats:
        given, moved = numbers("amounts", amounts), np.empty(self.field().shape)
        if given.shape not in ((), moved.shape):
            raise self._refusal(given.shape)
        moved[...] = given
        self.move(moved.reshape(-1), trade)
        return moved

    def _refusal(self, value: object) -> Exception:
        remedy = f"give a finite amount of at least 0, or an array of them of {self.field().shape}"
        return bad_input(f"amounts of {self.block}.{self.name}", value, remedy)


_REFUSED = -1.0


@kernel
def _move_float64(field: Floats, amounts: Floats, trade: int, account: Floats) -> float:
    if not are_amounts(amounts):
        return _REFUSED
    nz, nx = field.shape
    for z in range(nz):
        move_exactly(field[z], amounts[z * nx :], trade)
    return _entered(account[trade], amounts)


@kernel
def _move_float32(field: Array, amounts: Floats, trade: int, account: Floats) -> float:
    if not are_amounts(amounts):
        return _REFUSED
    nz, nx = field.shape
    for z in range(nz):
        move_shown(field[z], amounts[z * nx :], trade)
    return _entered(account[trade], amounts)


@kernel
def move_exactly(values: Floats, amounts: Floats, trade: int) -> None:
    """Change Float64 values. A withdrawal is cut down to what its cell holds."""
    for cell in range(len(values)):
        if trade == WITHDRAWN:
            amounts[cell] = min(amounts[cell], max(values[cell], 0.0))
            values[cell] -= amounts[cell]
        else:
            values[cell] += amounts[cell]


@kernel
def move_shown(values: Array, amounts: Floats, trade: int) -> None:
    """Change Float32 values by as much as they can show, and replace the amounts by that."""
    if trade == WITHDRAWN:
        for cell in range(len(values)):
            before = np.float64(values[cell])
            after = lowered(before, amounts[cell])
            values[cell], amounts[cell] = after, before - after
    else:
        for cell in range(len(values)):
            before = np.float64(values[cell])
            after = raised(before, amounts[cell])
            values[cell], amounts[cell] = after, after - before


@inlined
def are_amounts(amounts: Floats) -> bool:
    faults = 0
    for cell in range(len(amounts)):
        faults += not ((amounts[cell] >= 0.0) & (amounts[cell] < np.inf))
    return faults == 0


@inlined
def _entered(running: Floats, amounts: Floats) -> float:
    moved = sum_flat(amounts)
    accumulate(running, moved)
    return moved


def require_resource(inputs: Inputs, key: str, name: str, potentials: Mapping[str, float]) -> bool:
    if name not in potentials:
        inputs.problem(key, name, f"no such resource; {suggest(name, potentials)}")
    return name in potentials


def require_downhill(
    inputs: Inputs, key: str, origin: str, to: str, potentials: Mapping[str, float]
) -> None:
    high, low = potentials.get(origin, math.inf), potentials.get(to, -math.inf)
    if low >= high:
        remedy = f"has potential {low:g}; name a resource below the {high:g} of {origin}"
        inputs.problem(key, to, remedy)


def require_no_potential(
    inputs: Inputs, key: str, name: str, potentials: Mapping[str, float]
) -> None:
    if potential := potentials.get(name):
        remedy = f"has potential {potential:g}, but only mass moves; name one of potential 0"
        inputs.problem(key, name, remedy)
