"""Evaluates a model's expressions: from a kernel, at one point, or in every cell.

Routines read a frame of two times, the place, the states and the parameters. They leave their
results behind those.
"""

import functools
from collections.abc import Container, Mapping, Sequence
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from wardian.solvers.compiler.arrays import Floats, Ints
from wardian.solvers.compiler.kernels import inlined, kernel, out_of_line, pack
from wardian.solvers.numerics.expressions.graph import Node
from wardian.solvers.numerics.expressions.program import Program, Routine, evaluate, routine_of, run
from wardian.solvers.system.model import NetworkModel
from wardian.solvers.system.quadrature import integrate, rule_for
from wardian.solvers.values.grid import Grid

TIME, UNTIL, X, Z, STATES = range(5)
"""Places in a frame. `UNTIL` ends a span over which a box bounds its conditions."""
_POINTS_AT_ONCE = 16_384


class Slots:
    """Where a frame holds a model's inputs. The starting values that are given come last."""

    def __init__(self, model: NetworkModel) -> None:
        self.graph = graph = model.graph
        self.states = slice(STATES, STATES + len(model.states))
        self.parameters = slice(self.states.stop, self.states.stop + len(model.parameters))
        self.until = graph.input("<until>")
        nodes = [model.time, self.until, model.x, model.z, *(state.node for state in model.states)]
        nodes += model.parameters.values()
        self.of_node = {node: slot for slot, node in enumerate(nodes)}
        self.of_parameter = {name: self.of_node[node] for name, node in model.parameters.items()}
        self.of_integral: dict[Node, int] = {}
        for node in graph.integrals():
            self.of_node[node] = self.of_integral[node] = len(self.of_node)
        self._integrands: dict[Node, Evaluator] = {}
        self.of_start: dict[str, int] = {}
        """By config key, the slots of the starting values that are given as numbers or fields."""
        for node in graph.needed_for(state.initial for state in model.states):
            if graph.operation_of(node) == "input" and node not in self.of_node:
                self.of_node[node] = self.of_start[graph.name_of(node)] = len(self.of_node)

    def frame(self, time: float, numbers: Floats) -> Floats:
        frame = np.zeros(len(self.of_node))
        frame[TIME], frame[self.parameters] = time, numbers
        return frame

    def integrals(
        self, frame: Floats, varying: Mapping[int, Floats], grid: Grid, wanted: Container[int]
    ) -> dict[int, Floats]:
        """By slot and on (z, x), from `varying` as `Evaluator.over` takes it."""
        found: dict[int, Floats] = {}
        for node, slot in self.of_integral.items():
            if slot in wanted:
                if node not in self._integrands:
                    self._integrands[node] = Evaluator(self, self.graph.operands_of(node)[:1])
                [found[slot]] = self._integrands[node].over(frame, {**varying, **found}, grid.shape)
                is_cumulative = self.graph.operation_of(node) == "cumulative"
                integrate(found[slot].reshape(-1), *rule_for(grid, is_cumulative), is_cumulative)
        return found


_slots: WeakKeyDictionary[NetworkModel, Slots] = WeakKeyDictionary()


def slots_of(model: NetworkModel) -> Slots:
    if model not in _slots:
        _slots[model] = Slots(model)
    return _slots[model]


class Call(NamedTuple):
    """A routine as a kernel calls it."""

    routine: Routine
    results: Floats
    """A part of the frame."""


class Placed(NamedTuple):
    """A routine, and where in any frame it leaves its results."""

    routine: Routine
    results: slice

    def within(self, frame: Floats) -> Call:
        return Call(self.routine, frame[self.results])


class SharedFrame:
    """Lays out routines that kernels call on one frame."""

    def __init__(self, slots: Slots, more_inputs: Sequence[Node] = ()) -> None:
        inputs = [*slots.of_node, *more_inputs]
        self._graph, self.inputs = slots.graph, {node: slot for slot, node in enumerate(inputs)}
        self.size = len(inputs)

    def place(self, nodes: Sequence[Node], often: bool = False) -> Placed:
        first, self.size = self.size, self.size + len(nodes)
        program = Program(self._graph, self.inputs, list(enumerate(nodes, first)))
        return Placed(
            routine_of(program, translate=None if often else False), slice(first, self.size)
        )


