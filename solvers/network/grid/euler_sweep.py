"""The room and the numbers with which passes take one grid through its substeps."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from wardian.solvers.compiler.arrays import LANES, Floats, aligned_zeros, padded_zeros
from wardian.solvers.compiler.kernels import pack
from wardian.solvers.compiler.threads import choose_threads, in_parallel
from wardian.solvers.network.grid import euler_passes as passes
from wardian.solvers.network.grid import euler_rows as rows
from wardian.solvers.network.grid.euler_shares import HIGH, LOW, Shares, X, Z
from wardian.solvers.network.grid.euler_stencil import INSIDE, STEP, Form
from wardian.solvers.network.model import Model
from wardian.solvers.network.tick_times import ratio_of
from wardian.solvers.transport.layout import line_width

_VALUES_PER_THREAD = 30_000
_LAGS = 8, 32
"""The fewest and the most rows by which a pass's last substep lags its first."""
_RING_BYTES = 600_000
_ROWS_PER_LAG = 6
"""A band repeats as many of its neighbours' rows as the lag."""
_FRONTS = 8
_UPDATES_IN_A_SMALL_PASS = 2**19
_MOST_SUBSTEPS = 1024
_DISTINCT_ROWS = 5
"""With even coefficients, only the two rows next to each wall differ from the rest."""


class Sweep:
    def __init__(
        self,
        model: Model,
        form: Form,
        shape: tuple[int, int],
        rows_differ: bool,
        threads: int | None,
    ) -> None:
        self.form, self.rows_differ, self.code = form, rows_differ, rows.row_code(model, form)
        (nz, nx), states, self._fluxes = shape, len(model.states), len(model.fluxes)
        sums, width = self._fluxes + len(self.code.leaks), line_width(nx)
        self.sums = sums
        threads = min(nz, choose_threads(threads, states * nz * nx, _VALUES_PER_THREAD))
        self.depth = _depth(
            form.radius, nz // threads, states * width, (states + sums) * nz * width
        )
        """The most substeps in a pass."""
        lines = nz if rows_differ else min(nz, _DISTINCT_ROWS)
        every = np.arange(nz)
        line_of = np.maximum(np.minimum(every, _DISTINCT_ROWS // 2), every - (nz - lines))
        self._distinct = np.unique(line_of, return_index=True)[1]
        self._planes = aligned_zeros((lines, len(self.code.planes), width))
        numbers = [0.0] * len(self.code.numbers) + list(self.code.constants)
        self._numbers = padded_zeros(threads, len(numbers))
        self._numbers[:, : len(numbers)] = numbers
        self._extremes = aligned_zeros((threads, states, 2, LANES))
        self._tallies = np.zeros((self.depth, nz + (threads > 1) * LANES * threads + 1, sums))
        self._beyond, self._pace, self._scales = np.zeros(4), np.ones(3), np.ones(sums)
        self._found = pack(passes.Tallies(nz, self._tallies, self._scales, self._extremes))

        halo = self.depth * form.radius
        kept = np.arange(-2 * halo, nz + halo + 1)
        ring_lines = min(2 * halo + _FRONTS, len(kept))
        self._rings = aligned_zeros((threads, passes.SPARE_LINES + ring_lines, states, width))
        plane_addresses = self._planes.ctypes.data + line_of[kept % nz] * self._planes.strides[0]
        kinds = {"closed": passes.MIRROR, "periodic": passes.WRAP}
        self._bands = []
        for band, ring in enumerate(self._rings):
            arguments = aligned_zeros((2 * rows.ARGUMENTS,), np.int64)
            arguments[[rows.CELLS, rows.WIDTH]] = nx, width
            arguments[rows.EXTREMES] = self._extremes[band].ctypes.data
            parts = passes.Band(
                south=nz * band // threads,
                north=nz * (band + 1) // threads,
                nx=nx,
                nz=nz,
                radius=form.radius,
                fronts=_FRONTS,
                code=self.code.function.address,
                arguments=arguments,
                numbers=self._numbers[band],
                pace=self._pace,
                times=np.zeros(self.depth),
                extremes=self._extremes[band],
                walls=np.array([kinds.get(wall, passes.FIXED) for wall in form.walls]),
                beyond=self._beyond,
                ring=ring,
                ring_address=ring.ctypes.data,
                lines=passes.SPARE_LINES + kept % ring_lines,
                origin=2 * halo,
                plane_addresses=plane_addresses,
                tally_address=self._tallies.ctypes.data,
                tally_size=self._tallies.strides[1],
                tally_rows=self._tallies.shape[1],
                discarded=nz + (threads > 1) * (LANES * band + LANES // 2),
            )
            self._bands.append(pack(parts))
        self._shape = shape
        self.set(_landmarks(shape))

    def set(self, values: Shares) -> None:
        """Numbers, and planes that broadcast to the grid. The code need not read them all."""
        for slot, key in enumerate(self.code.numbers):
            if key in values:
                self._numbers[:, slot] = values[key]
        for index, key in enumerate(self.code.planes):
            if key in values:
                plane = np.broadcast_to(values[key], self._shape)
                lines = plane if self.rows_differ else plane[self._distinct]
                self._planes[:, index, : self._shape[1]] = lines

    def set_pace(self, duration: float, substeps: int) -> None:
        """Set a tick's duration, and the number of its substeps."""
        self._pace[:] = *ratio_of(duration), substeps
        self._scales[: self._fluxes] = duration / substeps
        self.set({STEP: duration / substeps})

    def hold(self, beyond: Sequence[float]) -> None:
        """Set the values beyond the walls."""
        self._beyond[:] = beyond
        self._rings[:, passes.BELOW] = beyond[passes.SOUTH]
        self._rings[:, passes.ABOVE] = beyond[passes.NORTH]

    def take(
        self,
        old: Floats,
        spares: Sequence[Floats],
        substeps: range,
        totals: Floats,
        extremes: Floats,
    ) -> Floats | None:
        """Return the one of two spares that holds the result, or None if anything is not finite.

        It adds to the running totals of the rates and the leaks, and widens the extremes, which
        are on (state, `LEAST` or `MOST`).
        """
        count = -(-len(substeps) // self.depth)
        for number in range(count):
            begin, end = len(substeps) * number // count, len(substeps) * (number + 1) // count
            new = spares[old is spares[0]]
            work = partial(self._pass, old, new, substeps.start + begin, end - begin)
            in_parallel(work, len(self._bands))
            if not passes.collect(self._found, end - begin, totals, extremes):
                return None
            old = new
        return old

    def _pass(self, old: Floats, new: Floats, begin: int, depth: int, band: int) -> None:
        passes.take_pass(self._bands[band], old, new, begin, depth)


def _depth(radius: int, band_rows: int, line_values: int, updates: int) -> int:
    if not radius:
        return min(max(_UPDATES_IN_A_SMALL_PASS // max(updates, 1), 1), _MOST_SUBSTEPS)
    lag = min(_RING_BYTES // (2 * 8 * line_values), band_rows // _ROWS_PER_LAG)
    return min(max(lag, _LAGS[0]), _LAGS[1]) // radius


def _landmarks(shape: tuple[int, int]) -> Shares:
    """The planes that say which cells exist, and which lie at each wall."""
    z, x = np.indices(shape, np.float64, sparse=True)
    marks: Shares = {INSIDE: 1.0}
    for axis, places in (X, x), (Z, z):
        marks["wall", axis, LOW] = 1.0 * (places == 0)
        marks["wall", axis, HIGH] = 1.0 * (places == places.size - 1)
    return marks
