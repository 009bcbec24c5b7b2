"""The keys of a scenario that belong to no solver."""

from typing import Annotated, Any, Literal

from pydantic import Field

from wardian.solvers.compiler.threads import MOST_THREADS
from wardian.solvers.values.grid import Grid
from wardian.solvers.values.schema import Config, Count, Name, NonNegative, PositiveCount, Rows

_USUAL_SNAPSHOTS = 100


class Output(Config):
    every: PositiveCount | None = None
    """Ticks from one snapshot to the next; null for about 100 snapshots a run."""
    variables: tuple[str, ...] | None = None
    """The variables to write; null for all, `[]` for the budgets only."""
    compression: Annotated[Count, Field(le=9)] = 1
    """The zlib level; 0 for none."""
    checkpoint_seconds: NonNegative = 120.0
    """Seconds from one checkpoint to the next."""


class Conservation(Config):
    on_violation: Literal["stop", "warn"] = "stop"
    """What an error above tolerance does. The dataset says `failed` for the audit either way."""
    tolerance: Rows[NonNegative] = {}
    """Tolerances by budget name, in place of the solvers' own."""


class Settings(Config):
    name: Name = "scenario"
    """The dataset's title. A scenario file's default is its own name."""
    ticks: Count
    """How many ticks to run."""
    grid: Grid | None = None
    """Needed only by solvers that use one."""
    processes: Annotated[tuple[str, ...], Field(min_length=1)]
    """The blocks to run, in their order within a tick."""
    vars: Rows[Any] = {}
    """Free values for `${vars.name}` to refer to."""
    output: Output = Output()
    """What is written."""
    conservation: Conservation = Conservation()
    """How the audit judges."""
    threads: Annotated[PositiveCount, Field(le=MOST_THREADS)] | None = None
    """Threads per solver; null to choose from the size of the work, or 1 in a parallel sweep."""

    @property
    def snapshot_spacing(self) -> int:
        return self.output.every or max(1, round(self.ticks / _USUAL_SNAPSHOTS))

    @property
    def snapshots(self) -> int:
        return 1 + -(-self.ticks // self.snapshot_spacing)
