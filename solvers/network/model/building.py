"""From the rows of a config to a model, which is kept for configs that differ only in numbers."""

import math
from collections.abc import Hashable, Iterator, Mapping, Sequence, Set
from contextlib import contextmanager
from typing import NamedTuple

from wardian.solvers.chemistry.equation import Term, is_name, parse_symbolic
from wardian.solvers.contract.notes import Notes
from wardian.solvers.network.config import NetworkConfig, ReactionRow, SpeciesRow
from wardian.solvers.network.model.storage import with_storage
from wardian.solvers.network.model.transport import (
    AT_WALLS,
    NEVER_NEGATIVE,
    STORAGE_KEYS,
    storage_given,
    transport_expressions,
)
from wardian.solvers.numerics.expressions.derivatives import jacobian
from wardian.solvers.numerics.expressions.graph import Graph, Node
from wardian.solvers.numerics.expressions.parser import ExpressionError, names_in, parse
from wardian.solvers.system.model import (
    SLOPE,
    Event,
    Flux,
    NetworkModel,
    ReportedSpecies,
    StateVariable,
    Storage,
)
from wardian.solvers.values.errors import NO_VALUE, suggest
from wardian.solvers.values.schema import by_name

_MOST_KEPT = 16
_HIGHEST_PRODUCT = 8
_STRAYING = 1e-3
NET_RATE = (
    "has one net rate for two directions, which in a stochastic run are separate events; give "
    "each a reaction of its own, or `k` and `k_reverse`"
)


class _Scope:
    """Parses expressions into one graph. A faulty one is noted, and has a stand-in."""

    def __init__(self, graph: Graph, names: Mapping[str, Node], notes: Notes) -> None:
        self.graph, self.names, self._notes = graph, dict(names), notes
        self.numbers: dict[str, Node] = {}
        """By key, the inputs that stand for plain numbers."""
        self.named: dict[str, Node] = {}
        self.used: set[str] = set()
        self.faulty = graph.input("<faulty>")

    def expression(self, key: str, given: object) -> Node:
        """What is not text becomes an input."""
        if isinstance(given, str):
            node = self.parsed(key, given)
        else:
            node = self.numbers[key] = self.graph.input(key)
        self.named[key] = node
        return node

    def parsed(self, key: str, text: str) -> Node:
        try:
            return parse(self.graph, text, self._node_of, self.names)
        except ExpressionError as error:
            self._notes.problem(key, text, str(error))
            return self.faulty

    @contextmanager
    def naming(self, name: str, node: Node) -> Iterator[None]:
        outer, self.names = self.names, self.names | {name: node}
        yield
        self.names = outer

    def define(self, definitions: Mapping[str, float | str]) -> None:
        """Add these names, whatever order they use each other in."""
        self.names |= dict.fromkeys(definitions, self.faulty)
        for name in self._in_order(definitions):
            self.names[name] = self.expression(f"define.{name}", definitions[name])

    def _node_of(self, name: str) -> Node | None:
        self.used.add(name)
        return self.names.get(name)

    def _in_order(self, definitions: Mapping[str, float | str]) -> Iterator[str]:
        def used_by(name: str) -> Iterator[str]:
            text = definitions[name]
            used = names_in(text) if isinstance(text, str) else []
            return iter(sorted(other for other in used if other in definitions))

        done: set[str] = set()
        for root in sorted(definitions):
            path = {} if root in done else {root: used_by(root)}
            while path:
                name = next(reversed(path))
                used = next(path[name], None)
                if used is None:
                    path.popitem()
                    done.add(name)
                    yield name
                elif used in path:
                    cycle = [*list(path)[list(path).index(used) :], used]
                    shown = cycle if len(cycle) <= 12 else [*cycle[:6], "…", *cycle[-5:]]
                    remedy = f"depends on itself ({' → '.join(shown)}); break the cycle"
                    self._notes.problem(f"define.{used}", definitions[used], remedy)
                    path[name] = iter(())
                elif used not in done:
                    path[used] = used_by(used)


class Built(NamedTuple):
    model: NetworkModel
    closed: Mapping[str, Sequence[tuple[int, Node]]]
    """The reactions that must balance, each with its net coefficients, fixed species included."""
    is_sound: bool = True
    """False if a problem was noted, for which the model has a stand-in."""
    unused: frozenset[str] = frozenset()
    """The parameters that no expression names."""


_kept: dict[Hashable, Built] = {}


