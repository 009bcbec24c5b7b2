"""The nearest of many names to a misspelt one."""

import bisect
import difflib
import functools
from collections.abc import Iterable

_MOST_COMPARED = 100
_LONGEST_COMPARED = 100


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
