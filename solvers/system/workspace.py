"""The arrays in which a patch of cells is integrated, and the passes over them that all steps use.

A *vector* has a row of cells for each state. All lie in one bank, where `starts` finds each by its
role, so that two change roles without being copied. Behind those rows is one for each integral over
the cells, which only a product with the Jacobian uses.
"""

from typing import Any, NamedTuple

import numpy as np

from wardian.solvers.compiler.arrays import LANES, Array, Floats, Ints
from wardian.solvers.compiler.kernels import (
    call,
    inlined,
    kernel,
    larger,
    load,
    out_of_line,
    smaller,
    splat,
    store,
    sum_lanes,
)
from wardian.solvers.numerics.integration.controller import tolerance
from wardian.solvers.numerics.integration.rock4_table import CURVE as STABILISED_CURVES
from wardian.solvers.numerics.integration.tableaux import CURVE, EXPLICIT_CURVE, MOST_STAGES
from wardian.solvers.system import cell_loop as loops
from wardian.solvers.system.frames import TIME, UNTIL
from wardian.solvers.system.quadrature import integrate
from wardian.solvers.system.scales import absolute_tolerance

NOTHING, START, RESULT, POINT, OTHER, SPARE, RATES = range(-1, 6)
"""Roles. The explicit stages begin with `RATES`, and those of the other methods follow it."""
KRYLOV = RATES + 1 + MOST_STAGES
ROLES = KRYLOV + 7
DOPRI5, RODAS, ROCK4 = range(3)
"""The explicit, the implicit and the stabilised method."""
CHUNK = 512
"""So many cells stay in the first-level cache from one part of a pass to the next."""
_OF_A_JUMP = 1e-5
"""A state that has only slid along 0 has no scale but what its rates would move in a step."""
_AN_INSTANT, _IN_AN_INSTANT = 1e-7, 1e-6
"""A trace that dies out in finite time cannot be followed to the end. In a step this short, as a
share of the time, that much of its peak is negligible."""
_ROUNDED, _OF_A_ROUNDING = 1e-3, 0.1
_REPAID = 0.01
"""In `rtol`s, the most that a field gives up at once for the cells that were lifted to 0."""


def _record(floats: str, integers: str) -> np.dtype[Any]:
    names = [(n, np.float64) for n in floats.split()] + [(n, np.int64) for n in integers.split()]
    return np.dtype(names)


CLOCK = _record(
    "time wanted before memory next_stop method fastest evidence spent covered rock_wait "
    "rodas_wait rodas_work steps implicit_steps stabilised_steps stalled tick steps_in_tick",
    "",
)
"""With the arrays of a patch, all that its steps from `time` on depend on."""
STEP = _record(
    "length end fraction wanted memory fastest evidence spent covered rock_wait rodas_wait "
    "rodas_work work",
    "is_pending method rung next_method has_rates is_settled is_corrected cell",
)
"""The step in hand, of which `fraction` is kept, and what the clock is to be after it."""
SCALE = _record(
    "stated highest floor most_atol least of_peak of_largest dip largest lowest atol passing",
    "is_signed jump_tally rounding_slot",
)
"""By state. `dip` is how many `atol` below 0 a cell may end and be lifted, and not rejected.

Below `floor`, it may deserve a warning.
"""
TERM = np.dtype([("state", np.int64), ("tally", np.int64), ("factor", np.float64)])
STAGE = _record("", "code row first end")
"""A loop, the row among the fields that it fills, and a run of cells in which that is needed."""
INTEGRAL = _record("weight", "code row cells run is_cumulative")
"""The loop of an integrand, its row among the fields, and what `integrate` takes."""


class Patch(NamedTuple):
    """What is kept from step to step, beside the vector `START`."""

    clock: Any
    clock_words: Floats
    """The same memory."""
    totals: Floats
    """Running totals of the tallies, and then of what events have added to each state."""
    peaks: Floats
    owed: Floats


