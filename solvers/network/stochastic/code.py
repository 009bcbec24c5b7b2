"""The routines of a stochastic model, which all networks with that model share."""

import functools
import math
from collections.abc import Sequence
from weakref import WeakKeyDictionary

import numpy as np

from wardian.solvers.compiler.arrays import LANES, Floats, padded_zeros
from wardian.solvers.network.box.forcing import Forced, ForcingCode
from wardian.solvers.network.stochastic.reacting import (
    CHANNEL,
    CLOCK,
    DRAWS_AT_ONCE,
    TERM,
    Channels,
    Run,
)
from wardian.solvers.numerics.expressions.graph import Graph, Node
from wardian.solvers.numerics.expressions.ranges import Range, ranges_of
from wardian.solvers.numerics.expressions.routines import Programs
from wardian.solvers.system.conditions import Frozen, with_crossings
from wardian.solvers.system.events import EventCode, Timetable, conditions_of
from wardian.solvers.system.frames import STATES, Evaluator, SharedFrame, slots_of
from wardian.solvers.system.model import NetworkModel
from wardian.solvers.system.switches import Switches
from wardian.solvers.values.tick_times import ratio_of

MOST_AT_ONCE = 112
"""Channels. Up to about here, to work out all is faster than to find those that have changed."""


class StochasticCode:
    def __init__(self, model: NetworkModel, forced: Forced) -> None:
        graph, slots = model.graph, slots_of(model)
        self._forcing, self._slots = ForcingCode(model, forced), slots
        self.timetable = Timetable(model, self._forcing.steady)
        model, timed_events = self._forcing.model, {*self.timetable.events}
        self.model = model
        self.channels = [
            (index, sign, rate)
            for index, flux in enumerate(model.fluxes)
            for sign, rate in zip((1, -1), flux.directions or [flux.rate], strict=False)
        ]
        """The flux of each, whether it goes forth (1) or back (−1), and its propensity."""
        conditions = with_crossings(model, [], conditions_of(model))
        watched = [node for index, node in enumerate(conditions) if index not in timed_events]
        frozen = Frozen(graph, model.time, [], watched)
        given = [graph.input(f"<{name}>") for name in ("span start", "span end")]
        layout = SharedFrame(slots, [*given, *frozen.switches, *self._forcing.inputs])
        self.inputs = layout.inputs
        self._given = slice(len(slots.of_node), len(slots.of_node) + len(given))
        self._modes = slice(self._given.stop, self._given.stop + len(frozen.switches))

        formulas = _with_bounds(graph, [rate for *_, rate in self.channels], model.time, *given)
        self._is_timed = [len(each) > 1 for each in formulas]
        self._is_few = is_few = len(formulas) <= MOST_AT_ONCE
        needed = [each if len(each) > 1 or not is_few else [] for each in formulas]
        self._each = Programs(graph, layout.inputs, needed, often=any(needed))
        sums = _all_at_once(graph, [each[0] for each in formulas]) if is_few else []
        self._all_at_once = layout.place(sums, often=is_few)
        self._switches = layout.place(list(frozen.switches.values()))
        self._keep_modes = layout.place([frozen.keep_modes(slots.until)])
        self._events = EventCode(model, layout, conditions, timed=timed_events)
        self._frame_size = layout.size

        reacting = {state for flux in model.fluxes for state, _ in flux.terms}
        nodes = {model.states[state].node: state for state in reacting}
        self._watched = {nodes[n] for n in graph.needed_for(watched) if n in nodes}
        self._switches_read_counts = not nodes.keys().isdisjoint(
            graph.needed_for(frozen.switches.values())
        )
        assigned = {state for event in model.events for state, _ in event.assignments}
        self._counted = np.array(sorted(reacting & assigned), np.int64)
        self._lay_out_terms()

    def _lay_out_terms(self) -> None:
        model, graph = self.model, self.model.graph
        rows, terms, changes = [], list[tuple[float, int, bool]](), list[Node]()
        for (index, sign, rate), is_timed in zip(self.channels, self._is_timed, strict=True):
            own = [(s, c if sign > 0 else graph.neg(c)) for s, c in model.fluxes[index].terms]
            terms += [(0.0, STATES + state, model.states[state].signed) for state, _ in own]
            changes += [change for _, change in own]
            is_watched = any(state in self._watched for state, _ in own)
            factors = _factors(graph, rate)
            may_empty = not all(_is_safe(graph, model.states[s].node, c, factors) for s, c in own)
            rows.append(
                (sign, is_timed, is_watched, may_empty, index, len(terms) - len(own), len(terms))
            )
        self._rows, self._terms = np.array(rows, CHANNEL), np.array(terms, TERM)
        self._changes = Evaluator(self._slots, changes)
        pairs = sorted((slot, n) for n, reads in enumerate(self._each.reads) for slot in reads)
        read, self._readers = np.array(pairs, np.int64).reshape(-1, 2).T.copy()
        self._reader_starts = read.searchsorted(np.arange(self._slots.states.stop + 1))

    def blank(self, tick_duration: float) -> Run:
        """Without parameters, changes or starting values."""
        frame, clock = padded_zeros(self._frame_size + LANES), np.zeros((), CLOCK)
        clock["disturbed"], clock["next_knot"], clock["span"] = 1, np.inf, 0.5
        states = len(self.model.states)
        leaves = 0 if self._is_few else 1 << (len(self.channels) - 1).bit_length()
        channels = Channels(
            rows=self._rows,
            terms=self._terms.copy(),
            changes=np.zeros((len(self._rows) * self._is_few, -(-states // LANES) * LANES)),
            given=frame[self._given],
            all_at_once=self._all_at_once.within(frame),
            each=self._each.routines(),
            tree=np.zeros(2 * leaves),
            reader_starts=self._reader_starts,
            readers=self._readers,
            timed=np.flatnonzero(self._is_timed),
        )
        numerator, denominator = ratio_of(tick_duration)
        return Run(
            clock=clock,
            frame=frame,
            states=frame[self._slots.states],
            extents=np.zeros(len(self.model.fluxes)),
            draws=np.zeros((2, DRAWS_AT_ONCE)),
            first_draw=np.full(1, -1),
            counted=self._counted,
            channels=channels,
            events=self._events.within(frame),
            switches=Switches(
                self._switches.within(frame), self._keep_modes.within(frame), frame[self._modes]
            ),
            switches_read_counts=self._switches_read_counts,
            forcing=self._forcing.within(frame[self._modes.stop : len(self.inputs)]),
            numerator=numerator,
            denominator=denominator,
        )

    def set_changes(self, channels: Channels, parameters: Floats) -> None:
        changes = channels.terms["change"] = self._changes.at(self._slots.frame(0, parameters))
        if self._is_few:
            rows = np.arange(len(self._rows)).repeat(
                self._rows["terms_end"] - self._rows["first_term"]
            )
            channels.changes[rows, channels.terms["slot"] - STATES] = changes

    def beyond_slots(self, frame: Floats) -> Floats:
        """The frame's inputs that are no part of the model."""
        return frame[self._given.start : len(self.inputs)]


def _factors(graph: Graph, node: Node) -> set[Node]:
    found = [node]
    for each in found:
        operands = graph.operands_of(each) if graph.operation_of(each) == "mul" else ()
        found += [operand for operand in operands if operand not in found]
    return {*found}


def _is_safe(graph: Graph, count: Node, change: Node, factors: set[Node]) -> bool:
    """Whether the change is a gain, or the loss of one whose count is a factor of the rate."""
    value = graph.value_of(change)
    return value is not None and (value >= 0 or (value == -1 and count in factors))


def _with_bounds(
    graph: Graph, rates: Sequence[Node], time: Node, start: Node, end: Node
) -> list[list[Node]]:
    """For each, `HIGH`, `LOW` and `ACTUAL` if it follows the time, and otherwise itself."""
    ranges, formulas = ranges_of(graph, rates, {time: Range(start, end)}), []
    for rate in rates:
        low, high = ranges[rate]
        formulas.append([rate] if low == high else [graph.larger(graph.zero, high), low, rate])
    return formulas


def _running_sums(graph: Graph, rates: Sequence[Node]) -> list[Node]:
    """By halves, for short chains. A rate of 0 still adds exactly nothing."""
    if len(rates) < 2:
        return [*rates] or [graph.zero]
    first = _running_sums(graph, rates[: len(rates) // 2])
    rest = _running_sums(graph, rates[len(rates) // 2 :])
    return first + [graph.add(first[-1], each) for each in rest]


def _all_at_once(graph: Graph, rates: Sequence[Node]) -> list[Node]:
    *sums, total = _running_sums(graph, rates)
    lowest = [*rates] or [graph.zero]
    while len(lowest) > 1:
        lowest = [
            functools.reduce(graph.smaller, lowest[n : n + 2]) for n in range(0, len(lowest), 2)
        ]
    return [total, *lowest, *sums, *[graph.constant(math.nan)] * (-len(sums) % 4)]


_shared: WeakKeyDictionary[NetworkModel, dict[Forced, StochasticCode]] = WeakKeyDictionary()


def code_of(model: NetworkModel, forced: Forced) -> StochasticCode:
    codes = _shared.setdefault(model, {})
    if forced not in codes:
        codes[forced] = StochasticCode(model, forced)
    return codes[forced]
