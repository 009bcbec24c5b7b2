"""A field's value and slope at agents' positions, bilinear between the centres of cells.

Of the four centres round an agent, it senses those that it could reach without crossing a wall, and
their weights are scaled up to sum to 1. So the value is continuous, stays within what is sensed,
and is level towards a straight wall, as a field with no flux there is.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from wardian.solvers.compiler.arrays import Array, Floats
from wardian.solvers.compiler.kernels import inlined, kernel, out_of_line
from wardian.solvers.contract.axes import as_pairs
from wardian.solvers.contract.inputs import numbers
from wardian.solvers.transport.boundaries import Walls
from wardian.solvers.values.errors import bad_input
from wardian.solvers.values.geometry import MOST_SLACK, ROUNDING
from wardian.solvers.values.grid import Grid

_SHUT, _WRAP, _OPEN, _DIRICHLET = range(4)
_KINDS = {
    "closed": _SHUT,
    "outflow": _SHUT,
    "periodic": _WRAP,
    "open": _OPEN,
    "dirichlet": _DIRICHLET,
}
_BEYOND, _NOTHING = -1, -2
"""In place of a neighbour's index: a value that the wall gives, or none."""
_ALL_FREE = np.ones(0, bool)
_BATCH = 512


class Sensed(NamedTuple):
    """A field as it stands, with what bounds it."""

    field: Array
    grid: Grid
    walls: Walls
    free: Array | None = None
    """False in the cells that are walls."""
    beyond: Sequence[float] = (0.0, 0.0, 0.0, 0.0)
    """The value at each Dirichlet wall, and 0 for the others."""

    def sample(self, positions: ArrayLike) -> Floats:
        return self._at(positions, 1)[..., 0]

    def gradient(self, positions: ArrayLike) -> Floats:
        slopes = self._at(positions, 2)
        return slopes[..., 0] if self.grid.is_line else slopes

    def _at(self, positions: ArrayLike, width: int) -> Floats:
        places = as_pairs(numbers("positions", positions), self.grid)
        places = places.reshape(0, 2) if places.shape == (0,) else places
        if places.shape[-1:] != (2,):
            raise bad_input("positions", places.tolist(), "give finite [x, z] pairs")
        grid, kinds = self.grid, [_KINDS[wall] for wall in self.walls]
        x = grid.origin.x, grid.spacing, grid.nx, *kinds[:2], *map(float, self.beyond[:2])
        z = grid.south, grid.spacing, grid.rows, *kinds[2:], *map(float, self.beyond[2:])
        free = _ALL_FREE if self.free is None else self.free.ravel()
        pairs = np.ascontiguousarray(places).reshape(-1, 2)
        found = np.empty((len(pairs), width))
        scratch = np.empty(_BATCH, np.int32), np.empty(2 * _BATCH)
        bad = _sense(self.field.ravel(), free, x, z, pairs.ravel(), found.ravel(), *scratch)
        if bad >= 0:
            remedy = "give a finite x" if grid.is_line else "give a finite [x, z] pair"
            raise bad_input(f"positions[{bad}]", pairs[bad, : len(grid.axes)].tolist(), remedy)
        return found.reshape(*places.shape[:-1], width)


class _Axis(NamedTuple):
    origin: float
    spacing: float
    cells: int
    low_wall: int
    high_wall: int
    low_value: float
    high_value: float


class _Neighbour(NamedTuple):
    """The next centre along an axis, or what a wall puts in its place."""

    cell: int
    per_cell: float
    """How fast its weight grows along the axis."""
    value: float


