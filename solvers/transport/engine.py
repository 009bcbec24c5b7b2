"""∂C/∂t = −∇·(vC) + ∇·(D∇C) − λC + S on a grid of square cells."""

from functools import partial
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
from wardian.solvers.compiler.kernels import kernel, pack
from wardian.solvers.compiler.threads import choose_threads, in_parallel
from wardian.solvers.numerics.summation import VALUE, accumulate, sum_flat, total
from wardian.solvers.transport import passes
from wardian.solvers.transport.coefficients import Coefficients
from wardian.solvers.transport.faces import Faces, Walls
from wardian.solvers.transport.layout import line_width
from wardian.solvers.transport.rates import fill_lasting

_CELLS_PER_THREAD = 30_000
_DEEPEST = 24
"""The most rows by which a pass's last stage lags its first."""
_FRONTS = 16
_FRONTS_WITH_FACES = 4  # Each row then brings four lines of shares into the cache.
_RING = 1 << (2 * _DEEPEST + _FRONTS - 1).bit_length()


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
        free = np.broadcast_to(True if free is None else free, field.shape).astype(bool)
        self._coefficients = Coefficients(free, walls, scheme == "limited", threads)
        # A lone band writes each row after it was last read, unless the rows wrap round.
        in_place = threads == 1 and walls.south != "periodic"
        self._spare = self.field if in_place else np.empty_like(self.field)
        self._beyond, self._tallies = np.zeros(4), np.zeros((_DEEPEST, nz + LANES * threads, 3))
        flows = np.array([passes.ENTERED if wall == "held" else passes.ESCAPED for wall in walls])
        self._bands = [
            pack(
                passes.Band(
                    south=nz * band // threads,
                    north=nz * (band + 1) // threads,
                    ring=aligned_zeros((passes.SPARE_LINES + _RING, line_width(nx))),
                    beyond=self._beyond,
                    wall_flows=flows,
                    tallies=self._tallies,
                    discarded=nz + LANES * band + LANES // 2,
                )
            )
            for band in range(threads)
        ]
        self._no_cells = np.zeros(nz + 1, np.int64), np.zeros(0, np.int64)

    def prepare(
        self, velocity: Faces, diffusion: Faces, decay: Floats | float, duration: float
    ) -> int:
        """Set the weather of the coming ticks, and return the substeps that each will take."""
        self._substeps = self._coefficients.prepare(
            velocity, diffusion, decay, duration, self._spacing
        )
        self._substep, self._decay = duration / self._substeps, np.array(decay, np.float64)
        return self._substeps

    def run(
        self,
        ticks: int,
        held: tuple[float, ...] = (0.0, 0.0, 0.0, 0.0),
        points: tuple[Ints, Ints, Floats] | None = None,
        areal: Floats | None = None,
        probes: tuple[Ints, Floats] | None = None,
    ) -> Moved:
        """Take some ticks.

        `held` has a value for each wall, which only held walls use. `points` are rows, columns
        and rates, and `areal` is a rate for each cell; both are in the field's unit per unit time.
        `probes` are ascending flat indices, and a table for their values after each tick.
        """
        self._beyond[:] = [
            value if wall == "held" else 0.0 for wall, value in zip(self._walls, held, strict=True)
        ]
        sources, watched = self._sources(points, areal), (*self._no_cells, np.zeros((0, 0)))
        if probes is not None and len(probes[0]):
            watched = *self._by_row(probes[0]), probes[1].reshape(ticks, len(probes[0]))

        radius = passes.radius_of(self._coefficients.shares.step)
        is_light = self._coefficients.is_plain or self._scheme == "limited"
        fronts = _FRONTS if is_light else _FRONTS_WITH_FACES
        substeps, totals = ticks * self._substeps, np.zeros((3, ticks, 2))
        count = -(-substeps // (_DEEPEST // radius))
        for done in range(count):
            begin, end = substeps * done // count, substeps * (done + 1) // count
            timing = begin, end - begin, self._substeps, radius, fronts
            in_parallel(partial(self._pass, timing, sources, watched), len(self._bands))
            tallies = self._tallies[: end - begin]
            _collect_tallies(totals, tallies, len(self.field), begin, self._substeps)
            self.field, self._spare = self._spare, self.field

        return Moved(
            decayed=totals[passes.DECAYED, :, VALUE] + sources.decayed * self._substeps,
            escaped=0.0 - totals[passes.ESCAPED, :, VALUE],
            entered=totals[passes.ENTERED, :, VALUE],
            emitted=np.full(ticks, sources.emitted * self._substeps),
        )

    def _pass(
        self,
        timing: tuple[int, ...],
        sources: _Sources,
        probes: tuple[Ints, Ints, Floats],
        band: int,
    ) -> None:
        shares, fields = self._coefficients.packed, (self.field, self._spare)
        passes.TAKE_PASS[self._scheme](
            shares, self._bands[band], fields, timing, sources.parts, probes
        )

    def _sources(self, points: tuple[Ints, Ints, Floats] | None, areal: Floats | None) -> _Sources:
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
            lines = padded_zeros(*self.field.shape)
            added = np.multiply(areal, self._substep, out=lines[:, : self.field.shape[1]])
            emitted += total(lines)
            added *= self._lasting(self._decay)
            lasted += total(lines)
        return _Sources((*cells, amounts, lines), emitted, emitted - lasted)

    def _lasting(self, decay: Floats) -> Floats:
        lasting = np.empty(decay.size)
        fill_lasting(lasting, read_only(decay.ravel()), self._substep)
        return lasting.reshape(decay.shape)

    def _by_row(self, cells: Ints) -> tuple[Ints, Ints]:
        nz, nx = self.field.shape
        return np.searchsorted(cells // nx, np.arange(nz + 1)), cells % nx


@kernel
def _collect_tallies(totals: Floats, tallies: Floats, nz: int, begin: int, per_tick: int) -> None:
    """Add the substeps from `begin` on to their ticks' running totals, and clear the tallies."""
    for substep in range(len(tallies)):
        for flow in range(3):
            rows = tallies[substep, :nz, flow]
            accumulate(totals[flow, (begin + substep) // per_tick], sum_flat(rows))
            rows[:] = 0.0
