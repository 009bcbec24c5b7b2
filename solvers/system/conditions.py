"""Sorts a model's conditions into those that the time decides and those that must be watched.

An equality is made to hold at the moment it is crossed, though no float may meet it.
"""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import reduce

from wardian.solvers.numerics.expressions.derivatives import jacobian
from wardian.solvers.numerics.expressions.graph import Graph, Node
from wardian.solvers.numerics.expressions.ranges import Range, ranges_of
from wardian.solvers.system.model import NetworkModel

JUMPS = frozenset({"lt", "le", "eq", "ne", "floor", "ceil"})
_KINKS = frozenset({"abs", "min", "max"})
_TURNING = frozenset({"sin", "cos", "pow", "gamma"})
_PEAKING = frozenset({"exp", "div", "sin", "cos"})
_SIGNED = frozenset({"sub", "neg", "log", "sin", "cos"})
_FLANKS = {"exp": 0, "div": 1, "pow": 0}
"""The operand by which each can make a pulse of a square."""
_FLOAT_BEFORE = 1.0 - 2.0**-53
"""A positive float times this is the one before it."""
_ROUNDING, _NEARLY = 2.0**-48, 2.0**-36
KEPT, ROUGH = 1.0, 2.0
"""The flags that add up to the result of `Frozen.keep_modes`."""
_UNSEEN = 0.25
"""How far a curve may pass its values at a span's ends, as a share of their size."""


class Frozen:
    """Expressions in which an input, the mode, stands for each switch."""

    def __init__(
        self, graph: Graph, time: Node, moving: Collection[Node], nodes: Sequence[Node]
    ) -> None:
        """`moving` are the states that change between events."""
        self._graph, self._time = graph, time
        self._modes: dict[Node, Node] = {}
        """By each switch, with those inside it frozen."""
        self.switches: dict[Node, Node] = {}
        """By its mode, each switch as it was written."""
        self.of: dict[Node, Node] = {}
        self.timed: set[Node] = {time}
        """The nodes as they were written whose frozen forms still follow the time."""
        self._moving, self._waves = set(moving), set[Node]()
        for node in graph.needed_for(nodes):
            self.of[node] = self._frozen(node)
        self._curves = _curves(graph, time, moving, [self.of[node] for node in nodes])

    def keep_modes(self, until: Node) -> Node:
        """Of the span from the time to `until`, for `next_switch`. It is infinite if all hold.

        It has `KEPT` if every switch is sure to keep its mode, and `ROUGH` if a smooth formula of
        the time may have a pulse that neither end of the span shows.
        """
        graph = self._graph
        if not (self._modes or self._curves):
            return graph.constant(math.inf)
        ranges = ranges_of(graph, self._modes, {self._time: Range(self._time, until)})
        kept = (
            graph.apply("eq", end, mode)
            for switch, mode in self._modes.items()
            for end in ranges[switch]
        )
        pulses = _may_pulse(graph, self._curves, self._time, until)
        rough = reduce(lambda a, b: graph.apply("or", a, b), pulses, graph.zero)
        all_kept = reduce(lambda a, b: graph.apply("and", a, b), kept, graph.one)
        return graph.add(all_kept, graph.mul(graph.constant(ROUGH), rough))

    def watched(self, conditions: Sequence[Node]) -> list[Node]:
        """The conditions that can change within a step, and each comparison in them.

        A narrow window, such as `a > 2 and a < 2.001`, is thereby seen when either side changes.
        """
        graph, whole = self._graph, set(conditions)
        watched = []
        for node in graph.needed_for(conditions):
            operation = graph.operation_of(node)
            if node in self._moving and (operation in JUMPS or node in whole):
                watched.append(self.of[node])
                if operation in ("eq", "ne"):
                    left, right = graph.operands_of(node)
                    watched.append(graph.apply("lt", self.of[left], self.of[right]))
        return watched

    def _frozen(self, node: Node) -> Node:
        graph = self._graph
        operation, written = graph.operation_of(node), graph.operands_of(node)
        operands = tuple([self.of[operand] for operand in written])
        frozen = node if operands == written else graph.apply(operation, *operands)
        if not self._moving.isdisjoint(written):
            self._moving.add(node)
        if self.timed.isdisjoint(written):
            return frozen
        if node not in self._moving and operation in JUMPS:
            return self._mode(node, frozen)
        self.timed.add(node)
        if operation in ("sin", "cos") or not self._waves.isdisjoint(written):
            self._waves.add(node)
        if node not in self._moving and operation in _KINKS:
            # It needs no mode, but a step must end at the kink: max(0, …) may be a pulse.
            sides = [(*both, graph.zero)[:2] for both in (written, operands)]
            self._mode(*(graph.apply("lt", *pair) for pair in sides))
        is_square = operation == "mul" and written[0] == written[1]
        if is_square and node not in self._moving and node not in self._waves:
            # Most single pulses peak where a square is 0.
            self._mode(*(graph.apply("lt", both[0], graph.zero) for both in (written, operands)))
        return frozen

    def _mode(self, written: Node, frozen: Node) -> Node:
        if frozen not in self._modes:
            self._modes[frozen] = mode = self._graph.input(f"<mode {len(self._modes)}>")
            self.switches[mode] = written
        return self._modes[frozen]


