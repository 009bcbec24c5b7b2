"""A network's expressions, as nodes of a system's graph."""

import functools
from collections.abc import Mapping, Sequence

import numpy as np

from wardian.solvers.network.model.parameters import Parameters
from wardian.solvers.numerics.expressions.graph import INTEGRALS, Node
from wardian.solvers.system.model import NetworkModel
from wardian.solvers.system.terms import Forcing, Terms
from wardian.solvers.transport.boundaries import X, Z


class ModelInTerms:
    def __init__(
        self, model: NetworkModel, parameters: Parameters, terms: Terms, fields: Sequence[int]
    ) -> None:
        """`fields` are the system's, by state."""
        self.terms, self.fields = terms, fields
        self._model, self._parameters = model, parameters
        self._names = {node: name for name, node in model.parameters.items()}
        self._copies = {s.node: terms.nodes[f] for s, f in zip(model.states, fields, strict=True)}
        self._copies[model.time] = terms.time

    def follow(self, parameters: Mapping[str, Node]) -> None:
        """Those that are something in the system."""
        self._copies |= {self._model.parameters[name]: node for name, node in parameters.items()}

    def declare_storage(self) -> None:
        for state, storage in self._model.storage.items():
            self.terms.capacities[self.fields[state]] = self.copy_of(storage.capacity)

    def copy_of(self, node: Node) -> Node:
        return self.copied([node])[0]

    def copied(self, nodes: Sequence[Node]) -> list[Node]:
        old, terms, copies = self._model.graph, self.terms, self._copies
        for node in old.needed_for(nodes, copies):
            if node in copies:
                continue
            operation, operands = old.operation_of(node), [copies[o] for o in old.operands_of(node)]
            if (value := old.value_of(node)) is not None:
                copies[node] = terms.graph.constant(value)
            elif operation in INTEGRALS:
                copies[node] = terms.integral(operands[0], operation == "cumulative")
            elif operands:
                copies[node] = terms.graph.apply(operation, *operands)
            else:
                copies[node] = self._input(node)
        return [copies[node] for node in nodes]

    def _input(self, node: Node) -> Node:
        model, parameters, terms = self._model, self._parameters, self.terms
        if node in (model.x, model.z):
            return terms.coordinate(X if node == model.x else Z)
        if node not in self._names:
            return terms.graph.input(model.graph.name_of(node))
        name = self._names[node]
        is_linear = getattr(parameters.source(name), "is_linear", False)
        piece = functools.partial(parameters.piece, name)
        given = terms.input(Forcing(piece, name in parameters.varies_in_space, is_linear))
        if np.min(getattr(parameters.source(name), "values", piece(0.0).value)) < 0:
            terms.signed_inputs |= terms.graph.inputs_of(given)
        return given
