"""∂C/∂t = −∇·(vC) + ∇·(D∇C) − λC + S on a grid of square cells."""

from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from wardian.solvers.compiler.arrays import (
    LANES,
    Array,
    Floats,
    Ints,
    aligned_zeros,
    padded_zeros,
    read_only,
)
from wardian.solvers.compiler.kernels import kernel, pack, unchecked
from wardian.solvers.compiler.threads import choose_threads, in_parallel
from wardian.solvers.numerics.summation import VALUE, accumulate, sum_flat, total
from wardian.solvers.transport import passes, upwind
from wardian.solvers.transport.boundaries import Walls
from wardian.solvers.transport.coefficients import Coefficients
from wardian.solvers.transport.drops import NO_DROPS
from wardian.solvers.transport.faces import Faces
from wardian.solvers.transport.layout import NO_SUPPLY, Shares, line_width, shared_if_alike
from wardian.solvers.transport.passes import DECAYED, ENTERED, ESCAPED
from wardian.solvers.transport.rates import fill_lasting

_CELLS_PER_THREAD = 30_000
_DEEPEST = 24
"""The most rows by which a pass's last stage lags its first."""
_FRONTS = {"upwind": 8, "limited": 32}
_WIDE = 2048  # Of longer rows, only half as many stay in a level-2 cache between stages.
_TALL_BAND = 256
"""A limited substep lags by 4 rows, so its passes go twice as deep where the halo costs little."""
_EMITTED = 3


class Moved(NamedTuple):
    """Sums of cell values, with one entry for each tick."""

    decayed: Floats
    escaped: Floats
    """Out through open and outflow walls."""
    entered: Floats
    """In through held walls, less what left through them."""
    emitted: Floats


class _Sources(NamedTuple):
    """What a substep adds."""

    parts: tuple[Ints, Ints, Floats, Floats]
    emitted: float
    decayed: float
    """The part of it that decays before the substep ends."""


class OnePass(NamedTuple):
    """What a kernel needs to take a whole tick in place, and to `collect` its flows."""

    shares: Shares
    band: passes.Band
    field: Floats
    substeps: int
    radius: int
    first_points: Ints
    point_columns: Ints
    point_amounts: Floats
    areal: Floats
    emitted: float
    decayed: float


