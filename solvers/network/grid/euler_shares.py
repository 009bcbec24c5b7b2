"""What one substep moves through each face: a = Dδ/h² and b = vδ/h."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from wardian.solvers.compiler.arrays import Array, Floats
from wardian.solvers.network.grid.carriage import Carriage
from wardian.solvers.transport import Walls
from wardian.solvers.transport.rates import STABILITY_MARGIN

X, Z = range(2)
LOW, HIGH = range(2)
"""A cell's two faces along an axis."""
Key = tuple[str | int, ...]
Shares = dict[Key, Floats | float]

_CONDUCTANCE = {"closed": 0.0, "outflow": 0.0, "open": 1.0, "periodic": 1.0, "dirichlet": 2.0}


class Motion(NamedTuple):
    """How one state moves along one axis."""

    state: int
    axis: int
    drifts: bool
    is_even: bool
    """Whether one number serves every face. A closed wall is then a mirror."""


class Moves(NamedTuple):
    """The transport of a tick."""

    substeps: int
    motions: tuple[Motion, ...]
    shares: Shares
    """By name, state and axis, and by the cell's face too unless the motion is even."""
    rows_differ: bool
    """Whether they do so even far from the walls."""


class _Faces(NamedTuple):
    """Rates, on (z, x) with one more along the axis."""

    motion: Motion
    is_uniform: bool
    spread: Floats
    drift: Floats
    sloped: Array
    """Whether the limiter may read the cell beyond the upwind one."""


def moves_at(
    tick: int, carriage: Carriage, is_limited: bool, duration: float, spacing: float
) -> Moves:
    by_state = [list(_faces_of(state, tick, carriage, spacing)) for state in carriage.carried]
    leaving = max((_fastest_leaving(faces, is_limited) for faces in by_state), default=0.0)
    substeps = max(1, math.ceil(leaving * duration / STABILITY_MARGIN))
    shares: Shares = {}
    every = [faces for axes in by_state for faces in axes]
    for faces in every:
        state, axis, _, is_even = faces.motion
        for name, values in _shares_of(faces, duration / substeps, is_limited).items():
            if is_even:
                shares[name, state, axis] = float(_sides(values, axis)[HIGH][0, 0])
            else:
                low, high = _sides(values, axis)
                shares[name, state, axis, LOW], shares[name, state, axis, HIGH] = low, high
    rows_differ = not all(faces.is_uniform for faces in every)
    return Moves(substeps, tuple(faces.motion for faces in every), shares, rows_differ)


def walls_along(walls: Walls, axis: int) -> tuple[str, str]:
    return walls[2 * axis], walls[2 * axis + 1]


def _shares_of(faces: _Faces, substep: float, is_limited: bool) -> dict[str, Floats]:
    a, b = faces.spread * substep, faces.drift * substep
    if not faces.motion.drifts:
        return {"spread": a}
    shares = {"forward": a + np.maximum(b, 0.0), "backward": a - np.minimum(b, 0.0)}
    if is_limited:
        shares |= {"drift": b, "reach": np.abs(b) * (1 - np.abs(b)) * faces.sloped}
    return shares


def _faces_of(state: int, tick: int, carriage: Carriage, spacing: float) -> Iterator[_Faces]:
    carried, free = carriage.carried[state], carriage.free
    velocity, diffusion = carried.velocity_at(tick), carried.diffusion_at(tick)
    is_clear = bool(free.all())
    for axis in (X, Z):
        walls, count = walls_along(carriage.walls, axis), free.shape[1 - axis]
        drifts, is_shut = bool(np.any(velocity[axis])), {*walls} <= {"closed", "periodic"}
        if not (drifts or np.any(diffusion[axis])) or (is_shut and count == 1):
            continue
        is_uniform = is_clear and not (np.ndim(velocity[axis]) or np.ndim(diffusion[axis]))
        is_even = is_uniform and is_shut and not (drifts and "closed" in walls)
        # The axis comes last here. Where all lines along it are alike, one stands for them.
        cells = _turned(free, axis)[: 1 if is_uniform else None]
        if "periodic" in walls:
            passable = np.pad(cells, ((0, 0), (2, 2)), "wrap")
        else:
            beyond = [wall != "closed" for wall in walls]
            passable = np.pad(cells, ((0, 0), (2, 2)), constant_values=beyond)
        is_open = passable[:, 1:-2] & passable[:, 2:-1]
        spread = _turned(diffusion[axis], axis) / (spacing * spacing) * is_open
        drift = _turned(velocity[axis], axis) / spacing * is_open
        sloped = np.where(drift > 0, passable[:, :-3], passable[:, 3:])
        for face, wall in zip((0, -1), walls, strict=True):
            spread[:, face] *= _CONDUCTANCE[wall]
            sloped[:, face] &= wall in ("open", "periodic")
        parts = (_turned(values, axis) for values in (spread, drift, sloped))
        yield _Faces(Motion(state, axis, drifts, is_even), is_uniform, *parts)


def _fastest_leaving(axes: list[_Faces], is_limited: bool) -> float:
    """The largest share of a cell that can leave it in unit time.

    A limited slope can double what the drift takes.
    """
    leaving = np.zeros((1, 1))
    for faces in axes:
        spread, drift = (_sides(rates, faces.motion.axis) for rates in (faces.spread, faces.drift))
        outward = np.maximum(drift[HIGH], 0.0) - np.minimum(drift[LOW], 0.0)
        leaving = leaving + (spread[LOW] + spread[HIGH] + (1 + is_limited) * outward)
    return float(leaving.max())


def _turned(values: Array | float, axis: int) -> Array:
    return np.transpose(values) if axis == Z else np.asarray(values)


def _sides(faces: Floats, axis: int) -> tuple[Floats, Floats]:
    return (faces[:, :-1], faces[:, 1:]) if axis == X else (faces[:-1], faces[1:])
