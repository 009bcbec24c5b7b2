"""The derivatives of a box's equations by its states and by some parameters, and their arrays."""

import itertools
from collections.abc import Mapping, Sequence
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from wardian.solvers.compiler.arrays import LANES, Floats, Ints, aligned_zeros, padded_zeros
from wardian.solvers.compiler.kernels import addresses_of, pack
from wardian.solvers.network.box.code import BoxCode
from wardian.solvers.network.box.engine import Workspace
from wardian.solvers.network.box.sensitivities import (
    ENTRY,
    STATUS,
    Jumps,
    Linearised,
    Saved,
    Sensitivities,
    follow,
    is_at_rest,
)
from wardian.solvers.numerics.expressions.derivatives import jacobian
from wardian.solvers.numerics.expressions.graph import Node
from wardian.solvers.numerics.expressions.program import Program, routine_of
from wardian.solvers.numerics.integration.tableaux import MOST_STAGES
from wardian.solvers.system.conditions import JUMPS
from wardian.solvers.system.events import assigned_by
from wardian.solvers.system.frames import Placed, SharedFrame

_NO_STATUS = np.zeros((), STATUS)


class _PlacedSlopes(NamedTuple):
    code: Placed
    starts: Ints
    slots: Ints

    def within(self, frame: Floats) -> Linearised:
        return Linearised(self.code.within(frame), len(self.starts) - 1, self.starts, self.slots)


class _Code:
    """Building it adds to the model's graph."""

    def __init__(self, code: BoxCode, parameters: Sequence[Node], by_term: bool) -> None:
        model, graph, inputs = code.model, code.model.graph, code.inputs
        states = [state.node for state in model.states]
        self._graph, self._inputs = graph, inputs
        self._sources = sources = [*states, *parameters]
        changes = code.changes(by_term)
        entries = jacobian(graph, [change for _, change in changes], sources)
        self.places = [(changes[row][0], sources[column]) for row, column, _ in entries]
        slopes = [slope for _, _, slope in entries]

        # The derivative along u is that by ε of the entries at y + ε·u.
        along = graph.input("<along>")
        offsets = [graph.input(f"<offset {index}>") for index in range(len(code.unknowns))]
        pairs = zip(code.unknowns, offsets, strict=True)
        moved = graph.substituted(slopes, {y: graph.add(y, graph.mul(along, u)) for y, u in pairs})
        found = {row: bend for row, _, bend in jacobian(graph, moved, [along])}
        bends = [found.get(row, graph.zero) for row in range(len(slopes))]
        in_lanes = {node: slot for slot, node in enumerate([*inputs, *offsets, along])}
        self.first_entry = first = len(in_lanes)
        self.jacobian, self.hessian = (
            routine_of(Program(graph, in_lanes, list(enumerate(nodes, at))), lanes=True)
            for nodes, at in ((slopes, first), (bends, first + len(slopes)))
        )

        self.layout = layout = SharedFrame(code.slots, list(inputs)[len(code.slots.of_node) :])
        changing, gaps, sides = {model.time, *code.unknowns}, [], []
        for node in graph.needed_for([*(f.rate for f in model.fluxes), *code.event_conditions]):
            operation, operands = graph.operation_of(node), graph.operands_of(node)
            if changing.isdisjoint(operands):
                continue
            changing.add(node)
            if operation in ("floor", "ceil"):
                nearest = graph.apply("floor", graph.add(operands[0], graph.constant(0.5)))
                gaps.append(graph.sub(operands[0], nearest))
                sides.append(node)
            elif operation in JUMPS:
                gaps.append(graph.sub(*operands))
                sides.append(graph.add(*(graph.apply(each, *operands) for each in ("lt", "le"))))
        self.gaps, self.sides = self._linearised(gaps, model.time), layout.place(sides)
        self.conditions = layout.place(code.event_conditions)
        self.assignments = self._linearised(assigned_by(model), model.time)

    def _linearised(self, nodes: Sequence[Node], time: Node) -> _PlacedSlopes:
        sources = [time, *self._sources]
        entries = jacobian(self._graph, nodes, sources)
        return _PlacedSlopes(
            self.layout.place([*nodes, *(slope for _, _, slope in entries)]),
            np.searchsorted([row for row, _, _ in entries], np.arange(len(nodes) + 1)),
            np.array([self._inputs[sources[column]] for _, column, _ in entries], np.int64),
        )


_shared: WeakKeyDictionary[BoxCode, dict[tuple[Node, ...], _Code]] = WeakKeyDictionary()


