"""The horizontal grid. Arrays on it are indexed (z, x)."""

from typing import Self

import numpy as np
from pydantic import model_validator

from wardian.solvers.compiler.arrays import Array, Floats
from wardian.solvers.values.schema import Config, Name, Number, Positive, PositiveCount

MOST_CELLS = 2**28
GROUND = {"soil": ".", "rock": "#", "water": "~"}


class Origin(Config):
    x: Number = 0.0
    """The low edge in x."""
    z: Number = 0.0
    """The low edge in z."""


class Grid(Config):
    """A rectangle of square cells, with the keys of a scenario's `grid` other than `like`.

    An array on it has the shape (nz, nx).
    """

    nx: PositiveCount
    """Cells along x."""
    nz: PositiveCount
    """Cells along z."""
    spacing: Positive = 1.0
    """The side of a cell."""
    origin: Origin = Origin()
    """The low corner."""
    terrain: tuple[str, ...] | None = None
    """One string per row from z = 0: `.` soil, `#` rock, `~` water. Without it all is soil."""
    crs: Name | None = None
    """The map projection, in metres, such as `EPSG:32633`. Then x is east and z north."""

    @model_validator(mode="after")
    def _check_size(self) -> Self:
        if self.cells > MOST_CELLS:
            raise ValueError(f"{self.cells} cells pass the limit of 2^28; lower nx or nz")
        if not 1e-100 <= self.spacing <= 1e100:
            raise ValueError("spacing must lie between 1e-100 and 1e100; use other units")
        if max(abs(self.origin.x), abs(self.origin.z)) > 1e12 * self.spacing:
            raise ValueError("the origin is too far out to tell cells apart; move it nearer to 0")
        return self

    @model_validator(mode="after")
    def _check_terrain(self) -> Self:
        if self.terrain is None:
            return self
        remedy = "fix it, or set grid.terrain=null for plain soil"
        if len(self.terrain) != self.nz:
            raise ValueError(f"terrain has {len(self.terrain)} rows but nz is {self.nz}; {remedy}")
        for z, row in enumerate(self.terrain):
            if len(row) != self.nx:
                raise ValueError(
                    f"terrain row {z} has {len(row)} cells but nx is {self.nx}; {remedy}"
                )
            if unknown := set(row) - set(GROUND.values()):
                raise ValueError(
                    f"terrain row {z} holds {min(unknown)!r}; use '.' soil, '#' rock or '~' water"
                )
        return self

    @property
    def shape(self) -> tuple[int, int]:
        return self.nz, self.nx

    @property
    def cells(self) -> int:
        return self.nx * self.nz

    @property
    def x(self) -> Floats:
        """Cell centres along x."""
        return self.origin.x + (np.arange(self.nx) + 0.5) * self.spacing

    @property
    def z(self) -> Floats:
        """Cell centres along z."""
        return self.origin.z + (np.arange(self.nz) + 0.5) * self.spacing


def ground_mask(grid: Grid, ground: str) -> Array:
    """True where the terrain is `ground`: soil, rock or water."""
    if grid.terrain is None:
        return np.full(grid.shape, ground == "soil")
    symbols = np.frombuffer("".join(grid.terrain).encode(), np.uint8).reshape(grid.shape)
    return np.asarray(symbols == ord(GROUND[ground]))
