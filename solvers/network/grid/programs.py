"""Whole steps as programs over lanes: choose a length, attempt it, and keep or reject it.

A frame holds what `Surroundings` gives, then the slots named here, each flux's extent, and the
largest size that each state has had. Its slot for the time has the start of the span.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from wardian.solvers.compiler.arrays import LANES
from wardian.solvers.network.grid.methods import (
    Attempt,
    CellEquations,
    explicit_attempt,
    implicit_attempt,
)
from wardian.solvers.numerics.expressions.graph import Graph, Node
from wardian.solvers.numerics.expressions.program import Program, Routine, routine_of
from wardian.solvers.numerics.expressions.tracing import traced
from wardian.solvers.numerics.integration import controller
from wardian.solvers.system.model import NetworkModel

RTOL, ATOL, SPAN = range(3)
ELAPSED, LIMIT, WANTED, GROWTH, ATTEMPTS, STIFF_STEPS = range(3, 9)
"""A lane steps from `ELAPSED` to `LIMIT`, trying `WANTED`, which may next grow by `GROWTH`."""
BEFORE, MEMORY = range(9, 11)
"""The length of the last step that was kept, and the controller's memory of its error."""
HANDS_OVER, STUCK, STOPS = range(11, 14)
"""Whether the other method suits the cell better, it cannot go on, or the lane needs tending."""
SINCE, UNTIL, HOLDS = range(14, 17)
"""Whether the conditions on the time are sure to hold between two elapsed times."""
EXTENTS = 17

_MOST_NODES_TO_DOUBLE = 400
"""A longer step has enough to do at once without a second vector."""
_MOST_NODES_TO_TRANSLATE = 3000
"""A longer step starts out interpreted."""
MOST_ATTEMPTS = 200_000
_STRETCH = 1.05
"""How far a step may be stretched to reach the end of its span."""
# A step times the fastest rate. The explicit pair is stable up to about 3.3.
_STIFF, _NOT_STIFF = 2.0, 1.5
_STIFF_STEPS, _STEPS_WORTH_SAVING, _EXPLICIT_PATIENCE = 3, 8, 5000


class Method(NamedTuple):
    step: Routine
    watch: Routine
    """Sets `HOLDS`, if `has_switches`."""
    has_switches: bool
    is_implicit: bool
    width: int
    """How many cells it takes at once. A slot has this many values."""


def method_for(
    model: NetworkModel, given: Sequence[Node], is_implicit: bool, is_auto: bool
) -> Method:
    equations = CellEquations(model, given)
    graph, first = equations.graph, len(given)
    count = EXTENTS + len(model.fluxes) + len(model.states)
    slots = [graph.input(f"slot {slot}") for slot in range(count)]
    inputs = {node: slot for slot, node in enumerate([*equations.given, *slots])}
    step = _Step(equations, slots, is_implicit)
    outputs = [(first + slot, node) for slot, node in step.slots(is_auto).items()]
    program = Program(graph, inputs, [*step.states(), *outputs])
    size = len(graph.needed_for(node for _, node in program.outputs))
    vectors = 2 if size <= _MOST_NODES_TO_DOUBLE else 1
    routine = watch = _side_by_side(program, vectors)
    if equations.switches:
        ends = (graph.add(equations.start, slots[end]) for end in (SINCE, UNTIL))
        holds = [(first + HOLDS, equations.switches_hold(*ends))]
        watch = _side_by_side(Program(graph, inputs, holds), vectors)
    return Method(routine, watch, bool(equations.switches), is_implicit, vectors * LANES)


def _side_by_side(program: Program, vectors: int) -> Routine:
    """Each operation on several vectors in turn, so that one is worked on while another waits."""
    if vectors == 1:
        return routine_of(program, True, translate=len(program.graph) <= _MOST_NODES_TO_TRANSLATE)
    graph, wide, each = program.graph, Graph(), range(vectors)
    copies: dict[Node, list[Node]] = {}
    inputs: dict[Node, int] = {}
    for node in graph.needed_for([node for _, node in program.outputs]):
        if node in program.inputs:
            slots = [vectors * program.inputs[node] + copy for copy in each]
            copies[node] = [wide.input(str(slot)) for slot in slots]
            inputs |= zip(copies[node], slots, strict=True)
        elif (value := graph.value_of(node)) is not None:
            copies[node] = [wide.constant(value)] * vectors
        else:
            operands = zip(*(copies[operand] for operand in graph.operands_of(node)), strict=True)
            copies[node] = [wide.apply(graph.operation_of(node), *own) for own in operands]
    outputs = [
        (vectors * slot + c, copies[node][c]) for slot, node in program.outputs for c in each
    ]
    return routine_of(Program(wide, inputs, outputs), lanes=True)


