"""Lets every cell react for a span of time, side by side in the lanes of a vector.

Each lane has its own step, and takes the next cell when it has finished one, so a cell's bits
depend on no other. Extents are summed over fixed groups of cells, whichever thread takes them.
"""

from collections.abc import Mapping
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from wardian.solvers.compiler.arrays import LANES, Array, Floats, Ints, aligned_zeros
from wardian.solvers.compiler.kernels import inlined, kernel, load, pack, sum_lanes
from wardian.solvers.compiler.threads import choose_threads, in_parallel
from wardian.solvers.network.config import NetworkConfig
from wardian.solvers.network.grid.programs import (
    ATOL,
    ATTEMPTS,
    BEFORE,
    ELAPSED,
    EXTENTS,
    GROWTH,
    HANDS_OVER,
    HOLDS,
    LIMIT,
    MEMORY,
    RTOL,
    SINCE,
    SPAN,
    STIFF_STEPS,
    STOPS,
    STUCK,
    UNTIL,
    WANTED,
    Method,
    method_for,
)
from wardian.solvers.network.model.faults import gains, not_finite
from wardian.solvers.network.model.surroundings import Surroundings
from wardian.solvers.numerics.expressions.program import as_machine_code, run
from wardian.solvers.numerics.integration.controller import MOST_GROWTH, NO_MEMORY
from wardian.solvers.numerics.summation import VALUE, accumulate, sum_flat
from wardian.solvers.system.model import NetworkModel

GROUP = 256
NONE = -1
_FIRST_STEP = 1e-4
"""As a share of the span."""
_WORK_PER_CALL = 5e7
# A change of a condition is found within this share of the time, and at worst of the span.
_FINEST, _COARSEST = 2.0**-48, 1 / 64
_MOST_LOOKS = 1000
_TERMS_PER_THREAD = 10_000
# By then interpreting has cost about as much as translating will. The bits are the same.
_ROUNDS_BEFORE_TRANSLATING, _LONGEST_TO_TRANSLATE = 8000, 300_000
_methods: WeakKeyDictionary[NetworkModel, dict[object, Method]] = WeakKeyDictionary()


class CellArrays(NamedTuple):
    """Cells are on the last axis."""

    states: Floats
    fields: Floats
    steps: Floats
    """The length to try next, or 0 before the first."""
    is_stiff: Array
    elapsed: Floats
    """Within the span, where one method left the cell for the other, or where it stuck."""
    extents: Floats
    """Of this span, on (flux, group)."""


class Lanes(NamedTuple):
    """One thread's."""

    frame: Floats
    slots: Floats
    """The part of the frame that `cells_programs` names, on (slot, lane)."""
    start: Floats
    """The time at which the span begins, in each lane."""
    cells: Ints
    blur: Floats
    """How closely each lane locates a change of a condition on the time."""
    worst_blur: Floats
    """One number: the largest so far, as a share of its span."""


@kernel
def cross_groups(
    method: Method, arrays: CellArrays, lanes: Lanes, groups: tuple[int, int, int]
) -> tuple[int, int, int]:
    """Take groups (first, end, stride) for a while.

    Return the next group, a stuck cell or `NONE`, and how often the step was run.
    """
    group, end, stride = groups
    rounds, slots = 0, lanes.slots
    while group < end and rounds * len(method.step.listing) < _WORK_PER_CALL:
        for slot in range(len(slots)):
            if slot >= EXTENTS or slot in (ELAPSED, LIMIT):
                for lane in range(method.width):
                    slots[slot, lane] = 0.0
        taken, stuck = _cross_group(method, arrays, lanes, group)
        if stuck != NONE:
            return end, stuck, rounds
        for flux in range(len(arrays.extents)):
            arrays.extents[flux, group] += _over_lanes(slots[EXTENTS + flux])
        group, rounds = group + stride, rounds + taken
    return group, NONE, rounds