def may_pulse_in_place(
    graph: Graph,
    time: Node,
    until: Node,
    moving: Collection[Node],
    places: Collection[Node],
    nodes: Sequence[Node],
) -> Node:
    """As the flag `ROUGH`, for the formulas of the time that also read one of the `places`."""
    # No mode ends a step where such a square is 0.
    curves = _curves(graph, time, moving, nodes, with_squares=True)
    own = {
        node: is_used
        for node, is_used in curves.items()
        if graph.operation_of(node) in _PEAKING and not graph.inputs_of(node).isdisjoint(places)
    }
    return graph.total(_may_pulse(graph, own, time, until))


def _curves(
    graph: Graph,
    time: Node,
    moving: Collection[Node],
    nodes: Sequence[Node],
    with_squares: bool = False,
) -> dict[Node, Node]:
    """The formulas of the time alone that may turn, each with whether the present modes use it."""
    timed, mixed, curves = {time}, set(moving), set[Node]()
    needed, readers = graph.needed_for(nodes), set[Node]()
    for node in needed:
        operation, operands = graph.operation_of(node), graph.operands_of(node)
        if not mixed.isdisjoint(operands):
            mixed.add(node)
        elif not timed.isdisjoint(operands):
            timed.add(node)
            both_vary = sum(o in timed for o in (operands if with_squares else set(operands))) > 1
            # What is made of a curve may magnify a turn that was too slight to count.
            if both_vary or operation in _TURNING or not curves.isdisjoint(operands):
                curves.add(node)
        if node in curves or not readers.isdisjoint(operands):
            readers.add(node)

    is_used = dict.fromkeys(nodes, graph.one)
    for node in filter(readers.__contains__, reversed(needed)):
        operation, operands = graph.operation_of(node), graph.operands_of(node)
        steady = [each for each in operands if each not in timed and each not in mixed]
        for place, operand in enumerate(operands):
            if operand not in readers:
                continue
            used = is_used[node]
            if operation == "mul" and steady:
                used = graph.where(steady[0], used, graph.zero)
            elif operation == "where" and operands[0] in steady:
                sides = (used, graph.zero) if place == 1 else (graph.zero, used)
                used = graph.where(operands[0], *sides)
            is_used[operand] = graph.where(is_used.get(operand, graph.zero), graph.one, used)
    return {node: is_used[node] for node in sorted(curves)}