class Work(NamedTuple):
    patch: Patch
    step: Any
    scales: Array
    rtol: float
    is_plane: bool
    """Whether something moves along both axes, which makes linear systems costly."""
    width: int
    stride: int
    bank: Floats
    starts: Ints
    fields: Floats
    """A row for each field, after a margin."""
    margin: int
    steady_code: int
    """The loop that fills the rows after the given ones, with what follows from those alone."""
    integrals: Array
    stages: Array
    seen: Floats
    """On (watch, cell): the modes, and all else that is watched, where the step begins."""
    frame: Floats
    arguments: Ints
    rates_code: int
    lane_sums: Floats
    tallies: Floats
    """By stage, as the vectors from `RATES` on."""
    terms: Array
    weights: Floats
    ratios: Floats
    sums: Floats
    """One for each state."""


@inlined
def row_of(work: Work, role: int, state: int) -> slice:
    start = work.starts[role] + state * work.stride
    return slice(start, start + work.width)


@inlined
def field_of(work: Work, row: int) -> slice:
    start = work.margin + row * work.stride
    return slice(start, start + work.width)


@inlined
def size_of(work: Work) -> int:
    return len(work.scales) * work.stride


@inlined
def swap(work: Work, one: int, other: int) -> None:
    work.starts[one], work.starts[other] = work.starts[other], work.starts[one]


@inlined
def address_of(work: Work, role: int) -> int:
    return int(work.bank.ctypes.data + 8 * work.starts[role])


@kernel
def aim(work: Work, point: int, time: float, results: int) -> None:
    """Set the arguments of a loop over all cells, which is to write to an address.

    The planes that it may read, and that follow the states, are filled first.
    """
    arguments = work.arguments
    work.frame[TIME] = min(time, work.frame[UNTIL])
    arguments[loops.FIRST], arguments[loops.END] = 0, work.width
    arguments[loops.POINT] = address_of(work, point)
    for each in work.integrals:
        values = work.fields[field_of(work, each.row)][: each.cells]
        arguments[loops.RESULTS] = values.ctypes.data
        call(each.code, work.frame, arguments)
        integrate(values, each.run, each.weight, each.is_cumulative)
    for stage in work.stages:
        arguments[loops.FIRST], arguments[loops.END] = stage.first, stage.end
        arguments[loops.RESULTS] = work.fields[field_of(work, stage.row)].ctypes.data
        call(stage.code, work.frame, arguments)
    arguments[loops.FIRST], arguments[loops.END], arguments[loops.RESULTS] = 0, work.width, results


@kernel
def collect(work: Work, tallies: Floats) -> None:
    for index in range(len(tallies)):
        tallies[index] = sum_lanes(load(work.lane_sums, LANES * index))
        store(work.lane_sums, LANES * index, splat(0.0))


@out_of_line
def evaluate(work: Work, point: int, time: float, rates: int, tallies: Floats) -> None:
    aim(work, point, time, address_of(work, rates))
    call(work.rates_code, work.frame, work.arguments)
    collect(work, tallies)


@inlined
def evaluate_chunk(work: Work, first: int) -> int:
    """As `aim` has set it. Returns where the chunk ends."""
    end = min(first + CHUNK, work.width)
    work.arguments[loops.FIRST], work.arguments[loops.END] = first, end
    call(work.rates_code, work.frame, work.arguments)
    return end


@out_of_line
def combine(
    work: Work, target: int, base: int, first: int, count: int, span: tuple[int, int]
) -> None:
    """target = base + Σ weight·vector, over `count` roles from `first` on."""
    bank, starts, weights = work.bank, work.starts[first:], work.weights
    to, origin = work.starts[target], work.starts[max(base, 0)]
    fours = span[1] - (span[1] - span[0]) % (4 * LANES)
    for at in range(span[0], fours, 4 * LANES):
        one = two = three = four = splat(0.0)
        for index in range(count):
            weight, here = weights[index], starts[index] + at
            one, two = one + weight * load(bank, here), two + weight * load(bank, here + LANES)
            three = three + weight * load(bank, here + 2 * LANES)
            four = four + weight * load(bank, here + 3 * LANES)
        if base != NOTHING:
            here = origin + at
            one, two = one + load(bank, here), two + load(bank, here + LANES)
            three, four = three + load(bank, here + 2 * LANES), four + load(bank, here + 3 * LANES)
        store(bank, to + at, one)
        store(bank, to + at + LANES, two)
        store(bank, to + at + 2 * LANES, three)
        store(bank, to + at + 3 * LANES, four)
    for at in range(fours, span[1], LANES):
        one = splat(0.0)
        for index in range(count):
            one = one + weights[index] * load(bank, starts[index] + at)
        store(bank, to + at, one if base == NOTHING else one + load(bank, origin + at))


