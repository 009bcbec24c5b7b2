"""Takes cells across a span of time, side by side in the lanes of a vector.

Each lane has its own step, and takes the next cell when it has finished one, so a cell's bits
depend on no other. Extents are summed over fixed groups of cells, whichever thread takes them.
"""

from typing import NamedTuple

from wardian.solvers.compiler.arrays import LANES, Array, Floats, Ints
from wardian.solvers.compiler.kernels import inlined, kernel, load, sum_lanes
from wardian.solvers.network.cells_programs import (
    ATTEMPTS,
    ELAPSED,
    EXTENTS,
    GROWTH,
    HANDS_OVER,
    HOLDS,
    LIMIT,
    MOST_GROWTH,
    SINCE,
    SPAN,
    STIFF_STEPS,
    STOPS,
    STUCK,
    UNTIL,
    WANTED,
    Method,
)
from wardian.solvers.numerics.expressions.program import run_lanes

GROUP = 256
NONE = -1
_FIRST_STEP = 1e-4
"""As a share of the span."""
_WORK_PER_CALL = 5e7
# A change of a condition is found within this share of the time, and at worst of the span.
_FINEST, _COARSEST = 2.0**-48, 1 / 64
_MOST_LOOKS = 1000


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
        run_lanes(method.step, lanes.frame)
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
    slots[GROWTH, lane] = MOST_GROWTH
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
        run_lanes(method.watch, lanes.frame)
        if slots[HOLDS, lane] != 0:
            clear, width = slots[UNTIL, lane], 2 * width
        else:
            width *= 0.5
    slots[LIMIT, lane] = span if clear >= span - blur else clear
    # Bounds that stay loose, as those of t − t do, are given up by degrees.
    is_crawling = clear - slots[ELAPSED, lane] < 4 * _MOST_LOOKS * blur
    lanes.blur[lane] = min(2 * blur, _COARSEST * span) if is_crawling else finest