class Follower:
    """Carries sensitivities along with the box that runs in a workspace.

    `directions` gives that of each parameter which has one, out of `count`.
    """

    def __init__(
        self,
        code: BoxCode,
        work: Workspace,
        directions: Mapping[Node, int],
        count: int,
        moments: Floats,
    ) -> None:
        known, parameters = _shared.setdefault(code, {}), tuple(sorted(directions))
        if parameters not in known:
            # Fast terms that undo each other would round the slow ones off, which is a leak.
            known[parameters] = _Code(code, parameters, bool(work.box.stepper.system.cancels[0]))
        derived, box, vectors = known[parameters], work.box, -(-count // LANES)
        states = [state.node for state in code.model.states]
        row_of = {node: row for row, node in enumerate(dict.fromkeys([*code.unknowns, *states]))}
        starts, entries = _entries(derived, len(code.unknowns), row_of, directions, vectors)
        width, stepper = len(code.unknowns) * LANES, box.stepper
        tangent = vectors, (len(row_of) + LANES) * LANES
        self._blank = np.zeros(tangent)
        self._blank[:, len(row_of) * LANES :] = np.eye(LANES).ravel()
        self._own = own = Sensitivities(
            box=box,
            status=np.zeros((), STATUS),
            inputs=len(code.inputs),
            lanes=padded_zeros((derived.first_entry + 2 * len(derived.places) + 1) * LANES),
            jacobian=derived.jacobian,
            hessian=derived.hessian,
            to_hessian=len(derived.places) * LANES,
            first_offset=len(code.inputs),
            slots=np.array([code.inputs[node] for node in code.unknowns], np.int64),
            rows=np.array([row_of[node] for node in states], np.int64),
            starts=starts,
            entries=np.array(entries, ENTRY),
            start=aligned_zeros(tangent),
            end=aligned_zeros(tangent),
            stages=aligned_zeros((vectors, MOST_STAGES, width)),
            point=aligned_zeros(tangent[1:]),
            side=aligned_zeros((width,)),
            peaks=aligned_zeros((vectors, width)),
            largest=np.zeros((vectors, LANES)),
            per_size=np.ones((vectors, LANES)),
            offset=np.zeros_like(stepper.point),
            weights=np.zeros(LANES),
            fractions=np.zeros(2 * LANES),
            saved=Saved(
                stepper.clock.copy(),
                stepper.path.copy(),
                stepper.integral_path.copy(),
                stepper.system.rates[0].copy(),
                box.problem.is_held.copy(),
            ),
            jumps=_jumps(derived, code, work, directions, vectors * LANES),
            moments=moments,
            found=aligned_zeros((len(moments) + 1, *tangent)),
        )
        self._packed, self._count, self.work = pack(own), count, work
        vector, lane = np.divmod(np.arange(count), LANES)
        self._places = np.add.outer(own.rows * LANES, vector * tangent[1] + lane)
        """On (state, direction), in a flat tangent."""
        self._found = own.found.reshape(len(moments) + 1, -1)[:-1]
        self._address = addresses_of(follow, self._packed)

    @property
    def has_steered(self) -> bool:
        """Whether it has shortened a step, so that the states are not those of a plain run."""
        return bool(self._own.status["has_steered"])

    @property
    def is_lost(self) -> bool:
        return bool(self._own.status["is_lost"])

    def start(self, slopes: Floats, sizes: Floats, most_steps: int = 2**62) -> None:
        """From the initial states' slopes, on (state, direction), and each parameter's value."""
        own = self._own
        own.status[...], own.peaks[:], own.largest[:] = _NO_STATUS, 0.0, 0.0
        own.per_size.reshape(-1)[: self._count] = 1 / np.maximum(np.abs(sizes), 1.0)
        own.status["steps_left"], own.end[:] = most_steps, self._blank
        own.end.put(self._places, slopes)
        self.work.box.follower[:] = self._address

    def latest(self) -> Floats:
        """On (state, direction), at the end of the latest step."""
        return np.asarray(self._own.end.take(self._places))

    def found(self) -> Floats:
        """On (moment, state, direction)."""
        return np.asarray(self._found.take(self._places, axis=1))

    def is_at_rest(self) -> bool:
        return is_at_rest(self._packed)


def _entries(
    derived: _Code,
    unknowns: int,
    row_of: Mapping[Node, int],
    directions: Mapping[Node, int],
    vectors: int,
) -> tuple[Ints, list[tuple[int, int]]]:
    """Vector by vector and row by row. A parameter's entries stand only in its own vector."""
    lists: list[list[tuple[int, int]]] = [[] for _ in range(vectors * unknowns)]
    for slot, (row, source) in enumerate(derived.places, derived.first_entry):
        among, place = range(vectors), row_of.get(source)
        if place is None:
            own, lane = divmod(directions[source], LANES)
            among, place = range(own, own + 1), len(row_of) + lane
        for vector in among:
            lists[vector * unknowns + row].append((slot * LANES, place * LANES))
    ends = np.cumsum([0, *map(len, lists)])
    starts = ends[np.add.outer(np.arange(vectors) * unknowns, np.arange(unknowns + 1))]
    return starts, list(itertools.chain.from_iterable(lists))


def _jumps(
    derived: _Code, code: BoxCode, work: Workspace, directions: Mapping[Node, int], width: int
) -> Jumps:
    frame, totals = np.zeros(derived.layout.size), np.zeros((len(code.inputs), width))
    for node, direction in directions.items():
        totals[code.inputs[node], direction] = 1.0
    waiting, widest = work.box.events.queued_values.shape
    sides = derived.sides.within(frame)
    return Jumps(
        frame=frame,
        totals=totals,
        gaps=derived.gaps.within(frame),
        sides=sides,
        sides_before=np.zeros(len(sides.results)),
        conditions=derived.conditions.within(frame),
        were_true=np.zeros(len(code.model.events)),
        assignments=derived.assignments.within(frame),
        queued=np.zeros((waiting, widest, width + 1)),
        assigned=np.zeros((widest + 1, width)),
        speeds=np.zeros(len(code.inputs)),
        shift=np.zeros(width),
    )