class _Step:
    def __init__(self, equations: CellEquations, slots: Sequence[Node], is_implicit: bool) -> None:
        self._equations, self._slots, self._is_implicit = equations, slots, is_implicit
        graph, wanted = equations.graph, slots[WANTED]
        self._graph: Graph = graph
        left = graph.sub(slots[LIMIT], slots[ELAPSED])
        self._is_busy = graph.apply("lt", graph.zero, left)
        self._is_last = graph.apply("le", left, self._times(_STRETCH, wanted))
        # Two equal steps end a span better than a long one and a sliver.
        self._step = graph.where(
            self._is_last, left, graph.apply("min", wanted, self._times(0.5, left))
        )
        now = graph.add(equations.start, slots[ELAPSED])
        equations.hold_switches_at(graph.add(now, self._times(0.5, self._step)))
        attempt = implicit_attempt if is_implicit else explicit_attempt
        self._attempt: Attempt = attempt(equations, now, self._step)
        self._old = [equations.states[state] for state in equations.changing]
        self._new = list(map(graph.add, self._old, self._attempt.changes))
        self._error = self._error_norm()
        self._is_kept = graph.apply("and", self._is_busy, graph.apply("le", self._error, graph.one))

    def states(self) -> list[tuple[int, Node]]:
        return [
            (state, self._graph.where(self._is_kept, new, old))
            for state, new, old in zip(self._equations.changing, self._new, self._old, strict=True)
        ]

    def slots(self, is_auto: bool) -> dict[int, Node]:
        graph, slots, is_kept = self._graph, self._slots, self._is_kept
        reached = graph.where(self._is_last, slots[LIMIT], graph.add(slots[ELAPSED], self._step))
        new = {
            ELAPSED: graph.where(is_kept, reached, slots[ELAPSED]),
            WANTED: self._next_step(),
            GROWTH: graph.where(is_kept, graph.constant(controller.MOST_GROWTH), graph.one),
            BEFORE: graph.where(is_kept, self._step, slots[BEFORE]),
            MEMORY: graph.where(
                is_kept, traced(controller.memory_of, graph, self._error), slots[MEMORY]
            ),
            ATTEMPTS: graph.add(slots[ATTEMPTS], graph.one),
            HANDS_OVER: graph.zero,
        }
        new[STUCK] = graph.apply(
            "or",
            graph.apply("lt", new[WANTED], graph.constant(controller.SHORTEST_STEP)),
            self._above(new[ATTEMPTS], MOST_ATTEMPTS),
        )
        stops = graph.apply("or", new[STUCK], graph.apply("le", slots[LIMIT], new[ELAPSED]))
        if is_auto and self._is_implicit:
            pace = graph.mul(self._attempt.fastest, graph.apply("min", new[WANTED], slots[SPAN]))
            new[HANDS_OVER] = graph.apply("lt", pace, graph.constant(_NOT_STIFF))
        elif is_auto:
            new |= self._stiffness()
            stops = graph.apply("or", stops, new[HANDS_OVER])
        new[STOPS] = graph.apply("and", self._is_busy, stops)
        for slot, extent in enumerate(self._attempt.extents, EXTENTS):
            new[slot] = graph.where(is_kept, graph.add(slots[slot], extent), slots[slot])
        for state, value in zip(self._equations.changing, self._new, strict=True):
            slot = EXTENTS + len(self._attempt.extents) + state
            peak = graph.larger(slots[slot], graph.apply("abs", value))
            new[slot] = graph.where(is_kept, peak, slots[slot])
        return new

    def _error_norm(self) -> Node:
        graph, slots, attempt = self._graph, self._slots, self._attempt
        pairs = list(zip(self._old, self._new, strict=True))
        allowed = [traced(controller.tolerance, graph, slots[ATOL], slots[RTOL], *p) for p in pairs]
        # A sum is finite only if all its terms are.
        results = graph.apply("abs", graph.total([*attempt.extents, *self._new, *attempt.errors]))
        are_sound = [graph.apply("lt", results, graph.constant(math.inf))]
        # An unstable step's estimate of its error may be small by chance, in one of many cells.
        for pair, gap in zip(pairs, attempt.gaps, strict=False):
            size = traced(controller.tolerance, graph, slots[ATOL], graph.one, *pair)
            are_sound.append(graph.apply("le", gap, size))
        error = controller.error_norm_in_lanes(graph, attempt.errors, allowed)
        for is_sound in are_sound:
            error = graph.where(is_sound, error, graph.constant(math.inf))
        return error

    def _next_step(self) -> Node:
        graph, tried = self._graph, (self._step, self._error)
        history = (self._slots[slot] for slot in (WANTED, BEFORE, MEMORY, GROWTH))
        method = {"is_implicit": self._is_implicit, "order": self._attempt.order}
        return graph.where(
            self._is_kept,
            traced(controller.step_after_success, graph, *tried, *history, **method),
            traced(controller.step_after_rejection, graph, *tried),
        )

    def _stiffness(self) -> dict[int, Node]:
        graph, slots = self._graph, self._slots
        is_stiff = self._above(graph.mul(self._attempt.fastest, self._step), _STIFF)
        count = graph.add(slots[STIFF_STEPS], graph.apply("and", self._is_kept, is_stiff))
        left = graph.sub(slots[SPAN], slots[ELAPSED])
        is_worth_it = graph.apply("lt", self._times(_STEPS_WORTH_SAVING, self._step), left)
        is_found = graph.apply("and", self._above(count, _STIFF_STEPS - 1), is_worth_it)
        is_slow = self._above(slots[ATTEMPTS], _EXPLICIT_PATIENCE)
        return {STIFF_STEPS: count, HANDS_OVER: graph.apply("or", is_found, is_slow)}

    def _times(self, factor: float, node: Node) -> Node:
        return self._graph.mul(self._graph.constant(factor), node)

    def _above(self, node: Node, bound: float) -> Node:
        return self._graph.apply("lt", self._graph.constant(bound), node)
