"""Linked processes take each tick in turn."""

from collections.abc import Sequence
from functools import partial
from typing import Any, TypeAlias, cast

from wardian.solvers.contract.process import Process, Refusal
from wardian.solvers.contract.steps import MOST_TICKS, Step, Stepper, Stepping

Refused: TypeAlias = tuple[Process[Any], Refusal]


def advanced(process: Process[Any], ticks: int) -> Refused | None:
    refusal = process.advance(ticks)
    return None if refusal is None else (process, refusal)


class Turns:
    """One compiled loop takes the steps of all, for as long as each is steady.

    A process that offers no steps goes by `advance`. If it is more than traded with, it may read
    or change any other between their ticks, so then they all do.
    """

    def __init__(self, linked: Sequence[Process[Any]]) -> None:
        self._linked, self._stepper = linked, Stepper()
        self._partners = {partner for process in linked for partner in process.partners}
        self._stepping = [process for process in linked if Stepping in type(process).__bases__]
        self._by_advance = {
            process: [Step(partial(_one_tick, process))]
            for process in linked
            if process not in self._stepping
        }
        self._can_step = all(p.stocks() and not p.partners for p in self._by_advance)

    def advance(self, first: int, count: int) -> Refused | None:
        end = first + count
        while first < end and self._linked:
            ticks = min(end - first, *(partner.ticks_unchanged() for partner in self._partners))
            if not ticks and (ticks := self._steady_for(first, end - first)):
                refused = self._step(first, ticks)
            else:
                ticks = max(1, ticks)
                refused = next(filter(None, (advanced(p, ticks) for p in self._linked)), None)
            if refused is not None:
                return refused
            first += ticks
        return None

    def _steady_for(self, first: int, most: int) -> int:
        if not self._can_step:
            return 0
        steady = [cast(Stepping, process).steady_for(first) for process in self._stepping]
        return min(most, MOST_TICKS, *steady)

    def _step(self, first: int, ticks: int) -> Refused | None:
        steps: list[Step] = []
        for process in self._linked:
            steps += self._by_advance.get(process) or cast(Stepping, process).steps(first, ticks)
        refused: Refused | None = self._stepper.take(steps, first, ticks)
        for process in self._stepping:
            process.tick = first + ticks - 1 if refused is None else refused[1].tick - 1
        return refused


def _one_tick(process: Process[Any], tick: int) -> Refused | None:
    return advanced(process, 1)
