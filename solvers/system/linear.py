"""Solves (shift·I − J)·u = b for the Jacobian J of a patch, in a fixed order of operations.

Where the band is narrow, as on a line, by its LU. Otherwise by the LU of each cell's own block,
which is exact if nothing moves, and else preconditions BiCGStab (van der Vorst, SIAM J. Sci. Stat.
Comput. 13, 1992). Integrals over the cells tie every cell to every other, so with them either LU is
only the preconditioner. Pivots are on the diagonal: one that vanishes spoils the step, and a
shorter one has a larger shift.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from wardian.solvers.compiler.arrays import LANES, Array, Floats, Ints, aligned_zeros
from wardian.solvers.compiler.kernels import (
    inlined,
    kernel,
    larger,
    load,
    on_demand,
    out_of_line,
    splat,
    store,
    sum_lanes,
)
from wardian.solvers.numerics.integration.sparse_lu import analyse, clear
from wardian.solvers.system.code import Entry, SystemCode
from wardian.solvers.system.quadrature import integrate
from wardian.solvers.system.workspace import (
    KRYLOV,
    START,
    Work,
    combine,
    copy_vector,
    largest_lane,
    largest_of,
    magnitude,
    row_of,
    size_of,
)
from wardian.solvers.transport.boundaries import X, Z

_WEIGHT, _RESIDUAL, _SHADOW, _DIRECTION, _IMAGE, _SOLVED, _SMOOTHED = range(KRYLOV, KRYLOV + 7)
_WIDEST_ON_A_PLANE, _WIDEST_ON_A_LINE, _MOST_BAND_NUMBERS = 72, 260, 2**25
_NEAR = 4
"""So many unknowns of a substitution stay in registers."""
_RECIPROCAL = -1
_RUN = 128
"""The blocks of so many cells are worked on together."""
_MOST_ITERATIONS = 500
_CONVERGED, _ROUNDING = 3e-3, 1e-11
"""The residual's share of the tolerance, and of the right-hand side."""
_OF_THE_FIRST_GUESS = 1e-3
_DIAGONAL = np.dtype([("source", np.int64), ("plane", np.int64)])


class Diagonals(NamedTuple):
    """A sparse matrix on vectors, whose entries are planes of the Jacobian."""

    firsts: Ints
    """Where each row's entries begin, and where the last one's end."""
    entries: Array
    """Where in a vector, and among the planes, the first cell finds its two factors."""


class Band(NamedTuple):
    values: Floats
    """Row by row: `below` places, the diagonal, `above` places, and a vector of zeros.

    Once factorised they hold L, the reciprocal of D, and U, where L and U have a diagonal of ones.
    """
    below: int
    above: int
    reach: Ints
    """How many of those places are used."""
    slots: Array
    """On (entry, cell), its place in `values`."""
    planes: Ints
    """By entry."""
    rows: Array
    """On (state, cell)."""
    side: Floats


class Blocks(NamedTuple):
    values: Floats
    """On (run of cells, slot, cell). The first slots are the diagonal."""
    slots: int
    filling: Ints
    """Rows of a slot and a plane."""
    eliminating: Ints
    """Rows of three slots: a −= b·c, or a ×= c if b is a, or a's reciprocal."""
    substituting: Ints
    """Rows of a state, a slot and another state, likewise."""


class Linear(NamedTuple):
    code: int
    """The loop that fills the planes, or 0 before the system has been stiff."""
    planes: Floats
    by_state: Diagonals
    by_time: Diagonals
    """The rows of both are the states, then the tallies, and then the integrands."""
    band: Band
    blocks: Blocks
    is_iterative: bool
    costs: Floats
    """Of a factorisation, a solution and an iteration, in evaluations of the rates."""


