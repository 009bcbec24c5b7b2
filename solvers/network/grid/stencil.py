"""One cell's Euler step of reaction and transport together, as a graph, and its stencil weights."""

import inspect
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from wardian.solvers.compiler.arrays import Floats
from wardian.solvers.network.grid.species_transport import SpeciesTransport
from wardian.solvers.numerics.expressions.graph import Graph, Node
from wardian.solvers.system.model import NetworkModel
from wardian.solvers.system.stencil import HIGH, LOW, Term, diffusive_flux, limited_flux_by
from wardian.solvers.transport import fluxes
from wardian.solvers.transport.boundaries import FLOW_THROUGH, Walls, X, Z
from wardian.solvers.transport.fluxes import BACKWARD, DRIFT, FORWARD, REACH, SPREAD
from wardian.solvers.transport.stability import stable_substeps
from wardian.solvers.transport.weights import FaceWeights

Key = tuple[str | int, ...]
Values = dict[Key, Floats | float]
"""What a stencil's inputs are given: numbers, or planes with the lines of `lines_of_rows`."""
TIME, STEP, INSIDE = ("time",), ("step",), ("inside",)


class Motion(NamedTuple):
    """How one state moves along one axis."""

    state: int
    axis: int
    drifts: bool
    is_even: bool
    """Whether one number serves every face. A closed wall is then a mirror."""


class Moves(NamedTuple):
    """The transport of a tick."""

    substeps: int
    motions: tuple[Motion, ...]
    weights: Values
    """By kind, state and axis, and by the cell's face too unless the motion is even."""
    rows_differ: bool
    """Whether they do so even far from the walls."""


def moves_at(
    tick: int, transport: SpeciesTransport, faces: Mapping[int, FaceWeights], duration: float
) -> Moves:
    """`faces` has the room for each moving state's weights."""
    motions, leaving, rows_differ = list[Motion](), 0.0, False
    for state, species in transport.moving.items():
        velocity, diffusion = species.velocity_at(tick), species.diffusion_at(tick)
        faces[state].set_rates((*velocity, *diffusion, 0.0))
        axes = []
        for axis in X, Z:
            walls, count = transport.walls.along(axis), transport.free.shape[1 - axis]
            drifts, is_shut = bool(np.any(velocity[axis])), {*walls} <= {"closed", "periodic"}
            if (drifts or np.any(diffusion[axis])) and not (is_shut and count == 1):
                varies = bool(np.ndim(velocity[axis]) or np.ndim(diffusion[axis]))
                is_uniform = faces[state].free is None and not varies
                is_even = is_uniform and is_shut and not (drifts and "closed" in walls)
                motions.append(Motion(state, axis, drifts, is_even))
                axes.append(axis)
                rows_differ |= not is_uniform
        leaving = max(leaving, faces[state].unsplit_leaving_rate(axes))
    substeps, weights = int(stable_substeps(leaving * duration)), Values()
    for each in faces.values():
        each.fill(duration / substeps, is_split=False)
    for state, axis, _, is_even in motions:
        for index, (low, high) in enumerate(zip(*faces[state].of_cells(axis), strict=True)):
            key = "weight", index, state, axis
            weights |= (
                {key: float(high[0, 0])} if is_even else {(*key, LOW): low, (*key, HIGH): high}
            )
    return Moves(substeps, tuple(motions), weights, rows_differ)


_upwind_flux: Callable[..., Term] = inspect.unwrap(fluxes.upwind_flux)
_limited_flux: Callable[..., Term] = limited_flux_by(fluxes.central_half_slope)


class StencilForm(NamedTuple):
    """All that decides the code, beside the model."""

    fields: tuple[Node, ...]
    """The model's inputs that vary in space."""
    motions: tuple[Motion, ...]
    walls: Walls
    is_limited: bool
    has_tail: bool
    """Whether a row's last vector reaches past its last cell."""

    @property
    def radius(self) -> int:
        """How many rows a step lags behind the one before it."""
        is_wide = self.is_limited and any(m.drifts and m.axis == Z for m in self.motions)
        return bool(self.motions) + is_wide