@kernel
def weigh(work: Work, weights: Floats, scale: float) -> None:
    for index in range(len(weights)):
        work.weights[index] = scale * weights[index]


@kernel
def copy_vector(work: Work, target: int, source: int) -> None:
    combine(work, target, source, 0, 0, (0, size_of(work)))


@kernel
def weigh_for(work: Work, fraction: float) -> tuple[int, int]:
    """Set the weights of the dense output, and return its first stage and their number."""
    step, rest = work.step, 1.0 - fraction
    curve, scale = (CURVE, 1.0) if step.method == RODAS else (EXPLICIT_CURVE, step.length)
    if step.method == ROCK4:
        curve = STABILISED_CURVES[step.rung]
    for stage in range(curve.shape[1]):
        bend = curve[1, stage] + fraction * (curve[2, stage] + rest * curve[3, stage])
        work.weights[stage] = scale * (fraction * (curve[0, stage] + rest * bend))
    return int(step.method != DOPRI5), curve.shape[1]


@kernel
def interpolate(work: Work, fraction: float, target: int) -> None:
    first, count = weigh_for(work, fraction)
    combine(work, target, START, RATES + first, count, (0, size_of(work)))


@kernel
def integral(work: Work, tally: int, fraction: float) -> float:
    """From the beginning of the step."""
    first, count = weigh_for(work, fraction)
    result = 0.0
    for stage in range(count):
        result += work.weights[stage] * work.tallies[first + stage, tally]
    return result


@inlined
def largest_lane(work: Work, values: Any) -> float:
    store(work.ratios, CHUNK, values)
    most = work.ratios[CHUNK]
    for lane in range(1, LANES):
        most = max(most, work.ratios[CHUNK + lane])
    return float(most)


@inlined
def magnitude(values: Any) -> Any:
    return larger(values, -1.0 * values)


@kernel
def round_roots(work: Work) -> bool:
    """Set the size below which each state's roots are rounded off, and say if there are any."""
    has_any = False
    for state in range(len(work.scales)):
        scale = work.scales[state]
        if scale.rounding_slot >= 0:
            size = work.rtol * max(_ROUNDED * work.patch.peaks[state], scale.least)
            work.frame[scale.rounding_slot], has_any = size, True
    return has_any


@out_of_line
def set_tolerances(work: Work, role: int) -> bool:
    """From the extremes of a step's result. False if that is not finite."""
    is_finite = True
    for state in range(len(work.scales)):
        scale, values = work.scales[state], work.bank[row_of(work, role, state)]
        most = least = zeros = splat(0.0)
        for at in range(0, len(values), LANES):
            here = load(values, at)
            most, least, zeros = larger(here, most), smaller(here, least), zeros + 0.0 * here
        scale.lowest = -largest_lane(work, -1.0 * least)
        scale.largest = max(largest_lane(work, most), -scale.lowest)
        is_finite &= sum_lanes(zeros) == 0 and scale.largest <= scale.highest
        least_scale = max(scale.least, scale.of_largest * scale.largest)
        if work.step.length < _AN_INSTANT * work.patch.clock.time:
            least_scale = max(least_scale, _IN_AN_INSTANT * work.patch.peaks[state])
        if scale.jump_tally >= 0:
            jump = work.tallies[0, scale.jump_tally] / work.width
            least_scale = max(least_scale, _OF_A_JUMP * jump * work.step.length)
        atol = absolute_tolerance(work.rtol, least_scale, scale.of_peak, work.patch.peaks[state])
        atol = min(atol, scale.most_atol)
        if scale.rounding_slot >= 0:
            atol = _OF_A_ROUNDING * max(
                work.frame[scale.rounding_slot], _ROUNDED * work.rtol * scale.largest
            )
        scale.atol = scale.stated if scale.stated else atol
    return is_finite


