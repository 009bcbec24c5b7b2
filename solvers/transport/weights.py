"""The stencil weights of a substep, on every face, from velocities, diffusivities and decay.

A rate that is the same everywhere comes as a single row.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from wardian.solvers.compiler.arrays import LANES, Array, Floats, Ints, aligned_zeros
from wardian.solvers.compiler.kernels import inlined, kernel, out_of_line, pack, unchecked
from wardian.solvers.compiler.threads import in_parallel
from wardian.solvers.numerics.elementary import exp
from wardian.solvers.transport.blocking import line_width
from wardian.solvers.transport.boundaries import CONDUCTANCE, EAST, NORTH, SOUTH, WEST, Walls, X, Z
from wardian.solvers.transport.faces import row_in
from wardian.solvers.transport.fluxes import (
    BACKWARD,
    DRIFT,
    FORWARD,
    REACH,
    SPREAD,
    central_half_slope,
    limited_flux_by,
    reach_of,
    upwind_weights,
)
from wardian.solvers.transport.stability import CFL_MARGIN, leaving_rate, raise_to_leaving_rates

STRIP = 4 * LANES
"""So many faces in a line have one of `headings`."""
MIXED, FORWARDS, BACKWARDS = range(3)
"""A strip's heading. The last two give the bits of the first with less work."""
DISTINCT_ROWS = 5
"""With even rates, only the two rows next to each wall differ from the rest."""
_MOST_PATCHED = 0.1  # If a larger share of the cells changes, it is quicker to begin again.
_READS = 3
"""Face (line, x) depends on `passable` from [line, x] to so many places further on."""
# Even if both of a cell's faces are corrected by this much, they take no more than it holds.
_LARGEST_CORRECTION = (1 - CFL_MARGIN) / 2
_limited_flux = inlined(limited_flux_by(min, max, inlined(central_half_slope)))

# What changes from one wind to the next. `sent` is what a plain cell sends towards each side.
# `is_halved` says that diffusion and decay act both before and after the drift, and `halves_x` that
# the drift along x does so around that along z. With `decays_first`, decay acts before diffusion as
# well as after it, or else alone. `sent` and `survival` are for one such stage.
# Comparing with `zero` takes one instruction, where LLVM spends two on a constant 0.
STEP = np.dtype(
    [("sent", np.float64, 4), ("survival", np.float64), ("zero", np.float64)]
    + [(name, np.bool_) for name in ("advects_x", "advects_z", "diffuses")]
    + [(name, np.bool_) for name in ("is_halved", "halves_x", "decays_first")],
    align=True,
)


class Weights(NamedTuple):
    """One substep's, as kernels read them."""

    nx: int
    nz: int
    wraps_x: bool
    wraps_z: bool
    is_limited: bool
    step: Any
    """One `STEP`."""
    line_of: Ints
    """Each row's line in `faces` and `spans`. Rows that are alike share one, to stay in cache."""
    faces: Floats
    """By axis, weight, line and column. Along z, a line has the faces to its row's south."""
    survival: Floats
    """A line for each row, or one for all."""
    spans: Array
    """For each line, the places where plain and other vectors end, in turn.

    `step` holds for all the cells of a plain vector, so that no face need be read.
    """
    headings: Array
    """By axis, line and strip: which way the limited scheme's faces drift."""


class _Rates(NamedTuple):
    """Velocities and diffusivities on the faces."""

    u: Floats
    w: Floats
    diffusion_x: Floats
    diffusion_z: Floats


class _Barriers(NamedTuple):
    passable: Array
    """1 or 0 for each cell, with two more beyond each wall."""
    conductance: Floats
    """For each wall, the factor on its D; see `CONDUCTANCE`."""
    sloped: Floats
    """For each wall, 1 if the limiter may look across it, or else 0."""


class _Face(NamedTuple):
    """The factors from v to b, from D to a, and on the reach."""

    drift: float
    spread: float
    sloped: float


