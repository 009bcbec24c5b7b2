"""A wind that goes round obstacles: the mass-consistent wind.

The given velocity is set to 0 on the faces of obstacles, and −∇φ is added on all others, where φ
gives each free cell back the divergence that it had without obstacles. For the component along an
axis, φ is 0 on that axis's own sides, unless they are closed or periodic, and adds no flow through
the other two. So the correction is linear, and draws nothing in through a side that the wind
only blows along.
"""

from collections.abc import Sequence

import numpy as np

from wardian.solvers.compiler.arrays import Array, Floats
from wardian.solvers.numerics.multigrid import Links, regions_of, solve_poisson
from wardian.solvers.transport.boundaries import FLOW_THROUGH, Walls, X, Z
from wardian.solvers.transport.faces import Faces, mean_faces
from wardian.solvers.values.timeline import Piece, shared_span
from wardian.solvers.values.varying import Varying

BYTES_PER_CELL = 400
"""What a solve needs while it lasts."""
_HALF_CELL = 2.0
"""The conductance from a cell's centre to the side beside it."""


def diverted(wind: Faces, free: Array, walls: Walls) -> Faces:
    """The wind round the cells that are not `free`. It takes one solve for each component."""
    faces = [
        np.array(np.broadcast_to(wind[axis], _faces_shape(free, axis)), np.float64)
        for axis in (X, Z)
    ]
    is_open = [_open_faces(free, walls, axis) for axis in (X, Z)]
    # What the faces of obstacles would have taken out of each cell must leave by its other faces.
    sources, leaks = np.zeros((2, 2, *free.shape))
    for axis in X, Z:
        lines, leak = _along(faces[axis], axis), _along(leaks[axis], axis)
        for end, wall in zip((0, -1), walls.along(axis), strict=True):
            leak[:, end] += _HALF_CELL * (wall in FLOW_THROUGH)
            lines[:, end] *= wall != "closed"
        stopped = np.where(is_open[axis], 0.0, faces[axis])
        sources[axis] = np.diff(stopped, axis=1 - axis) * free
        faces[axis] -= stopped
    if not sources.any():
        return Faces(*faces)
    links = Links.of(_neighbours(is_open, walls))
    sources, leaks = sources.reshape(2, -1), (leaks * free).reshape(2, -1)
    _balance(sources, leaks, links)
    for axis in X, Z:
        if sources[axis].any():
            potential = solve_poisson(links, leaks[axis], sources[axis], free.shape[1])
            for along in X, Z:
                falls = _falls(potential.reshape(free.shape), along, walls, along == axis)
                faces[along] += falls * is_open[along]
    return Faces(*faces)


def _along(values: Array, axis: int) -> Array:
    """A view in which each row runs along the axis."""
    return values if axis == X else values.T


def _faces_shape(cells: Array, axis: int) -> tuple[int, int]:
    return cells.shape[0] + (axis == Z), cells.shape[1] + (axis == X)


def _beside(cells: Array, axis: int, walls: Walls) -> tuple[Array, Array]:
    """For each face, the cell before it and the one after it. A wall has its one cell twice."""
    margins = [(1, 1) if along == axis else (0, 0) for along in (Z, X)]
    wraps = walls.along(axis)[0] == "periodic"
    lines = _along(np.pad(cells, margins, "wrap" if wraps else "edge"), axis)
    return _along(lines[:, :-1], axis), _along(lines[:, 1:], axis)


def _open_faces(free: Array, walls: Walls, axis: int) -> Array:
    return np.asarray(np.logical_and(*_beside(free, axis, walls)))


def _neighbours(is_open: Sequence[Array], walls: Walls) -> Array:
    shape = len(is_open[X]), is_open[Z].shape[1]
    cells = np.arange(shape[0] * shape[1], dtype=np.int32).reshape(shape)
    neighbours = np.empty((*shape, 4), np.int32)
    for axis in X, Z:
        before, after = _beside(cells, axis, walls)
        is_link = is_open[axis] & (before != after)
        for side, (other, own) in enumerate([(before, slice(-1)), (after, slice(1, None))]):
            linked = _along(np.where(is_link, other, -1), axis)[:, own]
            neighbours[..., 2 * axis + side] = _along(linked, axis)
    return neighbours.reshape(-1, 4)


