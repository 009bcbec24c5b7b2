"""What continuous blocks declare: their fields, what changes those, and where it is booked."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np

from wardian.solvers.compiler.arrays import Array, Floats
from wardian.solvers.contract.context import Context
from wardian.solvers.contract.stock import RETURNED, WITHDRAWN, Stock
from wardian.solvers.numerics.expressions.graph import Graph, Node
from wardian.solvers.system.model import Event, Flux, NetworkModel, StateVariable
from wardian.solvers.transport.boundaries import Walls, X, Z
from wardian.solvers.transport.faces import Faces, harmonic_faces, mean_faces
from wardian.solvers.values.grid import Grid
from wardian.solvers.values.series import Series
from wardian.solvers.values.tick_times import time_of
from wardian.solvers.values.timeline import Piece
from wardian.solvers.values.varying import Static, Varying

Entry: TypeAlias = tuple[Floats, float] | tuple[Floats, float, float]
"""A running total of a ledger, the factor on an amount, and any other for an amount below 0."""
Entries: TypeAlias = Sequence[Entry]
FacePair: TypeAlias = tuple[Node, Node]
"""A value on a cell's low face and on its high face."""
_Rate = TypeVar("_Rate")


class Forcing(NamedTuple):
    piece: Callable[[float], Piece]
    """What holds just after a time in ticks."""
    is_field: bool = False
    is_linear: bool = False

    @staticmethod
    def of(source: Series | Varying) -> "Forcing":
        is_field = isinstance(source, Varying) and source.series is None
        return Forcing(source.piece, is_field, source.is_linear)

    @staticmethod
    def as_it_stands(read: Callable[[], Floats]) -> "Forcing":
        """A field that only discrete blocks change."""
        return Forcing(lambda time: Piece(read(), 0.0, time, math.inf), is_field=True)

    def mapped(self, function: Callable[[Floats | float], Floats | float]) -> "Forcing":
        """It is exact at the ends of each piece, and linear between them."""

        def piece(time: float) -> Piece:
            given = self.piece(time)
            value, span = function(given.value), given.end - given.start
            slope = (function(given.at(given.end)) - value) / span if np.any(given.slope) else 0.0
            return given._replace(value=value, slope=slope)

        return self._replace(piece=piece)


@dataclass(frozen=True)
class Field:
    """One state of the system, as its owner keeps it."""

    name: str
    """For messages."""
    read: Callable[[Floats], object]
    """Fills a flat array with its cells."""
    write: Callable[[Floats], object]
    signed: bool = False
    atol: float | None = None
    highest: float = math.inf
    trades: Sequence[Entries] = ()
    """If it is a stock, the owner's entries for what a partner withdraws, and returns."""

    @staticmethod
    def of(name: str, cells: Floats, **settings: Any) -> "Field":
        """One that is kept in this array. A box's one value stands for every cell."""
        flat = cells.reshape(-1)
        return Field(
            name,
            lambda own: np.copyto(own, flat),
            lambda own: np.copyto(flat, own[: len(flat)]),
            **settings,
        )


@dataclass(frozen=True)
class ByCell:
    """A rate that is a formula in each cell, from which the stencil works out each face's."""

    node: Node


class Taxis(NamedTuple):
    """A velocity of `speed` × ∇`up`."""

    up: Node
    speed: Node
    slope: Node
    """The input of `speed` that stands for |∇`up`|."""
    exits: Sequence[bool]
    """By side, whether it carries the field out."""


class Motion(NamedTuple):
    """What moves a field. Each rate is by axis, and None where it is 0."""

    walls: Walls
    diffusion: Sequence[FacePair | ByCell | None]
    velocity: Sequence[FacePair | ByCell | None] = (None, None)
    beyond: Sequence[Node] = ()
    """By side, the value or the flux that its wall states, or else 0."""
    free: Array | None = None
    """False in obstacles."""
    is_limited: bool = True
    books: Mapping[str, Entries] = {}
    """By the name of a flow through walls."""
    exchange: Sequence[Node] = ()
    """By side, the transfer velocity of a Robin wall."""
    taxis: Sequence[Taxis | None] = (None, None)
    porosity: Node | None = None
    """It multiplies the taxis and each rate that is `ByCell`."""

    @property
    def is_carried(self) -> bool:
        return any((*self.velocity, *self.taxis))

    def formulas(self, graph: Graph) -> list[Node]:
        """All that a user may have written, with some number for a taxis' slope."""
        rates = [r.node for r in (*self.diffusion, *self.velocity) if isinstance(r, ByCell)]
        for taxis in filter(None, self.taxis):
            rates += graph.substituted([taxis.up, taxis.speed], {taxis.slope: graph.one})
        return [*rates, *self.beyond, *self.exchange]