def _may_pulse(graph: Graph, is_used: Mapping[Node, Node], time: Node, until: Node) -> list[Node]:
    """Conditions, of which one holds if a curve may go far beyond its values at both times."""
    apply, curves, found = graph.apply, list(is_used), []
    tight = _with_saturations_turned(graph, curves, time)
    slopes = {row: slope for row, _, slope in jacobian(graph, tight, [time])}
    ranges = ranges_of(graph, [*curves, *slopes.values()], {time: Range(time, until)})
    ends = graph.substituted(curves, {time: until})
    for row, (start, end) in enumerate(zip(curves, ends, strict=True)):
        if row not in slopes:
            continue
        (low, high), slope = ranges[start], ranges[slopes[row]]
        size = apply("max", apply("abs", start), apply("abs", end))
        margin = graph.mul(graph.constant(_UNSEEN), size)
        above = apply("lt", graph.add(apply("max", start, end), margin), high)
        below = apply("lt", low, graph.sub(apply("min", start, end), margin))
        monotonic = apply(
            "or", apply("le", graph.zero, slope.low), apply("le", slope.high, graph.zero)
        )
        pulses = apply("and", apply("or", above, below), apply("not", monotonic))
        if graph.operation_of(start) in ("sin", "cos"):
            # One crest would hide the next.
            angle = ranges[graph.operands_of(start)[0]]
            is_long = apply("lt", graph.constant(math.pi), graph.sub(angle.high, angle.low))
            pulses = apply("or", pulses, is_long)
        found.append(apply("and", is_used[start], pulses))
    return found


def _with_saturations_turned(graph: Graph, nodes: Sequence[Node], time: Node) -> list[Node]:
    """k·u/(c + u) as k − k·c/(c + u). With u read once, bounds can tell that it does not turn."""
    timed, turned = {time}, {}
    factors = dict[Node, tuple[Node, Node]]()
    """By a product with only one timed factor: the rest, and that."""
    for node in graph.needed_for(nodes):
        operation, operands = graph.operation_of(node), graph.operands_of(node)
        if timed.isdisjoint(operands):
            continue
        timed.add(node)
        steady, varying = sorted((operands[0], operands[-1]), key=timed.__contains__)
        if operation == "mul" and steady not in timed:
            k, u = factors.get(varying, (graph.one, varying))
            factors[node] = graph.mul(k, steady), u
        elif operation == "div" and graph.operation_of(operands[1]) == "add":
            k, u = factors.get(operands[0], (graph.one, operands[0]))
            c, other = sorted(graph.operands_of(operands[1]), key=timed.__contains__)
            if other == u and c not in timed:
                turned[node] = graph.sub(k, graph.div(graph.mul(k, c), operands[1]))
    return graph.substituted(nodes, turned)


class Branches:
    """Expressions that keep to one branch of each condition on a moving state, and so are smooth.

    An input, the mode, chooses the branch. While the input `live` is not 0, the conditions do.
    """

    def __init__(self, graph: Graph, moving: Collection[Node], nodes: Sequence[Node]) -> None:
        self._graph, self.live = graph, graph.input("<live>")
        self._modes: dict[Node, Node] = {}
        smooth, of = set(moving), dict[Node, Node]()
        for node in graph.needed_for(nodes):
            operation, written = graph.operation_of(node), graph.operands_of(node)
            operands = tuple([of[operand] for operand in written])
            of[node] = node if operands == written else graph.apply(operation, *operands)
            if smooth.isdisjoint(written[1:] if operation == "where" else written):
                continue
            if operation in ("lt", "le", "floor", "ceil"):
                of[node] = graph.where(self.live, of[node], self._mode(node))
            elif operation not in JUMPS:
                smooth.add(node)
            if operation in _KINKS:
                is_less = self._mode(graph.apply("lt", *(*written, graph.zero)[:2]))
                a, b = operands if operation != "abs" else (operands[0], graph.neg(operands[0]))
                branch = graph.where(is_less, *((a, b) if operation == "min" else (b, a)))
                is_nan = graph.apply("ne", of[node], of[node])
                of[node] = graph.where(graph.apply("or", self.live, is_nan), of[node], branch)
        self.nodes = [of[node] for node in nodes]
        self.conditions = {mode: condition for condition, mode in self._modes.items()}
        """By its mode, each as it was written."""

    def _mode(self, condition: Node) -> Node:
        if condition not in self._modes:
            self._modes[condition] = self._graph.input(f"<branch {len(self._modes)}>")
        return self._modes[condition]


