"""Evaluates a model's expressions in every cell."""

from collections.abc import Sequence

import numpy as np

from wardian.solvers.compiler.arrays import LANES, Floats, aligned_zeros
from wardian.solvers.compiler.kernels import kernel, pack
from wardian.solvers.network.model import Model
from wardian.solvers.network.parameters import Parameters
from wardian.solvers.numerics.expressions.graph import Node
from wardian.solvers.numerics.expressions.program import Program, Routine, routine_of, run_lanes
from wardian.solvers.values.grid import Grid


class Surroundings:
    """All that an expression reads in a cell, beside the states and the time.

    Without a grid there is one cell. In a frame the states come first, then `fields`, then
    `numbers`, and then the time.
    """

    def __init__(self, model: Model, parameters: Parameters, grid: Grid | None) -> None:
        self.model, self.grid, self._parameters = model, grid, parameters
        self._names = [name for name in parameters.names if name in parameters.varies_in_space]
        self._even = np.array([name not in self._names for name in parameters.names], bool)
        read = set(model.graph.needed_for(_expressions(model)))
        places: dict[Node, Floats] = {}
        if grid is not None:
            places = {model.x: grid.x[None, :], model.z: grid.z[:, None]}
            places = {node: values for node, values in places.items() if node in read}
        self._shape = (1, 1) if grid is None else grid.shape
        self.fields = np.zeros((len(self._names) + len(places), self._shape[0] * self._shape[1]))
        """On (field, cell)."""
        for row, values in enumerate(places.values(), len(self._names)):
            self.fields[row].reshape(self._shape)[:] = values
        self.numbers = np.zeros(np.count_nonzero(self._even))
        self.nodes: tuple[Node, ...] = (
            *(state.node for state in model.states),
            *(model.parameters[name] for name in self._names),
            *places,
            *(model.parameters[name] for name in parameters.names if name not in self._names),
            model.time,
        )
        """What each slot of a frame holds."""
        self._holds = range(0)

    def move_to(self, tick: int) -> None:
        if tick not in self._holds:
            self.numbers[:] = self._parameters.numbers(tick)[self._even]
            for row, name in enumerate(self._names):
                self.fields[row].reshape(self._shape)[:] = self._parameters.field(name, tick)
            self._holds = range(tick, tick + self._parameters.steady_for(tick))

    def forget(self) -> None:
        """Call this when a parameter has been set."""
        self._holds = range(0)

    def place_of(self, cell: int) -> str:
        """For a message, with a space before it."""
        if self.grid is None:
            return ""
        return f" in cell x = {cell % self.grid.nx}, z = {cell // self.grid.nx}"


def _expressions(model: Model) -> list[Node]:
    return [
        *model.named.values(),
        *(flux.rate for flux in model.fluxes),
        *(coefficient for flux in model.fluxes for _, coefficient in flux.terms),
        *(event.condition for event in model.events),
        *(value for event in model.events for _, value in event.assignments),
    ]


class CellValues:
    """Some expressions, compiled. It adds nothing to the graph."""

    def __init__(self, surroundings: Surroundings, nodes: Sequence[Node]) -> None:
        self._surroundings, self._count = surroundings, len(nodes)
        slots = {node: slot for slot, node in enumerate(surroundings.nodes)}
        outputs = list(enumerate(nodes, len(slots)))
        routine = routine_of(Program(surroundings.model.graph, slots, outputs), lanes=True)
        self._routine = pack(routine)
        self._frame = aligned_zeros((max(routine.frame_size, len(slots) + len(nodes)) * LANES,))

    def everywhere(self, states: Floats, time: float) -> Floats:
        """A new array on (expression, cell)."""
        return self._over(states.reshape(len(states), -1), self._surroundings.fields, time)

    def in_cell(self, cell: int, states: Floats, time: float) -> Floats:
        """`states` are this cell's."""
        fields = self._surroundings.fields[:, cell, None].copy()
        return self._over(states.reshape(-1, 1).copy(), fields, time)[:, 0]

    def _over(self, states: Floats, fields: Floats, time: float) -> Floats:
        first, numbers = len(states) + len(fields), np.append(self._surroundings.numbers, time)
        self._frame.reshape(-1, LANES)[first : first + len(numbers)] = numbers[:, None]
        values = np.empty((self._count, states.shape[1]))
        _evaluate(self._routine, self._frame, states, fields, first + len(numbers), values)
        return values


@kernel
def _evaluate(
    routine: Routine, frame: Floats, states: Floats, fields: Floats, results: int, values: Floats
) -> None:
    cells = values.shape[1]
    for first in range(0, cells, LANES):
        lanes = min(LANES, cells - first)
        for row in range(len(states)):
            for lane in range(lanes):
                frame[row * LANES + lane] = states[row, first + lane]
        for row in range(len(fields)):
            for lane in range(lanes):
                frame[(len(states) + row) * LANES + lane] = fields[row, first + lane]
        run_lanes(routine, frame)
        for row in range(len(values)):
            for lane in range(lanes):
                values[row, first + lane] = frame[(results + row) * LANES + lane]
