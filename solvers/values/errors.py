"""How bad input and doubtful settings are reported."""

import bisect
import difflib
import functools
import re
import reprlib
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

NO_VALUE = "<no value>"
MOST_PROBLEMS_SHOWN = 30
_MOST_COMPARED = 100
_LONGEST_COMPARED = 100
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


def suggest(name: object, known: Iterable[str]) -> str:
    """The remedy for an unknown name: the nearest known one, or else the choices."""
    names = _names(tuple(known))
    if nearest := names.nearest(str(name)):
        return f"did you mean '{nearest}'?"
    if not (choices := names.choices):
        return "none is defined"
    return "choose from " + ", ".join(choices[:20]) + (", …" if len(choices) > 20 else "")


class _Names:
    """Sorted by both ends, so that a search compares only a few of many names."""

    def __init__(self, known: Iterable[str]) -> None:
        self.choices = sorted(set(known))
        self._by_spelling = {choice[:_LONGEST_COMPARED].lower(): choice for choice in self.choices}
        self._forwards = sorted(self._by_spelling)
        self._backwards = sorted(spelling[::-1] for spelling in self._by_spelling)

    def nearest(self, name: str) -> str | None:
        name, candidates = name[:_LONGEST_COMPARED].lower(), self._forwards
        if len(candidates) > _MOST_COMPARED:
            # A slip leaves either the start or the end of a name as it was.
            same_end = (spelling[::-1] for spelling in _beside(name[::-1], self._backwards))
            candidates = [*_beside(name, self._forwards), *same_end]
        nearest = difflib.get_close_matches(name, candidates, n=1)
        return self._by_spelling[nearest[0]] if nearest else None


_names = functools.lru_cache(maxsize=4)(_Names)


def _beside(name: str, ordered: list[str]) -> list[str]:
    place = bisect.bisect(ordered, name)
    return ordered[max(0, place - 2) : place + 2]
