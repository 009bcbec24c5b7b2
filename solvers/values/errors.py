"""How bad input and doubtful settings are reported."""

import re
import reprlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from wardian.solvers.numerics.spelling import suggest as suggest

NO_VALUE = "<no value>"
MOST_PROBLEMS_SHOWN = 30
# Controls, line separators, marks that reorder a line, and code points that XML forbids.
_UNSHOWABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")

_brief = reprlib.Repr()
_brief.maxstring = 300
_brief.maxother = 80
_brief.maxlevel = 2


@dataclass(frozen=True)
class Problem:
    """One fault in the input: where it is, what was given, and what to do about it."""

    key: str
    value: object
    remedy: str

    def __str__(self) -> str:
        value = self.value.item() if isinstance(self.value, np.generic) else self.value
        if isinstance(value, str):
            if value == NO_VALUE:
                return visible(f"{self.key}: {self.remedy}")
            value = str(value)
        return visible(f"{self.key} = {_brief.repr(value)}: {self.remedy}")


class InputError(ValueError):
    """Input that was refused before anything changed. `problems` lists every fault found."""

    def __init__(self, *problems: Problem) -> None:
        super().__init__(*problems)
        self.problems = tuple({str(problem): problem for problem in problems}.values())

    def __str__(self) -> str:
        lines = [str(problem) for problem in self.problems[:MOST_PROBLEMS_SHOWN]]
        if len(self.problems) > len(lines):
            lines.append(f"and {len(self.problems) - len(lines)} more")
        return "\n".join(lines)


class WardianWarning(UserWarning):
    """A setting that is allowed, but probably not what was meant."""

    def __str__(self) -> str:
        return visible(super().__str__())


def bad_input(key: str, value: object, remedy: str) -> InputError:
    return InputError(Problem(key, value, remedy))


def visible(text: object) -> str:
    """Users' text on one line, with what would steer a terminal or break XML spelt as an escape."""
    return _UNSHOWABLE.sub(lambda match: ascii(match[0])[1:-1], str(text))


def first_few(items: Sequence[object], most: int) -> str:
    """Such as `a, b and 3 more`."""
    return ", ".join(map(str, items[:most])) + f" and {len(items) - most} more" * (
        len(items) > most
    )
