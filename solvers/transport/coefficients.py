"""Keeps the shares of a substep, and works them out again for each new wind."""

import math

import numpy as np

from wardian.solvers.compiler.arrays import LANES, Array, Floats, aligned_zeros, read_only
from wardian.solvers.compiler.kernels import pack
from wardian.solvers.compiler.threads import in_parallel
from wardian.solvers.transport import rates
from wardian.solvers.transport.faces import Faces, Walls
from wardian.solvers.transport.layout import STEP, Shares, line_width

_CONDUCTANCE = {"closed": 0.0, "outflow": 0.0, "open": 1.0, "periodic": 1.0, "held": 2.0}
# In uniform weather, only the two rows next to each wall differ from the rest.
_DISTINCT_ROWS = 5


class Coefficients:
    shares: Shares
    packed: Shares
    is_plain: bool
    """Whether cells away from walls and obstacles all exchange alike."""

    def __init__(self, free: Array, walls: Walls, is_limited: bool, threads: int) -> None:
        self._free, self._has_obstacles = free, not free.all()
        self._walls, self._is_limited, self._threads = walls, is_limited, threads
        self._wall_factors = np.array([max(1.0, _CONDUCTANCE[wall]) for wall in walls])
        self._form: tuple[bool, bool, bool] | None = None

    def prepare(
        self,
        velocity: Faces,
        diffusion: Faces,
        decay: Floats | float,
        duration: float,
        spacing: float,
    ) -> int:
        nz, nx = self._free.shape
        wind_varies, diffusion_varies = (any(map(np.ndim, pair)) for pair in (velocity, diffusion))
        faces_vary, decay_varies = wind_varies or diffusion_varies, np.ndim(decay) > 0
        is_plain = not (decay_varies or (diffusion_varies if self._is_limited else faces_vary))
        form = faces_vary or self._has_obstacles, decay_varies, is_plain
        if form != self._form:
            self._lay_out(*form)
            self._form, self.is_plain = form, is_plain
        shapes = 2 * ((nz, nx + 1), (nz + 1, nx))
        weather = tuple(map(_as_rows, (*velocity, *diffusion), shapes))
        if faces_vary:
            leaving = self._fastest_leaving(weather, spacing)
        else:
            leaving = self._uniform_leaving(velocity, diffusion, spacing)
        substeps = max(1, math.ceil(leaving * duration / rates.STABILITY_MARGIN))
        substep = duration / substeps
        scales = substep / spacing, substep / (spacing * spacing)

        lines = self.shares.faces.shape[2]
        parts = self._threads if lines > nz else 1
        traced = np.empty((parts, nx + 1 if self._is_limited and wind_varies else 0))

        def fill(part: int) -> None:
            own = lines * part // parts, lines * (part + 1) // parts
            rates.fill_faces(self.packed, self._barriers, weather, own, scales, traced[part])

        in_parallel(fill, parts)
        rates.fill_survival(self.shares.survival, _as_rows(decay, (nz, nx)), substep)
        u, w, along_x, along_z = (float(values[0, 0]) for values in weather)
        drifts = (0.0,) * 4 if self._is_limited else (-u, u, -w, w)
        spreads = along_x, along_x, along_z, along_z
        self.shares.step[()] = (
            [scales[1] * a + max(scales[0] * b, 0.0) for a, b in zip(spreads, drifts, strict=True)],
            self.shares.survival[0, LANES],
            self._is_limited and (wind_varies or u != 0),
            self._is_limited and (wind_varies or w != 0),
            self._is_limited and (diffusion_varies or along_x != 0 or along_z != 0),
        )
        return substeps

    def _uniform_leaving(self, velocity: Faces, diffusion: Faces, spacing: float) -> float:
        (nz, nx), (west, east, south, north) = self._free.shape, self._wall_factors.tolist()
        along_x = west + east if nx == 1 else 1 + max(west, east)
        along_z = south + north if nz == 1 else 1 + max(south, north)
        spread = float(along_x * diffusion.x + along_z * diffusion.z) / (spacing * spacing)
        u, w = abs(float(velocity.x)), abs(float(velocity.z))
        return max(spread, max(u, w) / spacing) if self._is_limited else spread + (u + w) / spacing

    def _fastest_leaving(self, weather: tuple[Floats, ...], spacing: float) -> float:
        (nz, nx), parts = self._free.shape, self._threads
        fastest = np.zeros((parts, 2, nx))

        def search(part: int) -> None:
            rows = nz * part // parts, nz * (part + 1) // parts, nz
            rates.raise_to_leaving_rates(
                fastest[part], weather, self._wall_factors, rows, spacing, self._is_limited
            )

        in_parallel(search, parts)
        return float(fastest[:, 0].max())

    def _lay_out(self, rows_differ: bool, decay_varies: bool, is_plain: bool) -> None:
        (nz, nx), walls = self._free.shape, self._walls
        lines, width = nz if rows_differ else min(nz, _DISTINCT_ROWS), line_width(nx)
        rows = np.arange(nz)
        passable = _with_walls(self._free[:lines], walls)
        self._barriers = pack(
            rates.Barriers(
                passable,
                conductance=np.array([_CONDUCTANCE[wall] for wall in walls]),
                sloped=np.array([float(wall in ("open", "periodic")) for wall in walls]),
            )
        )
        survival = aligned_zeros((nz if decay_varies else 1, width))
        survival[:] = 1  # Nothing decays in the margins.
        self.shares = Shares(
            nx=nx,
            nz=nz,
            wraps_x=walls.west == "periodic",
            wraps_z=walls.south == "periodic",
            is_limited=self._is_limited,
            step=np.zeros((), STEP),
            line_of=np.maximum(np.minimum(rows, _DISTINCT_ROWS // 2), rows - (nz - lines)),
            faces=aligned_zeros((2, 3 if self._is_limited else 2, lines + 1, width)),
            survival=survival,
            spans=_spans(_plain_vectors(passable, walls) & is_plain),
        )
        self.packed = pack(self.shares)


def _as_rows(values: Floats | float, shape: tuple[int, int]) -> Floats:
    if not np.ndim(values):
        return read_only(np.full((1, shape[1]), values, np.float64))
    if np.shape(values) != shape:
        raise ValueError(f"expected an array of shape {shape}, not {np.shape(values)}")
    return read_only(np.ascontiguousarray(values, np.float64))


def _with_walls(free: Array, walls: Walls) -> Array:
    """With two cells beyond each wall."""
    passable = free.astype(np.uint8)
    for pair, widths in (walls[:2], ((0, 0), (2, 2))), (walls[2:], ((2, 2), (0, 0))):
        if pair[0] == "periodic":
            passable = np.pad(passable, widths, "wrap")
        else:
            passable = np.pad(passable, widths, constant_values=[wall != "closed" for wall in pair])
    return passable


def _plain_vectors(passable: Array, walls: Walls) -> Array:
    """Which vectors of each line have only cells whose four faces are like any other."""
    usual = passable[1:-1, 1:-1].astype(bool)
    for wall, beyond in zip(walls, (usual[:, 0], usual[:, -1], usual[0], usual[-1]), strict=True):
        beyond &= _CONDUCTANCE[wall] == 1
    cells = usual[1:-1, 1:-1] & usual[1:-1, :-2] & usual[1:-1, 2:]
    cells &= usual[:-2, 1:-1] & usual[2:, 1:-1]
    cells = np.pad(cells, ((0, 0), (0, -cells.shape[1] % LANES)))
    return np.asarray(cells.reshape(len(cells), -1, LANES).all(axis=2))


def _spans(plain: Array) -> Array:
    """Where each line changes from plain or back, and then its end, as often as it takes."""
    lines, vectors = np.nonzero(np.diff(plain, prepend=True))
    turns = np.arange(len(lines)) - np.searchsorted(lines, lines)
    spans = np.full((len(plain), turns.max(initial=0) + 3), plain.shape[1], np.int32)
    spans[lines, turns] = vectors
    return np.asarray(LANES * (spans + 1))