def _balance(sources: Floats, leaks: Floats, links: Links) -> None:
    """Make each axis's problem soluble in the regions that reach none of its sides.

    There its net source goes to the other axis, or else stays as an even divergence, and φ is
    pinned in one cell.
    """
    regions, firsts = regions_of(links)
    is_shut = [np.bincount(regions, leak) == 0 for leak in leaks]
    sizes = np.bincount(regions)
    means = [np.bincount(regions, sources[axis]) / sizes * is_shut[axis] for axis in (X, Z)]
    for axis, other in (X, Z), (Z, X):
        sources[axis] += (means[other] * ~is_shut[axis] - means[axis])[regions]
        leaks[axis, firsts[is_shut[axis]]] = 1.0


def _falls(potential: Floats, axis: int, walls: Walls, has_outlets: bool) -> Floats:
    falls: Floats = np.subtract(*_beside(potential, axis, walls))
    for end, sign, wall in zip((0, -1), (-1, 1), walls.along(axis), strict=True):
        if has_outlets and wall in FLOW_THROUGH:
            _along(falls, axis)[:, end] = sign * _HALF_CELL * _along(potential, axis)[:, end]
    return falls


class DivertedWind:
    """A wind in time, round obstacles that stay as they are. Nothing is solved until it is needed.

    A component that is alike in all cells is solved for once, at a speed of 1. A field in time is
    solved for at each frame, and for its slope if it is interpolated.
    """

    def __init__(
        self, given: Sequence[Varying], free: Array, walls: Walls, steady: Faces | None = None
    ) -> None:
        """`given` are the components by cell, and `steady` is added to them on the faces."""
        self._given, self._free, self._walls, self._steady = given, free, walls, steady
        self._diverted_steady: Faces | None = None
        self._solved: dict[tuple[int, bool], tuple[Floats | float, Faces]] = {}
        """By component, and for its value or its slope, the last one met and what it became."""

    @property
    def is_linear(self) -> bool:
        return any(component.is_linear for component in self._given)

    def at(self, tick: int) -> Faces:
        """The tick's mean."""
        parts = self._steady_parts()
        for axis, component in enumerate(self._given):
            if component.series is not None:
                parts += self._parts(axis, component.series.at(tick))
            elif component.is_linear and (piece := component.piece(tick - 1.0)).end >= tick:
                parts += self._parts(axis, piece.value)
                parts += self._parts(axis, piece.slope, True, tick - 0.5 - piece.start)
            else:
                parts += self._parts(axis, component.at(tick))
        return Faces(self._sum(parts, X), self._sum(parts, Z))

    def piece(self, time: float, axis: int) -> Piece:
        """On the faces across this axis, the wind as it is given just after a time in ticks."""
        pieces = [component.piece(time) for component in self._given]
        start, end = shared_span(pieces)
        values, slopes = self._steady_parts(), []
        for own, piece in enumerate(pieces):
            values += self._parts(own, piece.value)
            values += self._parts(own, piece.slope, True, start - piece.start)
            slopes += self._parts(own, piece.slope, True)
        return Piece(
            self._sum(values, axis), self._sum(slopes, axis) if slopes else 0.0, start, end
        )

    def _steady_parts(self) -> list[tuple[float, Faces]]:
        if self._steady is not None and self._diverted_steady is None:
            self._diverted_steady = diverted(self._steady, self._free, self._walls)
        return [] if self._diverted_steady is None else [(1.0, self._diverted_steady)]

    def _parts(
        self, axis: int, cells: Floats | float, is_slope: bool = False, factor: float = 1.0
    ) -> list[tuple[float, Faces]]:
        """One component, times the factor, as a weight on a diverted wind. Nothing if it is 0."""
        if not (factor and np.any(cells)):
            return []
        if not np.ndim(cells):
            factor, cells, is_slope = factor * float(cells), 1.0, False
        key = axis, is_slope
        if key not in self._solved or not np.array_equal(self._solved[key][0], cells):
            given = mean_faces(
                cells if axis == X else 0.0, cells if axis == Z else 0.0, self._walls
            )
            self._solved[key] = np.array(cells), diverted(given, self._free, self._walls)
        return [(factor, self._solved[key][1])]

    def _sum(self, parts: Sequence[tuple[float, Faces]], axis: int) -> Floats:
        faces = np.zeros(_faces_shape(self._free, axis))
        for weight, wind in parts:
            faces += weight * wind[axis]
        return faces