@kernel
def _sense(
    field: Array,
    free: Array,
    x_parts: tuple[Any, ...],
    z_parts: tuple[Any, ...],
    pairs: Floats,
    found: Floats,
    corners: Array,
    offsets: Floats,
) -> int:
    """Find a value for each pair, or two slopes. Returns a pair that is not finite, or −1.

    All arrays are flat. The last two are scratch, for a batch of agents that stays in cache.
    """
    x, z = _Axis(*x_parts), _Axis(*z_parts)
    agents = len(pairs) // 2
    width = 2 if len(found) > agents else 1
    for first in range(0, agents, _BATCH):
        end = min(first + _BATCH, agents)
        places, results = pairs[2 * first : 2 * end], found[width * first : width * end]
        cells = corners[: end - first]
        _find_corners(x, z, places, cells, offsets)
        if x.cells > 1 and z.cells > 1:
            _interpolate(field, free, x, cells, offsets, results)
        for agent in range(len(cells)):
            if cells[agent] < 0:
                at = places[2 * agent], places[2 * agent + 1]
                if not (math.isfinite(at[0]) and math.isfinite(at[1])):
                    return first + agent
                _note(results, agent, width, _with_care(field, free, x, z, at), 1 / x.spacing)
    return -1


@inlined
def _note(
    found: Floats, agent: int, width: int, sensed: tuple[float, float, float], per_length: float
) -> None:
    value, along_x, along_z = sensed
    if width == 2:
        found[2 * agent], found[2 * agent + 1] = along_x * per_length, along_z * per_length
    else:
        found[agent] = value


@out_of_line
def _find_corners(x: _Axis, z: _Axis, pairs: Floats, corners: Array, offsets: Floats) -> None:
    """The centre south-west of each agent, or `_NOTHING`, and the offsets from it in cells."""
    per_length = 1 / x.spacing
    within = 0.5 - 2 * max(_slack(x, abs(x.origin)), _slack(z, abs(z.origin)))
    for agent in range(len(corners)):
        u = (pairs[2 * agent] - x.origin) * per_length - 0.5
        w = (pairs[2 * agent + 1] - z.origin) * per_length - 0.5
        s, t = u - np.floor(u), w - np.floor(w)
        is_plain = (u > 0) & (u < x.cells - 1) & (w > 0) & (w < z.cells - 1)
        is_plain &= (abs(s - 0.5) < within) & (abs(t - 0.5) < within)
        corner = np.floor(w) * x.cells + np.floor(u)
        corners[agent] = np.int32(corner if is_plain else _NOTHING)
        offsets[2 * agent], offsets[2 * agent + 1] = s, t


@out_of_line
def _interpolate(
    field: Array, free: Array, x: _Axis, corners: Array, offsets: Floats, found: Floats
) -> None:
    """Between four free centres. Where one is not free, the corner becomes `_NOTHING`."""
    # Unsigned indices spare the test for negative ones.
    east, north, per_length = np.uint64(1), np.uint64(x.cells), 1 / x.spacing
    width = 2 if len(found) > len(corners) else 1
    for agent in range(len(corners)):
        at, s, t = np.uint64(max(corners[agent], 0)), offsets[2 * agent], offsets[2 * agent + 1]
        a, b = np.float64(field[at]), np.float64(field[at + east])
        c, d = np.float64(field[at + north]), np.float64(field[at + north + east])
        _note(found, agent, width, _bilinear(a, (b, c, d), s, t), per_length)
        if len(free):
            is_clear = free[at] & free[at + east] & free[at + north] & free[at + north + east]
            corners[agent] = corners[agent] if is_clear else _NOTHING


@out_of_line
def _with_care(
    field: Array, free: Array, x: _Axis, z: _Axis, at: tuple[float, float]
) -> tuple[float, float, float]:
    """Near a wall, or in line with a centre, where the slope is the mean of those to both sides."""
    (column, s), (row, t) = _locate(x, at[0]), _locate(z, at[1])
    own = np.float64(field[row * x.cells + column])
    if not _is_free(free, row * x.cells + column):
        return own, 0.0, 0.0
    rise = along_x = along_z = sides = 0.0
    for side_x in range(1 if s > 0 else -1, 0 if s < 0 else 2, 2):
        for side_z in range(1 if t > 0 else -1, 0 if t < 0 else 2, 2):
            beside, above = _neighbour(x, column, side_x), _neighbour(z, row, side_z)
            sensed, rises = _corners(field, free, x.cells, (row, column), beside, above)
            p, q = s * beside.per_cell, t * above.per_cell
            weight, weight_p, weight_q = _bilinear(1.0, sensed, p, q)
            total, total_p, total_q = _bilinear(0.0, rises, p, q)
            rise = total / weight
            along_x += beside.per_cell * (total_p - rise * weight_p) / weight
            along_z += above.per_cell * (total_q - rise * weight_q) / weight
            sides += 1
    return own + rise, along_x / sides, along_z / sides


