"""A network's equations, as nodes of one graph. Its numbers are elsewhere, in `Parameters`."""

import functools
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from wardian.solvers.numerics.expressions.graph import Graph, Node

BUILDING = threading.RLock()
"""Networks share a model, to whose graph each engine adds while it is built."""
SLOPE = "<slope>"
"""The input that stands for `slope` in a taxis' speed."""


class StateVariable(NamedTuple):
    """A quantity that is integrated, or that events set."""

    name: str
    node: Node
    """An input of the graph."""
    initial: Node
    """Of parameters, time and place, or else the input `species.<name>.initial`."""
    signed: bool = False


class Flux(NamedTuple):
    """A reaction, or a `change` or rate rule, which has the name of its config key."""

    name: str
    rate: Node
    terms: Sequence[tuple[int, Node]]
    """The index of each state that it changes, and a coefficient that is constant in a run."""
    is_reaction: bool = True
    directions: Sequence[Node] = ()
    """In a stochastic model, the propensities of a reversible reaction: forth, and back."""


class Event(NamedTuple):
    name: str
    condition: Node
    assignments: Sequence[tuple[int, Node]]
    """The index of each state that it sets, and the new value."""
    true_at_start: bool = False
    """Whether the condition counts as true before the start, so that it cannot fire there."""
    persistent: bool = True
    values_from_trigger_time: bool = True
    factors: Sequence[Node] = ()
    """If any, what multiplies each new value. They are always read as the event runs."""
    is_fault: bool = False
    """It stops the run. Its name is the reason, in which `{when}` stands for the moment."""
    is_exact: bool = False
    """An equality of states holds only if they are the same float, not as it is crossed."""
    leads_to_rest: bool = False
    """It also happens on a box's way to a steady state."""
    delay: Node | None = None
    """From the trigger to the execution. It is read at the trigger."""
    priority: Node | None = None
    """Of those that are due, the highest runs first. It is read again after each execution."""

    def nodes(self) -> list[Node]:
        """All of its expressions."""
        timing = (node for node in (self.delay, self.priority) if node is not None)
        return [self.condition, *self.factors, *(value for _, value in self.assignments), *timing]

    def rewritten(self, new: Mapping[Node, Node]) -> "Event":
        """With each of its `nodes` replaced."""
        return self._replace(
            condition=new[self.condition],
            assignments=[(state, new[value]) for state, value in self.assignments],
            factors=[new[factor] for factor in self.factors],
            delay=None if self.delay is None else new[self.delay],
            priority=None if self.priority is None else new[self.priority],
        )


class ReportedSpecies(NamedTuple):
    name: str
    state: int | None
    concentration: Node
    amount: Node


@dataclass(frozen=True, eq=False, kw_only=True)
class NetworkModel:
    """Networks that differ only in numbers share one, so what follows from it may be cached."""

    graph: Graph
    time: Node
    x: Node
    z: Node
    states: Sequence[StateVariable]
    parameters: Mapping[str, Node]
    """Inputs of the graph. A number typed as a `k` or a `rate` is one, named by its key."""
    fluxes: Sequence[Flux]
    events: Sequence[Event]
    species: Sequence[ReportedSpecies]
    values: Mapping[str, Node]
    named: Mapping[str, Node]
    """Every expression by its key within the block, each after those that it uses."""
    transport: Mapping[str, Node] = field(default_factory=dict)
    """By key, the expressions of diffusion, drift, taxis and boundaries."""
    storage: Mapping[int, "Storage"] = field(default_factory=dict)
    """By state. Such a state is θRC."""

    @functools.cached_property
    def has_delays(self) -> bool:
        return any(event.delay is not None for event in self.events)


class Storage(NamedTuple):
    porosity: Node
    capacity: Node
    """Porosity × retardation."""
