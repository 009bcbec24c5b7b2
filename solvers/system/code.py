"""A system's terms as routines: over all cells for its steps, and in one cell for its conditions.

Within a step the rates are smooth. Each comparison in them is read as a *mode*, which is changed
only between steps: for all cells at once if the time alone decides it, and else cell by cell.
"""

import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from wardian.solvers.compiler.arrays import LANES, Array, Floats
from wardian.solvers.numerics.expressions.costs import costly_parts
from wardian.solvers.numerics.expressions.derivatives import jacobian
from wardian.solvers.numerics.expressions.graph import Node
from wardian.solvers.system import cell_loop as loops
from wardian.solvers.system.cell_loop import CellLoop, Layout, cell_loop
from wardian.solvers.system.conditions import (
    Frozen,
    gaps_of,
    may_pulse_in_place,
    turning_points,
    with_crossings,
    with_pulses_shown,
)
from wardian.solvers.system.events import EventCode, conditions_of
from wardian.solvers.system.frames import Evaluator, SharedFrame, slots_of
from wardian.solvers.system.model import NetworkModel
from wardian.solvers.system.neighbours import Neighbour, Neighbours
from wardian.solvers.system.quadrature import rule_for
from wardian.solvers.system.sliding import Sliding, mode_of, thresholds_in
from wardian.solvers.system.stencil import Stencil
from wardian.solvers.system.terms import Forcing, Terms

PATCH = 64
"""Cells that exchange nothing are integrated so many at a time, each lot by its own steps."""
_JUMPS, _KINKS = ("lt", "le", "floor", "ceil"), ("abs", "min", "max")
_PARTIAL = ("sqrt", "log", "pow", "gamma")
"""Operations that a branch may take out of their domain once it should have ended."""
_ALIASING = 256
"""Rows that lie a multiple of this apart compete for the same lines of the cache."""


class Entry(NamedTuple):
    """One diagonal of the Jacobian. Column None is the time.

    Rows past the states are tallies and then integrands, and columns past them are integrals.
    """

    row: int
    column: int | None
    neighbour: Neighbour | None
    plane: int


def _rooted(terms: Terms) -> list[Node]:
    """The unsigned states of which a rate takes a power that may lie between 0 and 1."""
    graph, found = terms.graph, set()
    for node in graph.needed_for(flux.rate for flux in terms.fluxes):
        operation, operands = graph.operation_of(node), graph.operands_of(node)
        if operation == "sqrt" or (
            operation == "pow" and 0 < (terms.value_at_start(operands[1]) or 0) < 1
        ):
            found.add(operands[0])
    return [
        node
        for node, each in zip(terms.nodes, terms.fields, strict=True)
        if node in found and not each.signed
    ]


def _runs(cells: Array) -> list[list[int]]:
    """Where each run of vectors that hold any of these cells begins and ends."""
    vectors = np.logical_or.reduceat(cells, np.arange(0, len(cells), LANES))
    edges = np.flatnonzero(np.diff(vectors, prepend=False, append=False))
    return list((LANES * edges).reshape(-1, 2).tolist())


