"""The keys of a scenario that belong to no solver."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, ValidationInfo

from wardian.pipeline.scenario.study import StudyConfig
from wardian.solvers.compiler.threads import MOST_THREADS
from wardian.solvers.values.clock import Clock
from wardian.solvers.values.grid import Grid
from wardian.solvers.values.schema import (
    Config,
    Count,
    FileName,
    Name,
    NonNegative,
    Number,
    Pair,
    Position,
    PositiveCount,
    RelativeTolerance,
    Rows,
    Whole,
)
from wardian.solvers.values.units import clock_in, is_quantity

_USUAL_SNAPSHOTS = 100
_MOST_SNAPSHOTS_OF_A_BOX = 100_000


def _as_ticks(value: object, info: ValidationInfo) -> object:
    if not is_quantity(value):
        return value
    if not isinstance(clock := clock_in(info), Clock):
        raise ValueError("give a whole number of ticks, or add a clock to use a duration")
    return clock.ticks_in(str(value))


class Probe(Config):
    at: Position
    """[x, z] of a point in the cell, or x on a line."""


def _as_list(value: object) -> object:
    return [value] if isinstance(value, str) else value


_Kind = Literal["mean", "max", "min"]
_Kinds = Annotated[
    tuple[_Kind, ...],
    Field(min_length=1),
    BeforeValidator(_as_list, json_schema_input_type=_Kind),
]


class Output(Config):
    every: Annotated[PositiveCount, BeforeValidator(_as_ticks)] | None = None
    """Ticks, or a duration such as `1 h`, between snapshots.

    Null gives about 100 a run on a grid, and else one a tick, up to 100,000.
    """
    variables: tuple[str, ...] | None = None
    """The variables to write; null for all, `[]` for the budgets only."""
    probes: Rows[Probe] = {}
    """Named cells, in which each gridded variable is written at every tick."""
    statistics: Rows[_Kinds] = {}
    """By variable, which of `mean`, `max` and `min` to take over every tick."""
    compression: Annotated[Count, Field(le=9)] = 1
    """The zlib level; 0 for none. For speed, 1 skips the noisiest bytes of large fields."""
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
    """How many ticks to run, unless `clock.end` says."""
    clock: Clock | None = None
    """Gives ticks a length and a date, and lets values have units."""
    grid: Grid | None = None
    """Needed only by solvers that use one."""
    processes: Annotated[tuple[str, ...], Field(min_length=1)]
    """The blocks to run, in their order within a tick."""
    stepping: Literal["adaptive", "fixed"] = "adaptive"
    """`adaptive` integrates coupled blocks together. With `fixed`, each takes its own tick."""
    rtol: RelativeTolerance | None = None
    """The relative error allowed in a step: by default 1e-6 in a box and 1e-4 on a grid."""
    initial_state: Literal["stated", "steady", "equilibrium"] = "stated"
    """`steady` starts from the steady state to which the stated initial values lead, and
    `equilibrium` starts each vessel from the chemical equilibrium of its gases."""
    vars: Rows[Any] = {}
    """Free values for `${vars.name}` to refer to."""
    output: Output = Output()
    """What is written."""
    conservation: Conservation = Conservation()
    """How the audit judges."""
    threads: Annotated[PositiveCount, Field(le=MOST_THREADS)] | None = None
    """Threads per solver; null to choose from the size of the work, or 1 in a parallel sweep."""
    study: StudyConfig | None = None
    """For `fit`, `sample` and `refine`. A plain run ignores it."""
    from_format: Literal[2] | None = None
    """Set on opening a file of format 1 or 2, so that what its release accepted still runs."""

    @property
    def snapshot_spacing(self) -> int:
        if self.output.every:
            return self.output.every
        if self.grid is None and self.from_format is None:
            return max(1, -(-self.ticks // (_MOST_SNAPSHOTS_OF_A_BOX - 1)))
        return max(1, round(self.ticks / _USUAL_SNAPSHOTS))

    @property
    def snapshots(self) -> int:
        return 1 + -(-self.ticks // self.snapshot_spacing)


class MapFile(Config):
    file: FileName
    variable: str | None = None


def _as_mapping(value: object) -> object:
    return {"file": value} if isinstance(value, str) else value


class GridLike(Config):
    like: Annotated[
        MapFile | None, BeforeValidator(_as_mapping, json_schema_input_type=str), Whole("map")
    ] = None
    """A GeoTIFF, ESRI ASCII or NetCDF file, or `{file, variable}`, that gives the other keys."""
    bounds: tuple[Number, Number, Number, Number] | None = None
    """[west, south, east, north], in metres or degrees, to which the map's grid is cropped."""


class LonLat(Config):
    lonlat: Pair | None = None
    """Degrees east and north (WGS 84), in place of `at`. The grid needs a CRS."""
