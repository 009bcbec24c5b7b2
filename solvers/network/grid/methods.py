"""One attempt at a step of each method in a cell, unrolled into expressions."""

import math
from collections.abc import Iterable, Sequence
from functools import reduce
from typing import NamedTuple

from wardian.solvers.numerics.expressions.derivatives import jacobian
from wardian.solvers.numerics.expressions.graph import Graph, Node
from wardian.solvers.numerics.expressions.ranges import Range, ranges_of
from wardian.solvers.numerics.integration import tableaux
from wardian.solvers.numerics.integration.sparse_lu import analyse
from wardian.solvers.system.conditions import JUMPS
from wardian.solvers.system.model import NetworkModel

_FEW_ROUNDINGS = 2.0**-50


class CellEquations:
    def __init__(self, model: NetworkModel, given: Sequence[Node]) -> None:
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
        return [node for node in sorted(timed - stateful) if graph.operation_of(node) in JUMPS]


class Attempt(NamedTuple):
    changes: list[Node]
    """Of each state that changes."""
    errors: list[Node]
    extents: list[Node]
    fastest: Node
    """The size of the Jacobian's largest eigenvalue: estimated if explicit, or else a bound."""
    order: int
    gaps: Sequence[Node] = ()
    """If explicit, how far each state's last two stages lie apart."""


def explicit_attempt(equations: CellEquations, time: Node, step: Node) -> Attempt:
    """The explicit pair. Its last stage is at the result."""
    graph = equations.graph
    offsets = [[graph.zero] * len(equations.changing)]
    rates = [equations.at(equations.rates, offsets[0], time)]
    slopes, last = [equations.net(rates[0])], len(tableaux.EXPLICIT_A) - 1

    def over_step(weights: Sequence[float], rows: list[list[Node]]) -> list[Node]:
        return [graph.mul(step, mean) for mean in equations.combined(weights, rows)]

    extents = over_step([], rates)
    for stage in range(1, last + 1):
        weights = tableaux.EXPLICIT_A[stage].tolist()
        if stage == last:
            extents = over_step(weights, rates)
        offsets.append(equations.net(extents) if stage == last else over_step(weights, slopes))
        then = graph.add(time, graph.mul(graph.constant(math.fsum(weights)), step))
        rates.append(equations.at(equations.rates, offsets[-1], then))
        slopes.append(equations.net(rates[-1]))

    # The last two stages are at one time, and differ most along the fastest mode.
    rises, gaps = (
        [graph.apply("abs", graph.sub(a, b)) for a, b in zip(*rows[-2:], strict=True)]
        for rows in (slopes, offsets)
    )
    fastest = graph.div(graph.total(rises), graph.total(gaps))
    errors = over_step(tableaux.EXPLICIT_ERROR.tolist(), slopes)
    return Attempt(offsets[-1], errors, extents, fastest, order=5, gaps=gaps)


def implicit_attempt(equations: CellEquations, time: Node, step: Node) -> Attempt:
    """RODAS4. The time is one more unknown, whose stages are known shares of the step."""
    graph, method, size = equations.graph, tableaux.RODAS4, len(equations.changing)
    gamma, per_step = float(tableaux.GAMMA[method]), graph.div(graph.one, step)
    offsets = [graph.zero] * size
    gradients = _gradients(equations, time)
    rows = _jacobian_rows(equations, gradients)
    by_time = [row.pop(size, graph.zero) for row in rows]
    factors = _Factors(graph, rows, graph.mul(graph.constant(1 / gamma), per_step))

    stages: list[list[Node]] = []
    rates: list[list[Node]] = []
    shares: list[float] = []

    def of_step(weights: Sequence[float]) -> Node:
        share = math.fsum(w * s for w, s in zip(weights, shares, strict=False))
        return graph.mul(graph.constant(share), step) if share else graph.zero

    for stage in range(tableaux.STAGES[method]):
        a, c = tableaux.A[method, stage].tolist(), tableaux.C[method, stage].tolist()
        rates.append(equations.at(equations.rates, offsets, graph.add(time, of_step(a))))
        shares.append(gamma * (1 + math.fsum(w * s for w, s in zip(c, shares, strict=False))))
        elapsing, right = graph.mul(graph.constant(shares[-1]), step), equations.net(rates[-1])
        for row, earlier in enumerate(equations.combined(c, stages) if stages else []):
            right[row] = graph.add(right[row], graph.mul(per_step, earlier))
        for row, slope in enumerate(by_time):
            if slope != graph.zero:
                right[row] = graph.add(right[row], graph.mul(slope, elapsing))
        stages.append(factors.solve(right))
        offsets = equations.combined(tableaux.A[method, stage + 1].tolist(), stages)

    weights = tableaux.B[method].tolist()
    means = [*equations.combined(weights, stages), of_step(weights)]
    extents = [
        graph.mul(step, graph.total([rate, *(graph.mul(g, means[j]) for j, g in gradient.items())]))
        for rate, gradient in zip(equations.combined(weights, rates), gradients, strict=True)
    ]
    changes = _reconciled(equations, offsets, extents)
    errors = [
        graph.add(graph.apply("abs", error), graph.apply("abs", graph.sub(change, offset)))
        for error, change, offset in zip(stages[-1], changes, offsets, strict=True)
    ]
    norms = [graph.total(graph.apply("abs", entry) for entry in row.values()) for row in rows]
    fastest = reduce(lambda a, b: graph.apply("max", a, b), norms, graph.zero)
    return Attempt(changes, errors, extents, fastest, order=4)


