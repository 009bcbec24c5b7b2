"""A network's `NetworkModel` from an SBML file's data."""

import functools
import json
import math
from collections.abc import Iterator, Mapping
from typing import Any

from wardian.solvers.contract.inputs import Inputs
from wardian.solvers.network.config import NetworkConfig
from wardian.solvers.network.model.building import NET_RATE
from wardian.solvers.network.sbml.patches import SbmlPatches, patch, patches_of
from wardian.solvers.network.sbml.symbols import Meaningless, Symbols
from wardian.solvers.numerics.expressions.graph import Graph, Node
from wardian.solvers.system.model import (
    Event,
    Flux,
    NetworkModel,
    ReportedSpecies,
    StateVariable,
)
from wardian.solvers.values.errors import NO_VALUE, bad_input


def imported(
    config: NetworkConfig, inputs: Inputs
) -> tuple[NetworkModel, Mapping[str, float], frozenset[str]]:
    """The model, and a value for each of its parameters, which rows of `parameters` replace.

    Last come the parameters whose values do not count, since a rule or an assignment sets them.
    """
    assert config.sbml is not None
    if isinstance(config.sbml, str):
        reader = inputs.reader("sbml", config.sbml, "pass wardian.load_sbml(file)")
        text = reader.sbml(inputs.full_key("sbml"), config.sbml)
    else:
        text = config.sbml.model
    steady = {name: isinstance(value, float) for name, value in config.parameters.items()}
    try:
        model, defaults, idle, ruled = _imported(text, patches_of(config, steady, inputs.clock))
    except Meaningless as error:
        key, remedy = error.args
        value = config.sbml_file if key == "sbml" else NO_VALUE
        raise bad_input(inputs.full_key(key), value, remedy) from None
    for name in idle:
        remedy = "is taken as 0, since the SBML model gives no kinetic law; give a rate"
        inputs.warn(f"reactions.{name}.rate", remedy)
    starts = {f"species.{name}.initial": row.initial for name, row in config.species.items()}
    return model, {**defaults, **{k: v for k, v in starts.items() if isinstance(v, float)}}, ruled


@functools.lru_cache(maxsize=8)
def _imported(
    text: str, patches: SbmlPatches
) -> tuple[NetworkModel, Mapping[str, float], list[str], frozenset[str]]:
    data = json.loads(text)
    patch(data, patches)
    builder = _Builder(data, patches)
    idle = [name for name, row in data["reactions"].items() if "is_idle" in row]
    ruled = frozenset(
        f"species.{name}.initial" if name in data["species"] else name
        for name in (*data["assignment_rules"], *data["initial_assignments"])
    )
    return builder.model(), builder.defaults, idle, ruled


