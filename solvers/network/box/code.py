"""The routines of a model in a box, which all networks with that model share."""

from collections.abc import Sequence
from weakref import WeakKeyDictionary

import numpy as np

from wardian.solvers.compiler.arrays import Floats
from wardian.solvers.network.box.equations import BoxProblem
from wardian.solvers.network.box.forcing import Forced, Forcing, ForcingCode
from wardian.solvers.network.box.stepping import UNKNOWN, Conditions
from wardian.solvers.numerics.expressions.derivatives import jacobian
from wardian.solvers.numerics.expressions.graph import Node
from wardian.solvers.numerics.expressions.program import evaluate
from wardian.solvers.numerics.integration.stepper import END, Stepper
from wardian.solvers.numerics.integration.system import System, new_system
from wardian.solvers.system.conditions import (
    Branches,
    Frozen,
    gaps_of,
    turning_points,
    with_crossings,
    with_pulses_shown,
)
from wardian.solvers.system.events import EventCode, Timetable, conditions_of
from wardian.solvers.system.frames import SharedFrame, slots_of
from wardian.solvers.system.model import NetworkModel
from wardian.solvers.system.scales import can_regrow, shares_of_the_peak
from wardian.solvers.system.sliding import (
    ABOVE,
    BELOW,
    ON,
    Sliding,
    Threshold,
    mode_of,
    thresholds_in,
)
from wardian.solvers.system.switches import Switches


class BoxCode:
    def __init__(self, model: NetworkModel, forced: Forced) -> None:
        graph, slots, self._forcing = model.graph, slots_of(model), ForcingCode(model, forced)
        self.regrows = np.array(can_regrow(model), bool)
        self.shares = shares_of_the_peak(self.regrows)
        self.timetable = Timetable(model, self._forcing.steady)
        model, timed = self._forcing.model, {*self.timetable.events}
        states = [state.node for state in model.states]
        terms = [(s, f, c) for f, flux in enumerate(model.fluxes) for s, c in flux.terms]
        moving = sorted({state for state, _, _ in terms})
        unknowns = [states[state] for state in moving]
        rates = [flux.rate for flux in model.fluxes]
        self.event_conditions = with_crossings(model, unknowns, conditions_of(model))
        conditions = [node for n, node in enumerate(self.event_conditions) if n not in timed]
        frozen = Frozen(graph, model.time, unknowns, [*rates, *conditions])

        self.follows_time = not frozen.timed.isdisjoint(rates)
        rates = actual = [frozen.of[rate] for rate in rates]
        thresholds = thresholds_in(model, rates, moving)
        rates, sides, jumps = _with_sliding(model, rates, thresholds)
        branches = Branches(graph, unknowns, rates)
        turns = turning_points(model, unknowns, [*actual, *(frozen.of[c] for c in conditions)])
        branching = sides | branches.conditions | {graph.input(f"<turn {n}>"): n for n in turns}
        live = {
            side: graph.where(branches.live, mode_of(model, threshold), side)
            for side, threshold in zip(sides, thresholds, strict=True)
        }
        rates = graph.substituted(branches.nodes, live) if live else branches.nodes

        def has_changed(condition: Node) -> Node:
            mode = graph.input(f"<flank {condition}>")
            [branching[mode]] = graph.substituted([condition], branches.conditions)
            return graph.where(branches.live, graph.zero, graph.apply("ne", condition, mode))

        rates = with_pulses_shown(model, unknowns, rates, has_changed)

        more = [*frozen.switches, *branching, branches.live]
        layout = SharedFrame(slots, [*more, *self._forcing.inputs])
        self.model, self.slots, self.inputs = model, slots, layout.inputs
        self.states, self.parameters = slots.states, slots.parameters
        self._live = len(slots.of_node) + len(more) - 1
        self._modes = slice(len(slots.of_node), len(slots.of_node) + len(frozen.switches))
        self._branch_modes = slice(self._modes.stop, self._live)
        self._pieces = slice(self._live + 1, layout.size)
        self._signed = np.array([model.states[state].signed for state in moving], np.int64)
        self.moving = np.array(moving, np.int64)

        rates, unknown_of = list(rates), {s: u for u, s in enumerate(moving)}
        self._terms = [(unknown_of[state], flux, 0.0) for state, flux, _ in terms]
        coefficients = [coefficient for _, _, coefficient in terms]
        if self.follows_time:
            self._terms.append((len(unknowns), len(rates), 0.0))
            coefficients.append(graph.one)
            unknowns.append(model.time)
            rates.append(graph.one)
        entries = jacobian(graph, rates, unknowns)
        self.unknowns, self._flows = unknowns, (rates, coefficients)
        self._sizes = len(unknowns), len(rates)
        self._jacobian_places = [(flux, unknown) for flux, unknown, _ in entries]

        self._rates = layout.place(rates, often=True)
        self._jacobian = layout.place([entry for _, _, entry in entries])
        self._coefficients = layout.place(coefficients)
        self._switches = layout.place(list(frozen.switches.values()))
        self._keep_modes = layout.place([frozen.keep_modes(slots.until)])
        watched = frozen.watched(conditions)
        self._watched = layout.place(watched)
        self._branches = layout.place(list(branching.values()), often=bool(branching))
        compared = [*watched, *branching.values(), *(c for t in thresholds for c in t.comparisons)]
        self._gaps = layout.place(gaps_of(graph, compared))
        self._levels = layout.place([threshold.level for threshold in thresholds])
        self._jumps = layout.place(jumps)
        self._sliders = np.array([threshold.state for threshold in thresholds], np.int64)
        self.events = EventCode(model, layout, self.event_conditions, timed=timed)
        self.frame_size = layout.size

    def changes(self, by_term: bool) -> list[tuple[int, Node]]:
        """Unknowns with their rates of change, or with each term of those. It adds to the graph."""
        graph, (rates, coefficients) = self.model.graph, self._flows
        parts: list[list[Node]] = [[] for _ in self.unknowns]
        for (unknown, flux, _), coefficient in zip(self._terms, coefficients, strict=True):
            parts[unknown].append(graph.mul(coefficient, rates[flux]))
        if by_term:
            return [(unknown, term) for unknown, terms in enumerate(parts) for term in terms]
        return list(enumerate(map(graph.total, parts)))

    def jumps(self, frame: Floats) -> Floats:
        """For each state, how far its slope jumps at a level, with the states in the frame."""
        found, (routine, jumps) = np.zeros(len(self.regrows)), self._jumps.within(frame)
        if len(jumps):
            evaluate(routine, frame)
            found[self._sliders] = np.nan_to_num(jumps, posinf=0.0)
        return found

    def problem(self, frame: Floats, stepper: Stepper) -> BoxProblem:
        count = len(self.moving)
        return BoxProblem(
            frame=frame,
            states=frame[self.states],
            moving=self.moving,
            follows_time=self.follows_time,
            rates=self._rates.within(frame),
            jacobian=self._jacobian.within(frame),
            live=frame[self._live : self._live + 1],
            signed=self._signed,
            starts=stepper.path[END],
            slack=np.zeros(count),
            is_held=np.zeros(count, np.int64),
            unknowns=np.zeros(count + self.follows_time),
            flows=np.zeros((2, count + self.follows_time)),
        )

    def system(self, is_explicit: bool) -> System:
        """Its terms wait for their coefficients."""
        return new_system(*self._sizes, self._terms, self._jacobian_places, is_explicit=is_explicit)

    def coefficients(self, frame: Floats) -> Floats:
        """As the frame's parameters give them."""
        routine, coefficients = self._coefficients.within(frame)
        evaluate(routine, frame)
        return coefficients

    def switches(self, frame: Floats) -> Switches:
        values, keep = self._switches.within(frame), self._keep_modes.within(frame)
        return Switches(values, keep, frame[self._modes])

    def conditions(self, frame: Floats) -> Conditions:
        watched, gaps = self._watched.within(frame), self._gaps.within(frame)
        return Conditions(
            watched=watched,
            as_last_seen=np.zeros(len(watched.results)),
            branches=self._branches.within(frame),
            modes=frame[self._branch_modes],
            sliders=self._sliders,
            levels=self._levels.within(frame),
            gaps=gaps,
            gaps_seen=np.zeros((3, len(gaps.results))),
        )

    def forcing(self, frame: Floats) -> Forcing:
        return self._forcing.within(frame[self._pieces])