class FaceWeights:
    """`set_rates` and then `fill` give the weights, and `flip` keeps them up to date."""

    weights: Weights
    packed: Weights

    def __init__(
        self,
        free: Array,
        walls: Walls,
        is_limited: bool,
        spacing: float,
        threads: int,
        is_strang: bool = False,
    ) -> None:
        """With `is_strang`, the limited scheme's stages are in an order that is symmetric."""
        self._is_strang, self._keeps_even = is_strang, False
        self._free, self._obstacles = free, free.size - int(np.count_nonzero(free))
        self._walls, self._is_limited = walls, is_limited
        self._spacing, self._threads = spacing, threads
        self._wall_factors = np.array([max(1.0, CONDUCTANCE[wall]) for wall in walls])
        self._form: tuple[bool, bool, bool] | None = None
        """Whether rows differ, whether decay does, and whether some cells are plain."""
        nz, nx = free.shape
        self._shapes = *(2 * ((nz, nx + 1), (nz + 1, nx))), (nz, nx)
        self._even_rows = [np.zeros((1, width)) for _, width in self._shapes]
        self._traced, self._untraced = np.empty((threads, nx + 1)), np.empty((threads, 0))
        west, east, south, north = self._wall_factors.tolist()
        self._most_faces = (
            west + east if nx == 1 else 1 + max(west, east),
            south + north if nz == 1 else 1 + max(south, north),
        )

    @property
    def free(self) -> Array | None:
        return self._free if self._obstacles else None

    def set_rates(self, rates: Sequence[Floats | float], is_diverted: bool = False) -> float:
        """Set u, w, D along x and z, and λ, and return the fastest leaving rate.

        A wind that `is_diverted` turns too sharply for tracing; see `_undo_compression`.
        """
        self._keeps_even = is_diverted and self._is_limited
        varies = [isinstance(values, np.ndarray) and values.ndim > 0 for values in rates]
        if not any(varies):
            return self.set_even_rates([*map(float, rates)])
        rows = self._even_rows.copy()
        for index, values in enumerate(rates):
            if varies[index]:
                rows[index] = _checked(np.asarray(values), self._shapes[index])
            else:
                rows[index].fill(values)
        self._rates, self._varies = rows, (any(varies[:2]), any(varies[2:4]))
        faces_vary = any(self._varies)
        is_plain = not (varies[4] or (self._varies[1] if self._is_limited else faces_vary))
        self._take_form((faces_vary or self._obstacles > 0, varies[4], is_plain))
        if faces_vary:
            return self._fastest_leaving()
        return self._even_leaving(*map(float, rates[:4]))

    def set_even_rates(self, numbers: Sequence[float]) -> float:
        """The same where all cells have the same."""
        for index, row in enumerate(self._even_rows):
            row.fill(numbers[index])
        self._rates, self._varies, self._keeps_even = self._even_rows, (False, False), False
        self._take_form((self._obstacles > 0, False, True))
        return self._even_leaving(*numbers[:4])

    def fill(self, substep: float, is_split: bool = True) -> int:
        """Returns the radius. `is_split` says that the limited scheme takes x and then z."""
        rates, h = tuple(self._rates[:4]), self._spacing
        turns, decays = self._set_stages()
        scales = substep / h, substep / turns / (h * h)
        is_traced = self._is_limited and is_split and self._varies[0] and not self._keeps_even
        traced = self._traced if is_traced else self._untraced
        self._substep, self._face_terms = substep, (rates, scales, traced[0])
        lines = self.weights.faces.shape[2]
        parts = self._threads if lines > self.weights.nz else 1

        def fill(part: int) -> None:
            own = lines * part // parts, lines * (part + 1) // parts
            _fill_faces(self.packed, self._barriers, rates, own, scales, traced[part])

        in_parallel(fill, parts)
        if self._keeps_even:
            beyond = tuple(float(wall == "dirichlet") for wall in self._walls.along(Z))
            _undo_compression(self.packed, self._barriers, beyond, np.empty((4, self.weights.nx)))
        return _fill_step(self.packed, rates, self._rates[4], (*scales, substep / decays))

    @property
    def decay_commutes(self) -> bool:
        """Whether it is the same before transport as after it."""
        decay = self._rates[4]
        return decay is self._even_rows[4] and not (decay[0, 0] and "dirichlet" in self._walls)

    def unsplit_leaving_rate(self, axes: Sequence[int]) -> float:
        """The fastest of a step that takes these axes and diffusion at once. It spoils the weights.

        Closed faces do not count, and a limited slope can double what the drift takes.
        """
        self.fill(1.0, is_split=False)
        leaving = np.zeros(1)
        for low, high in map(self.of_cells, axes):
            if self._is_limited:
                outward = np.maximum(high[DRIFT], 0.0) - np.minimum(low[DRIFT], 0.0)
                leaving = leaving + (low[SPREAD] + high[SPREAD] + 2 * outward)
            else:
                leaving = leaving + (low[BACKWARD] + high[FORWARD])
        return float(leaving.max())

    def of_cells(self, axis: int) -> tuple[Floats, Floats]:
        """Those of each cell's low face and of its high face, on (weight, line, x)."""
        faces, end = self.weights.faces[axis], LANES + self.weights.nx
        high = faces[:, :-1, LANES + 1 : end + 1] if axis == X else faces[:, 1:, LANES:end]
        return faces[:, :-1, LANES:end], high

    def flip(self, cells: Ints) -> None:
        """Work out again only the faces near the cells that change, for the same rates."""
        free, had_obstacles = self._free.reshape(-1), self._obstacles > 0
        self._obstacles += 2 * int(np.count_nonzero(free[cells])) - len(cells)
        free[cells] ^= True
        if self._form is None or not len(cells):
            return
        has_new_stages = self._is_strang and had_obstacles != (self._obstacles > 0)
        # Rows that were alike have shared their lines until now.
        if not self._form[0] or has_new_stages or len(cells) > _MOST_PATCHED * free.size:
            self._form = True, *self._form[1:]
            self._lay_out(*self._form)
            self.fill(self._substep)
            return
        self._stale[:] = False
        _flip_cells(self.packed, self._barriers, cells, self._stale)
        rates, scales, traced = self._face_terms
        _refill_faces(self.packed, self._barriers, rates, self._stale, scales, traced)
        if self._form[2]:
            _find_spans(self.packed, self._barriers, self._plain, self._stale)

    def _set_stages(self) -> tuple[int, int]:
        """Returns how many times a substep diffuses, and how many times it decays."""
        if not self._is_limited:
            return 1, 1
        (u, w, along_x, along_z, _), (wind_varies, diffusion_varies) = self._rates, self._varies
        advects = wind_varies or u[0, 0] != 0, wind_varies or w[0, 0] != 0
        diffuses = diffusion_varies or along_x[0, 0] != 0 or along_z[0, 0] != 0
        splits_decay = self._is_strang and not self.decay_commutes
        is_halved = self._is_strang and any(advects) and (diffuses or splits_decay)
        step = self.weights.step
        step["advects_x"], step["advects_z"], step["diffuses"] = *advects, diffuses
        step["is_halved"], step["decays_first"] = is_halved, splits_decay or not diffuses
        # The axes commute, or tracing makes up for their order, but not at corners like these.
        has_corners = self._obstacles > 0 or "dirichlet" in self._walls
        step["halves_x"] = self._is_strang and all(advects) and has_corners and not self._keeps_even
        turns = 2 if is_halved else 1
        return turns, turns * (2 if splits_decay and diffuses else 1)

    def _take_form(self, form: tuple[bool, bool, bool]) -> None:
        if form != self._form:
            self._lay_out(*form)
            self._form = form

    def _even_leaving(self, u: float, w: float, diffusion_x: float, diffusion_z: float) -> float:
        spread = self._most_faces[0] * diffusion_x + self._most_faces[1] * diffusion_z
        return leaving_rate(spread, u, w, self._spacing, self._is_limited)

    def _fastest_leaving(self) -> float:
        (nz, nx), parts, rates = self._free.shape, self._threads, tuple(self._rates[:4])
        fastest, in_turn = np.zeros((parts, 2, nx)), self._is_limited and not self._keeps_even

        def search(part: int) -> None:
            rows = nz * part // parts, nz * (part + 1) // parts, nz
            raise_to_leaving_rates(
                fastest[part], rates, self._wall_factors, rows, self._spacing, in_turn
            )

        in_parallel(search, parts)
        return float(fastest[:, 0].max())

    def _lay_out(self, rows_differ: bool, decay_varies: bool, is_plain: bool) -> None:
        (nz, nx), walls = self._free.shape, self._walls
        lines, width = nz if rows_differ else min(nz, DISTINCT_ROWS), line_width(nx)
        vectors = -(-nx // LANES)
        self._barriers = pack(
            _Barriers(
                _with_walls(self._free[:lines], walls),
                conductance=np.array([CONDUCTANCE[wall] for wall in walls]),
                sloped=np.array([float(wall in ("open", "periodic")) for wall in walls]),
            )
        )
        survival = aligned_zeros((nz if decay_varies else 1, width))
        survival[:] = 1  # Nothing decays in the margins.
        self.weights = Weights(
            nx=nx,
            nz=nz,
            wraps_x=walls.west == "periodic",
            wraps_z=walls.south == "periodic",
            is_limited=self._is_limited,
            step=np.zeros((), STEP),
            line_of=lines_of_rows(nz, lines),
            faces=aligned_zeros((2, 3 if self._is_limited else 2, lines + 1, width)),
            survival=survival,
            spans=np.full((lines, vectors + 2), LANES * (vectors + 1), np.int32),
            headings=np.zeros((2, lines + 1, nx // STRIP + 1), np.uint8),
        )
        self.packed = pack(self.weights)
        self._plain = np.zeros((lines, vectors), np.bool_)
        self._stale = np.ones((lines + 1, nx // LANES + 1), np.bool_)
        if is_plain:
            _find_spans(self.packed, self._barriers, self._plain, self._stale)
        else:
            self.weights.spans[:, 0] = LANES


def lines_of_rows(nz: int, lines: int) -> Ints:
    """Each row's line, where there is one for all, `DISTINCT_ROWS`, or one for each."""
    rows = np.arange(nz)
    nearest = np.maximum(np.minimum(rows, DISTINCT_ROWS // 2), rows - (nz - lines))
    return np.minimum(nearest, lines - 1)


def _checked(values: Floats, shape: tuple[int, int]) -> Floats:
    if values.shape != shape:
        raise ValueError(f"expected an array of shape {shape}, not {values.shape}")
    return np.require(values, np.float64, ["C", "W"])


def _with_walls(free: Array, walls: Walls) -> Array:
    """With two cells beyond each wall."""
    nz, nx = free.shape
    passable = np.empty((nz + 4, nx + 4), np.uint8)
    passable[2:-2, 2:-2] = free.view(np.uint8)
    for lines, (low, high), count in (passable.T, walls[:2], nx), (passable, walls[2:], nz):
        for index, wall in (-2, low), (-1, low), (count, high), (count + 1, high):
            lines[2 + index] = lines[2 + index % count] if wall == "periodic" else wall != "closed"
    return passable


@unchecked
@kernel
def _fill_faces(
    weights: Weights,
    barriers: _Barriers,
    rate_parts: tuple[Floats, ...],
    lines: tuple[int, int],
    scales: tuple[float, float],
    traced: Floats,
) -> None:
    """`scales` are δ/h and δ/h². `traced` is room for a row of faces, or empty for no tracing."""
    rates = _Rates(*rate_parts)
    for line in range(lines[0], lines[1]):
        _fill_line(weights, barriers, rates, (line, 0, weights.nx + 1), scales, traced)


@out_of_line
def _fill_line(
    weights: Weights,
    barriers: _Barriers,
    rates: _Rates,
    place: tuple[int, int, int],
    scales: tuple[float, float],
    traced: Floats,
) -> None:
    """`place` is the line, its first face to fill, and one past the last."""
    (line, low, high), passable, nx = place, barriers.passable, weights.nx
    last = len(passable) - 4
    for axis in range(X if line < last else Z, Z + 1):
        winds = rates.u if axis == X else rates.w
        velocity = winds[row_in(winds, line)]
        diffusions = rates.diffusion_x if axis == X else rates.diffusion_z
        diffusion = diffusions[row_in(diffusions, line)]
        scale = scales[0] / 2 if axis == X and weights.step.halves_x else scales[0]
        if len(traced):
            _trace_line(traced, weights, rates, axis, place, scale)
        # Along x, the two walls' faces are stretches of their own.
        for stretch in range(3 if axis == X else 1):
            if axis == X:
                start, stop = (0, 1, nx)[stretch], (1, nx, nx + 1)[stretch]
                wall = (WEST, -1, EAST)[stretch]
            else:
                start, stop = 0, nx
                wall = SOUTH if line == 0 else NORTH if line == last else -1
            start, stop = max(start, low), min(stop, high)
            if start >= stop:
                continue
            face = _Face(
                scale,
                scales[1] * (barriers.conductance[wall] if wall >= 0 else 1.0),
                barriers.sloped[wall] if wall >= 0 else 1.0,
            )
            _fill_stretch(
                weights,
                passable,
                (axis, line, start),
                (velocity[start:stop], traced[start:stop], diffusion[start:stop]),
                face,
            )
        if weights.is_limited:
            _find_headings(weights, axis, line, low, min(high, nx + 1))


@out_of_line
def _fill_stretch(
    weights: Weights,
    passable: Array,
    place: tuple[int, int, int],
    values: tuple[Floats, Floats, Floats],
    face: _Face,
) -> None:
    (axis, line, start), (velocity, correction, diffusion) = place, values
    faces, first = weights.faces, LANES + start
    up, right = (0, 1) if axis == X else (1, 0)
    row, column = line + 2, start + 2
    before, after = passable[row - up, column - right :], passable[row, column:]
    if not weights.is_limited:
        forward, backward = faces[axis, FORWARD, line, first:], faces[axis, BACKWARD, line, first:]
        for x in range(len(velocity)):
            is_open = before[x] & after[x]
            a, b = face.spread * diffusion[x], face.drift * velocity[x]
            forward[x], backward[x] = upwind_weights(a, b) if is_open else (0.0, 0.0)
        return
    spread, drift = faces[axis, SPREAD, line, first:], faces[axis, DRIFT, line, first:]
    reach = faces[axis, REACH, line, first:]
    far_before = passable[row - 2 * up, column - 2 * right :]
    far_after = passable[row + up, column + right :]
    for x in range(len(velocity)):
        spread[x], drift[x] = face.spread * diffusion[x], face.drift * velocity[x]
    for x in range(len(correction)):
        drift[x] += correction[x]
    for x in range(len(velocity)):
        is_open = np.float64(before[x] & after[x])
        b, forwards, backwards = drift[x] * is_open, far_before[x], far_after[x]
        sloped = face.sloped * np.float64(forwards if b > 0 else backwards)
        spread[x], drift[x], reach[x] = spread[x] * is_open, b, reach_of(b) * sloped


@out_of_line
def _trace_line(
    corrections: Floats,
    weights: Weights,
    rates: _Rates,
    axis: int,
    place: tuple[int, int, int],
    scale: float,
) -> None:
    """What b needs, so that a move along x and then one along z follow a path to second order.

    It is −(δ²/2h)(u ∂u/∂x − w ∂u/∂z) along x, and −(δ²/2h)(u ∂w/∂x + w ∂w/∂z) along z.
    With `halves_x`, the terms in the other axis's velocity are not needed.
    """
    (line, first, end), nx, nz = place, weights.nx, weights.nz
    own, other = (rates.u, rates.w) if axis == X else (rates.w, rates.u)
    count, lines = (nx + 1, nz) if axis == X else (nx, nz + 1)
    down = _within(line - 1, lines, nz, weights.wraps_z)
    here = own[row_in(own, line)]
    below, above = (
        own[row_in(own, down)],
        own[row_in(own, _within(line + 1, lines, nz, weights.wraps_z))],
    )
    if axis == X:
        south, north, shift = line, line + 1, -1
    else:
        south = _within(line - 1, nz, nz, weights.wraps_z)
        north, shift = _within(line, nz, nz, weights.wraps_z), 0
    low, high = other[row_in(other, south)], other[row_in(other, north)]
    # Views that begin at the first face wanted let the loop count from 0, and so run on vectors.
    skip, crossing = max(first - 1, 0), 0.0 if weights.step.halves_x else 1.0
    low_on, high_on = low[skip + 1 + shift :], high[skip + 1 + shift :]
    here_on, below_on, above_on, found = here[skip:], below[skip:], above[skip:], corrections[skip:]
    for x in range(min(end - 1, count - 2) - skip):
        across = (low_on[x] + high_on[x]) + (low_on[x + 1] + high_on[x + 1])
        changes = here_on[x + 2] - here_on[x], above_on[x + 1] - below_on[x + 1]
        found[x + 1] = _correction(axis, here_on[x + 1], crossing * across, changes, scale)
    for x in (0, count - 1):
        left = _within(x + shift, len(low), nx, weights.wraps_x)
        right = _within(x + shift + 1, len(low), nx, weights.wraps_x)
        across = (low[left] + high[left]) + (low[right] + high[right])
        west = here[_within(x - 1, count, nx, weights.wraps_x)]
        changes = here[_within(x + 1, count, nx, weights.wraps_x)] - west, above[x] - below[x]
        corrections[x] = _correction(axis, here[x], crossing * across, changes, scale)


@inlined
def _correction(
    axis: int, own: float, sum_across: float, changes: tuple[float, float], scale: float
) -> float:
    """`changes` are over two cells, along x and z. `sum_across` is of the four nearest faces."""
    across = 0.25 * sum_across
    u, w = (own, -across) if axis == X else (across, own)
    correction = -0.25 * scale * scale * (u * changes[0] + w * changes[1])
    return min(max(correction, -_LARGEST_CORRECTION), _LARGEST_CORRECTION)


@unchecked
@kernel
def _undo_compression(
    weights: Weights, barriers: _Barriers, beyond: tuple[float, ...], room: Floats
) -> None:
    """Set the drifts along z so that a field of 1 sends its true flux, though x has moved first.

    That move leaves ρ = 1 − Δb in each cell, with the half slope s along the wind. The drift β
    for which β(ρ + (1 − β)s) is the face's own |b| then keeps an even field even, in any wind
    without divergence. No cell gives more than it has while its drifts outward, along both axes,
    add up to less than 1. `beyond` is such a field's value beyond the south and the north wall.
    """
    faces, nx, nz, passable = weights.faces, weights.nx, weights.nz, barriers.passable
    for line in range(-3, nz + 1):
        row, newest = line + 1, room[(line + 3) % 4]
        if 0 <= row < nz or weights.wraps_z:
            along_x = faces[X, DRIFT, row % nz, LANES:]
            for x in range(nx):
                newest[x] = 1.0 - (along_x[x + 1] - along_x[x])
        else:
            newest[:] = beyond[int(row > 0)]
        if line < 0:
            continue
        far_before, before, after = room[line % 4], room[(line + 1) % 4], room[(line + 2) % 4]
        drift, reach = faces[Z, DRIFT, line, LANES:], faces[Z, REACH, line, LANES:]
        forwards, backwards = passable[line, 2:], passable[line + 3, 2:]
        sloped = barriers.sloped[SOUTH if line == 0 else NORTH] if line % nz == 0 else 1.0
        for x in range(nx):
            b = drift[x]
            cells = (
                (far_before[x], before[x], after[x]) if b > 0 else (newest[x], after[x], before[x])
            )
            has_slope = sloped * np.float64(forwards[x] if b > 0 else backwards[x])
            slope = _limited_flux(0.0, has_slope, cells, 0.0)
            at_face = cells[1] + slope
            root = at_face + math.sqrt(max(at_face * at_face - 4 * slope * abs(b), 0.0))
            drift[x] = 2 * b / root if cells[1] > 0 else b
            reach[x] = reach_of(drift[x]) * has_slope


@inlined
def _within(index: int, count: int, period: int, wraps: bool) -> int:
    if index < 0:
        return index + period if wraps else 0
    if index >= count:
        return index - period if wraps else count - 1
    return index


@unchecked
@kernel
def _fill_step(
    weights: Weights,
    rate_parts: tuple[Floats, ...],
    decay: Floats,
    scales: tuple[float, float, float],
) -> int:
    """Set f = exp(−λδ) and `step`, and say how many rows to either side a substep reads.

    `scales` are δ/h, δ/h² and δ, each for the δ of its own stage.
    """
    for row in range(len(decay)):
        line, own = weights.survival[row, LANES:], decay[row]
        for x in range(len(own)):
            line[x] = exp(-own[x] * scales[2])
    rates, step, is_limited = _Rates(*rate_parts), weights.step, weights.is_limited
    u, w = rates.u[0, 0], rates.w[0, 0]
    along_x, along_z = rates.diffusion_x[0, 0], rates.diffusion_z[0, 0]
    for side in range(4):
        drift = 0.0 if is_limited else scales[0] * (-u, u, -w, w)[side]
        spread = scales[1] * (along_x if side < SOUTH else along_z)
        step.sent[side] = upwind_weights(spread, drift)[0]
    step.survival = weights.survival[0, LANES]
    turn = int(step.decays_first) + 2 * int(step.diffuses)
    return turn * (1 + int(step.is_halved)) + 2 * int(step.advects_z) if is_limited else 1


@inlined
def _find_headings(weights: Weights, axis: int, line: int, first: int, end: int) -> None:
    """Note which strips drift only one way, from face `first` up to `end`."""
    drifts = weights.faces[axis, DRIFT, line]
    for strip in range(first // STRIP, (end - 1) // STRIP + 1):
        drift, forwards, backwards = drifts[LANES + strip * STRIP :], True, True
        for x in range(min(STRIP, len(drift))):
            forwards &= drift[x] >= 0
            backwards &= drift[x] <= 0
        heading = FORWARDS if forwards else BACKWARDS if backwards else MIXED
        weights.headings[axis, line, strip] = heading


@unchecked
@kernel
def _flip_cells(weights: Weights, barriers: _Barriers, cells: Ints, stale: Array) -> None:
    """`cells` are flat indices. Beyond a periodic wall, a cell has images that change with it.

    `stale` has a flag for each vector of each line of faces.
    """
    nx, nz, passable = weights.nx, weights.nz, barriers.passable
    for cell in cells:
        row, first_column = cell // nx + 2, cell % nx + 2
        row = row % nz if weights.wraps_z else row
        first_column = first_column % nx if weights.wraps_x else first_column
        while row < nz + 4:
            column = first_column
            while column < nx + 4:
                passable[row, column] ^= 1
                first, last = max(column - _READS, 0) // LANES, min(column, nx) // LANES
                for line in range(max(row - _READS, 0), min(row, nz) + 1):
                    stale[line, first] = stale[line, last] = True
                column += nx if weights.wraps_x else nx + 4
            row += nz if weights.wraps_z else nz + 4


@unchecked
@kernel
def _refill_faces(
    weights: Weights,
    barriers: _Barriers,
    rate_parts: tuple[Floats, ...],
    stale: Array,
    scales: tuple[float, float],
    traced: Floats,
) -> None:
    """Fill each line from its first stale vector to its last."""
    for line in range(len(stale)):
        first, end = _extent(stale[line])
        if first < end:
            columns = LANES * first, LANES * end
            _fill_line(weights, barriers, _Rates(*rate_parts), (line, *columns), scales, traced)


@unchecked
@kernel
def _find_spans(weights: Weights, barriers: _Barriers, plain: Array, stale: Array) -> None:
    """Note which vectors are plain, and where each line changes from plain or back."""
    lines, vectors = plain.shape
    for line in range(lines):
        first, end = _extent(stale[line])
        if first == end:
            continue
        flags, spans = plain[line], weights.spans[line]
        for vector in range(first, min(end, vectors)):
            if stale[line, vector]:
                flags[vector] = _is_plain(barriers, line, LANES * vector)
        turn = 0
        for vector in range(vectors):
            if flags[vector] == turn % 2:
                spans[turn] = LANES * (vector + 1)
                turn += 1
        spans[turn] = spans[turn + 1] = LANES * (vectors + 1)


@inlined
def _is_plain(barriers: _Barriers, line: int, first: int) -> bool:
    """Whether all four faces of each cell in a vector are like any other."""
    passable, conductance = barriers.passable, barriers.conductance
    lines, nx = passable.shape[0] - 4, passable.shape[1] - 4
    if first + LANES > nx:
        return False
    if (first == 0 and conductance[WEST] != 1) or (first + LANES == nx and conductance[EAST] != 1):
        return False
    if (line == 0 and conductance[SOUTH] != 1) or (line == lines - 1 and conductance[NORTH] != 1):
        return False
    south, here, north = passable[line + 1], passable[line + 2], passable[line + 3]
    is_open = here[first + 1] & here[first + LANES + 2]
    for x in range(first + 2, first + LANES + 2):
        is_open &= south[x] & here[x] & north[x]
    return bool(is_open)


@inlined
def _extent(flags: Array) -> tuple[int, int]:
    """The first flag that is set and one past the last, or two zeros."""
    count, beyond, end = len(flags), 0, 0
    for index in range(count):
        beyond = max(beyond, (count - index) * flags[index])
        end = max(end, (index + 1) * flags[index])
    return min(count - beyond, end), end
