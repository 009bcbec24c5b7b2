"""Says which of a sweep's jobs a warning comes from."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from wardian.solvers.values.errors import WardianWarning

_MOST_NAMED = 6


@contextmanager
def gathered(take: Callable[[str], None]) -> Iterator[None]:
    """Hand over the text of each of Wardian's warnings at the end, in place of showing it."""
    caught: list[warnings.WarningMessage] = []
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", WardianWarning)
            yield
    finally:
        for each in {str(each.message): each for each in caught}.values():
            if issubclass(each.category, WardianWarning):
                take(str(each.message))
            else:
                warnings.showwarning(each.message, each.category, each.filename, each.lineno)


def warn_of_jobs(text: str, numbers: Sequence[int]) -> None:
    named = ", ".join(map(str, numbers[:_MOST_NAMED]))
    more = f" and {len(numbers) - _MOST_NAMED} more" * (len(numbers) > _MOST_NAMED)
    jobs = "job" if len(numbers) == 1 else "jobs"
    warnings.warn(f"{jobs} {named}{more}: {text}", WardianWarning, stacklevel=2)
