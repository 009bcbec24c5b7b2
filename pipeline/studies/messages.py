"""What many runs said, gathered into kinds."""

import re
from collections import Counter
from collections.abc import Iterable

_NUMBER = re.compile(r"(?<![\w.])[-+]?\d+\.?\d*(e[-+]?\d+)?")


def kinds_of(texts: Iterable[object]) -> list[tuple[int, int, str]]:
    """Of lines that differ only in their numbers: how many runs, the first, and its line."""
    counts: Counter[str] = Counter()
    first: dict[str, tuple[int, str]] = {}
    for run, text in enumerate(texts):
        lines = {_NUMBER.sub("#", line): line for line in str(text).splitlines()}
        for kind, line in lines.items():
            counts[kind] += 1
            first.setdefault(kind, (run, line))
    return [(count, *first[kind]) for kind, count in counts.most_common()]
