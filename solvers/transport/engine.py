"""∂C/∂t = −∇·(vC) + ∇·(D∇C) − λC + S for one field, on a grid of square cells."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from wardian.solvers.compiler.arrays import (
    Array,
    Floats,
    Ints,
    aligned_zeros,
    padded_zeros,
    read_only,
)
from wardian.solvers.compiler.kernels import kernel, pack
from wardian.solvers.compiler.threads import choose_threads
from wardian.solvers.contract.steps import Step, compiled
from wardian.solvers.numerics.elementary import first_order_share
from wardian.solvers.numerics.summation import VALUE, total
from wardian.solvers.transport import ledger, upwind
from wardian.solvers.transport.blocking import Blocking, line_width, passes
from wardian.solvers.transport.boundaries import Walls
from wardian.solvers.transport.faces import Faces
from wardian.solvers.transport.spells import KERNELS, Room, Spell, SteadyTick, book_pass
from wardian.solvers.transport.stability import accurate_substeps, stable_substeps
from wardian.solvers.transport.weights import FaceWeights

_CELLS_PER_THREAD = 30_000
_DEEPEST = 28
"""The most rows by which a pass's last stage lags its first."""
_FRONTS = {"upwind": 8, "limited": 32}
_WIDE = 2048  # Of longer rows, only half as many stay in a level-2 cache between stages.
_LIMITED_LAGS = 24, 48
_TALL_BAND = 256
"""A limited substep lags by 4 rows, so its passes go twice as deep where the halo costs little."""
_NO_NUMBERS, _NO_INDICES, _NO_LINES = np.zeros(0), np.zeros(0, np.int64), np.zeros((0, 0))


class FieldForcing(NamedTuple):
    """What acts in every substep. Rates that have changed must come in a new `FieldForcing`."""

    beyond: tuple[float, ...] = (0.0, 0.0, 0.0, 0.0)
    """A value for each wall, which only Dirichlet walls use."""
    points: tuple[Ints, Ints, Floats] | None = None
    """Rows, columns and rates, in the field's unit per unit time."""
    areal: Floats | None = None
    """Such a rate for each cell. It is read again after a `flip`."""


class AfterTicks(NamedTuple):
    """What follows each tick's last substep, in this order."""

    supply_lines: Floats = _NO_LINES
    """Padded lines, one for each row or one for all."""
    supply_total: float = 0.0
    """Their sum over the grid."""
    supply_rates: Floats = _NO_NUMBERS
    """Each tick's factor on them."""
    first_drop: Ints = _NO_INDICES
    """Where each tick's drops begin, with one more entry for the end."""
    drops: Array = np.zeros(0, ledger.DROP)
    """In order of tick and row."""
    probes: tuple[Ints, Floats] | None = None
    """Ascending flat indices, and a table for their values after each tick."""


_NO_FORCING, _NOTHING_AFTER = FieldForcing(), AfterTicks()


