"""A model's equations in a graph of their own, from which one step in a cell is built."""

from collections.abc import Iterable, Sequence
from functools import reduce

from wardian.solvers.network.model import Model
from wardian.solvers.numerics.expressions.graph import Graph, Node
from wardian.solvers.numerics.expressions.ranges import Range, ranges_of

_SWITCHING = frozenset({"lt", "le", "eq", "ne", "floor", "ceil"})


class CellEquations:
    def __init__(self, model: Model, given: Sequence[Node]) -> None:
        """`given` are the model's inputs, from the states to the time."""
        self.graph = graph = Graph()
        self.given = [graph.input(f"given {slot}") for slot in range(len(given))]
        self.states, self.start = self.given[: len(model.states)], self.given[-1]
        self.time = graph.input("time")
        """Stands in the rates for the time of a stage. The frame has only the span's `start`."""
        own = dict(zip(given, [*self.given[:-1], self.time], strict=True))
        wanted = [flux.rate for flux in model.fluxes]
        wanted += [coefficient for flux in model.fluxes for _, coefficient in flux.terms]
        for node in model.graph.needed_for(wanted):
            if (value := model.graph.value_of(node)) is not None:
                own[node] = graph.constant(value)
            elif node not in own:
                operands = [own[operand] for operand in model.graph.operands_of(node)]
                own[node] = graph.apply(model.graph.operation_of(node), *operands)
        self.rates = [own[flux.rate] for flux in model.fluxes]
        self.terms = [[(state, own[node]) for state, node in flux.terms] for flux in model.fluxes]
        """For each flux, the states that it changes and their coefficients."""
        self.changing = sorted({state for terms in self.terms for state, _ in terms})
        self.switches = self._find_switches()
        """Comparisons and roundings that follow the time and no state."""

    def hold_switches_at(self, time: Node) -> None:
        held = self.graph.substituted(self.switches, {self.time: time})
        self.rates = self.graph.substituted(self.rates, dict(zip(self.switches, held, strict=True)))

    def switches_hold(self, start: Node, end: Node) -> Node:
        """True only if none of them changes between these times."""
        graph = self.graph
        ranges = ranges_of(graph, self.switches, {self.time: Range(start, end)})
        holding = [graph.apply("eq", *ranges[switch]) for switch in self.switches]
        return reduce(lambda a, b: graph.apply("and", a, b), holding)

    def at(self, nodes: Sequence[Node], offsets: Sequence[Node], time: Node) -> list[Node]:
        """The nodes at a time, with an offset added to each state that changes."""
        moved = {
            self.states[state]: self.graph.add(self.states[state], offset)
            for state, offset in zip(self.changing, offsets, strict=True)
        }
        return self.graph.substituted(nodes, {**moved, self.time: time})

    def parts(self, by_flux: Sequence[Node]) -> list[list[Node]]:
        """What each flux adds to each state that changes, given its rate or its extent."""
        parts: dict[int, list[Node]] = {state: [] for state in self.changing}
        for terms, node in zip(self.terms, by_flux, strict=True):
            for state, coefficient in terms:
                parts[state].append(self.graph.mul(coefficient, node))
        return list(parts.values())

    def net(self, by_flux: Sequence[Node]) -> list[Node]:
        return [self.graph.total(parts) for parts in self.parts(by_flux)]

    def combined(self, weights: Iterable[float], rows: Sequence[Sequence[Node]]) -> list[Node]:
        """The weighted sum of some vectors. Weights beyond the last vector are not used."""
        graph = self.graph
        used = [(graph.constant(w), row) for w, row in zip(weights, rows, strict=False) if w]
        return [
            graph.total(graph.mul(weight, row[index]) for weight, row in used)
            for index in range(len(rows[0]))
        ]

    def _find_switches(self) -> list[Node]:
        graph, timed, stateful = self.graph, {self.time}, set(self.states)
        for node in graph.needed_for(self.rates):
            for following in timed, stateful:
                if not following.isdisjoint(graph.operands_of(node)):
                    following.add(node)
        return [node for node in sorted(timed - stateful) if graph.operation_of(node) in _SWITCHING]