@out_of_line
def _error_within(work: Work, errors: Floats, state: int, first: int) -> float:
    """The largest of some cells' errors over their tolerances, and infinite for NaN."""
    before, after = (
        work.bank[row_of(work, START, state)][first:],
        work.bank[row_of(work, RESULT, state)][first:],
    )
    atol, rtol, ratios = work.scales[state].atol, work.rtol, work.ratios
    for cell in range(len(errors)):
        ratio = abs(errors[cell]) / tolerance(atol, rtol, before[cell], after[cell])
        ratios[cell] = ratio if ratio < np.inf else np.inf
    most = splat(0.0)
    for at in range(0, len(errors), LANES):
        most = larger(load(ratios, at), most)
    return largest_lane(work, most)


@out_of_line
def error_of_sum(work: Work, role: int, count: int) -> float:
    """Of Σ weight·vector, over `count` roles from this one on."""
    error, spare = 0.0, work.starts[SPARE]
    for state in range(len(work.scales)):
        for first in range(0, work.width, CHUNK):
            begin, cells = state * work.stride + first, min(CHUNK, work.width - first)
            # Every chunk's errors go to the same place, which stays in the cache.
            work.starts[SPARE] = spare - begin
            combine(work, SPARE, NOTHING, role, count, (begin, begin + cells))
            error = max(error, _error_within(work, work.bank[spare : spare + cells], state, first))
    work.starts[SPARE] = spare
    return error


@kernel
def error_of(work: Work, role: int) -> float:
    error = 0.0
    for state in range(len(work.scales)):
        for first in range(0, work.width, CHUNK):
            errors = work.bank[row_of(work, role, state)][first : first + CHUNK]
            error = max(error, _error_within(work, errors, state, first))
    return error


@kernel
def largest_of(work: Work, values: Floats) -> float:
    most = splat(0.0)
    for at in range(0, len(values), LANES):
        most = larger(magnitude(load(values, at)), most)
    return largest_lane(work, most)


@kernel
def scatter(work: Work, role: int) -> None:
    """Numbers within ±½ in no order, so that they are at rest in no symmetric system."""
    seed = 1
    for state in range(len(work.scales)):
        values = work.bank[row_of(work, role, state)]
        for cell in range(len(values)):
            seed = (1664525 * seed + 1013904223) & 0xFFFFFFFF
            values[cell] = seed * 2.0**-32 - 0.5


@inlined
def allowed_at(work: Work, state: int, cell: int) -> float:
    before, after = (
        work.bank[row_of(work, START, state)][cell],
        work.bank[row_of(work, RESULT, state)][cell],
    )
    return float(tolerance(work.scales[state].atol, work.rtol, before, after))


@out_of_line
def lift(work: Work, role: int, owed: Floats) -> bool:
    """Raise to 0 the cells that only the step's error has left below it, and say if any changed.

    No method of high order keeps the far tail of a plume positive, and rejecting such steps would
    stall the run. What is added is owed, and the field's other cells repay it in proportion.
    """
    has_changed = False
    for state in range(len(owed)):
        scale, values = work.scales[state], work.bank[row_of(work, role, state)]
        if scale.is_signed or not (role != RESULT or scale.lowest < 0 or owed[state] > 0):
            continue
        before, after = (
            work.bank[row_of(work, START, state)],
            work.bank[row_of(work, RESULT, state)],
        )
        added, held = 0.0, splat(0.0)
        for first in range(0, len(values), LANES):
            here = load(values, first)
            held = held + larger(here, splat(0.0))
            if sum_lanes(smaller(here, splat(0.0))) < 0:
                for cell in range(first, first + LANES):
                    is_drained = after[cell] < -scale.dip * allowed_at(work, state, cell)
                    if values[cell] < 0 <= before[cell] and not is_drained:
                        added, values[cell] = added - values[cell], 0.0
        owed[state] += added
        total = sum_lanes(held)
        repaid = min(owed[state], _REPAID * work.rtol * total)
        # Less than rounding cannot be taken.
        if repaid > 2.0**-50 * total:
            for first in range(0, len(values), LANES):
                here = load(values, first)
                store(values, first, here - (repaid / total) * larger(here, splat(0.0)))
            owed[state] -= repaid
            has_changed = True
        has_changed |= added > 0
    return has_changed