def new_linear(code: SystemCode, shape: tuple[int, int], is_needed: bool) -> Linear:
    address, entries = code.jacobian if is_needed else (0, [])
    states = len(code.model.states)
    rows = states + len(code.tallies) + len(code.integrals)
    matrix = [e for e in entries if e.row < states and e.column is not None and e.column < states]
    is_coupled = any(entry.neighbour for entry in matrix)
    band = _band(code, shape, matrix if is_coupled else [])
    local = [entry for entry in matrix if not entry.neighbour]
    blocks = _blocks(code, local, states if is_needed and not len(band.values) else 0)
    factorising, solving = (
        3 * (blocks.slots + len(blocks.eliminating)) / states,
        3 * len(blocks.substituting) / states,
    )
    if len(band.values):
        factorising, solving = 200 + band.reach.prod() * 4, 100 + band.reach.sum() * 6
    iterating = 250 + 10 * solving + 30 * len(matrix) / states
    return Linear(
        code=address,
        planes=aligned_zeros(((1 + max((e.plane for e in entries), default=0)) * code.stride,)),
        by_state=_diagonals(code, rows, [e for e in entries if e.column is not None]),
        by_time=_diagonals(code, rows, [e for e in entries if e.column is None]),
        band=band,
        blocks=blocks,
        is_iterative=bool(len(code.integrals)) or (is_coupled and not len(band.values)),
        costs=np.array([factorising, solving, iterating]) / (10 + code.cost),
    )


def _diagonals(code: SystemCode, rows: int, entries: Sequence[Entry]) -> Diagonals:
    places = [
        (
            (column or 0) * code.stride + (code.neighbours.offset(near) if near else 0),
            plane * code.stride,
        )
        for _, column, near, plane in entries
    ]
    firsts = np.searchsorted([entry.row for entry in entries], np.arange(rows + 1))
    return Diagonals(firsts.astype(np.int64), np.array(places, _DIAGONAL))