class _Builder:
    def __init__(self, data: Mapping[str, Any], patches: SbmlPatches) -> None:
        self._data, self._patches = data, patches
        self._graph = graph = Graph()
        self._rows = data["species"] | data["quantities"]
        self._named: dict[str, Node] = {}
        self._unset: dict[Node, str] = {}
        self._parameters: dict[str, Node] = {}
        self.defaults: dict[str, float] = {}
        given = {name: self._given(name) for name in self._rows}

        changed = {*data["rate_rules"]}
        changed.update(name for event in data["events"].values() for name in event["assignments"])
        driven = {name for name, changes in patches.parameters if changes}
        for name in sorted(driven & changed):
            remedy = (
                "is changed by a rule or an event of the SBML model; give a number to start from"
            )
            raise Meaningless(f"parameters.{name}", remedy)
        self._driven = {given[name]: f"parameters.{name}" for name in driven}
        self._driven |= {given[name]: f"species.{name}.initial" for name in patches.fields}
        varying = changed | driven | {*data["assignment_rules"]}
        changed.update(term[0] for row in data["reactions"].values() for term in row["terms"])
        # A species that nothing changes has a budget too, unless it starts from no number.
        changed.update(
            name
            for name, row in data["species"].items()
            if not row["constant"] and row["value"] is not None and math.isfinite(row["value"])
        )
        changed.update(name for section, name in patches.mentioned if section == "species")
        changed -= data["assignment_rules"].keys()
        self._states = {
            name: graph.input(f"state {name}") for name in self._rows if name in changed
        }
        self._index = {name: index for index, name in enumerate(self._states)}
        self._symbols = Symbols(graph, data, given, self._states, varying, patches.is_stochastic)
        self._changing = {*self._states.values(), *self._driven, self._symbols.time}

    def _given(self, name: str) -> Node:
        key = f"species.{name}.initial" if name in self._data["species"] else name
        node, value = self._graph.input(key), self._rows[name]["value"]
        if value is None:
            self._unset[node] = key if name in self._data["species"] else f"parameters.{name}"
        elif name not in self._patches.fields:
            self._parameters[key], self.defaults[key] = node, float(value)
        return node

    def model(self) -> NetworkModel:
        data, graph, symbols = self._data, self._graph, self._symbols
        values = {name: symbols.value(name) for name in (*data["quantities"], *data["reactions"])}
        defined = (name for name, _ in self._patches.define if name not in data["species"])
        values |= {name: symbols.value(name) for name in defined}
        for name in data["assignment_rules"]:
            self._named[f"sbml: the rule for {name}"] = symbols.value(name)
        states = [
            StateVariable(name, node, symbols.first_state(name), self._is_signed(name))
            for name, node in self._states.items()
        ]
        fluxes, events = [*self._fluxes()], [*self._events()]
        self._require_values(states, fluxes, events)
        self._require_steady_constants()

        amounts = [symbols.amount(name) for name in data["species"]]
        concentrations = [self._concentration(name) for name in data["species"]]
        return NetworkModel(
            graph=graph,
            time=symbols.time,
            x=graph.input("<x>"),
            z=graph.input("<z>"),
            states=states,
            parameters=self._parameters,
            fluxes=fluxes,
            events=events,
            species=[
                ReportedSpecies(name, self._index.get(name), concentration, amount)
                for name, concentration, amount in zip(
                    data["species"],
                    self._filled(concentrations),
                    self._filled(amounts),
                    strict=True,
                )
            ],
            values=dict(zip(values, self._filled([*values.values()]), strict=True)),
            named=self._in_order_of_use(),
        )

    def _is_signed(self, name: str) -> bool:
        """SBML models often keep a voltage or a rate in a species that a rule sets."""
        is_species = name in self._data["species"]
        return not is_species or name in self._data["rate_rules"] or name in self._patches.signed

    def _concentration(self, name: str) -> Node:
        species, value = self._data["species"][name], self._symbols.value(name)
        if not species["means_amount"]:
            return value
        return self._graph.div(value, self._symbols.value(species["compartment"]))

    def _fluxes(self) -> Iterator[Flux]:
        graph, symbols = self._graph, self._symbols
        for reaction, row in self._data["reactions"].items():
            rate = self._named[f"reactions.{reaction}.rate"] = symbols.value(reaction)
            parts: dict[str, list[Node]] = {}
            for name, sign, count in row["terms"]:
                parts.setdefault(name, []).append(symbols.coefficient(name, sign, count))
            net = {name: graph.total(each) for name, each in parts.items()}
            varying = [name for name in net if graph.inputs_of(net[name]) & self._changing]
            terms = [(self._index[name], net[name]) for name in net if name not in varying]
            if self._patches.is_stochastic and self._is_net(reaction, rate):
                raise Meaningless("sbml", f"has the reaction '{reaction}', which {NET_RATE}")
            yield Flux(reaction, symbols.in_model_time(rate), terms)
            for name in varying:
                yield self._own_flux(f"{name} in {reaction}", name, graph.mul(net[name], rate))
        for name, formula in self._data["rate_rules"].items():
            yield self._own_flux(f"the rate rule for {name}", name, symbols.formula(formula))

    def _is_net(self, reaction: str, rate: Node) -> bool:
        """Whether a factor of a reversible reaction's law subtracts what follows a product."""
        graph, row, factors = self._graph, self._data["reactions"][reaction], [rate]
        signs = {sign: {name for name, s, _ in row["terms"] if s == sign} for sign in (1, -1)}
        products = {self._states[name] for name in signs[1] - signs[-1]}
        for node in factors if row.get("reversible") and signs[-1] else ():
            operation, operands = graph.operation_of(node), graph.operands_of(node)
            if operation == "sub" and graph.inputs_of(operands[1]) & products:
                return True
            kept = {"mul": operands, "div": operands[:1]}.get(operation, ())
            factors += [each for each in kept if each not in factors]
        return False

    def _own_flux(self, what: str, name: str, rate: Node) -> Flux:
        self._named[f"sbml: {what}"] = rate
        rate = self._symbols.in_model_time(rate)
        return Flux(f"sbml: {what}", rate, [(self._index[name], self._graph.one)], False)

    def _events(self) -> Iterator[Event]:
        graph, symbols = self._graph, self._symbols
        # Each state as it will be once the intervention that is due, if any, has run.
        coming: dict[Node, Node] = {}
        for name, row in self._data["events"].items():
            condition = self._named[f"events.{name}.when"] = self._condition(row)
            new = {target: symbols.formula(value) for target, value in row["assignments"].items()}
            self._named |= {f"events.{name}.set.{target}": new[target] for target in new}
            options = {key: row[key] for key in Event._field_defaults if key in row}
            for key in options.keys() & {"delay", "priority"}:
                options[key] = self._named[f"events.{name}.{key}"] = symbols.formula(row[key])
            if isinstance(row.get("delay"), list):
                options["delay"] = symbols.in_clock_time(options["delay"])
            assignments, factors = self._as_states(new, "at" in row)
            if "done" in row:
                is_due = graph.where(self._states[row["done"]], graph.zero, condition)
                for target, (_, value), factor in zip(new, assignments, factors, strict=True):
                    state = self._states[target]
                    later = graph.mul(value, factor)
                    coming[state] = graph.where(is_due, later, coming.get(state, state))
            elif coming:
                places, values = [place for place, _ in assignments], [v for _, v in assignments]
                condition, *values = graph.substituted([condition, *values], coming)
                assignments = list(zip(places, values, strict=True))
            yield Event(name, condition, assignments, factors=factors, is_exact=True, **options)
        for line, formula in self._data["constraints"]:
            name = f"the constraint on line {line} of the SBML model does not hold {{when}}"
            yield Event(
                name, graph.apply("not", symbols.formula(formula)), [], is_fault=True, is_exact=True
            )

    def _condition(self, event: Mapping[str, Any]) -> Node:
        graph, symbols = self._graph, self._symbols
        if "at" not in event:
            return symbols.formula(event["condition"])
        moment = graph.constant(event["at"])
        elapsed = moment if symbols.start is None else graph.sub(moment, symbols.start)
        return graph.apply("le", symbols.in_clock_time(elapsed), symbols.time)

    def _as_states(
        self, new: Mapping[str, Node], is_intervention: bool
    ) -> tuple[list[tuple[int, Node]], list[Node]]:
        """An event's assignments and factors.

        A concentration is set in the compartment as it is when the event runs, and a species
        keeps its amount when the event then changes that size. An intervention sets it in the
        compartment as it leaves it.
        """
        graph, symbols, species = self._graph, self._symbols, self._data["species"]
        values, factors = dict(new), dict.fromkeys(new, graph.one)
        for name in filter(symbols.is_diluted, new):
            compartment = species[name]["compartment"]
            is_resized = is_intervention and compartment in new
            size = new[compartment] if is_resized else symbols.value(compartment)
            factors[name] = graph.div(size, symbols.unit(name))
        for name in filter(species.__contains__, self._data["rate_rules"]):
            compartment = species[name]["compartment"]
            if compartment in new and not species[name]["means_amount"] and not is_intervention:
                values[name] = graph.div(new.get(name, graph.one), new[compartment])
                factors[name] = symbols.value(compartment) if name in new else symbols.amount(name)
        return [(self._index[name], values[name]) for name in values], [*factors.values()]

    def _require_values(
        self, states: list[StateVariable], fluxes: list[Flux], events: list[Event]
    ) -> None:
        used = [state.initial for state in states]
        for flux in fluxes:
            used += [flux.rate, *(coefficient for _, coefficient in flux.terms)]
        for event in events:
            used += event.nodes()
        for node in self._graph.needed_for(used):
            if node in self._unset:
                raise Meaningless(self._unset[node], "has no value in the SBML model; give it one")

    def _require_steady_constants(self) -> None:
        """What is worked out once at the start cannot follow a series or a field."""
        if not self._driven:
            return
        symbols, data = self._symbols, self._data
        once = {n: symbols.value(n) for n in data["initial_assignments"] if n not in self._states}
        once |= {name: symbols.unit(name) for name in data["species"] if symbols.is_diluted(name)}
        for name, node in once.items():
            for parameter in sorted(self._graph.inputs_of(node) & self._driven.keys()):
                remedy = f"decides how '{name}' starts; give a number"
                raise Meaningless(self._driven[parameter], remedy)

    def _filled(self, nodes: list[Node]) -> list[Node]:
        """An output is NaN if the model leaves it undefined, such as the size of a point."""
        if not self._unset:
            return nodes
        nan = self._graph.constant(math.nan)
        return self._graph.substituted(nodes, dict.fromkeys(self._unset, nan))

    def _in_order_of_use(self) -> dict[str, Node]:
        filled = zip(self._named, self._filled([*self._named.values()]), strict=True)
        return dict(sorted(filled, key=lambda item: item[1]))