class Stencil:
    """Its inputs are cells nearby, numbers, and planes, which have a value for each cell."""

    def __init__(self, model: NetworkModel, form: StencilForm) -> None:
        self.graph, self._form = Graph(), form
        self.cells: dict[Node, tuple[int, int, int]] = {}
        """The state, and the distance along z and x."""
        self.numbers: dict[Key, Node] = {}
        self.planes: dict[Key, Node] = {}
        self.fused: dict[Node, tuple[Node, Node, Node]] = {}
        """Inputs that stand for a·b + c with one rounding, each after those that it uses."""
        self._leaks: dict[tuple[str, int], Node] = {}
        graph, copies = self.graph, self._copy_of(model)
        self._number(TIME)
        changes: list[list[Node]] = [[] for _ in model.states]
        for flux in model.fluxes:
            for state, coefficient in flux.terms:
                changes[state].append(graph.mul(copies[coefficient], copies[flux.rate]))
        self.new = [
            self._inside(self._stepped(state, terms)) for state, terms in enumerate(changes)
        ]
        self.leaks = tuple(self._leaks)
        """The flow and the state of each sum that follows the rates."""
        rates = [self._inside(copies[flux.rate]) for flux in model.fluxes]
        self.sums = [*rates, *self._leaks.values()]

    def _copy_of(self, model: NetworkModel) -> Mapping[Node, Node]:
        """The model's graph is shared, so nothing is added to it."""
        old, graph = model.graph, self.graph
        copies = {state.node: self._cell(index) for index, state in enumerate(model.states)}
        wanted = [flux.rate for flux in model.fluxes]
        wanted += [coefficient for flux in model.fluxes for _, coefficient in flux.terms]
        for node in old.needed_for(wanted):
            if (value := old.value_of(node)) is not None:
                copies[node] = graph.constant(value)
            elif operands := old.operands_of(node):
                copies[node] = graph.apply(old.operation_of(node), *(copies[o] for o in operands))
            elif node in self._form.fields:
                copies[node] = self._plane(("input", node))
            elif node not in copies:
                copies[node] = self._number(TIME if node == model.time else ("input", node))
        return copies

    def _stepped(self, state: int, changes: list[Node]) -> Node:
        """C + δ·R + what the faces bring."""
        graph, new = self.graph, self._cell(state)
        if changes:
            new = self._multiply_add(self._number(STEP), graph.total(changes), new)
        motions = [motion for motion in self._form.motions if motion.state == state]
        if len(motions) == 2 and all(m.is_even and not m.drifts for m in motions):
            # Cells are square, so both axes have one weight.
            pairs = [graph.add(self._near(m, -1), self._near(m, 1)) for m in motions]
            excess = self._multiply_add(graph.constant(-4.0), self._cell(state), graph.total(pairs))
            return self._multiply_add(self._weight(SPREAD, motions[0], LOW), excess, new)
        return graph.add(new, graph.total([self._gain(motion) for motion in motions]))

    def _multiply_add(self, a: Node, b: Node, c: Node) -> Node:
        node = self.graph.input(f"fused {a} {b} {c}")
        self.fused[node] = a, b, c
        return node

    def _gain(self, motion: Motion) -> Node:
        graph, passed = self.graph, (self._flux(motion, LOW), self._flux(motion, HIGH))
        for side, wall in enumerate(self._form.walls.along(motion.axis)):
            if wall in FLOW_THROUGH:
                at_wall = self._plane(("wall", motion.axis, side))
                crossing, key = graph.where(at_wall, passed[side], graph.zero), FLOW_THROUGH[wall]
                book = graph.add if side == LOW else graph.sub
                so_far = self._leaks.get((key, motion.state), graph.zero)
                self._leaks[key, motion.state] = book(so_far, crossing)
        return graph.sub(*passed)

    def _flux(self, motion: Motion, side: int) -> Node:
        """Both cells beside a face work out the same bits for it, so nothing is lost there."""
        graph = self.graph

        def cell(distance: int) -> Term:
            return Term(graph, self._near(motion, side + distance))

        def weight(index: int) -> Term:
            return Term(graph, self._weight(index, motion, side))

        before, after = cell(-1), cell(0)
        if motion.drifts and not self._form.is_limited:
            return _upwind_flux(weight(FORWARD), weight(BACKWARD), before, after).node
        flux = diffusive_flux(weight(SPREAD), before, after)
        if motion.drifts:
            drift, zero = weight(DRIFT), Term(graph, graph.zero)
            upwind = tuple(zero.if_below(drift, cell(n - 1), cell(n)) for n in (-1, 0, 1))
            flux += _limited_flux(drift, weight(REACH), upwind, zero)
        return flux.node

    def _inside(self, node: Node) -> Node:
        if not self._form.has_tail:
            return node
        return self.graph.where(self._plane(INSIDE), node, self.graph.zero)

    def _weight(self, index: int, motion: Motion, side: int) -> Node:
        key = "weight", index, motion.state, motion.axis
        return self._number(key) if motion.is_even else self._plane((*key, side))

    def _near(self, motion: Motion, distance: int) -> Node:
        return self._cell(motion.state, *((0, distance) if motion.axis == X else (distance, 0)))

    def _cell(self, state: int, along_z: int = 0, along_x: int = 0) -> Node:
        node = self.graph.input(f"cell {state} {along_z} {along_x}")
        self.cells[node] = state, along_z, along_x
        return node

    def _number(self, key: Key) -> Node:
        return self.numbers.setdefault(key, self.graph.input(f"number {key}"))

    def _plane(self, key: Key) -> Node:
        return self.planes.setdefault(key, self.graph.input(f"plane {key}"))
