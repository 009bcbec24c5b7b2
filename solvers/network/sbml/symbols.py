"""What the ids and operators of an SBML model stand for: in the run, and at its start."""

import functools
import itertools
import math
from collections.abc import Collection, Generator, Mapping
from typing import Any, Literal, TypeAlias

from wardian.solvers.numerics.expressions.functions import FUNCTIONS, Function
from wardian.solvers.numerics.expressions.graph import Graph, Node
from wardian.solvers.numerics.expressions.parser import TIME, ExpressionError, names_in, parse

Formula: TypeAlias = list[Any] | tuple[str, str]
"""The file's, in postfix order, or else a row's key and text."""
Question: TypeAlias = tuple[Literal["value", "amount", "state", "rate"], str, bool]
"""What is asked, of which id, and whether at the start."""
Answering: TypeAlias = Generator[Question, Node, Node]


class Meaningless(Exception):
    """The key within the block that is at fault, and the remedy."""


class Symbols:
    """Answers ask further questions by yielding them, so a long chain of rules needs no stack.

    `given` has the number that each quantity or species starts from, unless a formula gives it.
    A species' state is what its id means, unless that is a concentration in a compartment that
    varies and no rate rule sets it. The state is then its amount over the first size, which only
    reactions and events change, and to which `atol` applies as to a concentration. With `counts`,
    it is always the amount.
    """

    def __init__(
        self,
        graph: Graph,
        data: Mapping[str, Any],
        given: Mapping[str, Node],
        states: Mapping[str, Node],
        varying: Collection[str],
        counts: bool,
    ) -> None:
        self._counts = counts
        self._graph, self._data, self._given = graph, data, given
        self._states, self._varying = states, varying
        self.time = graph.input("<time>")
        self.start = given[data["start"]] if "start" in data else None
        """The model's time where the network's is 0, if they differ."""
        self._species, self._rules = data["species"], data["assignment_rules"]
        self._known = {*given, *data["reactions"], *self._rules}
        self._answers: dict[Question, Node] = {}
        for name in data["quantities"].keys() - {*states, *self._rules}:
            if name not in data["initial_assignments"]:
                self._answers["value", name, False] = given[name]
        self._terms: dict[str, list[tuple[str, int, Formula]]] = {}
        for reaction, row in data["reactions"].items():
            for name, sign, stoichiometry in row["terms"]:
                self._terms.setdefault(name, []).append((reaction, sign, stoichiometry))

    def value(self, name: str) -> Node:
        known = self._answers.get(("value", name, False))
        return self._settled(self._formula([name], False)) if known is None else known

    def amount(self, name: str) -> Node:
        return self._settled(self._amount(name, False))

    def first_state(self, name: str) -> Node:
        return self._settled(self._state(name, True))

    def formula(self, formula: Formula) -> Node:
        return self._settled(self._formula(formula, False))

    def coefficient(self, name: str, sign: int, stoichiometry: Formula) -> Node:
        """The change in a species' state for a unit of a reaction's extent."""
        return self._settled(self._coefficient(name, sign, stoichiometry, False))

    def unit(self, name: str) -> Node:
        """The amount that a unit of a reacting species' state stands for."""
        return self._settled(self._unit(name))

    def in_model_time(self, node: Node) -> Node:
        """A duration in the clock's unit. Also a rate in the model's unit, in the clock's."""
        return self._scaled(node, *self._data.get("time_units", (1, 1)))

    def in_clock_time(self, node: Node) -> Node:
        return self._scaled(node, *self._data.get("time_units", (1, 1))[::-1])

    def _scaled(self, node: Node, above: float, below: float) -> Node:
        """So that 300 s is exactly 5 min."""
        if above >= below:
            return self._graph.mul(node, self._graph.constant(above / below))
        return self._graph.div(node, self._graph.constant(below / above))

    def is_diluted(self, name: str) -> bool:
        """Whether it is a species whose id means another number than its state."""
        species = self._species.get(name)
        return (
            species is not None
            and not species["means_amount"]
            and (self._counts or species["compartment"] in self._varying)
            and name not in self._data["rate_rules"]
        )

    def _settled(self, answering: Answering) -> Node:
        waiting: dict[Question | None, Answering] = {None: answering}
        answer: Any = None
        while waiting:
            asker = next(reversed(waiting))
            try:
                question = waiting[asker].send(answer)
            except StopIteration as finished:
                answer = finished.value
                waiting.popitem()
                if asker is not None:
                    self._answers[asker] = answer
                continue
            if question in waiting:
                asked = [each[1] for each in waiting if each is not None]
                circle = " → ".join(
                    [*dict.fromkeys(asked[asked.index(question[1]) :]), question[1]]
                )
                raise Meaningless("sbml", f"has formulas that need each other ({circle}); fix one")
            if (answer := self._answers.get(question)) is None:
                waiting[question] = getattr(self, f"_{question[0]}")(*question[1:])
        return int(answer)

    def _formula(self, formula: Formula, at_start: bool) -> Answering:
        elapsed = self._graph.zero if at_start else self.time
        time = self.in_model_time(elapsed)
        if self.start is not None:
            time = self._graph.add(time, self.start)
        if isinstance(formula, tuple):
            return (yield from self._text(*formula, {"t": elapsed, TIME: time}, at_start))
        stack: list[Node] = []
        for place, term in enumerate(formula):
            if isinstance(term, str):
                is_rate = formula[place + 1 : place + 2] == [["rateOf", 1]]
                if term not in self._known:
                    raise Meaningless("sbml", f"uses '{term}', which has no value; define it")
                question: Question = "rate" if is_rate else "value", term, at_start
                known = self._answers.get(question)
                stack.append((yield question) if known is None else known)
            elif not isinstance(term, list):
                stack.append(self._graph.constant(term))
            elif term[0] == "time":
                stack.append(time)
            elif term[0] != "rateOf":
                first = len(stack) - term[1]
                try:
                    stack[first:] = [_applied(self._graph, term[0], stack[first:])]
                except ValueError as error:
                    raise Meaningless("sbml", str(error)) from None
            elif term[1] != 1 or not isinstance(formula[place - 1], str):
                raise Meaningless("sbml", "takes rateOf of a formula; give it one id")
        return stack[0]

    def _text(self, key: str, text: str, nodes: dict[str, Node], at_start: bool) -> Answering:
        try:
            for name in sorted(self._known.intersection(names_in(text))):
                nodes[name] = yield "value", name, at_start
            return parse(self._graph, text, nodes.get, {*self._known, "t"})
        except ExpressionError as error:
            raise Meaningless(key, str(error)) from None

    def _value(self, name: str, at_start: bool) -> Answering:
        if name in self._rules:
            return (yield from self._formula(self._rules[name], at_start))
        if name in self._data["reactions"]:
            return (yield from self._formula(self._data["reactions"][name]["rate"], at_start))
        if not at_start:
            if self.is_diluted(name):
                size = yield "value", self._species[name]["compartment"], False
                return self._graph.div((yield "amount", name, False), size)
            return (yield "state", name, False)
        if name in self._data["initial_assignments"]:
            return (yield from self._formula(self._data["initial_assignments"][name], True))
        species = self._species.get(name)
        if species is None or species["starts_as_amount"] == species["means_amount"]:
            return self._given[name]
        size = yield "value", species["compartment"], True
        return self._graph.apply(
            "mul" if species["means_amount"] else "div", self._given[name], size
        )

    def _state(self, name: str, at_start: bool) -> Answering:
        if name in self._states and not at_start:
            return self._states[name]
        if self.is_diluted(name):
            return self._graph.div((yield "amount", name, True), (yield from self._unit(name)))
        return (yield "value", name, True)

    def _amount(self, name: str, at_start: bool) -> Answering:
        species = self._species[name]
        if name not in self._rules:
            if at_start:
                if species["starts_as_amount"] and name not in self._data["initial_assignments"]:
                    return self._given[name]
            elif self.is_diluted(name):
                if name not in self._states:
                    return (yield "amount", name, True)
                return self._graph.mul(self._states[name], (yield from self._unit(name)))
        value = yield "value", name, at_start
        if species["means_amount"]:
            return value
        return self._graph.mul(value, (yield "value", species["compartment"], at_start))

    def _unit(self, name: str) -> Answering:
        graph, species = self._graph, self._species[name]
        if species["means_amount"] or self._counts:
            return graph.one
        size = yield "value", species["compartment"], True
        if not self.is_diluted(name):
            return size
        return graph.where(graph.apply("eq", size, graph.zero), graph.one, size)

    def _coefficient(self, name: str, sign: int, count: Formula, at_start: bool) -> Answering:
        graph = self._graph
        coefficient = yield from self._formula(count, at_start)
        if factor := self._species[name]["factor"]:
            coefficient = graph.mul(coefficient, (yield from self._formula([factor], at_start)))
        coefficient = graph.div(coefficient, (yield from self._unit(name)))
        return coefficient if sign > 0 else graph.neg(coefficient)

    def _rate(self, name: str, at_start: bool) -> Answering:
        graph = self._graph
        if name in self._rules or name in self._data["reactions"]:
            remedy = f"takes rateOf of '{name}', which a formula sets; write its derivative out"
            raise Meaningless("sbml", remedy)
        if name in self._data["rate_rules"]:
            return (yield from self._formula(self._data["rate_rules"][name], at_start))
        parts = []
        for reaction, sign, count in self._terms.get(name, ()):
            coefficient = yield from self._coefficient(name, sign, count, at_start)
            parts.append(graph.mul(coefficient, (yield "value", reaction, at_start)))
        if not self.is_diluted(name):
            return graph.total(parts)
        compartment = self._species[name]["compartment"]
        made = graph.mul(graph.total(parts), (yield from self._unit(name)))
        growth = yield "rate", compartment, at_start
        diluted = graph.mul((yield "value", name, at_start), growth)
        return graph.div(graph.sub(made, diluted), (yield "value", compartment, at_start))