class FieldTransport:
    """Owns a field and its ledger.

    `field` may be written between runs, and may be another array after one.
    """

    def __init__(
        self,
        field: Floats,
        free: Array | None,
        walls: Walls,
        scheme: str,
        spacing: float,
        threads: int | None,
        *,
        is_accurate: bool = False,
        has_sources: bool = False,
    ) -> None:
        """With `is_accurate`, the limited scheme is of second order in time in all its terms, by
        Strang splitting, and takes `accurate_substeps`.
        """
        nz, nx = field.shape
        self.field = np.require(field, np.float64, ["C", "W"])
        self.ledger = np.zeros((len(ledger.NAMES), 2))
        self.ledger[[ledger.INITIAL, ledger.EXPECTED], VALUE] = total(self.field)
        self._walls, self._scheme, self._spacing = walls, scheme, float(spacing)
        threads = min(nz, choose_threads(threads, field.size, _CELLS_PER_THREAD))
        free = np.broadcast_to(True if free is None else free, field.shape).astype(bool, order="C")
        is_limited = scheme == "limited"
        self._is_strang, self._has_sources = is_accurate and is_limited, has_sources
        self._faces = FaceWeights(free, walls, is_limited, self._spacing, threads, self._is_strang)
        self._is_closed_upwind = not is_limited and walls == Walls()
        self.is_in_place = threads == 1 and walls.south != "periodic"
        """Whether `field` is always the same array."""
        self._spare = self.field if self.is_in_place else np.empty_like(self.field)
        self._lag = lag = _LIMITED_LAGS[nz >= threads * _TALL_BAND] if is_limited else _DEEPEST
        fronts = _FRONTS[scheme] // (2 if not is_limited and nx > _WIDE else 1)
        self._blocking = Blocking(
            (1, nz, nx), walls, threads, depth=lag, lag=lag, fronts=fronts, sums=len(ledger.TALLIED)
        )
        under_way = 0 if is_limited else min(nz, lag + fronts)
        flows = [ledger.ENTERED if wall == "dirichlet" else ledger.ESCAPED for wall in walls]
        self._room = pack(
            Room(
                ticks=np.zeros((threads, lag), np.int64),
                wall_tallies=np.array([ledger.TALLIED.index(flow) for flow in flows]),
                plans=np.zeros((threads, under_way), upwind.PLAN),
                gathered=aligned_zeros((threads, under_way, upwind.GATHERED * line_width(nx))),
                ledger=self.ledger,
                entering=np.zeros(1),
            )
        )
        self._no_cells = np.zeros(nz + 1, np.int64), _NO_INDICES
        self._conditions: tuple[Faces, Faces, Floats | float, float] | None = None
        self._beyond: tuple[float, ...] = ()
        self._sources_for: FieldForcing | None = None

    @property
    def free(self) -> Array | None:
        """False in obstacles; None if there are none."""
        return self._faces.free

    @property
    def is_box(self) -> bool:
        """Whether an even weather gets the closed box's row kernel."""
        return self._is_closed_upwind and self._faces.free is None

    def prepare(
        self,
        velocity: Faces,
        diffusion: Faces,
        decay: Floats | float,
        duration: float,
        is_diverted: bool = False,
    ) -> int:
        """Set the weather of the coming ticks, and return the substeps that each will take.

        A wind that `is_diverted` round obstacles must be prepared again after a `flip`.
        """
        self._conditions, self._sources_for = (velocity, diffusion, decay, duration), None
        rates = *velocity, *diffusion, decay
        if self.is_box and not any(isinstance(r, np.ndarray) and r.ndim for r in rates):
            self._substeps = int(self._use_box(np.array([rates], np.float64), duration)[0])
        else:
            self._use_faces(rates, self._faces.set_rates(rates, is_diverted), duration)
        return self._substeps

    def flip(self, cells: Ints) -> None:
        """Make these cells obstacles if they are free, and else free. Give each flat index once."""
        was_box, self._sources_for = self.is_box, None
        self._faces.flip(cells)
        if self._conditions is not None and was_box != self.is_box:
            self.prepare(*self._conditions)

    def run(
        self, ticks: int, forcing: FieldForcing = _NO_FORCING, after: AfterTicks = _NOTHING_AFTER
    ) -> None:
        self._take(
            self._spell(self._even_ends(ticks), forcing, after), 0, ticks * self._substeps, 0
        )

    def run_through(
        self, rates: Floats, duration: float, forcing: FieldForcing, after: AfterTicks
    ) -> Ints:
        """`prepare` and `run` for each tick in turn, without sources. Returns their substeps.

        `rates` has a row for each tick: u, w, D along x and z, and λ, alike in all cells.
        """
        self._conditions = None
        if self.is_box:
            counts = self._use_box(rates, duration)
            ends = np.cumsum(counts)
            self._take(self._spell(ends, forcing, after), 0, int(ends[-1]), 0)
            return counts
        self._survivals, counts = _NO_NUMBERS, np.zeros(len(rates), np.int64)
        spell = self._spell(counts, forcing, after)
        for tick, numbers in enumerate(rates.tolist()):
            self._use_faces(numbers, self._faces.set_even_rates(numbers), duration)
            counts[tick] = self._substeps  # Each tick counts its substeps from 0.
            self._take(spell, 0, self._substeps, tick)
        return counts

    def steady_step(self, forcing: FieldForcing, after: AfterTicks) -> Step | None:
        """The prepared tick, if it is one pass in place. It holds until anything is changed."""
        if not self.is_in_place or self._substeps * self._radius > self._lag:
            return None
        spell = self._spell(self._even_ends(len(after.supply_rates)), forcing, after)
        band, radius = self._blocking.bands[0], self._radius
        tick = SteadyTick(band, self._room, self._weights, self.field[None], Spell(*spell), radius)
        return compiled(KERNELS[self._row_kernel].take_tick, tick)

    @property
    def _weights(self) -> object:
        return self._box if self._row_kernel == "box" else self._faces.packed

    def _use_box(self, rates: Floats, duration: float) -> Ints:
        self._box, self._survivals = np.empty_like(rates), np.empty(len(rates))
        counts = np.empty(len(rates), np.int64)
        upwind.fill_box(self._box, self._survivals, counts, rates, self._spacing, float(duration))
        self._row_kernel, self._radius = "box", 1
        return counts

    def _use_faces(self, rates: Sequence[Floats | float], leaving: float, duration: float) -> None:
        if self._is_strang:
            competes = self._has_sources or not self._faces.decay_commutes
            rates = *rates[:4], rates[4] if competes else 0.0
            self._substeps = accurate_substeps(rates, self._walls, leaving, self._spacing, duration)
        else:
            self._substeps = int(stable_substeps(leaving * duration))
        self._radius = self._faces.fill(duration / self._substeps)
        self._row_kernel, self._survivals = self._scheme, _NO_NUMBERS

    def _even_ends(self, ticks: int) -> Ints:
        return np.arange(self._substeps, (ticks + 1) * self._substeps, self._substeps)

    def _take(self, spell: tuple[object, ...], begin: int, end: int, tick: int) -> None:
        blocking, room, weights, radius = self._blocking, self._room, self._weights, self._radius
        take_pass = KERNELS[self._row_kernel].take_pass
        for first, depth in passes(begin, end, self._lag // radius):
            old, timing = self.field[None], (first, depth, tick, radius)
            fields = old, old if self.is_in_place else self._spare[None]
            blocking.in_each_band(take_pass, room, weights, fields, timing, spell)
            tick = book_pass(blocking.bands[0], room, timing, spell)
            self.field, self._spare = self._spare, self.field

    def _spell(self, ends: Ints, forcing: FieldForcing, after: AfterTicks) -> tuple[Any, ...]:
        """The parts of a `Spell`. A plain tuple crosses from Python far faster than a named one."""
        if forcing is not self._sources_for:
            self._sources, self._sources_for = self._sources_of(forcing), forcing
        if forcing.beyond != self._beyond:
            self._beyond, walls = forcing.beyond, zip(self._walls, forcing.beyond, strict=True)
            self._blocking.set_beyond([v if wall == "dirichlet" else 0.0 for wall, v in walls])
        probes = *self._no_cells, _NO_LINES
        if after.probes is not None and len(after.probes[0]):
            cells, table = after.probes
            assert table.flags.c_contiguous and table.dtype == np.float64
            probes = *self._by_row(cells), table.reshape(len(ends), len(cells))
        return ends, self._survivals, *self._sources, *after[:-1], *probes

    def _sources_of(self, forcing: FieldForcing) -> tuple[Any, ...]:
        (_, points, areal), cells, amounts, lines = forcing, self._no_cells, _NO_NUMBERS, _NO_LINES
        emitted = lasted = 0.0
        if points is not None and len(points[0]):
            # Sorted in full, so that their order changes no bit.
            order = np.lexsort(points[::-1])
            cells = self._by_row(np.ravel_multi_index(points[:2], self.field.shape)[order])
            substep, decay = self._substep_and_decay()
            amounts = np.asarray(points[2], np.float64)[order] * substep
            emitted += total(amounts)
            decay = np.broadcast_to(decay, self.field.shape)[points[0], points[1]]
            amounts *= _lasting(decay[order], substep, self._is_strang)
            lasted += total(amounts)
        if areal is not None:
            lines, (substep, decay) = self._areal_lines, self._substep_and_decay()
            added = np.multiply(areal, substep, out=lines[:, : self.field.shape[1]])
            emitted += total(lines)
            added *= _lasting(decay, substep, self._is_strang)
            lasted += total(lines)
            lines = shared_if_alike(lines)
        is_twice = self._is_strang and lasted > 0
        return *cells, amounts, lines, emitted, emitted - (1 + is_twice) * lasted, is_twice

    def _substep_and_decay(self) -> tuple[float, Floats]:
        assert self._conditions is not None
        *_, decay, duration = self._conditions
        return duration / self._substeps, np.asarray(decay, np.float64)

    @cached_property
    def _areal_lines(self) -> Floats:
        return padded_zeros(*self.field.shape)

    def _by_row(self, cells: Ints) -> tuple[Ints, Ints]:
        nz, nx = self.field.shape
        return np.searchsorted(cells // nx, np.arange(nz + 1)), (cells % nx).astype(np.int64)


def shared_if_alike(lines: Floats) -> Floats:
    """One line for all if they are the same, since that stays in cache."""
    is_alike = all(np.array_equal(lines[row], lines[0]) for row in (-1, len(lines) // 2))
    return lines[:1] if is_alike and (lines == lines[0]).all() else lines


def _lasting(decay: Floats, substep: float, is_twice: bool) -> Floats:
    lasting = np.empty(decay.size)
    _fill_lasting(lasting, read_only(decay.ravel()), substep, is_twice)
    return lasting.reshape(decay.shape)


@kernel
def _fill_lasting(lasting: Floats, decay: Floats, substep: float, is_twice: bool) -> None:
    """(1 − f)/λδ: how much of what is emitted during a substep is left at its end.

    To leave the same when it is added both before and after the substep, it is divided by 1 + f.
    """
    for index in range(len(decay)):
        exponent = decay[index] * substep
        lost = first_order_share(exponent)
        lasting[index] = (lost / exponent if exponent > 0 else 1.0) / (2 - lost if is_twice else 1)