def _band(code: SystemCode, shape: tuple[int, int], entries: Sequence[Entry]) -> Band:
    """Empty if there are no entries, or if it would be too wide."""
    none = np.zeros((0, 0), np.uint32)
    planes = np.array([entry.plane * code.stride for entry in entries], np.int64)
    empty = Band(np.zeros(0), 0, 0, np.zeros(2, np.int64), none, planes, none, np.zeros(0))
    states, widest = len(code.model.states), _WIDEST_ON_A_LINE if 1 in shape else _WIDEST_ON_A_PLANE
    if not entries or states * min(shape) > widest:
        return empty
    rows = _order(shape, entries) * states + np.arange(states)[:, None]
    cells, distances = np.arange(code.cells), np.zeros((len(entries), code.cells), np.int64)
    for own, (row, column, near, _) in zip(distances, entries, strict=True):
        # Where there is no such neighbour the entry is 0, and may go anywhere.
        exists = code.neighbours.exists(near) if near else slice(None)
        others = cells[exists] + (code.neighbours.offset(near) if near else 0)
        own[exists] = rows[column][others] - rows[row][exists]
    reach = np.array([-min(distances.min(), 0), max(distances.max(), 0)])
    below, above = (_NEAR + -(-max(int(far) - _NEAR, 0) // LANES) * LANES for far in reach)
    length = below + 1 + above + LANES
    if reach.max() > widest or length * rows.size > _MOST_BAND_NUMBERS:
        return empty
    slots = rows[[entry.row for entry in entries]] * length + below + distances
    values, side = (
        aligned_zeros((-(-length * rows.size // LANES) * LANES,)),
        np.zeros(below + rows.size + above),
    )
    slots, rows = slots.astype(np.uint32), rows.astype(np.uint32)
    return Band(values, below, above, reach, slots, planes, rows, side)


def _order(shape: tuple[int, int], entries: Sequence[Entry]) -> Ints:
    """Each cell's place: along the shorter axis first, and on a ring from both ends in turn."""
    places = list(np.indices(shape))
    for axis in X, Z:
        if any(e.neighbour and abs(e.neighbour.distances[axis]) > 2 for e in entries):
            own, count = places[1 - axis], shape[1 - axis]
            places[1 - axis] = np.minimum(2 * own, 2 * (count - own) - 1)
    slow = int(shape[1] > shape[0])
    return np.asarray((places[slow] * shape[1 - slow] + places[1 - slow]).ravel())


def _blocks(code: SystemCode, entries: Sequence[Entry], states: int) -> Blocks:
    slots = {(state, state): state for state in range(states)}

    def slot(row: int, column: int) -> int:
        return slots.setdefault((row, column), len(slots))

    pairs = [(entry.row, entry.column or 0) for entry in entries] if states else []
    filling = [
        (slot(*pair), e.plane * code.stride) for pair, e in zip(pairs, entries, strict=False)
    ]
    eliminating, forward, backward = [], [], []
    for pivot, below, right in analyse(states, pairs).pivots:
        eliminating.append((pivot, pivot, _RECIPROCAL))
        for row in below:
            eliminating.append((slot(row, pivot), slot(row, pivot), pivot))
            eliminating += [(slot(row, j), slot(row, pivot), slot(pivot, j)) for j in right]
            forward.append((row, slot(row, pivot), pivot))
        backward += [(pivot, pivot, pivot), *((pivot, slot(pivot, j), j) for j in right)]
    return Blocks(
        values=aligned_zeros((code.width * len(slots),)),
        slots=len(slots),
        filling=np.array(filling, np.int64).reshape(-1, 2),
        eliminating=np.array(eliminating, np.int64).reshape(-1, 3),
        substituting=np.array(forward + backward[::-1], np.int64).reshape(-1, 3),
    )


@kernel
def factorise(work: Work, linear: Linear, shift: float) -> None:
    work.step.work += linear.costs[0]
    if len(linear.band.values):
        _factorise_band(linear, shift)
    else:
        _factorise_blocks(work, linear, shift)


@kernel
def solve(work: Work, linear: Linear, role: int, shift: float, is_first: bool) -> bool:
    """The solution takes the place of the right-hand side. False if none was found."""
    work.step.work += linear.costs[1]
    if linear.is_iterative:
        return _iterate(work, linear, role, shift, is_first)
    _solve_by_lu(work, linear, role, role)
    return True


@kernel
def _solve_by_lu(work: Work, linear: Linear, target: int, source: int) -> None:
    if len(linear.band.values):
        _solve_band(work, linear.band, target, source)
    else:
        _solve_blocks(work, linear.blocks, target, source)


@out_of_line
def complete(work: Work, linear: Linear, role: int) -> None:
    """Fill the vector's last rows with how much it changes each integral."""
    first = len(work.scales) + work.tallies.shape[1]
    for index in range(len(work.integrals)):
        each, values = (
            work.integrals[index],
            work.bank[row_of(work, role, len(work.scales) + index)],
        )
        for at in range(0, work.width, LANES):
            store(values, at, _product_at(work, linear, first + index, role, at))
        integrate(values[: each.cells], each.run, each.weight, each.is_cumulative)


@inlined
def sum_of_row(work: Work, linear: Linear, row: int, role: int) -> float:
    """One row of the Jacobian times a vector, summed over the cells."""
    total, matrix = splat(0.0), linear.by_state
    for index in range(matrix.firsts[row], matrix.firsts[row + 1]):
        entry = matrix.entries[np.uint64(index)]
        plane, start = entry.plane, work.starts[role] + entry.source
        # Each entry has a sum of its own, so that the next need not wait for it.
        part = splat(0.0)
        for at in range(0, work.width, LANES):
            part = part + load(linear.planes, plane + at) * load(work.bank, start + at)
        total = total + part
    return sum_lanes(total)


@inlined
def _product_at(work: Work, linear: Linear, row: int, role: int, at: int) -> object:
    """One row of the Jacobian times a vector, in the cells from `at` on."""
    result, matrix, start = splat(0.0), linear.by_state, work.starts[role] + at
    for index in range(matrix.firsts[row], matrix.firsts[row + 1]):
        entry = matrix.entries[np.uint64(index)]
        result = result + load(linear.planes, entry.plane + at) * load(
            work.bank, start + entry.source
        )
    return result


@out_of_line
def multiply(work: Work, linear: Linear, target: int, source: int, shift: float) -> None:
    complete(work, linear, source)
    for state in range(len(work.scales)):
        given, result = (
            work.bank[row_of(work, source, state)],
            work.bank[row_of(work, target, state)],
        )
        for at in range(0, work.width, LANES):
            store(
                result, at, shift * load(given, at) - _product_at(work, linear, state, source, at)
            )


@out_of_line
def _factorise_band(linear: Linear, shift: float) -> None:
    band = linear.band
    values, length = band.values, band.below + 1 + band.above + LANES
    clear(values)
    for index in range(len(band.slots)):
        slots, plane = band.slots[index], linear.planes[band.planes[index] :]
        for cell in range(len(slots)):
            values[slots[cell]] -= plane[cell]
    size, lower, upper = band.rows.size, band.reach[0], band.reach[1]
    for row in range(size):
        at = row * length + band.below
        reciprocal = values[np.uint64(at)] = 1.0 / (values[np.uint64(at)] + shift)
        for distance in range(1, min(lower, size - 1 - row) + 1):
            to = at + distance * (length - 1)
            if values[np.uint64(to)] != 0:
                factor = values[np.uint64(to)] = values[np.uint64(to)] * reciprocal
                for column in range(1, upper + 1, LANES):
                    rest = load(values, to + column) - factor * load(values, at + column)
                    store(values, to + column, rest)
        for column in range(at + 1, at + upper + 1, LANES):
            store(values, column, reciprocal * load(values, column))


@out_of_line
def _solve_band(work: Work, band: Band, target: int, source: int) -> None:
    side = band.side[band.below :]
    for state in range(len(band.rows)):
        rows, given = band.rows[state], work.bank[row_of(work, source, state)]
        for cell in range(len(rows)):
            side[rows[cell]] = given[cell]
    if band.below == band.above == _NEAR:
        # With these as constants, nothing is left in the loops but the near unknowns.
        _substitute(band, _NEAR, _NEAR)
    else:
        _substitute(band, band.below, band.above)
    for state in range(len(band.rows)):
        rows, given = band.rows[state], work.bank[row_of(work, target, state)]
        for cell in range(len(rows)):
            given[cell] = side[rows[cell]]


@inlined
def _substitute(band: Band, below: int, above: int) -> None:
    values, side, length = band.values, band.side[below:], below + 1 + above + LANES
    a = b = c = d = 0.0
    for row in range(band.rows.size):
        at = row * length + below
        rest = side[row] - _far(values, at - below, band.side, row, below - _NEAR)
        rest = rest - _at(values, at - 4) * d - _at(values, at - 3) * c - _at(values, at - 2) * b
        a, b, c, d = rest - _at(values, at - 1) * a, a, b, c
        side[row] = a
    a = b = c = d = 0.0
    for row in range(band.rows.size - 1, -1, -1):
        at = row * length + below
        rest = _at(side, row) * _at(values, at)
        rest -= _far(values, at + 1 + _NEAR, side, row + 1 + _NEAR, above - _NEAR)
        rest = rest - _at(values, at + 4) * d - _at(values, at + 3) * c - _at(values, at + 2) * b
        a, b, c, d = rest - _at(values, at + 1) * a, a, b, c
        side[np.uint64(row)] = a


@inlined
def _at(values: Floats, index: int) -> float:
    """numba tests a signed index for being negative."""
    return float(values[np.uint64(index)])


@inlined
def _far(values: Floats, at: int, side: Floats, first: int, count: int) -> float:
    if count == 0:
        return 0.0
    total = splat(0.0)
    for index in range(0, count, LANES):
        total = total + load(values, at + index) * load(side, first + index)
    return sum_lanes(total)


@out_of_line
def _factorise_blocks(work: Work, linear: Linear, shift: float) -> None:
    blocks, values = linear.blocks, linear.blocks.values
    for first in range(0, work.width, _RUN):
        count = min(_RUN, work.width - first)
        start = first * blocks.slots
        for slot in range(blocks.slots):
            for at in range(start + slot * count, start + (slot + 1) * count, LANES):
                store(values, at, splat(shift if slot < len(work.scales) else 0.0))
        for index in range(len(blocks.filling)):
            to, plane = start + count * blocks.filling[index, 0], first + blocks.filling[index, 1]
            for at in range(0, count, LANES):
                store(values, to + at, load(values, to + at) - load(linear.planes, plane + at))
        for index in range(len(blocks.eliminating)):
            slots = blocks.eliminating[index]
            to, one = start + count * slots[0], start + count * slots[1]
            if slots[2] == _RECIPROCAL:
                pivots = values[np.uint64(to) :]
                for cell in range(count):
                    pivots[cell] = 1.0 / pivots[cell]
            elif one == to:
                _scale(values, to, values, start + count * slots[2], count)
            else:
                _subtract(values, to, start + count * slots[2], values, one, count)


@out_of_line
def _solve_blocks(work: Work, blocks: Blocks, target: int, source: int) -> None:
    bank, stride = work.bank, work.stride
    for first in range(0, work.width, _RUN):
        count = min(_RUN, work.width - first)
        start, given = work.starts[target] + first, work.starts[source] + first
        for row in range(0, size_of(work) if source != target else 0, stride):
            for at in range(row, row + count, LANES):
                store(bank, start + at, load(bank, given + at))
        for index in range(len(blocks.substituting)):
            places = blocks.substituting[index]
            to, other = start + stride * places[0], start + stride * places[2]
            factors = first * blocks.slots + count * places[1]
            if other == to:
                _scale(bank, to, blocks.values, factors, count)
            else:
                _subtract(bank, to, other, blocks.values, factors, count)


@inlined
def _scale(values: Floats, to: int, factors: Floats, first: int, count: int) -> None:
    for at in range(0, count, LANES):
        store(values, to + at, load(values, to + at) * load(factors, first + at))


@inlined
def _subtract(values: Floats, to: int, other: int, factors: Floats, first: int, count: int) -> None:
    for at in range(0, count, LANES):
        product = load(factors, first + at) * load(values, other + at)
        store(values, to + at, load(values, to + at) - product)


@on_demand
def _iterate(work: Work, linear: Linear, role: int, shift: float, is_first: bool) -> bool:
    copy_vector(work, _SHADOW, role)
    _solve_by_lu(work, linear, role, role)
    if is_first:
        _set_weights(work, role, shift)
    multiply(work, linear, _IMAGE, role, shift)
    _add(work, _RESIDUAL, _SHADOW, -1.0, _IMAGE)
    wanted = max(_CONVERGED, _ROUNDING * _dot(work, _SHADOW, _SHADOW)[1])
    copy_vector(work, _SHADOW, _RESIDUAL)
    copy_vector(work, _DIRECTION, _RESIDUAL)
    product, left = _dot(work, _RESIDUAL, _SHADOW)
    for _ in range(_MOST_ITERATIONS):
        if left <= wanted or not np.isfinite(product):
            break
        work.step.work += linear.costs[2]
        _solve_by_lu(work, linear, _SOLVED, _DIRECTION)
        multiply(work, linear, _IMAGE, _SOLVED, shift)
        length = product / _dot(work, _IMAGE, _SHADOW)[0]
        _add(work, role, role, length, _SOLVED)
        _add(work, _RESIDUAL, _RESIDUAL, -length, _IMAGE)
        _solve_by_lu(work, linear, _SOLVED, _RESIDUAL)
        multiply(work, linear, _SMOOTHED, _SOLVED, shift)
        along, left = _dot(work, _RESIDUAL, _SMOOTHED)
        if left <= wanted:
            break
        smoothing = along / _dot(work, _SMOOTHED, _SMOOTHED)[0]
        _add(work, role, role, smoothing, _SOLVED)
        _add(work, _RESIDUAL, _RESIDUAL, -smoothing, _SMOOTHED)
        _add(work, _DIRECTION, _DIRECTION, -smoothing, _IMAGE)
        earlier = product
        product, left = _dot(work, _RESIDUAL, _SHADOW)
        _add(work, _DIRECTION, _RESIDUAL, product / earlier * (length / smoothing), _DIRECTION)
    return bool(left <= wanted and np.isfinite(product))


@kernel
def _add(work: Work, target: int, base: int, factor: float, source: int) -> None:
    work.weights[0] = factor
    combine(work, target, base, source, 1, (0, size_of(work)))


@kernel
def _set_weights(work: Work, guess: int, shift: float) -> None:
    """So that a residual counts as the change that it stands for, over the tolerance."""
    for state in range(len(work.scales)):
        values = work.bank[row_of(work, START, state)]
        weights = work.bank[row_of(work, _WEIGHT, state)]
        most = largest_of(work, work.bank[row_of(work, guess, state)])
        atol = max(work.scales[state].atol, _OF_THE_FIRST_GUESS * work.rtol * most)
        for cell in range(len(values)):
            weights[cell] = 1.0 / (shift * (atol + work.rtol * abs(values[cell])))


@out_of_line
def _dot(work: Work, one: int, other: int) -> tuple[float, float]:
    """The weighted product of two vectors, and the largest weighted entry of the first."""
    bank, starts, total, most = work.bank, work.starts, splat(0.0), splat(0.0)
    for at in range(0, size_of(work), LANES):
        weight = load(bank, starts[_WEIGHT] + at)
        first = weight * load(bank, starts[one] + at)
        total = total + first * (weight * load(bank, starts[other] + at))
        most = larger(magnitude(first), most)
    return sum_lanes(total), largest_lane(work, most)