@inlined
def _cross_group(method: Method, arrays: CellArrays, lanes: Lanes, group: int) -> tuple[int, int]:
    slots, cells = lanes.slots, lanes.cells
    waiting, end = group * GROUP, min((group + 1) * GROUP, len(arrays.steps))
    busy = rounds = 0
    for lane in range(method.width):
        cells[lane], slots[STOPS, lane] = NONE, 1.0
    while waiting < end or busy > 0:
        for lane in range(method.width):
            if slots[STOPS, lane] == 0:
                continue
            cell = cells[lane]
            if cell != NONE:
                is_through = slots[ELAPSED, lane] >= slots[SPAN, lane]
                is_done = is_through | ((slots[HANDS_OVER, lane] != 0) & (not method.is_implicit))
                if is_done | (slots[STUCK, lane] != 0):
                    _put_back(method, arrays, lanes, lane, is_through)
                    busy -= 1
                    if not is_done:
                        return rounds, cell
            while cells[lane] == NONE and waiting < end:
                if (arrays.is_stiff[waiting] != 0) == method.is_implicit:
                    _take_up(arrays, lanes, lane, waiting)
                    busy += 1
                waiting += 1
            if method.has_switches and cells[lane] != NONE:
                _limit_to_next_switch(method, lanes, lane)
        if busy > 0:
            rounds += _step_until_one_stops(method, lanes)
    return rounds, NONE


@inlined
def _step_until_one_stops(method: Method, lanes: Lanes) -> int:
    rounds, stops = 0, 0.0
    while stops == 0:
        run(method.step, lanes.frame)
        rounds, stops = rounds + 1, _over_lanes(lanes.slots[STOPS])
    return rounds


@inlined
def _over_lanes(slot: Floats) -> float:
    """The sum over one vector or two."""
    first = load(slot, 0)
    return sum_lanes(first + load(slot, LANES) if len(slot) > LANES else first)


@inlined
def _take_up(arrays: CellArrays, lanes: Lanes, lane: int, cell: int) -> None:
    frame, slots, states = lanes.frame, lanes.slots, len(arrays.states)
    for row in range(states):
        frame[row * len(lanes.cells) + lane] = arrays.states[row, cell]
    for row in range(len(arrays.fields)):
        frame[(states + row) * len(lanes.cells) + lane] = arrays.fields[row, cell]
    step, span = arrays.steps[cell], slots[SPAN, lane]
    slots[ELAPSED, lane], slots[LIMIT, lane] = arrays.elapsed[cell], span
    slots[WANTED, lane] = step if step > 0 else _FIRST_STEP * span
    slots[GROWTH, lane], slots[BEFORE, lane], slots[MEMORY, lane] = MOST_GROWTH, 0.0, NO_MEMORY
    slots[ATTEMPTS, lane] = slots[STIFF_STEPS, lane] = lanes.blur[lane] = 0.0
    lanes.cells[lane] = cell


@inlined
def _put_back(
    method: Method, arrays: CellArrays, lanes: Lanes, lane: int, is_through: bool
) -> None:
    cell, slots = lanes.cells[lane], lanes.slots
    for row in range(len(arrays.states)):
        arrays.states[row, cell] = lanes.frame[row * len(lanes.cells) + lane]
    arrays.steps[cell] = slots[WANTED, lane]
    arrays.elapsed[cell] = 0.0 if is_through else slots[ELAPSED, lane]
    # A cell that is through must not be taken up again by the implicit method, which comes second.
    if slots[HANDS_OVER, lane] != 0 and is_through == method.is_implicit:
        arrays.is_stiff[cell] = not method.is_implicit
    lanes.cells[lane], slots[LIMIT, lane] = NONE, 0.0


