"""The routines of a stochastic model, which all networks with that model share."""

import functools
import itertools
from collections.abc import Sequence
from weakref import WeakKeyDictionary

import numpy as np

from wardian.solvers.compiler.arrays import Floats
from wardian.solvers.network.box.forcing import Forced, ForcingCode
from wardian.solvers.network.stochastic.reacting import CHANNEL, CLOCK, TERM, Channels, Run
from wardian.solvers.numerics.expressions.graph import Graph, Node
from wardian.solvers.numerics.expressions.ranges import Range, ranges_of
from wardian.solvers.numerics.expressions.routines import Programs
from wardian.solvers.system.conditions import Frozen, with_crossings
from wardian.solvers.system.events import EventCode, Timetable, conditions_of
from wardian.solvers.system.frames import STATES, UNTIL, Evaluator, SharedFrame, slots_of
from wardian.solvers.system.model import NetworkModel
from wardian.solvers.system.switches import Switches
from wardian.solvers.values.tick_times import ratio_of

MOST_AT_ONCE = 48
"""Channels. Up to about here, to work out all is faster than to find those that have changed."""
_PADDED_TERMS = 3
"""A loop of the same length for nearly every channel spares the CPU a wrong guess."""
_BLOCK = 4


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
        given = [graph.input(f"<{name}>") for name in ("share", "span start", "span end")]
        layout = SharedFrame(slots, [*given, *frozen.switches, *self._forcing.inputs])
        self.inputs = layout.inputs
        self._given = slice(len(slots.of_node), len(slots.of_node) + len(given))
        self._modes = slice(self._given.stop, self._given.stop + len(frozen.switches))

        formulas = _with_bounds(graph, [rate for *_, rate in self.channels], model.time, *given[1:])
        self._is_timed = [len(each) > 1 for each in formulas]
        self._is_few = is_few = len(formulas) <= MOST_AT_ONCE
        needed = [each if len(each) > 1 or not is_few else [] for each in formulas]
        self._each = Programs(graph, layout.inputs, needed, often=any(needed))
        choice = _choice(graph, [each[0] for each in formulas], given[0]) if is_few else []
        self._all_at_once = layout.place(choice, often=is_few)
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
        widest = max((len(flux.terms) for flux in model.fluxes), default=0)
        rows, terms, changes = [], list[tuple[float, int, bool]](), list[Node]()
        for (index, sign, _), is_timed in zip(self.channels, self._is_timed, strict=True):
            own, first = model.fluxes[index].terms, len(terms)
            padding = max(min(widest, _PADDED_TERMS) * self._is_few - len(own), 0)
            terms += [(0.0, STATES + state, model.states[state].signed) for state, _ in own]
            terms += [(0.0, UNTIL, True)] * padding
            changes += [c if sign > 0 else graph.neg(c) for _, c in own] + [graph.zero] * padding
            is_watched = any(state in self._watched for state, _ in own)
            rows.append((sign, is_timed, is_watched, index, first, len(terms)))
        self._rows, self._terms = np.array(rows, CHANNEL), np.array(terms, TERM)
        self.changes = Evaluator(self._slots, changes)
        """Of the terms, which may follow the parameters."""
        pairs = sorted((slot, n) for n, reads in enumerate(self._each.reads) for slot in reads)
        read, self._readers = np.array(pairs, np.int64).reshape(-1, 2).T.copy()
        self._reader_starts = read.searchsorted(np.arange(self._slots.states.stop + 1))

    def blank(self, tick_duration: float) -> Run:
        """Without parameters, changes or starting values."""
        frame, clock = np.zeros(self._frame_size), np.zeros((), CLOCK)
        clock["disturbed"], clock["next_knot"], clock["span"] = 1, np.inf, 0.5
        leaves = 0 if self._is_few else 1 << (len(self.channels) - 1).bit_length()
        channels = Channels(
            rows=self._rows,
            terms=self._terms.copy(),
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

    def beyond_slots(self, frame: Floats) -> Floats:
        """The frame's inputs that are no part of the model."""
        return frame[self._given.start : len(self.inputs)]


def _with_bounds(
    graph: Graph, rates: Sequence[Node], time: Node, start: Node, end: Node
) -> list[list[Node]]:
    """For each, `HIGH`, `LOW` and `ACTUAL` if it follows the time, and otherwise itself."""
    ranges, formulas = ranges_of(graph, rates, {time: Range(start, end)}), []
    for rate in rates:
        low, high = ranges[rate]
        formulas.append([rate] if low == high else [graph.larger(graph.zero, high), low, rate])
    return formulas


def _choice(graph: Graph, rates: Sequence[Node], share: Node) -> list[Node]:
    """`TOTAL`, `CHOICE` and `LOWEST`, by short chains of operations and no branch."""
    if not rates:
        return [graph.zero] * 3
    sums: list[Node] = []
    for first in range(0, len(rates), _BLOCK):
        within = itertools.accumulate(rates[first : first + _BLOCK], graph.add)
        sums += [graph.add(sums[-1] if sums else graph.zero, each) for each in within]
    target = graph.mul(share, sums[-1])
    passed = [graph.apply("le", each, target) for each in sums[:-1]] or [graph.zero]
    while len(passed) > 1:
        passed = [graph.total(passed[at : at + 2]) for at in range(0, len(passed), 2)]
    return [sums[-1], passed[0], functools.reduce(graph.smaller, rates)]


_shared: WeakKeyDictionary[NetworkModel, dict[Forced, StochasticCode]] = WeakKeyDictionary()


def code_of(model: NetworkModel, forced: Forced) -> StochasticCode:
    codes = _shared.setdefault(model, {})
    if forced not in codes:
        codes[forced] = StochasticCode(model, forced)
    return codes[forced]