class SystemCode:
    def __init__(self, terms: Terms) -> None:
        graph = self._graph = terms.graph
        self.cells = cells = terms.shape[0] * terms.shape[1]
        self.is_one_patch = bool(terms.motions or terms.limits or terms.integrals) or cells <= PATCH
        self.width = -(-cells // LANES) * LANES if self.is_one_patch else PATCH
        self.stride = self.width + LANES * (self.width % _ALIASING == 0)
        near = self.neighbours = Neighbours(terms)
        # The Jacobian needs each rate as one formula.
        stencil, staged = Stencil(terms, near), Stencil(terms, near, may_stage=True)
        self._inside = graph.one
        if cells % self.width:
            self._inside = terms.input(Forcing.as_it_stands(lambda: np.ones(terms.shape)))
        carried = {state: graph.input(f"<carried {state}>") for state in stencil.gains}
        self._roundings = {node: graph.input(f"<rounding {node}>") for node in _rooted(terms)}
        model = self.model = terms.model([*carried.values(), *self._roundings.values()])
        self.fields = terms.planes()
        """The inputs that have a plane each."""
        moving = {*stencil.gains, *(state for flux in model.fluxes for state, _ in flux.terms)}
        integrals = self._integrals = [each.node for each in terms.integrals]
        moved = [*(terms.nodes[state] for state in sorted(moving)), *integrals]

        conditions = with_crossings(model, moved, conditions_of(model))
        written = [flux.rate for flux in model.fluxes]
        integrands = [each.integrand for each in terms.integrals]
        formulas = [*integrands, *(n for m in terms.motions.values() for n in m.formulas(graph))]
        self.frozen = frozen = Frozen(
            graph, model.time, [*terms.nodes, *self.fields], [*written, *conditions, *formulas]
        )
        actual = [frozen.of[rate] for rate in written]
        # Of the conditions in transport and in integrands, only those on the time have modes.
        timed = {node: mode for node, mode in frozen.of.items() if mode in frozen.switches}
        self._integrands = self._with_real_roots(graph.substituted(integrands, timed))
        self.thresholds = thresholds_in(model, actual, moving, integrals)
        self._modes: dict[Node, Node] = {}
        """By its actual value, the input that stands for each of a cell's switches."""
        sides = [self._mode(mode_of(model, threshold)) for threshold in self.thresholds]
        sliding = Sliding(model, carried)
        rates = self._with_modes(actual, {model.time, *moved})
        self.first_flank = len(self._modes)
        rates = with_pulses_shown(model, moved, rates, self._has_changed)
        rates = sliding.rates(rates, self.thresholds, sides)
        rates = self._with_real_roots(list(map(self._or_else, rates, actual)))
        changes = [
            sliding.held(
                sliding.parts(rates, state),
                [side for side, t in zip(sides, self.thresholds, strict=True) if t.state == state],
            )
            for state in range(len(model.states))
        ]
        triggers = [frozen.of[condition] for condition in conditions]
        turns = turning_points(model, moved, [*actual, *triggers])
        watched = [*self._modes, *turns, *frozen.watched(conditions), *triggers]
        self.modes, self.watches = len(self._modes), len(watched)
        jumping = {*graph.needed_for(actual)} & {*list(self._modes)[: self.first_flank]}
        gaps = gaps_of(graph, [*sorted(jumping), *frozen.watched(conditions)])
        gaps = [gap for gap in gaps if not graph.inputs_of(gap).isdisjoint(moved)]
        self.gap_count = len(gaps)
        assigned = (value for event in model.events for _, value in event.assignments)
        self.watches_integrals = bool({*integrals} & {*graph.needed_for([*watched, *assigned])})

        self.tallies = [*terms.tallies]
        self.terms = [
            (state, index, graph.value_of(factor))
            for index, flux in enumerate(model.fluxes)
            for state, factor in flux.terms
        ]
        """Each state, a tally that changes its sum over cells, and by how much."""
        for flow in stencil.wall_flows:
            motion = terms.motions[flow.state]
            self.terms.append((flow.state, len(self.tallies), 1.0))
            self.tallies.append(motion.books[flow.name])
        self.jump_tallies = {t.state: len(self.tallies) + n for n, t in enumerate(self.thresholds)}
        """By state, the tally of the jump in its slope at a level."""
        self.tallies += [() for _ in sides]
        jumps = self._with_real_roots(
            [self._or_else(sliding.jumps[side], graph.zero, True) for side in sides]
        )

        def outputs(of: Stencil) -> list[Node]:
            summed = [*rates, *(flow.rate for flow in of.wall_flows), *jumps]
            whole = {carried[state]: gain for state, gain in of.gains.items()}
            return graph.substituted(graph.substituted([*changes, *summed], whole), timed)

        self._outputs, quick = outputs(stencil), outputs(staged)
        stages = graph.substituted([*near.stages], timed)

        slots = self.slots = slots_of(model)
        layout = SharedFrame(slots, [*frozen.switches, *self._modes.values()])
        self.time_modes = slice(len(slots.of_node), len(slots.of_node) + len(frozen.switches))
        self.cell_modes = slice(self.time_modes.stop, layout.size)
        self.switch_values = layout.place(list(frozen.switches.values()))
        self.keep_modes = layout.place([frozen.keep_modes(slots.until)])
        has_watches = bool(watched)
        self.cell_rates = layout.place(rates if has_watches else [], often=has_watches)
        self.cell_watch = layout.place(watched, often=has_watches)
        self.cell_gaps = layout.place(gaps)
        self.levels = layout.place(
            [n for t in self.thresholds for n in (sliding.attracts(actual, t), t.level)]
        )
        self.events = EventCode(model, layout, conditions)
        self.carried = {
            t.state: slots.of_node[carried[t.state]] for t in self.thresholds if t.state in carried
        }
        """By state, the slot for what transport adds to it, where a threshold needs that."""

        self.frame_size = layout.size
        self._constants: list[float] = []
        self._loops: list[CellLoop] = []
        self._layout = self._laid_out(terms)
        self._set_steady_parts_aside(terms, [*quick, *stages, *self._integrands])
        self.stages = [
            (code, self.fields.index(plane), first, end)
            for code, (plane, needed) in zip(
                [self._loop([node]) for node in stages], near.stages.values(), strict=True
            )
            for first, end in _runs(needed.ravel())
        ]
        """As the workspace's `STAGE`."""
        self.integrals = [
            (weight, self._loop([integrand]), self.fields.index(node), cells, run, is_cumulative)
            for (node, _, is_cumulative), integrand in zip(
                terms.integrals, self._integrands, strict=True
            )
            for run, weight in [rule_for(terms.grid, is_cumulative)]
        ]
        """As the workspace's `INTEGRAL`."""
        count = len(model.states)
        self.rates = self._loop(quick[:count], quick[count:])
        self.watch = self._loop(watched) if watched else 0
        self.gaps = self._loop(gaps) if gaps else 0
        gains = graph.substituted([staged.gains.get(n, graph.zero) for n in range(count)], timed)
        self.carry = self._loop(gains) if watched and staged.gains else 0
        places = {*terms.nodes, *self.fields} - {*moved}
        smooth = [*actual, *(frozen.of[node] for node in formulas)]
        pulses = may_pulse_in_place(graph, model.time, slots.until, moved, places, smooth)
        self.pulse = self._loop([], [pulses]) if pulses != graph.zero else 0
        self.rounding_slots = [
            slots.of_node.get(self._roundings.get(n, -1), -1) for n in terms.nodes
        ]
        """By state, where the frame has the size below which its roots are rounded off."""
        self.cost = len(graph.needed_for([*quick, *stages], self._layout.planes)) / count
        """The operations for one unknown's rate."""
        self.margin = LANES * -(-self.neighbours.farthest() // LANES)

    @property
    def local_model(self) -> NetworkModel:
        """With each integral's integrand in its place, for telling what feeds what."""
        rates = [flux.rate for flux in self.model.fluxes]
        for node, integrand in reversed([*zip(self._integrals, self._integrands, strict=True)]):
            rates = self._graph.substituted(rates, {node: integrand})
        fluxes = [f._replace(rate=r) for f, r in zip(self.model.fluxes, rates, strict=True)]
        return dataclasses.replace(self.model, fluxes=fluxes)

    def frame(self) -> Floats:
        """With the constants of the loops that have been made so far."""
        return np.concatenate((np.zeros(self.frame_size), self._constants, [0.0]))

    @functools.cached_property
    def jacobian(self) -> tuple[int, list[Entry]]:
        """The loop that fills its planes. It is made only for a system that turns out stiff."""
        graph, unknowns = self._graph, [*(s.node for s in self.model.states), *self._integrals]
        indices = {node: index for index, node in enumerate(unknowns)}
        columns: dict[Node, tuple[int | None, Neighbour | None]] = {
            node: (index, None) for node, index in indices.items()
        }
        near = self.neighbours.of_input.items()
        columns |= {node: (indices[each.of], each) for node, each in near if each.of in indices}
        columns[self.model.time] = None, None
        places, planes, entries = list(columns.values()), dict[Node, int](), []
        for row, column, slope in jacobian(graph, self._outputs + self._integrands, [*columns]):
            entries.append(Entry(row, *places[column], planes.setdefault(slope, len(planes))))
        return self._loop([self._or_else(slope, graph.zero, True) for slope in planes]), entries

    def are_seeded(self, unseeded: Sequence[bool]) -> Sequence[bool]:
        """For each state, whether anything makes it while all of `unseeded` are 0."""
        model, frame = self.model, np.linspace(1.0, 2.0, len(self.slots.of_node))
        frame[self.slots.states] *= np.logical_not(unseeded)
        rates = Evaluator(self.slots, [flux.rate for flux in model.fluxes]).at(frame)
        fed = {
            s for flux, rate in zip(model.fluxes, rates, strict=True) if rate for s, _ in flux.terms
        }
        return [state in fed for state in range(len(model.states))]

    def _mode(self, actual: Node) -> Node:
        return self._modes.setdefault(actual, self._graph.input(f"<cell mode {actual}>"))

    def _has_changed(self, condition: Node) -> Node:
        actuals = {mode: actual for actual, mode in self._modes.items()}
        [actual] = self._graph.substituted([condition], actuals)
        return self._graph.apply("ne", condition, self._mode(actual))

    def _with_modes(self, rates: Sequence[Node], changing: set[Node]) -> list[Node]:
        """A threshold's comparisons are left to `Sliding`, and an integral's kinks to the error."""
        graph, new, integrated = self._graph, dict[Node, Node](), {*self._integrals}
        left = {node for threshold in self.thresholds for node in threshold.comparisons}
        for node in graph.needed_for(rates):
            operation, written = graph.operation_of(node), graph.operands_of(node)
            operands = [new[operand] for operand in written]
            if not integrated.isdisjoint(written):
                integrated.add(node)
            if node in left or changing.isdisjoint(written):
                new[node] = node
            elif operation in _JUMPS:
                new[node] = self._mode(node)
            elif operation in _KINKS and node not in integrated:
                is_less = self._mode(graph.apply("lt", *(*written, graph.zero)[:2]))
                a, b = operands if len(operands) > 1 else (operands[0], graph.neg(operands[0]))
                new[node] = graph.where(is_less, *((a, b) if operation == "min" else (b, a)))
            else:
                new[node] = graph.apply(operation, *operands)
            if not changing.isdisjoint(written):
                changing.add(node)
        return [new[rate] for rate in rates]

    def _with_real_roots(self, rates: Sequence[Node]) -> list[Node]:
        """A stage may be slightly below 0 in a tail, where a root of it must still have a value."""
        graph = self._graph
        lifted = {
            s.node: graph.larger(s.node, graph.zero) for s in self.model.states if not s.signed
        }
        roots: dict[Node, Node] = {}
        for node in graph.needed_for(rates):
            if (operation := graph.operation_of(node)) in ("sqrt", "pow"):
                base, *power = graph.substituted(graph.operands_of(node), roots)
                is_whole = (
                    graph.apply("eq", *power, graph.apply("floor", *power)) if power else graph.zero
                )
                base = graph.where(is_whole, base, *graph.substituted([base], lifted))
                roots[node] = graph.apply(operation, base, *power)
                if (state := graph.operands_of(node)[0]) in self._roundings:
                    # Its slope has no bound at 0, so within the tolerance it is made a line.
                    size = graph.add(graph.apply("abs", state), self._roundings[state])
                    is_steep = graph.apply("lt", *power, graph.one) if power else graph.one
                    is_steep = graph.where(is_whole, graph.zero, is_steep)
                    root = graph.apply(operation, graph.where(is_steep, size, base), *power)
                    roots[node] = graph.where(
                        is_steep, graph.mul(root, graph.div(state, size)), root
                    )
        return graph.substituted(rates, roots)

    def poles(self, numbers: Floats) -> Floats:
        """For each state, how far below 0 a divisor first vanishes, as K + S does at −K."""
        graph, states = self._graph, [state.node for state in self.model.states]
        divisions = (
            n
            for n in graph.needed_for(f.rate for f in self.model.fluxes)
            if graph.operation_of(n) == "div"
        )
        divisors = [graph.operands_of(node)[1] for node in divisions]
        entries = jacobian(graph, divisors, states)
        distances = [graph.div(divisors[row], slope) for row, _, slope in entries]
        nearest = np.full(len(states), np.inf)
        for (_, state, _), distance in zip(
            entries, Evaluator(self.slots, distances).at(numbers), strict=True
        ):
            nearest[state] = min(nearest[state], distance) if distance > 0 else nearest[state]
        return nearest

    def _or_else(self, node: Node, otherwise: Node, is_slope: bool = False) -> Node:
        """Where the first is not finite, the second."""
        graph, risks = self._graph, (*_PARTIAL, "div") if is_slope else _PARTIAL
        if node == otherwise or not any(
            graph.operation_of(n) in risks for n in graph.needed_for([node])
        ):
            return node
        is_finite = graph.apply("lt", graph.apply("abs", node), graph.constant(math.inf))
        return graph.where(is_finite, node, otherwise)

    def _laid_out(self, terms: Terms) -> Layout:
        banks = {
            loops.POINT: terms.nodes,
            loops.FIELDS: self.fields,
            loops.MODES: self._modes.values(),
        }
        planes = {
            node: (bank, row * self.stride)
            for bank, nodes in banks.items()
            for row, node in enumerate(nodes)
        }
        for node, neighbour in self.neighbours.of_input.items():
            bank, start = planes[neighbour.of]
            planes[node] = bank, start + self.neighbours.offset(neighbour)
        modes = {
            node: slot for slot, node in enumerate(self.frozen.switches, self.time_modes.start)
        }
        return Layout(self._graph, self.slots.of_node | modes, planes, self.stride)

    def _set_steady_parts_aside(self, terms: Terms, nodes: Sequence[Node]) -> None:
        """What only the forcing changes, such as a profile of porosity, gets a plane of its own."""
        layout, neighbours = self._layout, self.neighbours
        given = {*self.fields} - {*self._integrals, *(s.plane for s in neighbours.stages.values())}
        given |= {node for node, near in neighbours.of_input.items() if near.of in given}
        parts = costly_parts(self._graph, nodes, given, terms.numbers())
        self.steady = self._loop(parts) if parts else 0
        self.field_rows = len(self.fields) + len(parts)
        rows = enumerate(parts, len(self.fields))
        own = {node: (loops.FIELDS, row * self.stride) for row, node in rows}
        self._layout = layout._replace(planes={**layout.planes, **own})

    def _loop(self, results: Sequence[Node], sums: Sequence[Node] = ()) -> int:
        graph = self._graph
        results, sums = (
            [graph.where(self._inside, n, graph.zero) for n in nodes] for nodes in (results, sums)
        )
        loop = cell_loop(self._layout, results, sums, self.frame_size + len(self._constants))
        self._constants += loop.constants
        self._loops.append(loop)
        return loop.code.address