class Integral(NamedTuple):
    node: Node
    """A field that is worked out anew before each pass over the cells."""
    integrand: Node
    is_cumulative: bool


class Given(NamedTuple):
    forcing: Forcing
    value: Node
    slope: Node | None = None
    since: Node | None = None

    def numbers(self, piece: Piece, duration: float) -> list[tuple[Node, Floats | float]]:
        """Each of its inputs, with what that is while the piece holds."""
        if self.slope is None or self.since is None:
            return [(self.value, piece.value)]
        slope, since = piece.slope / duration, time_of(piece.start, duration)
        return [(self.value, piece.value), (self.slope, slope), (self.since, since)]


class Terms:
    """Without a grid there is one cell.

    If they are `held`, the time stays at that of `tick`, and there are no events and no limits.
    """

    def __init__(
        self, grid: Grid | None, is_held: bool = False, tick: int = 0, time: float = 0.0
    ) -> None:
        self._held_tick = float(tick)
        self.grid, self.graph, self.is_held = grid, Graph(), is_held
        self.shape = (1, 1) if grid is None else grid.shape
        self.time = self.graph.constant(time) if is_held else self.graph.input("<time>")
        self.fields: list[Field] = []
        self.keys: list[str] = []
        """Of the fields, each after its block's name."""
        self.nodes: list[Node] = []
        self.fluxes: list[Flux] = []
        self.tallies: list[Entries] = []
        """Where each flux is booked."""
        self.motions: dict[int, Motion] = {}
        self.capacities: dict[int, Node] = {}
        """By field, θR where that is not 1. The field is then θRC, which is what is conserved."""
        self.integrals: list[Integral] = []
        """Each comes after those that it reads."""
        self.coordinates: dict[int, Node] = {}
        """By axis, those that have been asked for."""
        self.events: list[Event] = []
        self.were_true: list[Array] = []
        """For each event, its condition in each cell as last seen. The owner keeps them."""
        self.event_books: dict[int, Entries] = {}
        """By state, where what events add is booked."""
        self.limits: dict[int, tuple[Node, Callable[[], float]]] = {}
        """By flux, the input that is 1 while it may go on, and what it may still move."""
        self.given: list[Given] = []
        self.signed_inputs: set[Node] = set()
        self.explainers: list[Callable[[int, Floats, float], str | None]] = []
        """Each may name what is not finite, given a patch's first cell, its states and a time."""
        self.told_of_negatives: list[Callable[[int, Floats, float], None]] = []
        """Each is given a patch's first cell, its states and the time, if one is below 0."""
        self.observers: list[Callable[[float], None]] = []
        """Each is told the time in ticks whenever the fields have been written."""
        self.next_looks: list[Callable[[int], float]] = []
        """Each gives the first tick, from a given one on, of which an observer must be told."""
        self.owed, self.peaks = np.zeros((2, 0))
        """By field, what lifting cells to 0 has added to its sum, and its largest size so far."""
        self._places: dict[tuple[int, str], int] = {}
        self._offers: dict[tuple[int, str], Callable[[], Node]] = {}

    def add_field(self, owner: object, key: str, declared: Field) -> int:
        index = self._places[id(owner), key] = len(self.fields)
        self.fields.append(declared)
        self.keys.append(key)
        self.nodes.append(self.graph.input(f"<state {index}>"))
        return index

    def offer(self, owner: object, key: str, node: Callable[[], Node]) -> None:
        """For a block that follows one of the owner's variables, with any label after a dot."""
        self._offers[id(owner), key] = node

    def reading(self, owner: object, key: str) -> Node | None:
        """A stock or a variable, if the system holds it."""
        if (index := self._places.get((id(owner), key))) is not None:
            return self.nodes[index]
        return self._offers[id(owner), key]() if (id(owner), key) in self._offers else None

    def of_stock(self, stock: Stock) -> int:
        return self._places[id(stock.owner), stock.name]

    def trade(self, stock: Stock, trade: int, factor: float = 1.0) -> Entries:
        """The owner's entries for an amount that a partner withdraws or returns."""
        entries = (stock.account[trade], 1.0), *self.fields[self.of_stock(stock)].trades[trade]
        return [(entry[0], entry[1] * factor) for entry in entries]

    def net_trade(self, stock: Stock, own: Sequence[Sequence[Floats]], factor: float) -> Entries:
        """Where the amount times the factor is returned, or withdrawn if that is below 0.

        `own` are the partner's running totals, by trade.
        """
        taken, given = (
            [*self.trade(stock, trade, scale), *((running, scale) for running in own[trade])]
            for trade, scale in ((WITHDRAWN, -factor), (RETURNED, factor))
        )
        if factor < 0:
            taken, given = given, taken
        return [*((e[0], e[1], 0.0) for e in given), *((e[0], 0.0, e[1]) for e in taken)]

    def input(self, source: float | Series | Varying | Forcing) -> Node:
        if isinstance(source, int | float):
            return self.graph.constant(source)
        if isinstance(source, Static):
            return self.field(source.at(0))
        graph, name = self.graph, f"<given {len(self.given)}"
        forcing = source if isinstance(source, Forcing) else Forcing.of(source)
        value = graph.input(f"{name}>")
        if self.is_held:
            start = Piece(forcing.piece(self._held_tick).at(self._held_tick), 0.0, 0.0, math.inf)
            forcing = Forcing(lambda _: start, forcing.is_field)
        if not forcing.is_linear:
            self.given.append(Given(forcing, value))
            return value
        slope, since = graph.input(f"{name} slope>"), graph.input(f"{name} since>")
        self.given.append(Given(forcing, value, slope, since))
        return graph.add(value, graph.mul(slope, graph.sub(self.time, since)))

    def scratch(self) -> Node:
        """A plane of zeros, which the integrator fills before each pass over the cells."""
        return self.input(Forcing.as_it_stands(lambda: np.zeros((1, 1))))

    def field(self, values: Array | float) -> Node:
        """One that never changes."""
        values = np.broadcast_to(np.asarray(values, np.float64), self.shape)
        if values.min() == values.max():
            return self.graph.constant(values.flat[0])
        return self.input(Forcing.as_it_stands(lambda: values))

    def coordinate(self, axis: int) -> Node:
        if axis not in self.coordinates:
            assert self.grid is not None
            centres = self.grid.x if axis == X else self.grid.z[:, None]
            self.coordinates[axis] = self.input(Forcing.as_it_stands(lambda: centres))
        return self.coordinates[axis]

    def at_wall(self, node: Node, axis: int, side: int, held: Mapping[Node, Node] = {}) -> Node:
        """At the coordinate of the low wall (0) or the high one (1), with parts that are `held`."""
        assert self.grid is not None
        low = self.grid.origin.x if axis == X else self.grid.south
        place = self.graph.constant(low + side * self.shape[1 - axis] * self.grid.spacing)
        moved = {self.coordinates[axis]: place} if axis in self.coordinates else {}
        return self.graph.substituted([node], {**held, **moved})[0]

    def integral(self, integrand: Node, is_cumulative: bool) -> Node:
        node = self.scratch()
        self.integrals.append(Integral(node, integrand, is_cumulative))
        return node

    def concentration(self, state: int) -> Node:
        return self.graph.div(self.nodes[state], self.capacities.get(state, self.graph.one))

    def planes(self) -> list[Node]:
        """The inputs beside the states that have a value for each cell."""
        fields = (given for given in self.given if given.forcing.is_field)
        return [node for given in fields for node in (given.value, given.slope) if node is not None]

    def numbers(self) -> list[Node]:
        """The inputs that the forcing gives, and that all cells share."""
        planes = set(self.planes())
        nodes = (node for given in self.given for node in given[1:] if node is not None)
        return [node for node in nodes if node not in planes]

    def on_faces(
        self, source: Varying | Forcing, faces_of: Callable[[Floats | float], Faces], axis: int
    ) -> FacePair | None:
        """A rate that is given by cell."""
        if isinstance(source, Varying) and source.largest == 0:
            return None
        forcing = source if isinstance(source, Forcing) else Forcing.of(source)
        if not forcing.is_field:
            node = self.input(forcing)
            return node, node

        def on(side: int) -> Forcing:
            return forcing.mapped(lambda cells: beside(faces_of(cells)[axis], axis, side))

        return self.input(on(0)), self.input(on(1))

    def add_flux(
        self,
        name: str,
        rate: Node,
        changes: Mapping[int, float],
        books: Entries,
        left: Callable[[], float] | None = None,
    ) -> None:
        """`changes` are by field. The flux stops for good once it has moved what is `left`."""
        graph = self.graph
        if left is not None and not self.is_held:
            gate = graph.input(f"<gate {len(self.fluxes)}>")
            self.limits[len(self.fluxes)], rate = (gate, left), graph.mul(gate, rate)
        terms = [(state, graph.constant(factor)) for state, factor in changes.items() if factor]
        self.fluxes.append(Flux(name, rate, terms))
        self.tallies.append(books)

    def motion(
        self,
        walls: Walls,
        beyond: Sequence[Node],
        diffusion: Varying | Forcing | ByCell,
        velocity: Sequence[Varying | ByCell],
        free: Array,
        is_limited: bool,
    ) -> Motion:
        """From rates that are given by cell."""

        def mean(cells: Floats | float) -> Faces:
            return mean_faces(cells, cells, walls)

        def harmonic(cells: Floats | float) -> Faces:
            return harmonic_faces(cells, walls)

        def on_faces(
            rate: Varying | Forcing | ByCell, faces_of: Callable[[Floats | float], Faces], axis: int
        ) -> FacePair | ByCell | None:
            return rate if isinstance(rate, ByCell) else self.on_faces(rate, faces_of, axis)

        return Motion(
            walls,
            diffusion=[on_faces(diffusion, harmonic, axis) for axis in (X, Z)],
            velocity=[on_faces(velocity[axis], mean, axis) for axis in (X, Z)],
            beyond=beyond,
            free=None if free.all() else free,
            is_limited=is_limited,
        )

    def move(self, state: int, motion: Motion, may_start: bool = False) -> None:
        """Along an axis of one cell, nothing moves unless it can pass a wall.

        If it `may_start` to move later, the system's state has room for that.
        """

        def kept(rates: Sequence[_Rate | None], passed: Collection[str]) -> list[_Rate | None]:
            return [
                rates[axis]
                if self.shape[1 - axis] > 1 or set(motion.walls.along(axis)) & set(passed)
                else None
                for axis in (X, Z)
            ]

        motion = motion._replace(
            diffusion=kept(motion.diffusion, ("open", "dirichlet", "robin")),
            velocity=kept(motion.velocity, ("open", "dirichlet", "robin", "outflow")),
            taxis=kept(motion.taxis, ()),
        )
        if may_start or motion.is_carried or any(motion.diffusion) or "flux" in motion.walls:
            self.motions[state] = motion

    def value_at_start(self, node: Node) -> float | None:
        """None unless it is one number for all cells that no state changes."""
        graph, needed = self.graph, self.graph.inputs_of(node)
        numbers = {
            given.value: graph.constant(float(given.forcing.piece(0.0).value))
            for given in self.given
            if given.value in needed and not given.forcing.is_field
        }
        return graph.value_of(graph.substituted([node], numbers)[0])

    def model(self, more_inputs: Sequence[Node]) -> NetworkModel:
        graph = self.graph
        inputs = [node for given in self.given for node in given[1:] if node is not None]
        inputs += [*(gate for gate, _ in self.limits.values()), *more_inputs]
        return NetworkModel(
            graph=graph,
            time=graph.input("<time>"),
            x=graph.input("<x>"),
            z=graph.input("<z>"),
            states=[
                StateVariable(each.name, node, graph.zero, each.signed)
                for each, node in zip(self.fields, self.nodes, strict=True)
            ],
            parameters={graph.name_of(node): node for node in inputs},
            fluxes=self.fluxes,
            events=self.events,
            species=[],
            values={},
            named={},
        )


