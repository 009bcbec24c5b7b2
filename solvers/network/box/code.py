"""The routines of a model in a box, which all networks with that model share."""

from weakref import WeakKeyDictionary

import numpy as np

from wardian.solvers.compiler.arrays import Floats
from wardian.solvers.network.box.stepping import BoxProblem
from wardian.solvers.numerics.expressions.derivatives import jacobian
from wardian.solvers.numerics.expressions.program import evaluate
from wardian.solvers.numerics.integration.system import System, new_system
from wardian.solvers.system.conditions import Frozen, with_crossings
from wardian.solvers.system.events import EventCode, conditions_of
from wardian.solvers.system.frames import Call, SharedFrame, slots_of
from wardian.solvers.system.model import NetworkModel
from wardian.solvers.system.switches import Switches


class BoxCode:
    def __init__(self, model: NetworkModel) -> None:
        graph = self._graph = model.graph
        states = [state.node for state in model.states]
        terms = [(s, f, c) for f, flux in enumerate(model.fluxes) for s, c in flux.terms]
        moving = sorted({state for state, _, _ in terms})
        unknowns = [states[state] for state in moving]
        rates = [flux.rate for flux in model.fluxes]
        conditions = with_crossings(graph, model.time, unknowns, conditions_of(model))
        frozen = Frozen(graph, model.time, unknowns, [*rates, *conditions])

        slots = slots_of(model)
        layout = SharedFrame(slots, list(frozen.switches))
        self.states, self.parameters = slots.states, slots.parameters
        self.modes = slice(len(slots.of_node), layout.size)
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
        entries = jacobian(graph, rates, unknowns)
        self._sizes = len(unknowns), len(rates)
        self._jacobian_places = [(flux, unknown) for flux, unknown, _ in entries]

        self._rates = layout.place(rates, often=True)
        self._jacobian = layout.place([entry for _, _, entry in entries])
        self._coefficients = layout.place(coefficients)
        self._switches = layout.place(list(frozen.switches.values()))
        self._keep_modes = layout.place([frozen.keep_modes(slots.until)])
        self._watched = layout.place(frozen.watched(conditions))
        self.events = EventCode(model, layout, conditions)
        self.frame_size = layout.size

    def problem(self, frame: Floats) -> BoxProblem:
        return BoxProblem(
            frame=frame,
            states=frame[self.states],
            moving=self.moving,
            follows_time=self.follows_time,
            rates=self._rates.within(frame),
            jacobian=self._jacobian.within(frame),
            unknowns=np.zeros(len(self.moving)),
        )

    def system(self) -> System:
        """Its terms wait for their coefficients."""
        return new_system(*self._sizes, self._terms, self._jacobian_places)

    def coefficients(self, frame: Floats) -> Floats:
        """As the frame's parameters give them."""
        routine, coefficients = self._coefficients.within(frame)
        evaluate(routine, frame)
        return coefficients

    def switches(self, frame: Floats) -> Switches:
        values, keep = self._switches.within(frame), self._keep_modes.within(frame)
        return Switches(values, keep, frame[self.modes])

    def watched(self, frame: Floats) -> Call:
        return self._watched.within(frame)


_shared: WeakKeyDictionary[NetworkModel, BoxCode] = WeakKeyDictionary()


def code_of(model: NetworkModel) -> BoxCode:
    if model not in _shared:
        _shared[model] = BoxCode(model)
    return _shared[model]