class Engine:
    """Owns a field. `field` may be written between runs, and may be another array after one."""

    def __init__(
        self,
        field: Floats,
        free: Array | None,
        walls: Walls,
        scheme: str,
        spacing: float,
        threads: int | None,
    ) -> None:
        nz, nx = field.shape
        self.field = np.require(field, np.float64, ["C", "W"])
        self._walls, self._scheme, self._spacing = walls, scheme, float(spacing)
        threads = min(nz, choose_threads(threads, field.size, _CELLS_PER_THREAD))
        free = np.broadcast_to(True if free is None else free, field.shape).astype(bool, order="C")
        self._coefficients = Coefficients(free, walls, scheme == "limited", threads)
        # A lone band writes each row after it was last read, unless the rows wrap round.
        in_place = threads == 1 and walls.south != "periodic"
        self._spare = self.field if in_place else np.empty_like(self.field)
        is_deep = scheme == "limited" and nz >= threads * _TALL_BAND
        self._deepest = 2 * _DEEPEST if is_deep else _DEEPEST
        self._fronts = _FRONTS[scheme] // (2 if scheme == "upwind" and nx > _WIDE else 1)
        ring = 1 << (2 * self._deepest + _FRONTS[scheme] - 1).bit_length()
        self._beyond = np.zeros(4)
        self._tallies = np.zeros((self._deepest, nz + LANES * threads, 3))
        flows = np.array([ENTERED if wall == "dirichlet" else ESCAPED for wall in walls])
        gathered = min(nz, _DEEPEST + _FRONTS[scheme]) if scheme == "upwind" else 0
        self._bands = [
            pack(
                passes.Band(
                    south=nz * band // threads,
                    north=nz * (band + 1) // threads,
                    ring=aligned_zeros((passes.SPARE_LINES + ring, line_width(nx))),
                    plans=np.zeros(gathered, upwind.PLAN),
                    weights=aligned_zeros((gathered, upwind.WEIGHTS * line_width(nx))),
                    beyond=self._beyond,
                    wall_flows=flows,
                    tallies=self._tallies,
                    discarded=nz + LANES * band + LANES // 2,
                )
            )
            for band in range(threads)
        ]
        self._no_cells = np.zeros(nz + 1, np.int64), np.zeros(0, np.int64)
        self._no_probes = *self._no_cells, np.zeros((0, 0))
        self._no_sources = self._sources = _Sources(
            (*self._no_cells, np.zeros(0), np.zeros((0, 0))), 0.0, 0.0
        )
        self._held: tuple[float, ...] = ()
        self._fed_by: tuple[object, object] = None, None

    @property
    def free(self) -> Array | None:
        """False in obstacles; None if there have never been any."""
        return self._coefficients.free

    def prepare(
        self, velocity: Faces, diffusion: Faces, decay: Floats | float, duration: float
    ) -> int:
        """Set the weather of the coming ticks, and return the substeps that each will take."""
        self._substeps = self._coefficients.prepare(
            velocity, diffusion, decay, duration, self._spacing
        )
        self._substep, self._decay = duration / self._substeps, np.array(decay, np.float64)
        self._sources, self._fed_by = self._no_sources, (None, None)
        return self._substeps

    def flip(self, cells: Ints) -> None:
        """Make these cells obstacles if they are free, and else free. Give each flat index once."""
        self._coefficients.flip(cells)
        if self._fed_by[1] is not None:
            self._fed_by = None, self._sources  # Matches no rates, so they are read again.

    def run(
        self,
        ticks: int,
        held: tuple[float, ...] = (0.0, 0.0, 0.0, 0.0),
        points: tuple[Ints, Ints, Floats] | None = None,
        areal: Floats | None = None,
        probes: tuple[Ints, Floats] | None = None,
        drops: tuple[Ints, Array] | None = None,
        supply: tuple[Floats, Floats] = NO_SUPPLY,
    ) -> Moved:
        """Take some ticks.

        `held` has a value for each wall, which only held walls use. `points` are rows, columns
        and rates, and `areal` is a rate for each cell; both are in the field's unit per unit time.
        Rates that have changed must come in new arrays, except for `areal` after a `flip`.
        `probes` are ascending flat indices, and a table for their values after each tick.
        `drops` are where each tick's begin, with one more entry for the end, and `DROP`s in order
        of tick and row. `supply` is added after each tick and before its drops: it has padded
        lines, one for each row or one for all, and each tick's factor on them.
        """
        self._feed(held, points, areal)
        totals = np.zeros((4, 2, ticks))
        self._take(0, ticks, totals, supply, drops or NO_DROPS, self._watched(probes, ticks))
        return _moved(totals)

    @property
    def is_in_place(self) -> bool:
        """Whether `field` is always the same array."""
        return self._spare is self.field

    def one_pass(
        self,
        held: tuple[float, ...],
        points: tuple[Ints, Ints, Floats] | None,
        areal: Floats | None,
    ) -> OnePass | None:
        """The prepared tick, if it is one pass in place. It holds until anything is changed."""
        coefficients, substeps = self._coefficients, int(self._substeps)
        if not self.is_in_place or substeps * coefficients.radius > _DEEPEST:
            return None
        self._feed(held, points, areal)
        parts, emitted, decayed = self._sources
        shape = coefficients.packed, self._bands[0], self.field, substeps, int(coefficients.radius)
        return OnePass(*shape, *parts, float(emitted), float(decayed))

    def run_through(
        self,
        weather: tuple[Floats, Floats, Floats, Floats],
        duration: float,
        held: tuple[float, ...],
        probes: tuple[Ints, Floats] | None,
        drops: tuple[Ints, Array] | None,
        supply: tuple[Floats, Floats],
    ) -> tuple[Moved, list[int]]:
        """`prepare` and `run` for each tick in turn, without sources; also gives their substeps.

        `weather` is D, λ, vx and vz for each tick, alike in all cells.
        """
        ticks, counts = len(weather[0]), []
        totals, watched = np.zeros((4, 2, ticks)), self._watched(probes, ticks)
        self._hold(held)
        self._sources, self._fed_by = self._no_sources, (None, None)
        for tick, (diffusion, decay, x, z) in enumerate(np.transpose(weather).tolist()):
            self._substeps = self._coefficients.prepare_even(
                (x, z, diffusion, diffusion, decay), duration, self._spacing
            )
            counts.append(self._substeps)
            self._take(tick, 1, totals, supply, drops or NO_DROPS, watched)
        self._substep, self._decay = duration / self._substeps, np.array(decay)
        return _moved(totals), counts

    def _take(
        self,
        first: int,
        ticks: int,
        totals: Floats,
        supply: tuple[Floats, Floats],
        drops: tuple[Ints, Array],
        probes: tuple[Ints, Ints, Floats],
    ) -> None:
        coefficients, sources, bands = self._coefficients, self._sources, self._bands
        radius, per_tick = coefficients.radius, self._substeps
        substeps = ticks * per_tick
        count = -(-substeps // (self._deepest // radius))
        for done in range(count):
            begin, end = substeps * done // count, substeps * (done + 1) // count
            timing = first * per_tick + begin, end - begin, per_tick, radius, self._fronts
            work = (self.field, self._spare), timing, sources.parts, supply, drops, probes
            if len(bands) == 1:
                self._pass(work, 0)
            else:
                in_parallel(partial(self._pass, work), len(bands))
            nz = len(self.field)
            _collect(totals, self._tallies, nz, timing, sources.emitted, sources.decayed)
            self.field, self._spare = self._spare, self.field

    def _pass(self, work: tuple[object, ...], band: int) -> None:
        _TAKE_PASS[self._scheme](self._coefficients.packed, self._bands[band], *work)

    def _feed(
        self,
        held: tuple[float, ...],
        points: tuple[Ints, Ints, Floats] | None,
        areal: Floats | None,
    ) -> None:
        self._hold(held)
        if points is not self._fed_by[0] or areal is not self._fed_by[1]:
            self._sources, self._fed_by = self._sources_of(points, areal), (points, areal)

    def _hold(self, held: tuple[float, ...]) -> None:
        if (held := tuple(held)) != self._held:
            self._held = held
            self._beyond[:] = [
                value if wall == "dirichlet" else 0.0
                for wall, value in zip(self._walls, held, strict=True)
            ]

    def _watched(self, probes: tuple[Ints, Floats] | None, ticks: int) -> tuple[Ints, Ints, Floats]:
        if probes is None or not len(probes[0]):
            return self._no_probes
        cells, table = probes
        assert table.flags.c_contiguous and table.dtype == np.float64
        return *self._by_row(cells), table.reshape(ticks, len(cells))

    def _sources_of(
        self, points: tuple[Ints, Ints, Floats] | None, areal: Floats | None
    ) -> _Sources:
        cells, amounts, lines = self._no_cells, np.zeros(0), np.zeros((0, 0))
        emitted = lasted = 0.0
        if points is not None and len(points[0]):
            # Sorted in full, so that their order changes no bit.
            order = np.lexsort(points[::-1])
            cells = self._by_row(np.ravel_multi_index(points[:2], self.field.shape)[order])
            amounts = np.asarray(points[2], np.float64)[order] * self._substep
            decay = np.broadcast_to(self._decay, self.field.shape)[points[0], points[1]]
            emitted += total(amounts)
            amounts *= self._lasting(decay[order])
            lasted += total(amounts)
        if areal is not None:
            lines = self._areal_lines
            added = np.multiply(areal, self._substep, out=lines[:, : self.field.shape[1]])
            emitted += total(lines)
            added *= self._lasting(self._decay)
            lasted += total(lines)
            lines = shared_if_alike(lines)
        return _Sources((*cells, amounts, lines), emitted, emitted - lasted)

    @cached_property
    def _areal_lines(self) -> Floats:
        return padded_zeros(*self.field.shape)

    def _lasting(self, decay: Floats) -> Floats:
        lasting = np.empty(decay.size)
        fill_lasting(lasting, read_only(decay.ravel()), self._substep)
        return lasting.reshape(decay.shape)

    def _by_row(self, cells: Ints) -> tuple[Ints, Ints]:
        nz, nx = self.field.shape
        return np.searchsorted(cells // nx, np.arange(nz + 1)), (cells % nx).astype(np.int64)


def _moved(totals: Floats) -> Moved:
    values = totals[:, VALUE]
    return Moved(values[DECAYED], values[ESCAPED], values[ENTERED], values[_EMITTED])


@kernel
def collect(
    totals: Floats,
    tallies: Floats,
    nz: int,
    timing: tuple[int, ...],
    emitted: float,
    decayed: float,
) -> None:
    """Add a pass's substeps to their ticks' running totals, and clear the tallies.

    `totals` is by flow, part of the pair, and tick. `emitted` and `decayed` are the sources'.
    """
    begin, depth, per_tick = timing[:3]
    for substep in range(depth):
        tick = (begin + substep) // per_tick
        for flow in range(3):
            rows = tallies[substep, :nz, flow]
            accumulate(totals[flow, :, tick], sum_flat(rows))
            rows[:] = 0.0
        if (begin + substep + 1) % per_tick == 0:
            totals[DECAYED, VALUE, tick] += decayed * per_tick
            totals[ESCAPED, VALUE, tick] = 0.0 - totals[ESCAPED, VALUE, tick]
            totals[_EMITTED, VALUE, tick] = emitted * per_tick


_collect = unchecked(collect)
_TAKE_PASS = {scheme: unchecked(take_pass) for scheme, take_pass in passes.TAKE_PASS.items()}
