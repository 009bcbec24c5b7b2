"""Which parameters a script may set between ticks, and to what."""

import numpy as np
from numpy.typing import ArrayLike

from wardian.solvers.compiler.arrays import Floats
from wardian.solvers.contract.inputs import Inputs, numbers, wrong_shape
from wardian.solvers.network.config import FromBlock, NetworkConfig
from wardian.solvers.network.model import Model
from wardian.solvers.values.errors import bad_input, suggest

_GROUPS = ("species.", "define.", "reactions.", "events.")


def key_of(name: str) -> str:
    """A number typed as a `k` or a `rate` is a parameter, with its whole key for a name."""
    return name if name.startswith(_GROUPS) else f"parameters.{name}"


class Settable:
    def __init__(
        self, model: Model, config: NetworkConfig, fields: frozenset[str], inputs: Inputs
    ) -> None:
        self._fields, self._inputs = fields, inputs
        self._faults = _faults(model, config)
        self._names = model.parameters.keys() - self._faults.keys()

    def checked(self, name: str, value: ArrayLike) -> Floats:
        inputs = self._inputs
        key = inputs.full_key(key_of(str(name)))
        if not (isinstance(name, str) and name in self._names):
            fault = self._faults.get(str(name))
            remedy = fault or f"is no parameter; {suggest(str(name), sorted(self._names))}"
            raise bad_input(key, value, remedy)
        given = numbers(key, value)
        if given.ndim and name not in self._fields:
            remedy = "is one number; give one, or make it a field in the config"
            raise bad_input(key, value, remedy)
        if given.ndim and given.shape != inputs.grid.shape:
            raise bad_input(key, value, wrong_shape(given.shape, inputs.grid))
        if not np.isfinite(given).all():
            raise bad_input(key, value, "give only finite numbers")
        return given


def _faults(model: Model, config: NetworkConfig) -> dict[str, str]:
    """By name, why setting it would do nothing, or would falsify a budget."""
    graph, anew = model.graph, "build another network"
    running = [*model.values.values(), *(flux.rate for flux in model.fluxes)]
    running += (species.concentration for species in model.species)
    for event in model.events:
        running += event.condition, *event.factors, *(value for _, value in event.assignments)
    used = set(graph.needed_for(running))
    coefficients = set(graph.needed_for(c for flux in model.fluxes for _, c in flux.terms))
    sizes = set(graph.needed_for(s.amount for s in model.species if s.state is not None))
    states, faults = {state.name for state in model.states}, {}
    for name, node in model.parameters.items():
        if isinstance(config.parameters.get(name), FromBlock):
            faults[name] = "follows another block; change it there"
        elif name.endswith(".initial"):
            faults[name] = f"is a starting value; {anew}"
        elif name in states:
            faults[name] = f"is changed by a rule or an event of the SBML model; {anew}"
        elif node in sizes:
            faults[name] = f"decides a compartment's size, and so cannot vary; {anew}"
        elif node in coefficients:
            faults[name] = f"is a reaction's coefficient, and so cannot vary; {anew}"
        elif node not in used and name in model.values:
            faults[name] = "is worked out by a formula of the SBML model; set what that uses"
        elif node not in used:
            faults[name] = f"is used by no equation once the network has started; {anew}"
    return faults
