"""The settings of a surface block."""

import math
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self, TypeAlias

from pydantic import Discriminator, Field, model_validator

from wardian.solvers.transport.boundaries import Boundary
from wardian.solvers.transport.config import Coefficient, Diffusivity, Scheme, Velocity
from wardian.solvers.values.fields import FieldFile, FieldSpec, ShapesField
from wardian.solvers.values.refinement import Refinement, Unrefinable
from wardian.solvers.values.schedule import Schedule
from wardian.solvers.values.schema import (
    Config,
    FileName,
    FirstDefault,
    Name,
    NonNegative,
    Position,
    PositiveCount,
    Rows,
    Units,
    form,
    keys_of,
)
from wardian.solvers.values.series import SeriesSpec
from wardian.solvers.values.shapes import Box
from wardian.solvers.values.tables import TableFile
from wardian.solvers.values.units import RATE, SPEED, in_units
from wardian.solvers.values.varying import VaryingSpec

DEFAULT_AMOUNT = 0.25
MOST_CARRIERS = 10**6
LAWS = ("diffusion", "decay")
"""What `humidity` can give."""


class Downhill(Config):
    elevation: FieldSpec
    """The height of the ground, in the grid's unit of length."""
    speed: Annotated[NonNegative, in_units(SPEED)]
    """The velocity down a slope of 1."""
    pits: Annotated[Literal["refuse", "keep"], FirstDefault("keep", "refuse")] = "refuse"
    """A closed depression traps all that runs into it, so one is refused unless this is `keep`."""

    def refined(self, by: Refinement) -> Self:
        ground = self.elevation
        is_smooth = isinstance(ground, float | ShapesField) or (
            isinstance(ground, FieldFile) and ground.regrid == "linear"
        )
        if by.cells > 1 and not is_smooth:
            remedy = "would be a staircase in smaller cells; give a map with `regrid: linear`"
            raise Unrefinable("elevation", f"is given per cell, and {remedy}")
        return self


class Wind(Config):
    x: Velocity = 0.0
    """Velocity along x, in length per unit time."""
    z: Velocity = 0.0
    """Velocity along z."""
    downhill: Downhill | None = None
    """Adds to each face's velocity `speed` × the slope across it."""
    around_obstacles: Annotated[bool, FirstDefault(False)] = True
    """Whether it is diverted round `obstacles`. If not, it piles matter against them."""


class PointSource(Config):
    at: Position
    """Where it emits."""
    rate: SeriesSpec
    """An amount per unit time."""

    def refined(self, by: Refinement) -> "Self | AreaSource":
        if by.cells == 1 or by.grid is None:
            return self
        low, high = by.cell_around(self.at)
        cell = Box(kind="box", value=1 / by.grid.cell_size, low=low, high=high)
        return AreaSource(mask=ShapesField(shapes={"cell": cell}), rate=self.rate)


class AreaSource(Config):
    mask: VaryingSpec
    """Multiplies the rate in each cell."""
    rate: SeriesSpec
    """An amount per unit area and time."""


def _form_of_source(row: object) -> str | None:
    keys = keys_of(row)
    if keys & {"at", "lonlat"}:
        return "<point>"
    return "<area>" if "mask" in keys else None


Source: TypeAlias = Annotated[
    Annotated[PointSource, form("point")] | Annotated[AreaSource, form("area")],
    Discriminator(
        _form_of_source,
        custom_error_type="form",
        custom_error_message="a source needs one of `at`, `lonlat` or `mask` (1 for everywhere)",
    ),
]


class _Deposit(Config):
    amount: NonNegative = DEFAULT_AMOUNT
    """What one drop adds, at most."""
    capacity: Annotated[NonNegative | None, FirstDefault(5.0)] = None
    """A drop fills its cell no further than this; null for no cap."""
    warn_when_full: bool = False
    """Warn if the capacity discards over 1% of the drops."""

    @property
    def cap(self) -> float:
        return math.inf if self.capacity is None else self.capacity

    def refined(self, by: Refinement) -> Self:
        unit = "cell" if by.cells > 1 else "tick"
        raise Unrefinable("", f"its drops are defined per {unit}; a row of `sources` is not")