def turning_points(
    model: NetworkModel, moving: Collection[Node], nodes: Sequence[Node]
) -> list[Node]:
    """Conditions that change where a side of some comparison may turn back.

    A comparison that holds only around such a point, as `(A - 80)^2 < 1` does, is then seen.
    """
    graph, changing, compared = model.graph, {model.time, *moving}, []
    for node in graph.needed_for(nodes):
        if not changing.isdisjoint(graph.operands_of(node)):
            changing.add(node)
            compared += [node] * (graph.operation_of(node) in JUMPS | _KINKS)
    unsigned, found = {model.time, *(s.node for s in model.states if not s.signed)}, []
    for node in filter(changing.__contains__, graph.needed_for(compared)):
        operation, operands = graph.operation_of(node), graph.operands_of(node)
        if operation in ("sin", "cos"):
            found.append(graph.apply("floor", graph.mul(operands[0], graph.constant(2 / math.pi))))
        elif operation == "pow" or (operation == "mul" and changing.issuperset(operands)):
            factors = (each for each in operands if each in changing and each not in unsigned)
            found += [graph.apply("lt", each, graph.zero) for each in factors]
    return list(dict.fromkeys(found))


def with_pulses_shown(
    model: NetworkModel,
    moving: Collection[Node],
    rates: Sequence[Node],
    has_changed: Callable[[Node], Node],
) -> list[Node]:
    """Rates in which no step can pass over a pulse such as exp(−u²) or 1/(1 + u²) unawares.

    `has_changed` watches a condition, and gives whether it differs from its mode. Well beyond u = 0
    a pulse is back at its peak until the mode follows, so the error control rejects such a step.
    """
    graph, apply = model.graph, model.graph.apply
    changing, signed = set(moving), {state.node for state in model.states if state.signed}
    centres: dict[Node, set[Node]] = {}
    """By node, each u of which it reads a power, with no pulse in between."""
    new: dict[Node, Node] = {}
    for node in graph.needed_for(rates):
        operation, written = graph.operation_of(node), graph.operands_of(node)
        operands = [new[operand] for operand in written]
        centres[node] = {u for operand in written for u in centres[operand]}
        is_square = operation == "mul" and written[0] == written[1]
        if not changing.isdisjoint(written):
            changing.add(node)
        if is_square or operation == "pow":
            centres[node] |= {written[0]} & changing & signed
        elif operation in _SIGNED or not signed.isdisjoint(written):
            signed.add(node)
        if (graph.value_of(node) or 0) < 0:
            signed.add(node)
        if (place := _FLANKS.get(operation)) is not None:
            flank = operands[place]
            for u in sorted(centres[written[place]]):
                [peak] = graph.substituted([written[place]], {u: graph.zero})
                if operation == "exp":
                    is_far = apply("lt", graph.add(flank, graph.one), peak)
                else:
                    is_far = apply("lt", graph.add(peak, peak), flank)
                    is_far = apply("and", is_far, apply("lt", graph.zero, peak))
                is_past = apply("and", has_changed(apply("lt", u, graph.zero)), is_far)
                operands[place] = graph.where(is_past, peak, operands[place])
            if operation != "pow":
                centres[node] -= centres[written[place]]
        new[node] = node if tuple(operands) == written else apply(operation, *operands)
    return [new[rate] for rate in rates]


def gaps_of(graph: Graph, conditions: Sequence[Node]) -> list[Node]:
    """The difference between the two sides of each that is an inequality."""
    inequalities = (node for node in conditions if graph.operation_of(node) in ("lt", "le"))
    return list(dict.fromkeys(graph.sub(*graph.operands_of(node)) for node in inequalities))


def inexact_equalities(
    graph: Graph, inputs: Collection[Node], conditions: Sequence[Node]
) -> list[Node]:
    """Each `==`, `!=` and `not` (which is `== 0`) that is given a smooth formula of the inputs."""
    smooth, found = set(inputs), []
    for node in graph.needed_for(conditions):
        operation, sides = graph.operation_of(node), smooth.intersection(graph.operands_of(node))
        if operation in ("eq", "ne", "not") and sides:
            found.append(node)
        elif sides and operation not in JUMPS:
            smooth.add(node)
    return found


