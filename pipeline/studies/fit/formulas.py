"""`formula` and `sigma`: expressions that are evaluated, with slopes, for many observations."""

from collections.abc import Callable, Collection
from typing import NamedTuple

import numpy as np

from wardian.solvers.compiler.arrays import Floats
from wardian.solvers.compiler.kernels import kernel
from wardian.solvers.numerics.expressions.derivatives import jacobian
from wardian.solvers.numerics.expressions.graph import INTEGRALS, Graph, Node
from wardian.solvers.numerics.expressions.parser import TIME, ExpressionError, parse
from wardian.solvers.numerics.expressions.program import Program, Routine, routine_of, run
from wardian.solvers.values.conversions import Linear
from wardian.solvers.values.errors import bad_input


class Formula(NamedTuple):
    """A function of some numbers. Expressions that differ only in their names share one."""

    arguments: int
    routines: tuple[Routine, Routine] | None = None
    """Without and with slopes. None for the function that gives its one argument."""

    def at(self, arguments: Floats, slopes: bool) -> tuple[Floats, Floats]:
        """Of arguments along the last axis, its values and, if asked for, its slopes."""
        if self.routines is None:
            return arguments[..., 0], np.ones(arguments.shape if slopes else 0)
        count = self.arguments
        frames = np.zeros((*arguments.shape[:-1], count + 1 + count * slopes))
        frames[..., :count] = arguments
        _run_each(self.routines[slopes], frames.reshape(-1, frames.shape[-1]))
        return frames[..., count], frames[..., count + 1 :]


IDENTITY = Formula(1)


@kernel
def _run_each(routine: Routine, frames: Floats) -> None:
    for index in range(len(frames)):
        run(routine, frames[index])


class Formulas:
    """Those of one study."""

    def __init__(self) -> None:
        self._graph = Graph()
        self._known: dict[tuple[Node, int], Formula] = {(self._argument(0), 1): IDENTITY}

    def parsed(
        self,
        key: str,
        text: str,
        is_known: Callable[[str], object],
        known: Collection[str],
        units: Linear | None = None,
        factor: float = 1.0,
    ) -> tuple[Formula, list[str]]:
        """The function, and the names that are its arguments. `known` is for suggestions.

        `value` is taken back through the conversion `units`, and the result multiplied by `factor`.
        """
        graph, names = self._graph, list[str]()

        def node_of(name: str) -> Node | None:
            if name == TIME or not is_known(name):
                return None
            if name not in names:
                names.append(name)
            node = self._argument(names.index(name))
            if name == "value" and units:
                node = graph.sub(node, graph.constant(units.offset))
                return graph.div(node, graph.constant(units.factor))
            return node

        try:
            node = graph.mul(parse(graph, text, node_of, known), graph.constant(factor))
        except ExpressionError as error:
            raise bad_input(key, text, str(error)) from None
        if any(graph.operation_of(part) in INTEGRALS for part in graph.needed_for([node])):
            raise bad_input(key, text, "has no cells to integrate over; do that in the model")
        if (node, len(names)) not in self._known:
            self._known[node, len(names)] = self._formula(node, len(names))
        return self._known[node, len(names)], names

    def _argument(self, place: int) -> Node:
        return self._graph.input(f"<{place}>")

    def _formula(self, node: Node, count: int) -> Formula:
        graph, inputs = self._graph, {self._argument(place): place for place in range(count)}
        slopes = [(count + 1 + at, slope) for _, at, slope in jacobian(graph, [node], [*inputs])]
        plain, sloped = (
            routine_of(Program(graph, inputs, [(count, node), *more]), translate=False)
            for more in ([], slopes)
        )
        return Formula(count, (plain, sloped))
