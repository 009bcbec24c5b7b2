"""One cell's step of reaction and transport together, as a graph."""

from collections.abc import Mapping
from typing import NamedTuple

from wardian.solvers.network.grid.euler_shares import HIGH, LOW, Key, Motion, X, Z, walls_along
from wardian.solvers.network.model import Model
from wardian.solvers.numerics.expressions.graph import Graph, Node
from wardian.solvers.transport import Walls

TIME, STEP, INSIDE = ("time",), ("step",), ("inside",)
FLOW_OF = {"open": "escaped", "outflow": "escaped", "dirichlet": "entered"}


class Form(NamedTuple):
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

    def __init__(self, model: Model, form: Form) -> None:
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

    def _copy_of(self, model: Model) -> Mapping[Node, Node]:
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
            # Cells are square, so both axes have one share.
            pairs = [graph.add(self._near(m, -1), self._near(m, 1)) for m in motions]
            excess = self._multiply_add(graph.constant(-4.0), self._cell(state), graph.total(pairs))
            return self._multiply_add(self._share("spread", motions[0], LOW), excess, new)
        return graph.add(new, graph.total([self._gain(motion) for motion in motions]))

    def _multiply_add(self, a: Node, b: Node, c: Node) -> Node:
        node = self.graph.input(f"fused {a} {b} {c}")
        self.fused[node] = a, b, c
        return node

    def _gain(self, motion: Motion) -> Node:
        graph, fluxes = self.graph, (self._flux(motion, LOW), self._flux(motion, HIGH))
        for side, wall in enumerate(walls_along(self._form.walls, motion.axis)):
            if wall in FLOW_OF:
                at_wall = self._plane(("wall", motion.axis, side))
                crossing, key = graph.where(at_wall, fluxes[side], graph.zero), FLOW_OF[wall]
                book = graph.add if side == LOW else graph.sub
                so_far = self._leaks.get((key, motion.state), graph.zero)
                self._leaks[key, motion.state] = book(so_far, crossing)
        return graph.sub(*fluxes)

    def _flux(self, motion: Motion, side: int) -> Node:
        """Both cells beside a face work out the same bits for it, so nothing is lost there."""
        graph = self.graph
        before, after = self._near(motion, side - 1), self._near(motion, side)
        if not motion.drifts:
            return graph.mul(self._share("spread", motion, side), graph.sub(before, after))
        flux = graph.sub(
            graph.mul(self._share("forward", motion, side), before),
            graph.mul(self._share("backward", motion, side), after),
        )
        if not self._form.is_limited:
            return flux
        rise = graph.where(
            graph.apply("lt", graph.zero, self._share("drift", motion, side)),
            graph.sub(before, self._near(motion, side - 2)),
            graph.sub(self._near(motion, side + 1), after),
        )
        slope = self._half_slope(rise, graph.sub(after, before))
        return graph.add(flux, graph.mul(self._share("reach", motion, side), slope))

    def _half_slope(self, rise: Node, jump: Node) -> Node:
        """Of the monotonised central limiter."""
        graph = self.graph

        def smaller(a: Node, b: Node) -> Node:
            return graph.where(graph.apply("lt", a, b), a, b)

        def larger(a: Node, b: Node) -> Node:
            return graph.where(graph.apply("lt", b, a), a, b)

        least = smaller(larger(rise, jump), graph.zero)
        most = larger(smaller(rise, jump), graph.zero)
        central = graph.mul(graph.constant(0.25), graph.add(rise, jump))
        return smaller(larger(central, least), most)

    def _inside(self, node: Node) -> Node:
        if not self._form.has_tail:
            return node
        return self.graph.where(self._plane(INSIDE), node, self.graph.zero)

    def _share(self, name: str, motion: Motion, side: int) -> Node:
        key = name, motion.state, motion.axis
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
