"""What a config says of how its species move, by key."""

from collections.abc import Iterator
from typing import NamedTuple

from wardian.solvers.network.config import NetworkConfig, SpeciesRow
from wardian.solvers.network.transport_config import Condition, Wall
from wardian.solvers.transport.boundaries import Walls
from wardian.solvers.values.grid import Grid
from wardian.solvers.values.schema import Config

STORAGE_KEYS = "porosity", "retardation"
AT_WALLS = ".value", ".flux", ".exchange"
NEVER_NEGATIVE = ".diffusion", ".exchange"


class StatedWall(NamedTuple):
    key: str
    wall: Wall

    @property
    def kind(self) -> str:
        return self.wall.kind if isinstance(self.wall, Condition) else self.wall

    @property
    def is_the_blocks(self) -> bool:
        return self.key.startswith("boundary")


def sides_of(grid: Grid) -> tuple[str, ...]:
    return Walls._fields[: 2 * len(grid.axes)]


def stated_walls(config: NetworkConfig, name: str | None, grid: Grid) -> list[StatedWall]:
    """From west to north, a species' own or else the block's. A line's last two are closed."""
    row = config.species.get(name or "") or SpeciesRow()
    walls = _by_side("boundary", config.boundary) | _by_side(
        f"species.{name}.boundary", row.boundary
    )
    closed = StatedWall("boundary", "closed")
    return [walls[side] if side in sides_of(grid) else closed for side in Walls._fields]


def is_moved(row: SpeciesRow) -> bool:
    """By diffusion, drift or taxis."""
    rates = row.diffusion, row.drift.x, row.drift.z
    return bool(row.taxis) or any(not isinstance(rate, int | float) or rate for rate in rates)


def transport_expressions(config: NetworkConfig) -> Iterator[tuple[str, float | str]]:
    """A number counts only where its key takes no series or field."""
    yield from _in_conditions("boundary", config.boundary)
    for name, row in config.species.items():
        key = f"species.{name}"
        rates = {"diffusion": row.diffusion, "drift.x": row.drift.x, "drift.z": row.drift.z}
        yield from ((f"{key}.{n}", text) for n, text in rates.items() if isinstance(text, str))
        yield from ((f"{key}.taxis.{n}", given) for n, given in row.taxis or ())
        yield from _in_conditions(f"{key}.boundary", row.boundary)


def storage_given(config: NetworkConfig) -> Iterator[tuple[str, object]]:
    """Each porosity and retardation that is stated."""
    for name, row in config.species.items():
        for key in STORAGE_KEYS:
            if (given := getattr(row, key)) is not None:
                yield f"species.{name}.{key}", given


def _by_side(key: str, boundary: Config | Wall | None) -> dict[str, StatedWall]:
    if boundary is None:
        return {}
    if isinstance(boundary, Condition) or not isinstance(boundary, Config):
        return dict.fromkeys(Walls._fields, StatedWall(key, boundary))
    return {side: StatedWall(f"{key}.{side}", wall) for side, wall in boundary if wall is not None}


def _in_conditions(key: str, boundary: Config | Wall | None) -> Iterator[tuple[str, str]]:
    for own, wall in dict(_by_side(key, boundary).values()).items():
        if isinstance(wall, Condition):
            yield from ((f"{own}.{n}", text) for n, text in wall if isinstance(text, str))