def expressions_of(config: NetworkConfig) -> Iterator[tuple[str, float | str]]:
    """Each key that takes a number or an expression and has one, `initial` apart."""
    for name, given in config.definitions.items():
        yield f"define.{name}", given
    for name, species in config.species.items():
        if species.change is not None:
            yield f"species.{name}.change", species.change
    for name, reaction in config.reactions.items():
        for key in ("rate", "k", "k_reverse"):
            if (value := getattr(reaction, key)) is not None:
                yield f"reactions.{name}.{key}", value
    for name, event in config.events.items():
        yield f"events.{name}.when", event.when
        if event.delay is not None:
            yield f"events.{name}.delay", event.delay
        for target, given in event.set.items():
            yield f"events.{name}.set.{target}", given


def built(config: NetworkConfig, on_grid: bool, notes: Notes) -> Built:
    """The caller holds a lock."""
    keys = *expressions_of(config), *transport_expressions(config), *storage_given(config)
    structure = (
        on_grid,
        config.integrator == "stochastic",
        bool(config.indices),
        tuple(config.parameters),
        tuple((key, isinstance(v, str) and v) for key, v in keys),
        tuple(
            (name, isinstance(row.initial, str) and row.initial, row.fixed, row.signed)
            for name, row in config.species.items()
        ),
        tuple((name, row.equation, row.open) for name, row in config.reactions.items()),
        tuple(row.at_start for row in config.events.values()),
    )
    result = _kept.pop(structure, None)
    if result is None:
        before = notes.noted
        result = _Builder(config, on_grid, notes).built()
        if notes.noted > before:
            return result._replace(is_sound=False)
    _kept[structure] = result
    if len(_kept) > _MOST_KEPT:
        del _kept[next(iter(_kept))]
    return result


