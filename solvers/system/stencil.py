"""The method of lines: what transport adds to a cell's rate of change, as nodes of the graph.

With the porosity θ, the flux through a face is θ(vC − D∇C). Both cells beside a face work out the
same bits for it, so nothing is lost there.
"""

import functools
import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from wardian.solvers.numerics.expressions.costs import costly_parts, is_costly
from wardian.solvers.numerics.expressions.derivatives import jacobian
from wardian.solvers.numerics.expressions.graph import Graph, Node
from wardian.solvers.system.neighbours import Neighbours
from wardian.solvers.system.terms import ByCell, Taxis, Terms
from wardian.solvers.transport import fluxes
from wardian.solvers.transport.boundaries import CONDUCTANCE, FLOW_THROUGH, OF_STATED_FLUX, X, Z

LOW, HIGH = range(2)
"""A cell's two faces along an axis."""
BEFORE, AFTER = -1, 0
"""A face's two cells."""


@dataclass(frozen=True)
class Term:
    """A node with arithmetic, to which the definitions of the fluxes can be applied."""

    graph: Graph
    node: Node

    def __add__(self, other: "Term") -> "Term":
        return Term(self.graph, self.graph.add(self.node, other.node))

    def __sub__(self, other: "Term") -> "Term":
        return Term(self.graph, self.graph.sub(self.node, other.node))

    def __mul__(self, other: "Term") -> "Term":
        return Term(self.graph, self.graph.mul(self.node, other.node))

    def __rmul__(self, number: float) -> "Term":
        return Term(self.graph, self.graph.constant(number)) * self

    def if_below(self, other: "Term", chosen: "Term", otherwise: "Term") -> "Term":
        is_below = self.graph.apply("lt", self.node, other.node)
        return Term(self.graph, self.graph.where(is_below, chosen.node, otherwise.node))


diffusive_flux: Callable[..., Term] = inspect.unwrap(fluxes.diffusive_flux)
limited_flux_by = functools.partial(
    fluxes.limited_flux_by, lambda a, b: a.if_below(b, a, b), lambda a, b: b.if_below(a, a, b)
)
_limited_flux: Callable[..., Term] = limited_flux_by(fluxes.third_order_half_slope)


class WallFlow(NamedTuple):
    state: int
    name: str
    """Of the flow that books it."""
    rate: Node
    """Inward, and 0 away from the wall."""


class Stencil:
    def __init__(self, terms: Terms, neighbours: Neighbours, may_stage: bool = False) -> None:
        """If it `may_stage`, a costly flux is worked out once for both cells, to the same bits."""
        graph = terms.graph
        self.wall_flows: list[WallFlow] = []
        self.gains: dict[int, Node] = {}
        """By state."""
        self.inward: dict[int, list[Node]] = {}
        """By state and side, what a cell at that wall gains through it."""
        for state, motion in terms.motions.items():
            faces = [Face(terms, neighbours, state, a, s) for a in (X, Z) for s in (LOW, HIGH)]
            passed = [
                flux
                for low, high in zip(faces[LOW::2], faces[HIGH::2], strict=True)
                for flux in (low.staged(high) if may_stage else (low.flux(), high.flux()))
            ]
            pairs = zip(passed[LOW::2], passed[HIGH::2], strict=True)
            self.gains[state] = graph.total(graph.sub(a, b) for a, b in pairs if a != b)
            self.inward[state] = [
                graph.zero if face.is_shut() else face.inward(flux)
                for face, flux in zip(faces, passed, strict=True)
            ]
            for face, wall, inward in zip(faces, motion.walls, self.inward[state], strict=True):
                if wall in FLOW_THROUGH:
                    rate = face.on_wall(inward, graph.zero)
                    self.wall_flows.append(WallFlow(state, FLOW_THROUGH[wall], rate))