@inlined
def _slack(axis: _Axis, magnitude: float) -> float:
    """In cells: the rounding of a position, as `geometry.Axis` has it."""
    return min(ROUNDING * ((magnitude + abs(axis.origin)) / axis.spacing + axis.cells), MOST_SLACK)


@inlined
def _locate(axis: _Axis, position: float) -> tuple[int, float]:
    """The cell, and the offset from its centre in cells."""
    cells, slack = float(axis.cells), _slack(axis, abs(position))
    along = min(max((position - axis.origin) / axis.spacing, -1e300), 1e300)
    if axis.low_wall != _WRAP:
        along = min(max(along, 0.0), cells)
        cell = min(int(along + slack), axis.cells - 1)
    else:
        along = along if 0 <= along < cells else along % cells
        cell = int(along + slack)
    offset = max(along - cell - 0.5, -0.5)
    return 0 if cell == axis.cells else cell, offset if abs(offset) > slack else 0.0


@inlined
def _neighbour(axis: _Axis, cell: int, side: int) -> _Neighbour:
    """Clean air lies a whole cell away, and a Dirichlet value at the wall itself."""
    if 0 <= cell + side < axis.cells:
        return _Neighbour(cell + side, float(side), 0.0)
    wall = axis.low_wall if side < 0 else axis.high_wall
    if wall == _WRAP:
        return _Neighbour(axis.cells - 1 - cell, float(side), 0.0)
    if wall == _DIRICHLET:
        return _Neighbour(_BEYOND, 2.0 * side, axis.low_value if side < 0 else axis.high_value)
    return _Neighbour(_BEYOND if wall == _OPEN else _NOTHING, float(side), 0.0)


@inlined
def _is_free(free: Array, cell: int) -> bool:
    return len(free) == 0 or bool(free[cell])


@inlined
def _corners(
    field: Array, free: Array, nx: int, cell: tuple[int, int], x: _Neighbour, z: _Neighbour
) -> tuple[tuple[float, float, float], tuple[float, float, float]]:
    """Along x, along z and across: 1 where sensed, and the rise there from the agent's cell."""
    row, column = cell
    own = np.float64(field[row * nx + column])
    sees_x = x.cell == _BEYOND or (x.cell >= 0 and _is_free(free, row * nx + x.cell))
    sees_z = z.cell == _BEYOND or (z.cell >= 0 and _is_free(free, z.cell * nx + column))
    if x.cell >= 0 and z.cell >= 0:
        sees_across = (sees_x or sees_z) and _is_free(free, z.cell * nx + x.cell)
        across = np.float64(field[z.cell * nx + x.cell])
    else:
        sees_across, across = sees_x and sees_z, np.float64(x.value + z.value)
        if x.cell < 0 and z.cell < 0 and abs(x.per_cell) == abs(z.per_cell):
            across /= 2
    beside = np.float64(field[row * nx + x.cell]) if x.cell >= 0 else x.value
    above = np.float64(field[z.cell * nx + column]) if z.cell >= 0 else z.value
    return (1.0 * sees_x, 1.0 * sees_z, 1.0 * sees_across), (
        beside - own if sees_x else 0.0,
        above - own if sees_z else 0.0,
        across - own if sees_across else 0.0,
    )


@inlined
def _bilinear(
    own: float, others: tuple[float, float, float], p: float, q: float
) -> tuple[float, float, float]:
    """The value, and its derivatives by p and by q."""
    beside, above, across = others
    near, far = own + p * (beside - own), above + p * (across - above)
    return near + q * (far - near), (1 - q) * (beside - own) + q * (across - above), far - near
