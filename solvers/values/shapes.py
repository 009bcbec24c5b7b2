"""Shapes that add up to a field, placed in grid coordinates."""

from typing import Annotated, Literal, Self, TypeAlias

import numpy as np
from pydantic import Discriminator, model_validator

from wardian.solvers.compiler.arrays import Floats
from wardian.solvers.compiler.kernels import kernel
from wardian.solvers.numerics.elementary import exp
from wardian.solvers.numerics.randomness import branch, uniform
from wardian.solvers.values.geometry import Plane
from wardian.solvers.values.schema import (
    Config,
    Count,
    NonNegative,
    Number,
    Position,
    Positive,
    form,
)


class _Shape(Config):
    value: Number
    """What the shape adds: its height."""


class Point(_Shape):
    kind: Literal["point"]
    at: Position
    """A position in the one cell that gets the value."""

    def paint(self, field: Floats, plane: Plane) -> bool:
        column, row, outside = plane.locate(np.array(self.at[:1]), np.array(self.at[1:]))
        if not outside[0]:
            field[row[0], column[0]] += self.value
        return not outside[0]


class Box(_Shape):
    kind: Literal["box"]
    low: Position
    """The low corner. A cell is inside if its centre is, edges included."""
    high: Position
    """The high corner."""

    @model_validator(mode="after")
    def _check_corners(self) -> Self:
        if self.low[0] > self.high[0] or self.low[1] > self.high[1]:
            raise ValueError("`low` lies beyond `high`; swap the coordinates that are out of order")
        return self

    def paint(self, field: Floats, plane: Plane) -> bool:
        columns = plane.x.between(self.low[0], self.high[0])
        rows = plane.z.between(self.low[1], self.high[1])
        for row in rows:
            field[row, columns] += self.value
        return len(rows) > 0 and len(columns) > 0


class Disc(_Shape):
    kind: Literal["disc"]
    at: Position
    """The centre."""
    radius: NonNegative
    """A cell is inside if its centre is, the rim included."""

    def paint(self, field: Floats, plane: Plane) -> bool:
        (x, z), radius = self.at, self.radius
        reach = radius + float(plane.x.slack(abs(x) + radius) + plane.z.slack(abs(z) + radius))
        dx, dz = plane.x.offsets_from(x), plane.z.offsets_from(z)
        columns = np.flatnonzero(np.abs(dx) <= reach)
        across, covers = dx[columns] * dx[columns], False
        for row in np.flatnonzero(np.abs(dz) <= reach):
            inside = columns[across + dz[row] * dz[row] <= reach * reach]
            field[row, inside] += self.value
            covers |= len(inside) > 0
        return covers


class Gaussian(_Shape):
    kind: Literal["gaussian"]
    at: Position
    """Where the peak is."""
    sigma: Positive
    """The standard deviation."""

    def paint(self, field: Floats, plane: Plane) -> bool:
        across, along = (
            axis.offsets_from(at) / self.sigma for axis, at in zip(plane, self.at, strict=True)
        )
        _bell(across)
        _bell(along)
        for row, height in zip(field, self.value * along, strict=True):
            row += height * across
        return bool(across.any() and along.any())


class Noise(_Shape):
    kind: Literal["noise"]
    random_seed: Count = 0
    """Picks the pattern: each cell gets a draw that is even on 0 to `value`."""

    def paint(self, field: Floats, plane: Plane) -> bool:
        add_noise(field, self.value, self.random_seed)
        return True


def _kind(shape: object) -> str:
    return f"<{shape.get('kind') if isinstance(shape, dict) else getattr(shape, 'kind', None)}>"


Shape: TypeAlias = Annotated[
    Annotated[Point, form("point")]
    | Annotated[Box, form("box")]
    | Annotated[Disc, form("disc")]
    | Annotated[Gaussian, form("gaussian")]
    | Annotated[Noise, form("noise")],
    Discriminator(
        _kind,
        custom_error_type="form",
        custom_error_message="set `kind` to point, box, disc, gaussian or noise",
    ),
]


@kernel
def _bell(distances: Floats) -> None:
    """Replace each distance d, in standard deviations, by exp(−d²/2)."""
    for index in range(len(distances)):
        distances[index] = exp(-0.5 * distances[index] * distances[index])


@kernel
def add_noise(field: Floats, height: float, seed: int) -> None:
    for z in range(field.shape[0]):
        row_seed = branch(seed, z)
        for x in range(field.shape[1]):
            field[z, x] += height * uniform(row_seed, x)
