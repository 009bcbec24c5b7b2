"""The problems and warnings that a block's input gives rise to."""

import math
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np

from wardian.solvers.compiler.arrays import Floats
from wardian.solvers.numerics.expressions.parser import Rewritten
from wardian.solvers.values.errors import InputError, Problem, WardianWarning

_ROUNDING = 1e-14
"""As a share of the largest value in a field or series."""

_warning = ContextVar("warning", default=True)


@contextmanager
def unwarned() -> Iterator[None]:
    """For building again what has had its warnings. Unlike a filter, it holds for one thread."""
    token = _warning.set(False)
    try:
        yield
    finally:
        _warning.reset(token)


class Notes:
    """Keys are relative to the block."""

    def __init__(self, block: str) -> None:
        self._block = block
        self._problems: list[Problem] = []
        self.warned: set[str] = set()
        self.as_written: Callable[[str], str] = str
        """Where one row of the config stands for many, the user's key for one of theirs."""
        self._of_many: dict[str, Problem] = {}

    def problem(self, key: str, value: object, remedy: str) -> None:
        """Note that a key's value is refused, and what to do about it, for `check` to raise."""
        value = value.written if isinstance(value, Rewritten) else value
        problem = Problem(self.full_key(key), value, remedy)
        if self.as_written(key) != key:
            # The first stands for all, and `InputError` lists it once.
            problem = self._of_many.setdefault(problem.key, problem)
        self._problems.append(problem)

    @property
    def noted(self) -> int:
        """How many problems are waiting for `check`."""
        return len(self._problems)

    def check(self) -> None:
        """Raise `InputError` if any problem has been noted."""
        problems, self._problems, self._of_many = self._problems, [], {}
        if problems:
            raise InputError(*problems)

    def with_noted(self, error: InputError) -> InputError:
        """An error that ends the building, together with the problems noted before it."""
        return InputError(*self._problems, *error.problems)

    def warn(self, key: str, message: str) -> None:
        """Warn about a key, once in the life of the process."""
        if key not in self.warned and _warning.get():
            is_first = self.as_written(key) not in self.warned
            self.warned |= {key, self.as_written(key)}
            if is_first:
                where = f"{self._block}.{key}" if key else self._block
                warnings.warn(f"{where}: {message}", WardianWarning, stacklevel=3)

    def full_key(self, key: str) -> str:
        return f"{self._block}.{self.as_written(key)}" if key else self._block

    @contextmanager
    def _noting(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            self._problems.extend(error.problems)

    def _without_rounding(self, key: str, values: Floats, low: float, high: float) -> Floats:
        """The values, moved onto the bounds if no more than rounding puts them outside."""
        least, most = float(values.min()), float(values.max())
        excess = max(low - least, most - high)
        if not 0 < excess <= _ROUNDING * max(abs(least), abs(most)) < math.inf:
            return values
        value, bound = (least, low) if least < low else (most, high)
        self.warn(key, f"{value!r} is taken as {bound:g}, from which it differs only by rounding")
        return np.clip(values, low, high)


def first_outside(values: Floats, low: float, high: float) -> int | None:
    least, most = values.min(), values.max()
    if np.isfinite(least) and np.isfinite(most) and low <= least and most <= high:
        return None
    return int(np.argmin(np.isfinite(values) & (low <= values) & (values <= high)))


def within(low: float, high: float) -> str:
    """The remedy for a number that is out of bounds."""
    if high < math.inf:
        return f"give a number from {low:g} to {high:g}"
    return "give a finite number" + (f" of at least {low:g}" if low > -math.inf else "")
