"""A tick as a list of compiled calls, so that linked blocks can take turns without Python."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import numpy as np

from wardian.solvers.compiler.arrays import Floats, Ints
from wardian.solvers.compiler.kernels import addresses_of, call_packed, kernel, pack, unchecked
from wardian.solvers.numerics.summation import accumulate

_Parts = TypeVar("_Parts", bound=tuple[Any, ...])
MOST_TICKS = 1024
"""In one spell. A block keeps its series for that many ticks in an array."""
_NO_KERNEL = 0
_CODE: dict[object, int] = {}


@dataclass(frozen=True, eq=False)
class Step:
    """A part of a tick: a kernel, which may ask for Python, or else Python alone."""

    then: Callable[[int], Any] | None
    """Is given the tick. If it returns anything but None, no further step is taken."""
    addresses: tuple[int, int] = (_NO_KERNEL, 0)
    packed: object = None


def compiled(
    function: Callable[[_Parts, int, int], bool],
    parts: _Parts,
    then: Callable[[int], Any] | None = None,
) -> Step:
    """The kernel gets the parts, a spell's first tick and the ticks since. True asks for `then`."""
    packed: Any = pack(parts)
    # To ask numba again takes a tenth of a millisecond, and flora asks after every birth.
    key = function, id(packed._numba_type_)  # There is one type for each layout, kept for good.
    if key not in _CODE:
        _CODE[key], _ = addresses_of(function, packed)
    return Step(then, (_CODE[key], packed.address), packed)


class _Entry(NamedTuple):
    running: Floats
    amount: Floats
    sign: float


def booking(running: Floats, amount: Floats, sign: float = 1.0) -> Step:
    """Adds to a running total the one number that an earlier step has left in `amount`."""
    return compiled(_book, _Entry(running, amount, sign))


@kernel
def _book(entry: _Entry, first: int, offset: int) -> bool:
    accumulate(entry.running, entry.sign * entry.amount[0])
    return False


class _Alarm(NamedTuple):
    tick: Ints


def alarm(tick: Ints, then: Callable[[int], Any]) -> Step:
    """Asks for Python in the one tick that the array holds."""
    return compiled(_is_due, _Alarm(tick), then)


@kernel
def _is_due(due: _Alarm, first: int, offset: int) -> bool:
    return bool(first + offset == due.tick[0])


class Stepping(ABC):
    """A process that can offer its tick as steps. Its subclasses go by `advance` all the same."""

    @abstractmethod
    def steady_for(self, first: int) -> int:
        """How many ticks from `first` on it can take by the same steps, which may be none.

        A kernel hears no signal, so they must be no more than a fraction of a second's work.
        """

    @abstractmethod
    def steps(self, first: int, count: int) -> Sequence[Step]:
        """Get ready for that many ticks or fewer, all of which will be taken."""


class _Table(NamedTuple):
    addresses: Ints


class StepRunner:
    """Takes steps in turn. It keeps their table for as long as it is given the same ones."""

    def __init__(self) -> None:
        self._steps: Sequence[Step] | None = None

    def take_ticks(self, process: Stepping, first: int, count: int) -> None:
        """Of one process, spell by spell."""
        end = first + count
        while first < end:
            ticks = min(end - first, max(1, process.steady_for(first)))
            self.take(process.steps(first, ticks), first, ticks)
            first += ticks

    def take(self, steps: Sequence[Step], first: int, count: int) -> Any:
        """Returns None, or whatever a step has stopped it with."""
        if steps != self._steps:
            addresses = np.array([step.addresses for step in steps], np.int64).reshape(-1, 2)
            self._steps, self._table = steps, pack(_Table(addresses))
        table, each = self._table, len(steps)
        place, end = 0, count * each
        while place < end:
            if steps[place % each].packed is not None:
                place = _take_until_asked(table, first, place, end)
                if place == end:
                    break
            then = steps[place % each].then
            if then is not None and (outcome := then(first + place // each)) is not None:
                return outcome
            place += 1
        return None


@unchecked
@kernel
def _take_until_asked(table: _Table, first: int, start: int, end: int) -> int:
    """Places count steps from the start of a spell. Returns one that needs Python, or `end`."""
    addresses = table.addresses
    offset, index = divmod(start, len(addresses))
    for place in range(start, end):
        code, parts = addresses[index, 0], addresses[index, 1]
        if code == _NO_KERNEL or call_packed(code, parts, first, offset):
            return place
        index += 1
        if index == len(addresses):
            offset, index = offset + 1, 0
    return end