class _Builder:
    def __init__(self, config: NetworkConfig, on_grid: bool, notes: Notes) -> None:
        self._config, self._notes, self._on_grid = config, notes, on_grid
        self._counts = config.integrator == "stochastic"
        self._check_names()
        graph = self._graph = Graph()
        self._time, self._x, self._z = (graph.input(f"<{n}>") for n in ("time", "x", "z"))
        self._index = {
            name: index for index, name in enumerate(dict(config.in_order(config.species)))
        }
        self._species = {name: graph.input(name) for name in self._index}
        self._parameters = {name: graph.input(name) for name in sorted(config.parameters)}
        given = {"<time>": self._time, "t": self._time}
        given |= {"x": self._x, "z": self._z} if on_grid else {}
        self._scope = _Scope(graph, given | self._parameters | self._species, notes)
        self._states = frozenset(self._species.values())
        self._changing = self._states | {self._time, self._x, self._z}
        self._coefficients = {"": graph.one}
        self._closed: dict[str, Sequence[tuple[int, Node]]] = {}
        self._measures: dict[str, int | None] = {}
        """By flux, the state in whose concentration its rate is written."""

    def built(self) -> Built:
        config, scope = self._config, self._scope
        scope.define(config.definitions)
        values = {name: scope.names[name] for name, _ in config.in_order(config.define)}
        states = [self._state(name, row) for name, row in config.in_order(config.species)]
        fluxes = [self._reaction(name, row) for name, row in config.in_order(config.reactions)]
        for name, row in config.in_order(config.species):
            if row.change is not None:
                key, terms = f"species.{name}.change", [(self._index[name], self._graph.one)]
                fluxes.append(Flux(key, scope.expression(key, row.change), terms, False))
                self._measures[key] = self._index[name]
        events = [self._event(name) for name, _ in config.in_order(config.events)]
        transport, storage = self._transport(), self._storage()
        model = NetworkModel(
            graph=self._graph,
            time=self._time,
            x=self._x,
            z=self._z,
            states=states,
            parameters=self._parameters | scope.numbers,
            fluxes=fluxes,
            events=events,
            species=[
                ReportedSpecies(s.name, index, s.node, s.node) for index, s in enumerate(states)
            ],
            values=values,
            named=scope.named,
            transport=transport,
        )
        if storage:
            model = with_storage(model, storage, [self._measures.get(f.name) for f in fluxes])
        return Built(model, self._closed, unused=frozenset(self._parameters.keys() - scope.used))

    def _check_names(self) -> None:
        config, seen = self._config, dict[str, str]()
        if not config.species:
            remedy = "there are none; add one, such as {prey: {initial: 30}}, or give `sbml`"
            self._notes.problem("species", NO_VALUE, remedy)
        for group in ("species", "parameters", "define"):
            for name in getattr(config, group):
                if not is_name(config.row_of(name)):
                    remedy = "cannot stand in an expression; name it with letters, digits and _"
                    self._notes.problem(f"{group}.{name}", NO_VALUE, f"{remedy}, a letter first")
                elif seen.setdefault(name, group) != group:
                    remedy = f"is in `{seen[name]}` too; rename one of them"
                    self._notes.problem(f"{group}.{name}", NO_VALUE, remedy)

    def _state(self, name: str, row: SpeciesRow) -> StateVariable:
        key = f"species.{name}.initial"
        if not isinstance(row.initial, str):
            return StateVariable(name, self._species[name], self._graph.input(key), row.signed)
        initial = self._scope.parsed(key, row.initial)
        self._refuse_reading(key, row.initial, initial, self._states, "use parameters")
        return StateVariable(name, self._species[name], initial, row.signed)

    def _transport(self) -> dict[str, Node]:
        graph, scope, nodes = self._graph, self._scope, dict[str, Node]()
        expressions = list(transport_expressions(self._config)) if self._on_grid else []
        slope, rows = graph.input(SLOPE), self._config.species.items() if expressions else ()
        # A stage may be just below 0, where a root has no value and D may have the wrong sign.
        unsigned = (self._species[name] for name, row in rows if not row.signed)
        lifted = {node: graph.larger(node, graph.zero) for node in unsigned}
        for key, given in expressions:
            if key.endswith(".taxis.speed"):
                with scope.naming("slope", slope):
                    node = scope.expression(key, given)
            else:
                node = scope.expression(key, given)
            if key.endswith(AT_WALLS):
                remedy = "use parameters and t, or `exchange` for a flux that follows the species"
                self._refuse_reading(key, given, node, self._states, remedy)
            [nodes[key]] = [node] if key.endswith(".up") else graph.substituted([node], lifted)
            [scope.named[key]] = graph.substituted([nodes[key]], {slope: graph.one})
            if key.endswith(NEVER_NEGATIVE):
                nodes[key] = self._unless_negative(nodes[key])
        return nodes

    def _unless_negative(self, node: Node) -> Node:
        """NaN, which stops the run, where it is further below 0 than species' errors explain."""
        graph, species = self._graph, sorted(self._states & self._graph.inputs_of(node))
        parts = (graph.mul(slope, species[n]) for _, n, slope in jacobian(graph, [node], species))
        size = graph.total(graph.apply("abs", part) for part in parts)
        is_wrong = graph.apply("lt", node, graph.mul(graph.constant(-_STRAYING), size))
        return graph.where(is_wrong, graph.constant(math.nan), graph.larger(node, graph.zero))

    def _storage(self) -> dict[int, Storage]:
        graph, nodes, changing = self._graph, dict[str, Node](), self._states | {self._time}
        for key, given in storage_given(self._config):
            nodes[key] = self._scope.expression(key, given)
            self._refuse_reading(key, given, nodes[key], changing, "use parameters, x and z")
        storage = {}
        for name, index in self._index.items() if nodes else ():
            pores, held = (nodes.get(f"species.{name}.{key}", graph.one) for key in STORAGE_KEYS)
            if (capacity := graph.mul(pores, held)) != graph.one:
                storage[index] = Storage(pores, capacity)
        return storage

    def _refuse_reading(
        self, key: str, given: object, node: Node, inputs: Set[Node], remedy: str
    ) -> None:
        if used := self._graph.inputs_of(node) & inputs:
            first = min(used)
            what = (
                "the time" if first == self._time else f"the species {self._graph.name_of(first)}"
            )
            self._notes.problem(key, given, f"depends on {what}; {remedy}")

    def _reaction(self, name: str, row: ReactionRow) -> Flux:
        key, graph, scope = f"reactions.{name}", self._graph, self._scope
        laws = {"rate": row.rate, "k": row.k, "k_reverse": row.k_reverse}
        law = {n: scope.expression(f"{key}.{n}", v) for n, v in laws.items() if v is not None}
        try:
            if row.equation is None:
                raise ValueError("is missing; add one such as `A + B -> C`")
            reactants, products, reversible = parse_symbolic(row.equation)
        except ValueError as error:
            self._notes.problem(f"{key}.equation", row.equation or NO_VALUE, str(error))
            return Flux(name, scope.faulty, [])
        left, right = (self._side(f"{key}.equation", row, side) for side in (reactants, products))
        self._measures[name] = self._index.get(next((s for _, s in (*reactants, *products)), ""))
        directions = []
        if fault := _fault_in_law(set(law), reversible, self._counts):
            self._notes.problem(key, NO_VALUE, fault)
            rate = scope.faulty
        elif "rate" in law:
            rate = law["rate"]
        else:
            rate = self._mass_action(key, law["k"], left)
            if reversible:
                directions = [rate, self._mass_action(key, law["k_reverse"], right)]
                rate = graph.sub(*directions)
            scope.named[key] = rate
        net = {
            species: graph.sub(right.get(species, graph.zero), left.get(species, graph.zero))
            for species in sorted(left | right)
            if left.get(species) != right.get(species)
        }
        if reactants and products and not row.open:
            self._closed[name] = [(self._index[species], node) for species, node in net.items()]
        rows = self._config.species
        terms = [(self._index[s], c) for s, c in net.items() if not rows[s].fixed]
        return Flux(name, rate, terms, directions=directions if self._counts else ())

    def _side(self, key: str, row: ReactionRow, terms: Sequence[Term]) -> dict[str, Node]:
        side: dict[str, Node] = {}
        for text, species in terms:
            if species not in self._species:
                remedy = f"'{species}' is no species; {suggest(species, self._species)}"
                self._notes.problem(key, row.equation, remedy)
                continue
            if text not in self._coefficients:
                node = self._coefficients[text] = self._scope.parsed(key, text)
                value = self._graph.value_of(node)
                if self._graph.inputs_of(node) & self._changing:
                    remedy = f"the coefficient '{text}' would change; use numbers and parameters"
                    self._notes.problem(key, row.equation, f"{remedy}, and put + between species")
                elif value is not None and value < 0:
                    remedy = f"the coefficient '{text}' is negative; move it to the other side"
                    self._notes.problem(key, row.equation, remedy)
            earlier = side.get(species, self._graph.zero)
            side[species] = self._graph.add(earlier, self._coefficients[text])
        return side

    def _mass_action(self, key: str, constant: Node, side: Mapping[str, Node]) -> Node:
        """Of counts, it has falling factorials in place of powers."""
        graph, rate = self._graph, constant
        for species, order in by_name(side):
            node, value = self._species[species], graph.value_of(order)
            if value is not None and value in range(_HIGHEST_PRODUCT + 1):
                for taken in range(int(value)):
                    rate = graph.mul(rate, graph.sub(node, graph.constant(taken * self._counts)))
            elif self._counts:
                remedy = f"needs 1 to {_HIGHEST_PRODUCT} of {species}, as a number; or give `rate`"
                self._notes.problem(f"{key}.k", NO_VALUE, remedy)
            else:
                rate = graph.mul(rate, graph.apply("pow", node, order))
        return rate

    def _event(self, name: str) -> Event:
        key, row, scope = f"events.{name}", self._config.events[name], self._scope
        condition, assignments = scope.expression(f"{key}.when", row.when), []
        if not row.set:
            self._notes.problem(f"{key}.set", NO_VALUE, "is empty; give a species and its value")
        for target, given in by_name(row.set):
            value = scope.expression(f"{key}.set.{target}", given)
            if target in self._index:
                assignments.append((self._index[target], value))
                continue
            remedy = suggest(target, self._index)
            if target in self._parameters:
                remedy = "move it from `parameters` to `species`, where only events change it"
            self._notes.problem(f"{key}.set.{target}", given, f"is no species; {remedy}")
        delay = None if row.delay is None else scope.expression(f"{key}.delay", row.delay)
        return Event(name, condition, assignments, true_at_start=not row.at_start, delay=delay)


def _fault_in_law(keys: set[str], reversible: bool, is_stochastic: bool) -> str | None:
    if "rate" in keys and reversible and is_stochastic:
        return NET_RATE
    if "rate" in keys:
        return "has both `rate` and a constant of mass action; keep one" if len(keys) > 1 else None
    if "k" not in keys:
        return "has no speed; add `rate`, or `k` for mass action"
    if reversible and "k_reverse" not in keys:
        return "goes both ways; add `k_reverse`, or write `->`"
    if not reversible and "k_reverse" in keys:
        return "has `k_reverse`, but goes one way; write `<->`"
    return None
