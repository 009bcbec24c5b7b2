"""A tick on several threads.

It is taken in stages, and in each a thread writes only to its own rows and to the stands in them.
It adds what every stand near them brings, in the stands' order, so the bands change no bit.
"""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise

from wardian.solvers.compiler.threads import choose_threads, in_parallel
from wardian.solvers.flora.discs import Rows
from wardian.solvers.flora.stands import Stands
from wardian.solvers.values.grid import Grid

SHADING, CLAIMING, GRANTING, CATCHING, DRAWING, BOOKING = range(6)
"""The stages, in order. The last is for one thread."""
WHOLE_TICK = SHADING, BOOKING + 1
_STANDS_PER_THREAD = 8000


def bands_of(stands: Stands, grid: Grid, threads: int | None) -> list[Rows]:
    """A band for each thread, with about as many stands in each."""
    records = stands.records
    parts = min(choose_threads(threads, len(records), _STANDS_PER_THREAD), len(records))
    cuts = {int(records[len(records) * part // parts]["z"]) for part in range(1, parts)}
    return list(pairwise(sorted({0, *cuts, grid.nz})))


def in_stages(take: Callable[[tuple[int, int], Rows], object], bands: Sequence[Rows]) -> None:
    """One tick, by a kernel that takes a range of stages in a band."""

    def take_in_band(stage: int, band: int) -> None:
        take((stage, stage + 1), bands[band])

    if len(bands) == 1:
        take(WHOLE_TICK, bands[0])
        return
    for stage in range(BOOKING):
        in_parallel(partial(take_in_band, stage), len(bands))
    take_in_band(BOOKING, 0)
