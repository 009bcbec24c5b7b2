"""All that a network's expressions read in a cell, for Python to evaluate them there."""

import numpy as np

from wardian.solvers.compiler.arrays import Floats, Ints
from wardian.solvers.network.model.parameters import Parameters
from wardian.solvers.numerics.expressions.graph import Node
from wardian.solvers.system.frames import STATES, TIME, Evaluator, slots_of
from wardian.solvers.system.model import NetworkModel
from wardian.solvers.values.grid import Grid


class Surroundings:
    """All that an expression reads in a cell, beside the states and the time.

    Without a grid there is one cell.
    """

    def __init__(self, model: NetworkModel, parameters: Parameters, grid: Grid | None) -> None:
        self.model, self.grid, self._parameters = model, grid, parameters
        self._names = [name for name in parameters.names if name in parameters.varies_in_space]
        self._even = np.array([name not in self._names for name in parameters.names], bool)
        read = set(model.graph.needed_for(_expressions(model)))
        places: dict[Node, Floats] = {}
        if grid is not None:
            places = {model.x: grid.x[None, :], model.z: grid.z[:, None]}
            places = {node: values for node, values in places.items() if node in read}
            places |= {node: np.zeros(1) for node in slots_of(model).of_integral if node in read}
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
        """What an engine's steps read: the states, then `fields`, `numbers` and the time."""
        self.slots = slots_of(model)
        places_in_frame = np.array([self.slots.of_node[node] for node in self.nodes], np.int64)
        self.field_slots, self._number_slots = np.split(
            places_in_frame[len(model.states) : -1], [len(self.fields)]
        )
        self._field_rows = dict(zip(self.field_slots.tolist(), self.fields, strict=True))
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

    def frame(self, time: float) -> Floats:
        """With all that is the same in every cell."""
        frame = np.zeros(len(self.slots.of_node))
        frame[TIME], frame[self._number_slots] = time, self.numbers
        return frame

    def in_cell(self, evaluator: Evaluator, cell: int, states: Floats, time: float) -> Floats:
        """`states` are this cell's."""
        frame = self.frame(time)
        frame[self.slots.states], frame[self.field_slots] = states, self.fields[:, cell]
        return evaluator.at(frame)

    def everywhere(self, evaluator: Evaluator, states: Floats, time: float) -> Floats:
        """A new array on (expression, cell), from states on (state, cell)."""
        self.take_integrals(states, time)
        varying = dict(enumerate(states, STATES)) | self._field_rows
        return evaluator.over(self.frame(time), varying, states.shape[1:])

    def at_wall(self, node: Node, side: int, states: Floats, time: float) -> tuple[Ints, Floats]:
        """The cells along a side, counted from west to north, and an expression at their wall."""
        assert self.grid is not None
        grid, model, (is_along_z, is_high) = self.grid, self.model, divmod(side, 2)
        coordinate, low = (model.z, grid.south) if is_along_z else (model.x, grid.origin.x)
        place = low + is_high * grid.shape[1 - is_along_z] * grid.spacing
        held = {integral: integral for integral in self.slots.of_integral}
        there = model.graph.substituted([node], held | {coordinate: model.graph.constant(place)})
        rows = np.arange(grid.cells).reshape(grid.shape)
        cells = (rows if is_along_z else rows.T)[-is_high]
        return cells, self.everywhere(Evaluator(self.slots, there), states, time)[0, cells]

    def take_integrals(self, states: Floats, time: float) -> None:
        """They stay among the `fields`."""
        if self.grid is not None and self.slots.of_integral:
            varying = dict(enumerate(states, STATES)) | self._field_rows
            planes = {slot: cells.reshape(self._shape) for slot, cells in varying.items()}
            found = self.slots.integrals(self.frame(time), planes, self.grid, self._field_rows)
            for slot, values in found.items():
                self._field_rows[slot][:] = values.reshape(-1)

    def place_of(self, cell: int) -> str:
        """For a message, with a space before it."""
        if self.grid is None:
            return ""
        return f" in cell {self.grid.name_of_cell(cell)}"


def _expressions(model: NetworkModel) -> list[Node]:
    return [
        *model.named.values(),
        *(flux.rate for flux in model.fluxes),
        *(coefficient for flux in model.fluxes for _, coefficient in flux.terms),
        *(node for event in model.events for node in event.nodes()),
    ]
