"""How bad input and doubtful settings are reported."""

import difflib
import reprlib
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

NO_VALUE = "<no value>"
_MOST_PROBLEMS_SHOWN = 30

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
                return f"{self.key}: {self.remedy}"
            value = str(value)
        return f"{self.key} = {_brief.repr(value)}: {self.remedy}"


class InputError(ValueError):
    """Input that was refused before anything changed. `problems` lists every fault found."""

    def __init__(self, *problems: Problem) -> None:
        super().__init__(*problems)
        self.problems = tuple({str(problem): problem for problem in problems}.values())

    def __str__(self) -> str:
        lines = [str(problem) for problem in self.problems[:_MOST_PROBLEMS_SHOWN]]
        if len(self.problems) > len(lines):
            lines.append(f"and {len(self.problems) - len(lines)} more")
        return "\n".join(lines)


class WardianWarning(UserWarning):
    """A setting that is allowed, but probably not what was meant."""


def bad_input(key: str, value: object, remedy: str) -> InputError:
    return InputError(Problem(key, value, remedy))


def suggest(name: object, known: Iterable[str]) -> str:
    """The remedy for an unknown name: the nearest known one, or else the choices."""
    choices = sorted(set(known))
    by_lower_case = {choice.lower(): choice for choice in choices}
    if nearest := difflib.get_close_matches(str(name).lower(), by_lower_case, n=1):
        return f"did you mean '{by_lower_case[nearest[0]]}'?"
    if not choices:
        return "none is defined"
    return "choose from " + ", ".join(choices[:20]) + (", …" if len(choices) > 20 else "")
