"""Values that may differ from cell to cell, from tick to tick, or both."""

import functools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, Self, TypeAlias

import numpy as np
from pydantic import Discriminator, ModelWrapValidatorHandler, model_validator

from wardian.solvers.compiler.arrays import Array, Floats, read_only
from wardian.solvers.values.fields import FieldFile, FieldSpec
from wardian.solvers.values.schema import Config, FileNames, Number, Whole, each_file, form, keys_of
from wardian.solvers.values.series import Filler, Series, SeriesSpec
from wardian.solvers.values.timeline import (
    FOR_EVER,
    Dated,
    Piece,
    Timeline,
    piece_of_ticks,
    shared_span,
)
from wardian.solvers.values.units import is_quantity


class VaryingFile(Dated, FieldFile):
    """It is a field in time if its variable has a time that `select` does not fix."""

    file: FileNames  # type: ignore[assignment]
    """A file as for any field, or a list or pattern of NetCDF files that are joined along time."""
    missing: Filler = None  # type: ignore[assignment]
    """The value of cells with no data, or `interpolate` for the line between a cell's times."""
    relative_to: Literal["north", "grid"] | None = None
    """Whether a wind is east and north, or along its file's axes. By default the file says."""

    def one_by_one(self) -> list[Self]:
        """The same keys for each of its files."""
        return [self.model_copy(update={"file": file}) for file in each_file(self.file)]


def is_series(value: object) -> bool:
    """Whether a value, as given or as validated, is one of the forms of a series."""
    return bool(keys_of(value) & {"column", "ticks", "values", "period"})


def _form_of(value: object) -> str:
    if isinstance(value, int | float | str):
        return "<number>"
    if is_series(value):
        return "<series>"
    is_file = keys_of(value) & {"file", "variable"} and type(value) is not FieldFile
    return "<varying_file>" if is_file else "<field>"


VaryingSpec: TypeAlias = Annotated[
    Annotated[Number, form("number")]
    | Annotated[SeriesSpec, form("series")]
    | Annotated[FieldSpec, form("field")]
    | Annotated[VaryingFile, form("varying_file")],
    Discriminator(_form_of),
    Whole("series or field"),
]


class MaskedRate(Config):
    """The base of a row whose `rate` is multiplied by a `mask`."""

    _rate_has_unit: bool = False

    @property
    def rate_has_unit(self) -> bool:
        """Whether it was written with one, which validation has converted away."""
        return self._rate_has_unit

    @model_validator(mode="wrap")
    @classmethod
    def _note_unit(cls, given: Any, validate: ModelWrapValidatorHandler[Self]) -> Self:
        row = validate(given)
        if isinstance(given, Mapping):
            rate = given["rate"]
            values = rate.get("values", ()) if isinstance(rate, Mapping) else [rate]
            row._rate_has_unit = any(map(is_quantity, values))
        return row


class Varying(ABC):
    """A value for every cell and tick."""

    series: Series | None = None
    """The value, if it is the same in every cell."""

    @abstractmethod
    def at(self, tick: int) -> Floats:
        """The tick's mean on the grid. It is read-only, and valid until the next call."""

    @abstractmethod
    def steady_for(self, tick: int) -> int:
        """How many ticks, from this one on, keep its value."""

    @property
    @abstractmethod
    def largest(self) -> float:
        """No magnitude, in any cell or at any time, is above this."""

    @property
    def least(self) -> float:
        """No value, in any cell or at any time, is below this."""
        return -self.largest if self.series is None else float(self.series.values.min())

    @property
    def changes_within_ticks(self) -> bool:
        return self.series is not None and self.series.changes_within_ticks

    @property
    def is_linear(self) -> bool:
        """Whether a `piece` may have a slope."""
        return False

    def piece(self, time: float) -> Piece:
        """The field as it is given, and not its mean, just after a time in ticks."""
        tick = math.floor(time) + 1
        return piece_of_ticks(self.at(tick), tick, self.steady_for(tick))