def _with_sliding(
    model: NetworkModel, rates: Sequence[Node], thresholds: Sequence[Threshold]
) -> tuple[list[Node], dict[Node, Node], list[Node]]:
    """The rates by Filippov's rule; by each threshold's mode, the one to follow it; and its jump.

    A state that meets a level is on it for as long as both sides drive it there.
    """
    graph, sliding, following = model.graph, Sliding(model, {}), {}
    apply, on = graph.apply, graph.constant(ON)
    modes = [graph.input(f"<side {index}>") for index in range(len(thresholds))]
    rates = sliding.rates(rates, thresholds, modes)
    for mode, threshold in zip(modes, thresholds, strict=True):
        gain, side = graph.total(sliding.parts(rates, threshold.state)), mode_of(model, threshold)
        [below], [above] = (
            graph.substituted([gain], {mode: graph.constant(each)}) for each in (BELOW, ABOVE)
        )
        attracts = apply("and", apply("le", graph.zero, below), apply("lt", above, graph.zero))
        has_met = apply("and", apply("ne", mode, side), apply("ne", mode, graph.constant(UNKNOWN)))
        following[mode] = graph.where(apply("and", attracts, has_met), on, side)
    return rates, following, [sliding.jumps[mode] for mode in modes]


_shared: WeakKeyDictionary[NetworkModel, dict[Forced, BoxCode]] = WeakKeyDictionary()


def code_of(model: NetworkModel, forced: Forced) -> BoxCode:
    codes = _shared.setdefault(model, {})
    if forced not in codes:
        codes[forced] = BoxCode(model, forced)
    return codes[forced]