def beside(faces: Floats | float, axis: int, side: int) -> Floats | float:
    """By cell, the value on its low face (0) or its high face (1)."""
    if not isinstance(faces, np.ndarray):
        return faces
    part = slice(1, None) if side else slice(-1)
    return faces[:, part] if axis == X else faces[part]


class Continuous(ABC):
    """A process that declares its terms, for one integrator to advance with its partners'.

    A subclass of such a process may take its ticks in its own way, and so is discrete.
    """

    stated_rtol: float | None = None
    stated_method = "auto"
    context: Context

    @property
    def may_go_implicit(self) -> bool:
        """Whether a system takes it over where its own substeps would be too many."""
        return self.context.is_adaptive and Continuous in type(self).__bases__

    def owners(self) -> Collection[object] | None:
        """The blocks in whose fields it acts, which must be continuous too. None if it is not."""
        return ()

    def is_on_grid(self) -> bool:
        return True

    def is_better_alone(self) -> bool:
        """Whether, coupled to nothing, it keeps the same promise by its own ticks."""
        return False

    def declare_fields(self, terms: Terms) -> None:  # noqa: B027
        """Those of all blocks are declared before any terms."""

    @abstractmethod
    def declare_terms(self, terms: Terms) -> None: ...

    def count_from_here(self) -> None:  # noqa: B027
        """Its fields have been given another start, from which its budgets are to count."""

    def acts_each_tick(self) -> bool:
        """Whether, once declared, it has a discrete part or reads what the system does not hold."""
        return False

    def end_tick(self, tick: int) -> None:  # noqa: B027
        """Its discrete part."""