class Face:
    """One of a cell's faces, for one state. Rates and fluxes are per cell: D/h² and v/h."""

    def __init__(
        self, terms: Terms, neighbours: Neighbours, state: int, axis: int, side: int
    ) -> None:
        self._terms, self._graph, self._neighbours = terms, terms.graph, neighbours
        self._state, self._axis, self._side = state, axis, side
        motion = self._motion = terms.motions[state]
        self._wall = motion.walls[2 * axis + side]
        self._beyond = motion.beyond[2 * axis : 2 * axis + 2] or 2 * [self._graph.zero]
        self._own = terms.concentration(state)
        self._porosity = self._graph.one if motion.porosity is None else motion.porosity
        self._free = self._graph.one if motion.free is None else neighbours.field(motion.free)
        self._species = list(map(terms.concentration, range(len(terms.nodes))))
        """With any planes that hold functions of them."""
        assert terms.grid is not None
        self._spacing = terms.grid.spacing

    def staged(self, high: "Face") -> tuple[Node, Node]:
        """The fluxes of this low face and of the high one, which is the next cell's low face."""
        graph, near, motion, terms = self._graph, self._neighbours, self._motion, self._terms
        fluxes = self.flux(), high.flux()
        if not is_costly(graph, fluxes[LOW], near.of_states()):
            return fluxes
        cells = np.ones(terms.shape, bool) if motion.free is None else motion.free
        if taxis := motion.taxis[self._axis]:
            parts = costly_parts(graph, [taxis.speed], self._species, terms.numbers())
            planes = {part: near.staged(part, cells) for part in parts}
            taxis = taxis._replace(speed=graph.substituted([taxis.speed], planes)[0])
            for face in self, high:
                face._motion = motion._replace(taxis=(taxis, taxis))
                face._species = [*face._species, *planes.values()]
        low, last = near.staged(self.flux(), cells), graph.zero
        if high._wall != "periodic" and not high.is_shut():
            places = np.indices(terms.shape)[1 - self._axis]
            last = near.staged(high.flux(), cells & (places == places.max()))
        return low, high.on_wall(last, high._shifted(low, AFTER))

    def flux(self) -> Node:
        """Along the axis."""
        graph, motion, axis = self._graph, self._motion, self._axis
        parts = [self._diffusive()] if motion.diffusion[axis] else []
        parts += [self._advective()] if motion.velocity[axis] else []
        parts += [self._tactic(taxis)] if (taxis := motion.taxis[axis]) else []
        flux = graph.total(parts)
        if self._wall in OF_STATED_FLUX:
            stated = self._per_cell(self._beyond[self._side])
            flux = self.on_wall(
                self.inward(stated if self._wall == "flux" else self._robin()), flux
            )
        if motion.free is None or flux == graph.zero:
            return flux
        free = (self._near(self._free, cell, 2 * [graph.one]) for cell in (BEFORE, AFTER))
        return graph.where(graph.apply("and", *free), flux, graph.zero)

    def inward(self, flux: Node) -> Node:
        return self._graph.neg(flux) if self._side == HIGH and flux != self._graph.zero else flux

    def on_wall(self, there: Node, elsewhere: Node) -> Node:
        if self._wall == "periodic" or there == elsewhere:
            return elsewhere
        is_wall = self._neighbours.is_beyond(self._axis, 2 * self._side - 1)
        return self._graph.where(is_wall, there, elsewhere)

    def is_shut(self) -> bool:
        """Whether nothing can pass the wall."""
        motion, axis = self._motion, self._axis
        if self._wall in ("periodic", *OF_STATED_FLUX) or self._is_exit():
            return False
        diffuses = motion.diffusion[axis] and CONDUCTANCE[self._wall]
        return self._wall == "closed" or not (motion.velocity[axis] or diffuses)

    def _diffusive(self) -> Node:
        graph, conductance = self._graph, CONDUCTANCE.get(self._wall, 0.0)
        terms = (self._spread(self._values_at_wall()), self._cell(BEFORE), self._cell(AFTER))
        flux = diffusive_flux(*(Term(graph, node) for node in terms)).node
        walled = graph.mul(graph.constant(conductance), flux) if conductance else graph.zero
        return self.on_wall(walled, flux)

    def _spread(self, at_wall: Mapping[Node, Node]) -> Node:
        """θD/h². The harmonic mean is exact for layers, but freezes a front that meets D = 0."""
        graph, given = self._graph, self._motion.diffusion[self._axis]
        if not isinstance(given, ByCell):
            rate = given[self._side] if given else graph.zero
        elif graph.inputs_of(given.node).isdisjoint(self._terms.nodes):
            rate = self._harmonic(graph.mul(self._porosity, given.node))
        else:
            walled = self._mean(given.node, self._at_wall(given.node, at_wall))
            inside = self._mean(*(self._shifted(given.node, cell) for cell in (BEFORE, AFTER)))
            rate = graph.mul(self._harmonic(self._porosity), self.on_wall(walled, inside))
        return graph.mul(rate, graph.constant(1 / (self._spacing * self._spacing)))

    def _advective(self) -> Node:
        graph, own = self._graph, self._graph.input("<own>")
        drift = self._drift(own)
        flux = self._riemann(drift, own) if own in graph.inputs_of(drift) else self._carried(drift)
        return self.on_wall(graph.zero, flux) if self._wall == "closed" else flux

    def _drift(self, own: Node) -> Node:
        """θv/h, where the state's own concentration is `own`."""
        graph, given = self._graph, self._motion.velocity[self._axis]
        if not isinstance(given, ByCell):
            return self._per_cell(given[self._side]) if given else graph.zero
        rate, held = graph.mul(self._porosity, given.node), {self._own: own}
        inside = self._mean(*(self._shifted(rate, cell, held) for cell in (BEFORE, AFTER)))
        walled = self._at_wall(rate, self._values_at_wall() | held)
        return self._per_cell(self.on_wall(walled, inside))

    def _carried(self, drift: Node, is_forward: Node | None = None) -> Node:
        """The drift times the concentration at the face, as the cells upwind give it."""
        graph, zero = self._graph, self._graph.zero
        forward = graph.apply("lt", zero, drift) if is_forward is None else is_forward

        def upwind(read: Callable[[int], Node], cell: int) -> Node:
            """As seen from a wind along the axis."""
            if graph.value_of(forward) is not None:
                return read(cell if graph.value_of(forward) else -1 - cell)
            return graph.where(forward, read(cell), read(-1 - cell))

        if not self._motion.is_limited:
            return graph.mul(drift, upwind(self._cell, BEFORE))
        cells = tuple(Term(graph, upwind(self._cell, cell)) for cell in (-2, BEFORE, AFTER))
        reach = graph.where(upwind(self._has_value, -2), drift, zero)
        reach = reach if self._wall == "open" else self.on_wall(zero, reach)
        return _limited_flux(Term(graph, drift), Term(graph, reach), cells, Term(graph, zero)).node

    def _riemann(self, drift: Node, own: Node) -> Node:
        """For a drift that follows what it carries, whose waves may run against it.

        The flux of Harten, Lax and van Leer (SIAM Rev. 25, 1983) gives shocks their true speed.
        """
        graph, zero, flux = self._graph, self._graph.zero, self._graph.mul(drift, own)
        wave = graph.total(slope for _, _, slope in jacobian(graph, [flux], [own]))
        before, after = (self._carried(graph.one, way) for way in (graph.one, zero))
        (ahead, *speeds), (behind, *others) = (
            graph.substituted([flux, drift, wave], {own: value}) for value in (before, after)
        )
        fastest = functools.reduce(graph.larger, [*speeds, *others], zero)
        slowest = functools.reduce(graph.smaller, [*speeds, *others], zero)
        jump = graph.mul(graph.mul(fastest, slowest), graph.sub(after, before))
        mixed = graph.add(graph.sub(graph.mul(fastest, ahead), graph.mul(slowest, behind)), jump)
        flux = self._quotient(mixed, graph.sub(fastest, slowest))
        if self._wall == "dirichlet":
            return flux
        leaving = graph.larger(ahead, zero) if self._side == HIGH else graph.smaller(behind, zero)
        return self.on_wall(leaving, flux)

    def _tactic(self, taxis: Taxis) -> Node:
        graph, zero = self._graph, self._graph.zero
        rise = self._rise(taxis.up)
        if self._is_exit():
            rise = self.on_wall(self._other(self._axis, 1 - self._side)._open_rise(taxis.up), rise)
        slope = zero
        if taxis.slope in graph.inputs_of(taxis.speed):
            slope = self._per_cell(self._steepness(taxis.up, rise))
        needed = set(graph.needed_for([taxis.speed])).intersection(self._species)

        def drift_from(donor: int) -> Node:
            held = {each: self._near(each, donor, 2 * [each]) for each in sorted(needed)}
            rate, held[taxis.slope] = graph.mul(self._porosity, taxis.speed), slope
            inside = self._mean(*(self._shifted(rate, cell, held) for cell in (BEFORE, AFTER)))
            if self._is_exit():
                inside = self.on_wall(graph.substituted([rate], held)[0], inside)
            return graph.mul(self._per_cell(self._per_cell(inside)), rise)

        forward, backward = drift_from(BEFORE), drift_from(AFTER)
        if forward == backward:
            flux = self._carried(forward)
        else:
            flux = graph.add(
                self._carried(graph.larger(forward, zero), graph.one),
                self._carried(graph.smaller(backward, zero), zero),
            )
        return flux if self._is_exit() else self.on_wall(zero, flux)

    def _rise(self, up: Node) -> Node:
        return self._graph.sub(self._shifted(up, AFTER), self._shifted(up, BEFORE))

    def _open_rise(self, up: Node) -> Node:
        return self._graph.where(self._joins_cells(), self._rise(up), self._graph.zero)

    def _steepness(self, up: Node, rise: Node) -> Node:
        """h·|∇up|. Across the axis it is the mean over the two cells' open faces."""
        graph, across = self._graph, 1 - self._axis
        if self._neighbours.count(across) == 1:
            return graph.apply("abs", rise)
        faces = [self._other(across, side) for side in (LOW, HIGH)]
        is_central = graph.apply("and", *(face._joins_cells() for face in faces))
        share = graph.where(is_central, graph.constant(0.5), graph.one)
        own = graph.mul(share, graph.total(face._open_rise(up) for face in faces))
        mean = self._mean(*(self._shifted(own, cell) for cell in (BEFORE, AFTER)))
        mean = self.on_wall(own, mean)
        return graph.apply("sqrt", graph.add(graph.mul(rise, rise), graph.mul(mean, mean)))

    def _robin(self) -> Node:
        """k(c − C_wall), where C_wall lets the same flux through the half cell behind it."""
        graph, zero, value = self._graph, self._graph.zero, self._beyond[self._side]
        exchange = self._per_cell(self._motion.exchange[2 * self._axis + self._side])
        drift = self.inward(self._drift(self._own))
        inflow, outflow = graph.larger(drift, zero), graph.larger(graph.neg(drift), zero)
        at_wall, flux = value, zero
        # A diffusivity that follows the concentration needs that at the wall, by one correction.
        for _ in range(2):
            spread = self._spread(self._values_at_wall() | {self._own: at_wall})
            conductance = graph.add(spread, spread)
            into, back = graph.add(conductance, inflow), graph.add(conductance, outflow)
            pull = graph.sub(graph.mul(into, value), graph.mul(back, self._own))
            gap = self._quotient(pull, graph.add(exchange, into))
            at_wall, flux = graph.sub(value, gap), graph.mul(exchange, gap)
        return flux

    def _cell(self, cell: int) -> Node:
        """Upwind of a face, a Dirichlet value counts as the line through it, a whole cell away."""
        graph, beyond = self._graph, list(self._beyond)
        for side, wall in enumerate(self._motion.walls.along(self._axis)):
            if wall == "dirichlet" and cell == (-2, 1)[side]:
                nearest = self._cell((BEFORE, AFTER)[side])
                beyond[side] = graph.sub(graph.add(beyond[side], beyond[side]), nearest)
        return self._near(self._own, cell, beyond)

    def _has_value(self, cell: int) -> Node:
        graph, walls = self._graph, self._motion.walls.along(self._axis)
        sides = [graph.constant(wall not in ("closed", *OF_STATED_FLUX)) for wall in walls]
        return self._near(self._free, cell, sides)

    def _joins_cells(self) -> Node:
        graph = self._graph
        cells = (self._near(self._free, cell, 2 * [graph.zero]) for cell in (BEFORE, AFTER))
        return graph.apply("and", *cells)

    def _is_exit(self) -> bool:
        taxis = self._motion.taxis[self._axis]
        return taxis is not None and taxis.exits[2 * self._axis + self._side]

    def _other(self, axis: int, side: int) -> "Face":
        return Face(self._terms, self._neighbours, self._state, axis, side)

    def _shifted(self, node: Node, cell: int, held: Mapping[Node, Node] = {}) -> Node:
        wraps = self._wall == "periodic"
        return self._neighbours.shifted(node, self._axis, self._side + cell, wraps, held)

    def _near(self, node: Node, cell: int, beyond: Sequence[Node]) -> Node:
        """With the values `beyond` the two walls."""
        distance = self._side + cell
        if not distance or self._wall == "periodic":
            return self._shifted(node, cell)
        if abs(distance) >= self._neighbours.count(self._axis):
            return beyond[distance > 0]
        is_beyond = self._neighbours.is_beyond(self._axis, distance)
        return self._graph.where(is_beyond, beyond[distance > 0], self._shifted(node, cell))

    def _values_at_wall(self) -> dict[Node, Node]:
        """By its node, each concentration on this side: a Dirichlet value, or else the cell's."""
        terms, side = self._terms, 2 * self._axis + self._side
        values = {node: node for node in map(terms.concentration, terms.capacities)}
        for state, motion in terms.motions.items():
            if motion.walls[side] == "dirichlet":
                values[terms.concentration(state)] = motion.beyond[side]
        return values

    def _at_wall(self, node: Node, values: Mapping[Node, Node]) -> Node:
        """A formula at the wall itself, or where it has no value there, at the cell's centre."""
        graph, there = self._graph, self._terms.at_wall(node, self._axis, self._side, values)
        [in_cell] = graph.substituted([node], values)
        is_finite = graph.apply("lt", graph.apply("abs", there), graph.constant(math.inf))
        return graph.where(is_finite, there, in_cell)

    def _harmonic(self, node: Node) -> Node:
        graph, (a, b) = self._graph, (self._shifted(node, cell) for cell in (BEFORE, AFTER))
        if a == b:
            return node
        return self.on_wall(node, graph.mul(a, self._quotient(b, self._mean(a, b))))

    def _mean(self, a: Node, b: Node) -> Node:
        graph = self._graph
        return a if a == b else graph.mul(graph.constant(0.5), graph.add(a, b))

    def _quotient(self, a: Node, b: Node) -> Node:
        """It is 0 where b is."""
        return self._graph.where(b, self._graph.div(a, b), self._graph.zero)

    def _per_cell(self, node: Node) -> Node:
        return self._graph.mul(node, self._graph.constant(1 / self._spacing))