@kernel
def _limit_to_next_switch(method: Method, lanes: Lanes, lane: int) -> None:
    """By bounds over whole stretches of time, so that no pulse is too brief to be found."""
    slots, span = lanes.slots, lanes.slots[SPAN, lane]
    finest = _FINEST * (abs(lanes.start[lane]) + span)
    blur = max(lanes.blur[lane], finest)
    lanes.worst_blur[0] = max(lanes.worst_blur[0], blur / span)
    clear, width = slots[ELAPSED, lane] + blur, span
    for _ in range(_MOST_LOOKS):
        if clear >= span - blur or width < blur:
            break
        slots[SINCE, lane], slots[UNTIL, lane] = clear, min(clear + width, span - blur)
        run(method.watch, lanes.frame)
        if slots[HOLDS, lane] != 0:
            clear, width = slots[UNTIL, lane], 2 * width
        else:
            width *= 0.5
    slots[LIMIT, lane] = span if clear >= span - blur else clear
    # Bounds that stay loose, as those of t − t do, are given up by degrees.
    is_crawling = clear - slots[ELAPSED, lane] < 4 * _MOST_LOOKS * blur
    lanes.blur[lane] = min(2 * blur, _COARSEST * span) if is_crawling else finest


class CellReactions:
    def __init__(
        self, surroundings: Surroundings, states: Floats, config: NetworkConfig, threads: int | None
    ) -> None:
        """It changes `states` in place."""
        self._surroundings, self._config = surroundings, config
        cells, fluxes = surroundings.fields.shape[1], len(surroundings.model.fluxes)
        self._groups = -(-cells // GROUP)
        work = cells * (len(states) + fluxes)
        self._threads = min(self._groups, choose_threads(threads, work, _TERMS_PER_THREAD))
        self._states = states
        self._steps = np.zeros(cells)
        self._is_stiff = np.full(cells, config.integrator == "implicit", np.uint8)
        self._extents = np.zeros((fluxes, 2))
        self.peaks: Floats = np.abs(states).max(axis=(1, 2))
        """The largest size that each state has had in any cell, at the end of any step."""
        self._workers: dict[bool, _Worker] = {}
        self._elapsed, self._by_group = np.zeros(cells), np.zeros((fluxes, self._groups))

    @property
    def extents(self) -> Floats:
        return self._extents[:, VALUE]

    @property
    def worst_blur(self) -> float:
        """The longest stretch in which a condition on the time went unwatched, in spans."""
        return float(max((w.worst_blurs.max() for w in self._workers.values()), default=0.0))

    def arrays(self) -> Mapping[str, Array]:
        return {
            "next_step": self._steps,
            "is_stiff": self._is_stiff,
            "extents": self._extents,
            "peaks": self.peaks,
        }

    def cross(self, start: float, span: float) -> str | None:
        """If a cell cannot, it returns the reason, and the caller must put the state back."""
        if not len(self._extents):
            return None
        self._by_group[:] = 0.0
        for is_implicit in False, True:
            if self._is_stiff.any() if is_implicit else not self._is_stiff.all():
                worker = self._worker(is_implicit)
                stuck = worker.cross(start, span, self._groups)
                np.maximum(self.peaks, worker.peaks.max(axis=(0, 2)), out=self.peaks)
                if stuck != NONE:
                    time = start + self._elapsed[stuck]
                    self._elapsed[:] = 0.0
                    return self._explain(stuck, time, span)
        _add_groups(self._extents, self._by_group)
        return None

    def _worker(self, is_implicit: bool) -> "_Worker":
        """Made when first needed, so that a model that is never stiff pays for no LU."""
        if is_implicit not in self._workers:
            around, is_auto = self._surroundings, self._config.integrator == "auto"
            known, key = _methods.setdefault(around.model, {}), (around.nodes, is_implicit, is_auto)
            if key not in known:
                known[key] = method_for(around.model, *key)
            states = self._states.reshape(len(self._states), -1)
            arrays = CellArrays(
                states, around.fields, self._steps, self._is_stiff, self._elapsed, self._by_group
            )
            self._workers[is_implicit] = _Worker(
                known[key], arrays, around, self._config, self._threads
            )
        return self._workers[is_implicit]

    def _explain(self, cell: int, time: float, span: float) -> str:
        around = self._surroundings
        states = self._states.reshape(len(self._states), -1)[:, cell]
        if reason := not_finite(around, cell, states, time):
            return reason
        with np.errstate(all="ignore"):
            slopes = gains(around, cell, states, time).sum(axis=1)
            paces = np.abs(slopes) / (np.abs(states) + self._config.negligible)
            fastest = int(paces.argmax())
            # Steps shrink to nothing just short of where an expression fails, so look beyond.
            ahead = min(span, 2 / paces[fastest])
            for share in 1e-9, 1e-3, 1.0:
                beyond = states + share * ahead * slopes
                if reason := not_finite(around, cell, beyond, time + share * ahead):
                    return reason
        remedy = "look for a rate that grows without bound or flips back and forth"
        if self._config.integrator == "explicit":
            remedy += ", or set integrator: auto in case it is stiff"
        return (
            f"the steps became too short at t = {time:g}{around.place_of(cell)}, where "
            f"{around.model.states[fastest].name} is {states[fastest]:.6g} and changes fastest; "
            f"{remedy}"
        )


class _Worker:
    """One method, with a frame for each thread."""

    def __init__(
        self,
        method: Method,
        arrays: CellArrays,
        surroundings: Surroundings,
        config: NetworkConfig,
        threads: int,
    ) -> None:
        self._method, self._packed, self._arrays = method, pack(method), pack(arrays)
        self._numbers, self._rounds = surroundings.numbers, [0] * threads
        self._first = first = len(surroundings.nodes)
        end = first + EXTENTS + len(arrays.extents)
        # The spare slots keep the threads' frames out of each other's cache lines.
        self._frames = aligned_zeros((threads, end + len(arrays.states) + 8, method.width))
        self.peaks = self._frames[:, end : end + len(arrays.states)]
        """Within the last span, on (thread, state, lane)."""
        self._frames[:, first + RTOL], self._frames[:, first + ATOL] = (
            config.rtol,
            config.negligible,
        )
        self.worst_blurs = np.zeros((threads, 1))
        self._lanes = [
            pack(
                Lanes(
                    frame=frame.reshape(-1),
                    slots=frame[first:end],
                    start=frame[first - 1],
                    cells=aligned_zeros((method.width,), np.int64),
                    blur=aligned_zeros((method.width,)),
                    worst_blur=worst_blur,
                )
            )
            for frame, worst_blur in zip(self._frames, self.worst_blurs, strict=True)
        ]

    def cross(self, start: float, span: float, groups: int) -> int:
        """The stuck cell of the first group that has one, or `NONE`."""
        time, threads = self._first - 1, len(self._lanes)
        self._frames[:, time - len(self._numbers) : time] = self._numbers[:, None]
        self._frames[:, time], self._frames[:, self._first + SPAN] = start, span
        self.peaks[:] = 0.0
        upcoming, stuck = list(range(threads)), [NONE] * threads

        def work(part: int) -> None:
            if upcoming[part] < end:
                upcoming[part], stuck[part], rounds = cross_groups(
                    self._packed, self._arrays, self._lanes[part], (upcoming[part], end, threads)
                )
                self._rounds[part] += rounds

        end = groups
        while min(upcoming) < end:
            self._translate_if_it_pays()
            in_parallel(work, threads)
            end = min([end, *(cell // GROUP for cell in stuck if cell != NONE)])
        return min((cell for cell in stuck if cell != NONE), default=NONE)

    def _translate_if_it_pays(self) -> None:
        step = self._method.step
        is_slow = not step.is_translated and len(step.listing) <= _LONGEST_TO_TRANSLATE
        if is_slow and max(self._rounds) > _ROUNDS_BEFORE_TRANSLATING:
            self._method = self._method._replace(step=as_machine_code(step))
            self._packed = pack(self._method)


@kernel
def _add_groups(extents: Floats, by_group: Floats) -> None:
    for flux in range(len(extents)):
        accumulate(extents[flux], sum_flat(by_group[flux]))