def _minus(graph: Graph, *operands: Node) -> Node:
    return graph.neg(*operands) if len(operands) == 1 else graph.sub(*operands)


def _log(graph: Graph, *operands: Node) -> Node:
    *base, x = (FUNCTIONS["log10"].build(graph, operand) for operand in operands)
    return graph.div(x, base[0]) if base else x


def _root(graph: Graph, *operands: Node) -> Node:
    degree = operands[0] if len(operands) == 2 else graph.constant(2.0)
    return FUNCTIONS["root"].build(graph, degree, operands[-1])


def _chain(comparison: str, direction: int = 1) -> Function:
    """True if the comparison holds between each operand and the next."""

    def build(graph: Graph, *operands: Node) -> Node:
        links = [
            graph.apply(comparison, *pair) for pair in itertools.pairwise(operands[::direction])
        ]
        return links[0] if len(links) == 1 else FUNCTIONS["and"].build(graph, *links)

    return Function(build, 0, math.inf)


_OPERATORS = {
    **FUNCTIONS,
    **{f"arc{name[1:]}": FUNCTIONS[name] for name in FUNCTIONS if name[1:] in FUNCTIONS},
    "plus": Function(lambda graph, *terms: graph.total(terms), 0, math.inf),
    "times": Function(lambda graph, *by: functools.reduce(graph.mul, by, graph.one), 0, math.inf),
    "minus": Function(_minus, 1, 2),
    "divide": Function(Graph.div, 2, 2),
    "power": FUNCTIONS["pow"],
    "ceiling": FUNCTIONS["ceil"],
    "log": Function(_log, 1, 2),
    "root": Function(_root, 1, 2),
    "not": Function(lambda graph, x: graph.apply("not", x)),
    "eq": _chain("eq"),
    "neq": Function(lambda graph, a, b: graph.apply("ne", a, b), 2, 2),
    "lt": _chain("lt"),
    "leq": _chain("le"),
    "gt": _chain("lt", -1),
    "geq": _chain("le", -1),
}


def _applied(graph: Graph, operator: str, operands: list[Node]) -> Node:
    function = _OPERATORS[operator]
    if not function.fewest <= len(operands) <= function.most:
        raise ValueError(f"gives <{operator}> {len(operands)} operands; fix that formula")
    return function.build(graph, *operands)
