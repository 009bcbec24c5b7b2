"""Evaluating expressions outside the integration: at the start, and for outputs."""

from collections.abc import Mapping, Sequence

import numpy as np

from wardian.solvers.compiler.arrays import Floats, Ints
from wardian.solvers.compiler.kernels import kernel
from wardian.solvers.network.model import Model
from wardian.solvers.numerics.expressions.graph import Node
from wardian.solvers.numerics.expressions.program import Program, Routine, evaluate, routine_of, run

TIME, X, Z, _FIRST_STATE = range(4)
_POINTS_AT_ONCE = 4096


class Slots:
    """Where a frame holds a model's inputs: time, place, states, parameters, and given starts."""

    def __init__(self, model: Model) -> None:
        self.graph = graph = model.graph
        self.states = slice(_FIRST_STATE, _FIRST_STATE + len(model.states))
        self.parameters = slice(self.states.stop, self.states.stop + len(model.parameters))
        nodes = [model.time, model.x, model.z, *(state.node for state in model.states)]
        nodes += model.parameters.values()
        self.of_node = {node: slot for slot, node in enumerate(nodes)}
        self.of_parameter = {name: self.of_node[node] for name, node in model.parameters.items()}
        self.of_start: dict[str, int] = {}
        """By config key, the slots of the starting values that are given as numbers or fields."""
        for node in graph.needed_for(state.initial for state in model.states):
            if graph.operation_of(node) == "input" and node not in self.of_node:
                self.of_node[node] = self.of_start[graph.name_of(node)] = len(self.of_node)

    def frame(self, time: float, numbers: Floats) -> Floats:
        frame = np.zeros(len(self.of_node))
        frame[TIME], frame[self.parameters] = time, numbers
        return frame


class Readout:
    """Some expressions, ready to be evaluated. It holds no state."""

    def __init__(self, slots: Slots, nodes: Sequence[Node]) -> None:
        graph, self._first = slots.graph, len(slots.of_node)
        self.reads = frozenset(
            slots.of_node[node] for node in graph.needed_for(nodes) if node in slots.of_node
        )
        """The slots that it depends on."""
        # Inputs and constants are most of what is asked for, and need no routine.
        others = [node for node in dict.fromkeys(nodes) if node not in slots.of_node]
        places = {node: self._first + index for index, node in enumerate(others)}
        self._rest = np.array([graph.value_of(node) or 0.0 for node in others], np.float64)
        self._places = np.array([places.get(n) or slots.of_node[n] for n in nodes], np.int64)
        outputs = [(slot, node) for node, slot in places.items() if graph.value_of(node) is None]
        program = Program(graph, slots.of_node, outputs)
        self._routine = routine_of(program, translate=False) if outputs else None

    def at(self, frame: Floats) -> Floats:
        frame = np.concatenate((frame, self._rest))
        if self._routine:
            evaluate(self._routine, frame)
        return frame[self._places]

    def over(self, frame: Floats, varying: Mapping[int, Floats], shape: tuple[int, ...]) -> Floats:
        """On (expression, *shape), where the slots in `varying` differ from point to point."""
        result = np.empty((len(self._places), *shape))
        varying = {slot: values for slot, values in varying.items() if slot in self.reads}
        if not (self._routine and varying):
            for row, place, value in zip(result, self._places, self.at(frame), strict=True):
                row[...] = varying.get(int(place), value)
            return result
        frame, slots = np.concatenate((frame, self._rest)), np.array(list(varying), np.int64)
        columns = np.array([np.broadcast_to(v, shape).ravel() for v in varying.values()])
        flat = result.reshape(len(result), -1)
        for start in range(0, flat.shape[1], _POINTS_AT_ONCE):
            stop = min(start + _POINTS_AT_ONCE, flat.shape[1])
            _evaluate_points(self._routine, frame, slots, columns, self._places, flat, start, stop)
        return result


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
    for point in range(start, stop):
        for row in range(len(slots)):
            frame[slots[row]] = columns[row, point]
        run(routine, frame)
        for row in range(len(places)):
            result[row, point] = frame[places[row]]
