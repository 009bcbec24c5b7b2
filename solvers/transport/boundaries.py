"""Boundary conditions: as a config states them, and what each means for the face at the wall."""

from collections.abc import Mapping
from typing import Annotated, Literal, NamedTuple, Self, TypeAlias

from pydantic import Discriminator, model_validator

from wardian.solvers.contract.inputs import Inputs
from wardian.solvers.values.conversions import InUnits
from wardian.solvers.values.grid import Grid
from wardian.solvers.values.schema import Config, FirstDefault, Whole, form, keys_of
from wardian.solvers.values.series import Series, SeriesSpec
from wardian.solvers.values.timeline import FOR_EVER

WEST, EAST, SOUTH, NORTH = range(4)
X, Z = range(2)
CONDUCTANCE = {"closed": 0.0, "outflow": 0.0, "open": 1.0, "periodic": 1.0, "dirichlet": 2.0}
"""The factor on D at a wall. A Dirichlet value lies half a cell away, and clean air a whole one."""
OF_STATED_FLUX = ("flux", "robin")
"""Walls whose condition gives the whole flux, by drift and diffusion together."""
FLOW_THROUGH = {"open": "escaped", "outflow": "escaped", "dirichlet": "entered"}
FLOW_THROUGH |= dict.fromkeys(OF_STATED_FLUX, "entered")
"""The flow that books what crosses a wall."""
_HIGHEST = 1e100


class Dirichlet(Config):
    value: SeriesSpec
    """The concentration at the wall itself."""


WallKind: TypeAlias = Literal["closed", "periodic", "open", "outflow"]
Wall: TypeAlias = Annotated[
    Annotated[WallKind, form("kind")] | Annotated[Dirichlet, form("value")],
    Discriminator(lambda wall: "<value>" if keys_of(wall) else "<kind>"),
    Whole("wall"),
]


_Side: TypeAlias = Annotated[Wall, FirstDefault("closed")]


class Sides(Config):
    west: _Side = "outflow"
    """The wall at low x: `closed`, `periodic`, `open`, `outflow` or `{value: series}`."""
    east: _Side = "outflow"
    """The wall at high x."""
    south: _Side = "outflow"
    """The wall at low z."""
    north: _Side = "outflow"
    """The wall at high z."""

    @model_validator(mode="after")
    def _check_pairs(self) -> Self:
        for low, high in ("west", "east"), ("south", "north"):
            if (getattr(self, low) == "periodic") != (getattr(self, high) == "periodic"):
                raise ValueError(f"periodic walls come in pairs; make both {low} and {high} so")
        return self


def _form_of_boundary(boundary: object) -> str:
    if "value" in keys_of(boundary):
        return "<value>"
    return "<sides>" if isinstance(boundary, Mapping | Sides) else "<kind>"


Boundary: TypeAlias = Annotated[
    Annotated[WallKind, form("kind")]
    | Annotated[Sides, form("sides")]
    | Annotated[Dirichlet, form("value")],
    Discriminator(_form_of_boundary),
    FirstDefault("closed"),
]


class Walls(NamedTuple):
    """Each is `closed` (no flux), `open`, `periodic` (in pairs), `outflow` or `dirichlet`.

    A network's may also be one of `OF_STATED_FLUX`.
    """

    west: str = "closed"
    east: str = "closed"
    south: str = "closed"
    north: str = "closed"

    def along(self, axis: int) -> tuple[str, str]:
        return self[2 * axis], self[2 * axis + 1]

    @property
    def flows(self) -> tuple[str, ...]:
        """The names of the flows through them."""
        return tuple(dict.fromkeys(flow for wall, flow in FLOW_THROUGH.items() if wall in self))


def walls_of(boundary: Boundary, grid: Grid) -> Walls:
    sides = _by_side(boundary, grid)
    return Walls(*("dirichlet" if isinstance(wall, Dirichlet) else wall for _, wall in sides))


class WallValues:
    """The value beyond each wall, from west to north. It is 0 but for a Dirichlet wall."""

    def __init__(self, boundary: Boundary, inputs: Inputs, units: str | None) -> None:
        sides = _by_side(boundary, inputs.grid)
        self._keys = [key for key, _ in sides]
        self._series: dict[str, Series] = {
            key: inputs.series(f"{key}.value", wall.value, 0, _HIGHEST, dimension=InUnits(units))
            for key, wall in dict(sides).items()
            if isinstance(wall, Dirichlet)
        }

    @property
    def forcings(self) -> list[Series]:
        return [*self._series.values()]

    def at(self, tick: int) -> tuple[float, ...]:
        series = self._series
        return tuple(series[key].at(tick) if key in series else 0.0 for key in self._keys)

    def by_side(self) -> list[Series | None]:
        return [self._series.get(key) for key in self._keys]

    def steady_for(self, tick: int) -> int:
        return min((each.steady_for(tick) for each in self._series.values()), default=FOR_EVER)


def _by_side(boundary: Boundary, grid: Grid) -> list[tuple[str, Wall]]:
    """The key and the setting of each wall. Nothing crosses a line's south or north."""
    sides: list[tuple[str, Wall]]
    if isinstance(boundary, Sides):
        sides = [(f"boundary.{side}", wall) for side, wall in boundary]
    else:
        sides = len(Walls._fields) * [("boundary", boundary)]
    if grid.is_line:
        sides[SOUTH:] = ("boundary.south", "closed"), ("boundary.north", "closed")
    return sides
