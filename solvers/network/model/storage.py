"""A model of concentrations C as one of θRC, which is what reactions and transport conserve."""

import dataclasses
from collections.abc import Mapping, Sequence

from wardian.solvers.numerics.expressions.graph import Graph, Node
from wardian.solvers.system.model import NetworkModel, Storage


def with_storage(
    model: NetworkModel, storage: Mapping[int, Storage], measures: Sequence[int | None]
) -> NetworkModel:
    """`measures` are, by flux, the state in whose concentration its rate is written."""
    graph = model.graph
    capacities = {model.states[state].node: each.capacity for state, each in storage.items()}
    concentrations = {node: graph.div(node, capacity) for node, capacity in capacities.items()}

    def held(state: int | None, node: Node) -> Node:
        if state is None or state not in storage:
            return node
        return graph.mul(storage[state].capacity, node)

    def read(nodes: Mapping[str, Node]) -> dict[str, Node]:
        return dict(zip(nodes, graph.substituted([*nodes.values()], concentrations), strict=True))

    def value(node: Node) -> Node:
        return graph.substituted([node], concentrations)[0]

    rates = _rates_of_states(graph, [flux.rate for flux in model.fluxes], capacities)
    return dataclasses.replace(
        model,
        states=[s._replace(initial=held(i, s.initial)) for i, s in enumerate(model.states)],
        fluxes=[
            flux._replace(rate=held(measure, rate))
            for flux, measure, rate in zip(model.fluxes, measures, rates, strict=True)
        ],
        events=[
            event._replace(
                condition=value(event.condition),
                delay=None if event.delay is None else value(event.delay),
                assignments=[(state, held(state, value(new))) for state, new in event.assignments],
            )
            for event in model.events
        ],
        species=[each._replace(concentration=value(each.concentration)) for each in model.species],
        values=read(model.values),
        named=read(model.named),
        transport=read(model.transport),
        storage=storage,
    )


def _rates_of_states(
    graph: Graph, rates: Sequence[Node], capacities: Mapping[Node, Node]
) -> list[Node]:
    """A comparison or a root takes the state itself, so that the integrator knows it for one."""
    new: dict[Node, Node] = {}
    for node in graph.needed_for(rates):
        operation, written = graph.operation_of(node), graph.operands_of(node)
        operands = [new[operand] for operand in written]
        stored = [operand for operand in written if operand in capacities]
        if not written:
            new[node] = graph.div(node, capacities.get(node, graph.one))
        elif operation in ("lt", "le") and len(stored) == 1:
            sides = (
                o if o in stored else graph.mul(new[o], capacities[stored[0]]) for o in written
            )
            new[node] = graph.apply(operation, *sides)
        elif operation in ("sqrt", "pow") and written[0] in capacities:
            parts = written[0], capacities[written[0]]
            new[node] = graph.div(*(graph.apply(operation, p, *operands[1:]) for p in parts))
        else:
            new[node] = graph.apply(operation, *operands) if operands else node
    return [new[rate] for rate in rates]