def _gradients(equations: CellEquations, time: Node) -> list[dict[int, Node]]:
    """Of each rate, by the states that change and then the time."""
    graph, gradients = equations.graph, [dict[int, Node]() for _ in equations.rates]
    unknowns = [*(equations.states[state] for state in equations.changing), equations.time]
    entries = jacobian(graph, equations.rates, unknowns)
    nodes = graph.substituted([node for _, _, node in entries], {equations.time: time})
    may_overflow: set[Node] = set()
    for node in graph.needed_for(nodes):
        is_risky = graph.operation_of(node) in ("div", "pow", "log", "sqrt")
        if is_risky or not may_overflow.isdisjoint(graph.operands_of(node)):
            may_overflow.add(node)
    for (flux, column, _), node in zip(entries, nodes, strict=True):
        # A root has no finite slope at 0, and the error control can do without it there.
        is_finite = graph.apply("lt", graph.apply("abs", node), graph.constant(math.inf))
        is_kept = is_finite if node in may_overflow else graph.one
        gradients[flux][column] = graph.where(is_kept, node, graph.zero)
    return gradients


def _jacobian_rows(
    equations: CellEquations, gradients: Sequence[dict[int, Node]]
) -> list[dict[int, Node]]:
    graph, rows = equations.graph, {state: dict[int, Node]() for state in equations.changing}
    for terms, gradient in zip(equations.terms, gradients, strict=True):
        for state, coefficient in terms:
            row = rows[state]
            for column, slope in gradient.items():
                row[column] = graph.total(
                    [row.get(column, graph.zero), graph.mul(coefficient, slope)]
                )
    return list(rows.values())


def _reconciled(equations: CellEquations, changes: list[Node], extents: list[Node]) -> list[Node]:
    """The changes that the extents account for, but as given where only rounding parts the two.

    A long step magnifies rounding by the fastest rate, and would otherwise lose or make matter. A
    trace that is made and used in great amounts is known better from its stages.
    """
    graph = equations.graph

    def size(nodes: Sequence[Node]) -> Node:
        return graph.total(graph.apply("abs", node) for node in nodes)

    present, reconciled = size([equations.states[state] for state in equations.changing]), []
    for change, parts in zip(changes, equations.parts(extents), strict=True):
        booked = _compensated_total(graph, parts)
        slack = graph.mul(graph.constant(_FEW_ROUNDINGS), graph.apply("min", size(parts), present))
        is_close = graph.apply("le", graph.apply("abs", graph.sub(change, booked)), slack)
        reconciled.append(graph.where(is_close, change, booked))
    return reconciled


def _compensated_total(graph: Graph, parts: Sequence[Node]) -> Node:
    result, dropped = parts[0], []
    for part in parts[1:-1]:
        before, result = result, graph.add(result, part)
        from_part = graph.sub(result, before)
        dropped += [graph.sub(before, graph.sub(result, from_part)), graph.sub(part, from_part)]
    return graph.total([result, *parts[1:][-1:], graph.total(dropped)])


class _Factors:
    """The sparse LU of diagonal·I − J, in the order of the integrator's analysis.

    It is kept with the sign of J. A pivot of 0 gives a result that is not finite, and so a shorter
    step, whose diagonal is larger.
    """

    def __init__(self, graph: Graph, rows: Sequence[dict[int, Node]], diagonal: Node) -> None:
        self._graph = graph
        entries = [(index, column) for index, row in enumerate(rows) for column in row]
        pivots = analyse(len(rows), entries).pivots
        self._order = [pivot.unknown for pivot in pivots]
        self._upper = [dict(row) for row in rows]
        self._lower = [dict[int, Node]() for _ in rows]
        self._inverses = [graph.zero] * len(rows)
        for pivot, below, _ in pivots:
            own = self._upper[pivot]
            inverse = graph.div(graph.one, graph.sub(diagonal, own.pop(pivot, graph.zero)))
            self._inverses[pivot] = inverse
            for index in below:
                row = self._upper[index]
                factor = self._lower[index][pivot] = graph.mul(row.pop(pivot), inverse)
                for column, entry in own.items():
                    row[column] = graph.add(row.get(column, graph.zero), graph.mul(factor, entry))

    def solve(self, right: Sequence[Node]) -> list[Node]:
        graph, values = self._graph, list(right)

        def gathered(index: int, entries: Sequence[tuple[int, Node]]) -> Node:
            return graph.total([values[index], *(graph.mul(e, values[j]) for j, e in entries)])

        for index in self._order:
            values[index] = gathered(index, list(self._lower[index].items()))
        for index in reversed(self._order):
            entries = list(self._upper[index].items())
            values[index] = graph.mul(gathered(index, entries), self._inverses[index])
        return values
