"""Runs several searches side by side, so that the model gets their sets of values together."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np
from greenlet import getcurrent, greenlet

from wardian.solvers.compiler.arrays import Floats

_Answer = TypeVar("_Answer")
_Result = TypeVar("_Result")
Ask: TypeAlias = Callable[[Floats], Sequence[_Answer]]
"""Takes rows of coordinates, and gives an answer for each."""


def in_lockstep(
    searches: Sequence[Callable[[Ask[_Answer]], _Result]], ask: Ask[_Answer]
) -> list[_Result]:
    """What each search returns. Each gets an `ask` of its own, which waits for all the others.

    An optimiser or a sampler calls its function for one point at a time, so each runs as a
    coroutine. As no answer depends on its companions, neither does any result.
    """
    if len(searches) == 1:
        return [searches[0](ask)]
    coroutines = [greenlet(search) for search in searches]
    # A coroutine's last word is its result, and any other is a question.
    said: list[Any] = [coroutine.switch(getcurrent().switch) for coroutine in coroutines]
    while waiting := [index for index, coroutine in enumerate(coroutines) if not coroutine.dead]:
        answers, first = ask(np.concatenate([said[index] for index in waiting])), 0
        for index in waiting:
            end = first + len(said[index])
            said[index], first = coroutines[index].switch(answers[first:end]), end
    return said