def with_crossings(
    model: NetworkModel, moving: Collection[Node], conditions: Sequence[Node]
) -> list[Node]:
    """Of the events' conditions. `moving` are the states that change between events.

    An equality of the time itself with a constant is kept, since some float meets it exactly.
    """
    graph, time, replacements = model.graph, model.time, {}
    conditions = [
        condition if event.is_exact else _with_states_met(model, moving, condition)
        for event, condition in zip(model.events, conditions, strict=True)
    ]
    for node in inexact_equalities(graph, [time], conditions):
        left, right = (*graph.operands_of(node), graph.zero)[:2]
        other = left if right == time else right
        if time not in (left, right) or graph.inputs_of(other) & {time, *moving}:
            is_timed = graph.inputs_of(node).isdisjoint(moving)
            met = (_met if is_timed else _nearly_met)(graph, time, left, right)
            is_equality = graph.operation_of(node) != "ne"
            replacements[node] = met if is_equality else graph.apply("not", met)
    return graph.substituted(conditions, replacements) if replacements else list(conditions)


def _with_states_met(model: NetworkModel, moving: Collection[Node], condition: Node) -> Node:
    """Each equality of moving states is a narrow window, of which both sides are watched."""
    graph, apply, replacements = model.graph, model.graph.apply, {}
    timed = inexact_equalities(graph, [model.time], [condition])
    # A window has no width at 0, which an unsigned state has reached once it is below.
    lifted = {
        state.node: graph.larger(state.node, graph.zero)
        for state in model.states
        if state.node in moving and not state.signed
    }
    for node in inexact_equalities(graph, moving, [condition]):
        if node in timed:
            continue
        gap, states = graph.sub(*(*graph.operands_of(node), graph.zero)[:2]), list(moving)
        slopes = jacobian(graph, [gap], states)
        size = graph.total(apply("abs", graph.mul(states[n], slope)) for _, n, slope in slopes)
        is_empty = apply("eq", *graph.substituted([gap], lifted), graph.zero)
        met = apply("or", is_empty, _within_rounding(graph, gap, size))
        replacements[node] = apply("not", met) if graph.operation_of(node) == "ne" else met
    return graph.substituted([condition], replacements)[0]


def _within_rounding(graph: Graph, gap: Node, size: Node) -> Node:
    """It is two comparisons, so that each side of the narrow window is watched."""
    apply, margin = graph.apply, graph.mul(graph.constant(_NEARLY), size)
    return apply("and", apply("le", graph.neg(margin), gap), apply("le", gap, margin))


def _gap(graph: Graph, time: Node, left: Node, right: Node) -> tuple[Node, Node, Node]:
    """Their difference, its slope in the time, and the size to which its rounding is relative."""
    apply, gap = graph.apply, graph.sub(left, right)
    slope = graph.total(slope for _, _, slope in jacobian(graph, [gap], [time]))
    size = graph.add(apply("abs", graph.mul(time, slope)), apply("abs", right))
    return gap, slope, size


def _nearly_met(graph: Graph, time: Node, left: Node, right: Node) -> Node:
    """For sides that read a moving state, whose past is not known."""
    gap, _, size = _gap(graph, time, left, right)
    return _within_rounding(graph, gap, size)


def _met(graph: Graph, time: Node, left: Node, right: Node) -> Node:
    """Whether they are equal, or this is the first float at which they have just been.

    One float only, so that `rem(t, 12) == 0 and t > 12` stays false after t = 12.
    """
    apply, (gap, slope, size) = graph.apply, _gap(graph, time, left, right)
    is_close = apply("le", apply("abs", gap), graph.mul(graph.constant(_ROUNDING), size))
    is_past = apply("and", is_close, apply("le", graph.zero, graph.mul(gap, slope)))
    [was_past] = graph.substituted(
        [is_past], {time: graph.mul(time, graph.constant(_FLOAT_BEFORE))}
    )
    return apply("or", apply("eq", left, right), apply("and", is_past, apply("not", was_past)))