class Uniform(Varying):
    series: Series

    def __init__(self, series: Series, shape: tuple[int, int]) -> None:
        self.series, self._shape = series, shape

    def at(self, tick: int) -> Floats:
        return np.broadcast_to(self.series.at(tick), self._shape)

    def steady_for(self, tick: int) -> int:
        return self.series.steady_for(tick)

    @property
    def is_linear(self) -> bool:
        return self.series.is_linear

    def piece(self, time: float) -> Piece:
        return self.series.piece(time)

    @property
    def largest(self) -> float:
        return float(np.abs(self.series.values).max())


class Static(Varying):
    def __init__(self, values: Floats) -> None:
        self._values = read_only(values)

    def at(self, tick: int) -> Floats:
        return self._values

    def steady_for(self, tick: int) -> int:
        return FOR_EVER

    @property
    def largest(self) -> float:
        return float(np.abs(self._values).max())

    @property
    def least(self) -> float:
        return float(self._values.min())


class Turned(Varying):
    """One component of a vector that is given along other axes."""

    def __init__(self, given: tuple[Varying, Varying], shares: Floats) -> None:
        """`shares` says, for each given component and cell, how much of it lies along this axis."""
        self._given, self._shares = given, shares

    def at(self, tick: int) -> Floats:
        first, second = self._given
        return read_only(self._shares[0] * first.at(tick) + self._shares[1] * second.at(tick))

    def steady_for(self, tick: int) -> int:
        return min(component.steady_for(tick) for component in self._given)

    @property
    def is_linear(self) -> bool:
        return any(component.is_linear for component in self._given)

    @property
    def changes_within_ticks(self) -> bool:
        return any(component.changes_within_ticks for component in self._given)

    def piece(self, time: float) -> Piece:
        (a, b), (first, second) = self._shares, (each.piece(time) for each in self._given)
        start, end = shared_span((first, second))
        value = a * first.at(start) + b * second.at(start)
        return Piece(value, a * first.slope + b * second.slope, start, end)

    @property
    def largest(self) -> float:
        first, second = np.abs(self._shares)
        return float((first * self._given[0].largest + second * self._given[1].largest).max())


@dataclass(frozen=True)
class Frames:
    times: Floats
    """In ticks since the start."""
    least: Floats
    """The least value of each frame."""
    most: Floats
    read: Callable[[int], Floats]
    """One frame, which the caller must not change."""
    extent: Mapping[str, Array] = field(default_factory=dict)
    """What `timeline_of` takes."""


class InTime(Varying):
    def __init__(self, frames: Frames, timeline: Timeline, least: float, most: float) -> None:
        """A mean is kept from `least` to `most`, which the rounding of its weights could pass."""
        self._timeline, self._least, self._most = timeline, least, most
        self._frame = functools.lru_cache(maxsize=3)(frames.read)
        self._terms: list[tuple[int, float]] = []

    def at(self, tick: int) -> Floats:
        _, entries, weights = self._timeline.pieces(tick, 1)
        terms = list(zip(entries.tolist(), weights.tolist(), strict=True))
        if terms != self._terms:
            (entry, weight), *others = terms
            mean = weight * self._frame(entry)
            for entry, weight in others:
                mean += weight * self._frame(entry)
            self._mean = read_only(np.clip(mean, self._least, self._most, out=mean))
            self._terms = terms
        return self._mean

    def steady_for(self, tick: int) -> int:
        return self._timeline.steady_for(tick)

    @property
    def is_linear(self) -> bool:
        return self._timeline.is_linear

    def piece(self, time: float) -> Piece:
        return self._timeline.piece(time, self._frame)

    @property
    def largest(self) -> float:
        return max(abs(self._least), abs(self._most))

    @property
    def least(self) -> float:
        return self._least

    @property
    def changes_within_ticks(self) -> bool:
        return self._timeline.changes_within_ticks
