"""Rates that jump where a state meets a level, along which it may slide (Filippov's rule).

Under `R * (S > 0)`, with less than R arriving, S is driven to 0 from both sides. It then stays
there, and each rate is the mean of its two sides that keeps it so.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from wardian.solvers.numerics.expressions.graph import Graph, Node
from wardian.solvers.system.model import NetworkModel

BELOW, ABOVE, ON = 0.0, 1.0, 2.0
"""A threshold's modes."""
_ROUNDING = 2.0**-46
_MOST_NODES = 200_000
"""Thresholds that depend on each other in a ring double the graph one after another."""


class Threshold(NamedTuple):
    state: int
    level: Node
    comparisons: Mapping[Node, tuple[bool, bool, bool]]
    """Each one's truth below, above and on the level."""


def thresholds_in(
    model: NetworkModel,
    rates: Sequence[Node],
    moving: Collection[int],
    integrals: Collection[Node] = (),
) -> list[Threshold]:
    """The comparisons of a state that moves with something that stays put within a step."""
    graph, states = model.graph, {model.states[index].node: index for index in moving}
    changing, found = (
        {model.time, *states, *integrals},
        dict[tuple[int, Node], dict[Node, tuple[bool, bool, bool]]](),
    )
    for node in graph.needed_for(rates):
        operation, operands = graph.operation_of(node), graph.operands_of(node)
        if changing.isdisjoint(operands):
            continue
        changing.add(node)
        for place, own in enumerate(operands) if operation in ("lt", "le") else ():
            if own in states and (level := operands[1 - place]) not in changing:
                truths = place == 0, place == 1, operation == "le"
                found.setdefault((states[own], level), {})[node] = truths
    return [Threshold(*key, comparisons) for key, comparisons in found.items()]


def mode_of(model: NetworkModel, threshold: Threshold) -> Node:
    graph, sides = model.graph, (threshold.level, model.states[threshold.state].node)
    return graph.where(graph.apply("eq", *sides), graph.constant(ON), graph.apply("lt", *sides))


class Sliding:
    """`others` are, by state, what changes it beside the model's fluxes."""

    def __init__(self, model: NetworkModel, others: Mapping[int, Node]) -> None:
        self._graph: Graph = model.graph
        self._others, self._are_signed = others, [state.signed for state in model.states]
        self.jumps: dict[Node, Node] = {}
        """By mode, once `rates` has been called, how far its state's slope jumps at the level."""
        self._terms: list[list[tuple[int, Node]]] = [[] for _ in model.states]
        for index, flux in enumerate(model.fluxes):
            for state, coefficient in flux.terms:
                self._terms[state].append((index, coefficient))

    def rates(
        self, rates: Sequence[Node], thresholds: Sequence[Threshold], modes: Sequence[Node]
    ) -> list[Node]:
        """The fluxes' rates, with each threshold's comparisons decided by its mode."""
        graph, rates = self._graph, list(rates)
        waiting = dict(zip(modes, thresholds, strict=True))
        needs = {
            mode: set(graph.needed_for(self.parts(rates, each.state)))
            for mode, each in waiting.items()
        }

        def causes(mode: Node) -> int:
            return sum(not needs[mode].isdisjoint(other.comparisons) for other in waiting.values())

        while waiting:
            # Upstream first, or what is downstream would be copied for each side.
            mode = min(waiting, key=causes)
            rates = self._decided(rates, waiting.pop(mode), mode)
        return rates

    def attracts(self, rates: Sequence[Node], threshold: Threshold) -> Node:
        """Whether both sides drive the state to the level, for rates as they were written."""
        lows, highs = (self._side(rates, threshold, side) for side in range(2))
        return self._attracts(lows, highs, threshold)

    def parts(self, rates: Sequence[Node], state: int) -> list[Node]:
        """The terms of a state's rate of change."""
        parts = [self._graph.mul(factor, rates[flux]) for flux, factor in self._terms[state]]
        return [*parts, self._others[state]] if state in self._others else parts

    def held(self, parts: Sequence[Node], modes: Sequence[Node]) -> Node:
        """Their sum, without the rounding that would take a sliding state off its level."""
        graph = self._graph
        net, gross = graph.total(parts), graph.total(graph.apply("abs", part) for part in parts)
        gross = graph.total([gross, *(self.jumps[mode] for mode in modes)])
        noise = graph.mul(graph.constant(_ROUNDING), gross)
        is_on = graph.total(graph.apply("eq", mode, graph.constant(ON)) for mode in modes)
        is_held = graph.apply("and", is_on, graph.apply("lt", graph.apply("abs", net), noise))
        return graph.where(is_held, graph.zero, net) if modes else net

    def _decided(self, rates: Sequence[Node], threshold: Threshold, mode: Node) -> list[Node]:
        graph, zero = self._graph, self._graph.zero
        lows, highs, levels = (self._side(rates, threshold, side) for side in range(3))
        below, above = self._gain(lows, threshold), self._gain(highs, threshold)
        share, slides = (
            graph.div(below, graph.sub(below, above)),
            self._attracts(lows, highs, threshold),
        )
        rises, falls = graph.apply("lt", zero, above), graph.apply("lt", below, zero)
        is_on = graph.apply("eq", mode, graph.constant(ON))
        self.jumps[mode] = graph.apply("abs", graph.sub(below, above))
        has_room = len(graph) < _MOST_NODES

        jumping = [term for term in self._terms[threshold.state] if lows[term[0]] != highs[term[0]]]
        balancing = {}
        for flux, factor in jumping if len(jumping) == 1 else ():
            # The same as the mean, without its rounding.
            rest = self._gain([zero if n == flux else low for n, low in enumerate(lows)], threshold)
            balancing[flux] = graph.div(graph.neg(rest), factor)

        def decided(flux: int, low: Node, high: Node, level: Node) -> Node:
            if low == high:
                return low
            mean = balancing.get(flux, graph.add(low, graph.mul(share, graph.sub(high, low))))
            on = graph.where(slides, mean, graph.where(rises, high, graph.where(falls, low, level)))
            return graph.where(is_on, on if has_room else level, graph.where(mode, high, low))

        return list(map(decided, range(len(lows)), lows, highs, levels))

    def _side(self, rates: Sequence[Node], threshold: Threshold, side: int) -> list[Node]:
        graph, truths = self._graph, threshold.comparisons.items()
        return graph.substituted(rates, {node: graph.constant(of[side]) for node, of in truths})

    def _gain(self, rates: Sequence[Node], threshold: Threshold) -> Node:
        return self._graph.total(self.parts(rates, threshold.state))

    def _attracts(self, lows: Sequence[Node], highs: Sequence[Node], threshold: Threshold) -> Node:
        graph, zero, state = self._graph, self._graph.zero, threshold.state
        below, above = self._gain(lows, threshold), self._gain(highs, threshold)
        returns = below
        if state in self._others and threshold.level == zero and not self._are_signed[state]:
            # Transport drains an empty cell only by a step's error in its neighbours.
            returns = graph.larger(below, graph.total(self.parts(lows, state)[:-1]))
        is_opposed = graph.apply("lt", above, graph.smaller(below, zero))
        return graph.apply("and", graph.apply("le", zero, returns), is_opposed)
