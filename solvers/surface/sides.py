"""The walls that `boundary` asks for, and the values at which they are held."""

from typing import Protocol

from wardian.solvers.contract.inputs import Inputs
from wardian.solvers.surface.config import Boundary, Held, Sides, Wall
from wardian.solvers.transport import Walls
from wardian.solvers.values.series import Series
from wardian.solvers.values.timeline import FOR_EVER

_HIGHEST = 1e100


class Bounded(Protocol):
    @property
    def boundary(self) -> Boundary: ...


def _by_side(config: Bounded) -> dict[str, tuple[str, Wall]]:
    """The key and the setting of each wall, from west to north."""
    boundary = config.boundary
    if isinstance(boundary, Sides):
        return {side: (f"boundary.{side}", wall) for side, wall in boundary}
    return dict.fromkeys(Sides.model_fields, ("boundary", boundary))


def walls_of(config: Bounded) -> Walls:
    return Walls(*("held" if isinstance(w, Held) else w for _, w in _by_side(config).values()))


class HeldValues:
    def __init__(self, config: Bounded, inputs: Inputs) -> None:
        sides = _by_side(config).values()
        self._keys = [key for key, _ in sides]
        self._series: dict[str, Series] = {
            key: inputs.series(f"{key}.value", wall.value, 0, _HIGHEST)
            for key, wall in dict(sides).items()
            if isinstance(wall, Held)
        }

    def at(self, tick: int) -> tuple[float, float, float, float]:
        west, east, south, north = (
            self._series[key].at(tick) if key in self._series else 0.0 for key in self._keys
        )
        return west, east, south, north

    def steady_for(self, tick: int) -> int:
        return min((each.steady_for(tick) for each in self._series.values()), default=FOR_EVER)