class Scheduled(_Deposit, Schedule):
    pass


class PlaceDeposit(Scheduled):
    at: Position
    """Where on the grid the drops fall."""

    def refined(self, by: Refinement) -> Self:
        return super().refined(by) if by.cells > 1 else Schedule.refined(self, by)


class PathDeposit(Scheduled):
    path: Annotated[tuple[Position, ...], Field(min_length=2)]
    """Corners of the path. A carrier that reaches the end starts again at the beginning."""
    speed: NonNegative
    """Length per unit time."""
    carriers: Annotated[PositiveCount, Field(le=MOST_CARRIERS)] = 1
    """How many walk the path, evenly spaced."""


class LogDeposit(TableFile, _Deposit):
    file: FileName
    """A log with the columns `tick`, `x`, `z` and optionally `amount`."""


def _form_of(row: object) -> str | None:
    keys = keys_of(row)
    if "at" in keys:
        return "<place>"
    if keys & {"path", "speed", "carriers"}:
        return "<path>"
    return "<log>" if "file" in keys else None


Deposit: TypeAlias = Annotated[
    Annotated[PlaceDeposit, form("place")]
    | Annotated[PathDeposit, form("path")]
    | Annotated[LogDeposit, form("log")],
    Discriminator(
        _form_of,
        custom_error_type="form",
        custom_error_message="a deposit needs one of `at`, `path` or `file`",
    ),
]


class SurfaceConfig(Config):
    """A scalar on the grid that diffuses, drifts with the wind and decays."""

    humidity: Annotated[SeriesSpec | None, FirstDefault(50.0, None)] = None
    """From 0 to 100. If it is stated, its law gives `diffusion` and `decay` where left out."""
    diffusion: Annotated[Diffusivity | None, FirstDefault(None)] = 0.0
    """D, in length² per unit time."""
    decay: Annotated[Annotated[Coefficient, in_units(RATE)] | None, FirstDefault(None)] = 0.0
    """λ, per unit time."""
    wind: Annotated[Wind, FirstDefault(Wind(around_obstacles=False), Wind())] = Wind()
    """What carries the field."""
    tick_duration: NonNegative = 1.0
    """T, the time that a tick covers. Coupled blocks share it."""
    initial: FieldSpec = 0.0
    """The concentration at tick 0."""
    deposits: Rows[Deposit] = {}
    """Drops that follow each tick's transport, applied in order of name."""
    sources: Rows[Source] = {}
    """What is emitted all the time, in every substep and without a cap."""
    boundary: Boundary = "outflow"
    """One kind for all four walls, or each by its side. Without wind, `outflow` is `closed`."""
    obstacles: FieldSpec = 0.0
    """No flux crosses a face of a cell that is not 0."""
    supply: SeriesSpec = 0.0
    """Added to every free cell in each tick, after transport. Not with a clock."""
    supply_mask: VaryingSpec = 1.0
    """Multiplies the supply in each cell."""
    scheme: Scheme = "limited"
    """`limited` is second order. `upwind` is first order, and faster."""
    units: Units | None = None
    """Of the concentration, such as `mg/L`. Results carry them, and files are converted to them."""
    long_name: Name | None = None
    """What results and plots call it."""

    @classmethod
    def defaults_for(cls, block: Mapping[str, Any]) -> dict[str, float | None]:
        return dict.fromkeys(LAWS, 0.0 if block.get("humidity") is None else None)

    @model_validator(mode="before")
    @classmethod
    def _by_law_or_zero(cls, block: Any) -> Any:
        if not isinstance(block, Mapping):
            return block
        return {
            **block,
            **{k: v for k, v in cls.defaults_for(block).items() if block.get(k) is None},
        }

    def refined(self, by: Refinement) -> Self:
        if by.ticks > 1 and self.supply != 0:
            raise Unrefinable("supply", "is defined per tick; a row of `sources` is not")
        return self