@inlined
def call(code: Call, frame: Floats) -> None:
    run(code.routine, frame)


@out_of_line
def differ(code: Call, frame: Floats, before: Floats) -> bool:
    """Whether the results are not as before. A NaN does not differ from another."""
    call(code, frame)
    for index in range(len(before)):
        a, b = code.results[index], before[index]
        if a != b and not (np.isnan(a) and np.isnan(b)):
            return True
    return False


@kernel
def copy(source: Floats, target: Floats) -> None:
    for index in range(len(source)):
        target[index] = source[index]


class Evaluator:
    """Some expressions, for Python to evaluate. It holds no state, and adds nothing to the graph.

    What runs `often` becomes machine code over lanes, which gives the same bits.
    """

    def __init__(self, slots: Slots, nodes: Sequence[Node], often: bool = False) -> None:
        graph, first = slots.graph, len(slots.of_node)
        self.reads = frozenset(
            slots.of_node[node] for node in graph.needed_for(nodes) if node in slots.of_node
        )
        """The slots that it depends on."""
        # Inputs and constants are most of what is asked for, and need no routine.
        others = [node for node in dict.fromkeys(nodes) if node not in slots.of_node]
        places = {node: first + index for index, node in enumerate(others)}
        self._rest = np.array([graph.value_of(node) or 0.0 for node in others], np.float64)
        self._places = np.array([places.get(n) or slots.of_node[n] for n in nodes], np.int64)
        outputs = [(slot, node) for node, slot in places.items() if graph.value_of(node) is None]
        program = Program(graph, slots.of_node, outputs)
        self._routine = routine_of(program, often, None if often else False) if outputs else None

    def at(self, frame: Floats) -> Floats:
        frame, width = np.concatenate((frame, self._rest)), 1
        if self._routine:
            width = self._routine.width
            evaluate(self._routine, frame := frame.repeat(width))
        return frame[::width][self._places]

    def over(self, frame: Floats, varying: Mapping[int, Floats], shape: tuple[int, ...]) -> Floats:
        """On (expression, *shape), where the slots in `varying` differ from point to point."""
        result = np.empty((len(self._places), *shape))
        varying = {slot: values for slot, values in varying.items() if slot in self.reads}
        if not (self._routine and varying):
            for row, place, value in zip(result, self._places, self.at(frame), strict=True):
                row[...] = varying.get(int(place), value)
            return result
        columns = np.empty((len(varying), *shape))
        for row, values in zip(columns, varying.values(), strict=True):
            row[...] = values
        lanes = np.concatenate((frame, self._rest)).repeat(self._routine.width)
        slots, columns = np.array(list(varying), np.int64), columns.reshape(len(columns), -1)
        flat = result.reshape(len(result), -1)
        for start in range(0, flat.shape[1], _POINTS_AT_ONCE):
            stop = min(start + _POINTS_AT_ONCE, flat.shape[1])
            _evaluate_points(self._packed, lanes, slots, columns, self._places, flat, start, stop)
        return result

    @functools.cached_property
    def _packed(self) -> Routine:
        assert self._routine
        return pack(self._routine)


@kernel
def _evaluate_points(
    routine: Routine,
    frame: Floats,
    slots: Ints,
    columns: Floats,
    places: Ints,
    result: Floats,
    start: int,
    stop: int,
) -> None:
    width = routine.width
    for first in range(start, stop, width):
        lanes = min(width, stop - first)
        for row in range(len(slots)):
            for lane in range(lanes):
                frame[np.uint64(slots[row] * width + lane)] = columns[row, np.uint64(first + lane)]
        run(routine, frame)
        for row in range(len(places)):
            for lane in range(lanes):
                result[row, np.uint64(first + lane)] = frame[np.uint64(places[row] * width + lane)]
