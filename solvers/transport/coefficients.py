"""Keeps the shares of a substep, and works them out again for each new wind."""

import math

import numpy as np

from wardian.solvers.compiler.arrays import LANES, Array, Floats, Ints, aligned_zeros
from wardian.solvers.compiler.kernels import pack, unchecked
from wardian.solvers.compiler.threads import in_parallel
from wardian.solvers.transport import patches, rates
from wardian.solvers.transport.boundaries import Walls
from wardian.solvers.transport.faces import Faces
from wardian.solvers.transport.layout import STEP, STRIP, Shares, line_width

_CONDUCTANCE = {"closed": 0.0, "outflow": 0.0, "open": 1.0, "periodic": 1.0, "dirichlet": 2.0}
# In uniform weather, only the two rows next to each wall differ from the rest.
_DISTINCT_ROWS = 5
_MOST_PATCHED = 0.1  # If a larger share of the cells changes, it is quicker to begin again.
_fill_faces, _fill_step = unchecked(rates.fill_faces), unchecked(rates.fill_step)
_flip_cells = unchecked(patches.flip_cells)
_refill_faces, _find_spans = unchecked(patches.refill_faces), unchecked(patches.find_spans)


class Coefficients:
    shares: Shares
    packed: Shares
    is_plain: bool
    """Whether cells away from walls and obstacles all exchange alike."""
    radius: int
    """How many rows to either side a whole substep reads."""

    def __init__(self, free: Array, walls: Walls, is_limited: bool, threads: int) -> None:
        self._free, self._may_have_obstacles = free, not free.all()
        self._walls, self._is_limited, self._threads = walls, is_limited, threads
        self._wall_factors = np.array([max(1.0, _CONDUCTANCE[wall]) for wall in walls])
        self._form: tuple[bool, bool, bool] | None = None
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
        return self._free if self._may_have_obstacles else None

    def prepare(
        self,
        velocity: Faces,
        diffusion: Faces,
        decay: Floats | float,
        duration: float,
        spacing: float,
    ) -> int:
        given = (*velocity, *diffusion, decay)
        varies = [isinstance(values, np.ndarray) and values.ndim > 0 for values in given]
        if not any(varies):
            return self.prepare_even(tuple(map(float, given)), duration, spacing)
        rows = self._even_rows.copy()
        for index, values in enumerate(given):
            if varies[index]:
                rows[index] = _checked(np.asarray(values), self._shapes[index])
            else:
                rows[index].fill(values)
        weather, decay_varies = tuple(rows[:4]), varies[4]
        wind_varies, diffusion_varies = any(varies[:2]), any(varies[2:4])
        faces_vary = wind_varies or diffusion_varies
        is_plain = not (decay_varies or (diffusion_varies if self._is_limited else faces_vary))
        self._take_form((faces_vary or self._may_have_obstacles, decay_varies, is_plain))
        if faces_vary:
            leaving = self._fastest_leaving(weather, spacing)
        else:
            leaving = self._uniform_leaving(tuple(map(float, given[:4])), spacing)
        return self._fill(rows, (wind_varies, diffusion_varies), leaving, duration, spacing)

    def prepare_even(self, numbers: tuple[float, ...], duration: float, spacing: float) -> int:
        """The same for u, w, D along x and z, and λ, where all cells have the same."""
        for index, row in enumerate(self._even_rows):
            row.fill(numbers[index])
        self._take_form((self._may_have_obstacles, False, True))
        leaving = self._uniform_leaving(numbers[:4], spacing)
        return self._fill(self._even_rows, (False, False), leaving, duration, spacing)

    def flip(self, cells: Ints) -> None:
        """Work out again only the faces near the cells that change, for the same weather."""
        self._free.reshape(-1)[cells] ^= True
        self._may_have_obstacles = True
        if self._form is None:
            return
        # Rows that were alike have shared their lines until now.
        if not self._form[0] or len(cells) > _MOST_PATCHED * self._free.size:
            self._form = True, *self._form[1:]
            self._lay_out(*self._form)
            self._fill(*self._filled_for)
            return
        self._stale[:] = False
        _flip_cells(self.packed, self._barriers, cells, self._stale)
        weather, scales, traced = self._face_terms
        _refill_faces(self.packed, self._barriers, weather, self._stale, scales, traced)
        if self.is_plain:
            _find_spans(self.packed, self._barriers, self._plain, self._stale)

    def _take_form(self, form: tuple[bool, bool, bool]) -> None:
        if form != self._form:
            self._lay_out(*form)
            self._form, self.is_plain = form, form[2]

    def _fill(
        self,
        rows: list[Floats],
        varies: tuple[bool, bool],
        leaving: float,
        duration: float,
        spacing: float,
    ) -> int:
        """`varies` says whether the wind does, and whether diffusion does."""
        substeps = max(1, math.ceil(leaving * duration / rates.STABILITY_MARGIN))
        substep, weather = duration / substeps, tuple(rows[:4])
        scales = substep / spacing, substep / (spacing * spacing)
        traced = self._traced if self._is_limited and varies[0] else self._untraced
        self._filled_for = rows, varies, leaving, duration, spacing
        self._face_terms = weather, scales, traced[0]
        lines = self.shares.faces.shape[2]
        parts = self._threads if lines > self.shares.nz else 1

        def fill(part: int) -> None:
            own = lines * part // parts, lines * (part + 1) // parts
            _fill_faces(self.packed, self._barriers, weather, own, scales, traced[part])

        in_parallel(fill, parts)
        self.radius = _fill_step(self.packed, weather, rows[4], (*scales, substep), varies)
        return substeps

    def _uniform_leaving(self, weather: tuple[float, ...], spacing: float) -> float:
        (along_x, along_z), (u, w, diffusion_x, diffusion_z) = self._most_faces, weather
        spread = (along_x * diffusion_x + along_z * diffusion_z) / (spacing * spacing)
        u, w = abs(u), abs(w)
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
        rows, vectors = np.arange(nz), -(-nx // LANES)
        self._barriers = pack(
            rates.Barriers(
                _with_walls(self._free[:lines], walls),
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
            spans=np.full((lines, vectors + 2), LANES * (vectors + 1), np.int32),
            headings=np.zeros((2, lines + 1, nx // STRIP + 1), np.uint8),
        )
        self.packed = pack(self.shares)
        self._plain = np.zeros((lines, vectors), np.bool_)
        self._stale = np.ones((lines + 1, nx // LANES + 1), np.bool_)
        if is_plain:
            _find_spans(self.packed, self._barriers, self._plain, self._stale)
        else:
            self.shares.spans[:, 0] = LANES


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
