"""The routines of a model in a box, which all networks with that model share."""

from collections.abc import Sequence
from weakref import WeakKeyDictionary

import numpy as np

from wardian.solvers.compiler.arrays import Floats
from wardian.solvers.network.box_conditions import Frozen
from wardian.solvers.network.box_equalities import with_crossings
from wardian.solvers.network.box_equations import Problem
from wardian.solvers.network.box_events import Events, Rules
from wardian.solvers.network.box_frame import STATES, Call
from wardian.solvers.network.box_switches import Switches
from wardian.solvers.network.model import Model
from wardian.solvers.numerics.expressions.derivatives import jacobian
from wardian.solvers.numerics.expressions.graph import Graph, Node
from wardian.solvers.numerics.expressions.program import Program, Routine, evaluate, routine_of
from wardian.solvers.numerics.integration.system import System, new_system

_WAITING_PER_EVENT = 4
_TRUTHS = frozenset({"lt", "le", "eq", "ne", "and", "or", "not"})
_Placed = tuple[Routine, slice]
"""A routine, and where in the frame it leaves its results."""


class Code:
    def __init__(self, model: Model) -> None:
        graph = self._graph = model.graph
        states = [state.node for state in model.states]
        terms = [(s, f, c) for f, flux in enumerate(model.fluxes) for s, c in flux.terms]
        moving = sorted({state for state, _, _ in terms})
        unknowns = [states[state] for state in moving]
        rates = [flux.rate for flux in model.fluxes]
        conditions = [_truth(graph, event.condition) for event in model.events]
        conditions = with_crossings(graph, model.time, unknowns, conditions)
        frozen = Frozen(graph, model.time, unknowns, [*rates, *conditions])

        until = graph.input("<until>")
        inputs = [model.time, until, *states, *model.parameters.values(), *frozen.switches]
        self._slots = {node: slot for slot, node in enumerate(inputs)}
        self.frame_size = len(inputs)
        self.states = slice(STATES, STATES + len(states))
        self.parameters = slice(self.states.stop, self.states.stop + len(model.parameters))
        self.modes = slice(self.parameters.stop, len(inputs))
        self.moving = np.array(moving, np.int64)
        self.follows_time = not frozen.timed.isdisjoint(rates)

        rates, unknown_of = [frozen.of[r] for r in rates], {s: u for u, s in enumerate(moving)}
        self._terms = [(unknown_of[state], flux, 0.0) for state, flux, _ in terms]
        coefficients = [coefficient for _, _, coefficient in terms]
        if self.follows_time:
            self._terms.append((len(unknowns), len(rates), 0.0))
            coefficients.append(graph.one)
            unknowns.append(model.time)
            rates.append(graph.one)
        slopes = jacobian(graph, rates, unknowns)
        self._sizes = len(unknowns), len(rates)
        self._slope_places = [(flux, unknown) for flux, unknown, _ in slopes]

        assigned = [value for event in model.events for _, value in event.assignments]
        for event in model.events:
            assigned += event.factors or [model.graph.one] * len(event.assignments)
        self._rates = self._placed(rates, often=True)
        self._slopes = self._placed([slope for _, _, slope in slopes])
        self._coefficients = self._placed(coefficients)
        self._switches = self._placed(list(frozen.switches.values()))
        self._keep_modes = self._placed([frozen.keep_modes(until)])
        self._conditions = self._placed(conditions)
        self._watched = self._placed(frozen.watched(conditions))
        self._assignments = self._placed(assigned)
        self._rules = _rules_of(model)

    def problem(self, frame: Floats) -> Problem:
        return Problem(
            frame=frame,
            states=frame[self.states],
            moving=self.moving,
            follows_time=self.follows_time,
            rates=_call(self._rates, frame),
            slopes=_call(self._slopes, frame),
            unknowns=np.zeros(len(self.moving)),
        )

    def system(self) -> System:
        """Its terms wait for their coefficients."""
        return new_system(*self._sizes, self._terms, self._slope_places)

    def coefficients(self, frame: Floats) -> Floats:
        """As the frame's parameters give them."""
        routine, coefficients = _call(self._coefficients, frame)
        evaluate(routine, frame)
        return coefficients

    def switches(self, frame: Floats) -> Switches:
        values, keep = _call(self._switches, frame), _call(self._keep_modes, frame)
        return Switches(values, keep, frame[self.modes])

    def watched(self, frame: Floats) -> Call:
        return _call(self._watched, frame)

    def events(self, model: Model, frame: Floats) -> Events:
        waiting = _WAITING_PER_EVENT * (len(model.events) + 1)
        widest = max((len(event.assignments) for event in model.events), default=0)
        return Events(
            rules=self._rules,
            conditions=_call(self._conditions, frame),
            assignments=_call(self._assignments, frame),
            were_true=np.array([event.true_at_start for event in model.events], np.float64),
            added=np.zeros((len(model.states), 2)),
            queue=np.zeros(waiting, np.int64),
            queued_values=np.zeros((waiting, widest)),
            latest=np.zeros(1, np.int64),
        )

    def _placed(self, nodes: Sequence[Node], often: bool = False) -> _Placed:
        first, self.frame_size = self.frame_size, self.frame_size + len(nodes)
        program = Program(self._graph, self._slots, list(enumerate(nodes, first)))
        routine = routine_of(program, translate=None if often else False)
        return routine, slice(first, self.frame_size)


_shared: WeakKeyDictionary[Model, Code] = WeakKeyDictionary()


def code_of(model: Model) -> Code:
    if model not in _shared:
        _shared[model] = Code(model)
    return _shared[model]


def _call(placed: _Placed, frame: Floats) -> Call:
    return Call(placed[0], frame[placed[1]])


def _truth(graph: Graph, node: Node) -> Node:
    return node if graph.operation_of(node) in _TRUTHS else graph.apply("ne", node, graph.zero)


def _rules_of(model: Model) -> Rules:
    events = model.events
    return Rules(
        starts=np.cumsum([0, *(len(event.assignments) for event in events)], dtype=np.int64),
        targets=np.array([s for event in events for s, _ in event.assignments], np.int64),
        persistent=np.array([event.persistent for event in events], np.int64),
        values_from_trigger_time=np.array([e.values_from_trigger_time for e in events], np.int64),
        is_fault=np.array([event.is_fault for event in events], np.int64),
    )
