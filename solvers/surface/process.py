"""The surface as a process."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from wardian.solvers.compiler.arrays import Array, Floats, Ints
from wardian.solvers.contract import format_1
from wardian.solvers.contract.budget import Budget
from wardian.solvers.contract.context import Context
from wardian.solvers.contract.inputs import is_finite
from wardian.solvers.contract.process import MOST_SUBSTEPS, Process, Variable
from wardian.solvers.contract.samples import NOTHING_SAMPLED, Samples
from wardian.solvers.contract.state import State
from wardian.solvers.contract.steps import Step, Stepper, Stepping
from wardian.solvers.contract.stock import TRADES, Stock
from wardian.solvers.numerics.summation import total
from wardian.solvers.surface import ledger
from wardian.solvers.surface.by_faces import FaceTransport
from wardian.solvers.surface.cautions import (
    Overflow,
    warn_of_clamping,
)
from wardian.solvers.surface.config import DEFAULT_AMOUNT, SurfaceConfig
from wardian.solvers.surface.deposits import (
    apply_drops,
    make_drops,
    places_and_amounts,
    withdraw_from,
)
from wardian.solvers.surface.obstacles import bury, cells_to_flip
from wardian.solvers.surface.planning import Planner
from wardian.solvers.surface.rates import STENCIL
from wardian.solvers.surface.sources import Supply
from wardian.solvers.surface.transport import Schedule, Transport
from wardian.solvers.surface.weather import Weather
from wardian.solvers.transport.boundaries import walls_of
from wardian.solvers.transport.sensing import Sensed
from wardian.solvers.transport.stability import warn_of_upwinding
from wardian.solvers.values.errors import NO_VALUE, bad_input
from wardian.solvers.values.grid import Grid
from wardian.solvers.values.refinement import BUDGETS

_LARGEST = 1e290
_WALLED = "lies in an obstacle, which nothing that it emits can leave"
_NO_TRANSPORT = np.zeros(1, STENCIL), np.zeros(1)


class Surface(Process[SurfaceConfig], Stepping):
    """Transport, sources and deposits. `set_series` reaches every key that holds a series."""

    config_model = SurfaceConfig
    revision = 3
    corrections = {
        2: "Rounding no longer decides the cell of a position on an edge, the rim of a shape or "
        "the end of a carrier's lap; on a periodic surface, shapes and deposits wrap round; "
        "beyond the closed upwind box, sums are rounded in another order",
        3: "The flows `withdrawn` and `buried` are always booked",
    }
    diagnostics = ("numerical_diffusion_x", "numerical_diffusion_z")

    def __init__(
        self, config: SurfaceConfig, grid: Grid | None = None, context: Context | None = None
    ) -> None:
        super().__init__(config, grid, context)
        inputs, walls = self.inputs, walls_of(config.boundary)
        inputs.periodic_axes = walls.west == "periodic", walls.south == "periodic"
        inputs.periodic = all(inputs.periodic_axes)
        self._grid, self._plane = inputs.grid, inputs.plane
        is_clear = _is(config.obstacles, 0)
        is_box = set(walls) == {"closed"} and config.scheme == "upwind"
        is_box = is_box and is_clear and not config.sources
        inputs.reserve(3 * 8 * self._grid.cells)
        self._weather = Weather(config, inputs, walls)
        is_box = is_box and self._weather.is_even
        if not is_box:
            inputs.reserve((7 if self._weather.is_even else 20) * 8 * self._grid.cells)
        field = inputs.field("initial", config.initial, high=_LARGEST)
        free = np.broadcast_to(
            is_clear or inputs.field("obstacles", config.obstacles, low=-np.inf) == 0, field.shape
        )
        self._is_built_as_box, self._built_free = is_box, free
        self._free = free.copy()
        """The sources, the supply and the transport all look at this one array."""
        self._has_set_obstacles = False
        self._supply = Supply(config, inputs, self._free)
        self._planner = Planner(
            config, inputs, self._weather if is_box else None, self._supply.series
        )
        self._ledger = np.zeros((len(ledger.NAMES), 2))
        self._ledger[[ledger.INITIAL, ledger.EXPECTED], 0] = total(field)
        self._transport = self._transport_of(field, is_box)
        for key in self._walled_sources():
            inputs.refuse_guess(key, NO_VALUE, f"{_WALLED}; move it to a free cell")
        inputs.check()
        if not _is(config.supply_mask, 1) and not self._supply.series.values.any():
            inputs.warn("supply_mask", "has no effect while `supply` is 0")
        self._overflow = Overflow(config, inputs)

        self._flows = {"deposited": ledger.DEPOSITED, "decayed": ledger.DECAYED}
        if "open" in walls or "outflow" in walls:
            self._flows["escaped"] = ledger.ESCAPED
        if "dirichlet" in walls:
            self._flows["entered"] = ledger.ENTERED
        if config.sources:
            self._flows["emitted"] = ledger.EMITTED
        if self._supply.series.values.any():
            self._flows["supplied"] = ledger.SUPPLIED
        self._substeps = np.zeros(1, np.int64)
        self._last_substeps = np.zeros((), np.int64)
        self._last_spreading = np.zeros(2)
        self._stepper = Stepper()

    def take_ticks(self, first: int, count: int) -> None:
        # A linked surface has its step already, and need not compile the pass a second time.
        if count == 1 and self._accounts and self.steady_for(first):
            self._stepper.take(self.steps(first, 1), first, 1)
            return
        end, samples = first + count, self.samples.get("concentration")
        while first < end:
            schedule = self._planner.schedule(first, end - first)
            scheduled, transport = self._planner.scheduled, self._transport
            offset, ticks = first - scheduled.start, min(end, scheduled.stop) - first
            if "supplied" in self._flows:
                ticks = self._supply.prepare(first, ticks)
            if isinstance(transport, Transport):
                ticks = self._in_the_box(transport, schedule, range(first, first + ticks), samples)
            else:
                ticks = self._by_faces(transport, schedule, range(first, first + ticks), samples)
            if len(schedule.drops):
                self._overflow.check(schedule.drops_of(offset, ticks))
            first += ticks

    def steady_for(self, first: int) -> int:
        faces = self._transport
        if self.config.deposits or self.samples or not self._stays_put():
            return 0
        assert isinstance(faces, FaceTransport)
        self._supply.prepare(first, 1)
        self._planner.schedule(first, 1)
        return min(faces.steady_for(first, self._ledger), self._planner.scheduled.stop - first)

    def steps(self, first: int, count: int) -> Sequence[Step]:
        faces = self._transport
        assert isinstance(faces, FaceTransport)
        self._note_substeps(faces, count * faces.substeps)
        supply = self._planner.schedule(first, 1).supply
        offset = first - self._planner.scheduled.start
        return faces.steps(supply[offset : offset + count])

    def can_sample(self, name: str) -> bool:
        return name == "concentration"

    def deposit(
        self,
        positions: ArrayLike,
        amount: ArrayLike = DEFAULT_AMOUNT,
        capacity: float | None = None,
    ) -> Floats:
        """Drop at each [x, z] in turn, between ticks, and return what each drop really added."""
        places, amounts = places_and_amounts(positions, amount)
        if capacity is None and not amounts.max(initial=0) <= _LARGEST:
            raise bad_input("amount", amounts.max(), "give a finite number, or a `capacity`")
        if capacity is not None and not (is_finite(capacity) and capacity >= 0):
            raise bad_input("capacity", capacity, "give a finite number of at least 0, or None")
        cap = np.inf if capacity is None else capacity
        drops = make_drops(self._plane.locate(*places.T), self.tick, amounts, cap)
        apply_drops(self._transport.field, drops)
        self._book(*_NO_TRANSPORT, drops, self.tick)
        return drops["added"].copy()

    def withdraw(self, positions: ArrayLike, amount: ArrayLike) -> Floats:
        """Take from the cell at each [x, z] in turn, and return what each really took."""
        places, amounts = places_and_amounts(positions, amount)
        columns, rows, clamped = self._plane.locate(*places.T)
        if clamped.any():
            warn_of_clamping(self.inputs, "withdraw")
        withdraw_from(self._transport.field, rows, columns, amounts)
        ledger.book(self._ledger, ledger.WITHDRAWN, -total(amounts))
        return amounts

    def set_obstacles(self, field: ArrayLike) -> None:
        """Make the cells that are not 0 the obstacles. What lay in a new one is `buried`."""
        cells = cells_to_flip(field, self._free, self._grid)
        ledger.book(self._ledger, ledger.BURIED, -bury(self._transport.field, self._free, cells))
        self._has_set_obstacles = True
        self._flip(cells)
        for key in self._walled_sources():
            self.inputs.warn(key, _WALLED)

    def sample(self, positions: ArrayLike) -> Floats:
        """The concentration at each [x, z]. Nothing is sensed through a wall."""
        return self._sensed().sample(positions)

    def gradient(self, positions: ArrayLike) -> Floats:
        """The slope of `sample` along x and z, at each [x, z]."""
        return self._sensed().gradient(positions)

    def set_series(self, key: str, value: float) -> None:
        if key == "humidity" and self.config.humidity is None:
            remedy = "is not stated, so its law is off; state it in the config"
            raise bad_input(self.inputs.full_key(key), value, remedy)
        if is_finite(value):
            self._weather.check_substeps({key: value})
        self.inputs.check()
        super().set_series(key, value)
        self._planner.scheduled = range(0)
        if isinstance(self._transport, FaceTransport):
            self._transport.forget()
        if key == "supply_mask":
            self._supply.holds = range(0)
        if key == "supply":
            self._flows["supplied"] = ledger.SUPPLIED

    def open_account(self, visitor: str) -> None:
        self._flows["transferred"] = ledger.TRANSFERRED

    def stocks(self) -> Mapping[str, Stock]:
        rows = self._ledger[ledger.EXPECTED], self._ledger[ledger.TRANSFERRED]
        signs = zip(TRADES, (-1.0, 1.0), strict=True) if self._stays_put() else ()
        totals = {trade: [(row, sign) for row in rows] for trade, sign in signs}
        stock = Stock(lambda: self._transport.field, self._book_trade, totals=totals)
        return {"concentration": stock}

    def variables(self) -> Mapping[str, Variable]:
        area = self._grid.spacing * self._grid.spacing
        amount = Variable(
            ("tick",), "1", "surface amount", lambda: total(self._transport.field) * area
        )
        return {
            "concentration": Variable(
                ("tick", "z", "x"), "1", "surface concentration", lambda: self._transport.field
            ),
            "amount": amount,
            "substeps": Variable(
                ("tick",), "1", "substeps in the tick", lambda: self._last_substeps
            ),
            "numerical_diffusion_x": Variable(
                ("tick",), "1", "diffusion added along x", lambda: self._last_spreading[0]
            ),
            "numerical_diffusion_z": Variable(
                ("tick",), "1", "diffusion added along z", lambda: self._last_spreading[1]
            ),
        }

    def is_obstacle(self, row: int, column: int) -> bool:
        return not self._free[row, column]

    def sums_over_cells(self) -> Collection[str]:
        return [BUDGETS]

    def budgets(self) -> Mapping[str, Budget]:
        entries = self._ledger[:, 0].tolist()
        initial, stock = entries[ledger.INITIAL], total(self._transport.field)
        traded = sum(self._accounts.values(), np.zeros((len(TRADES), 1, 2)))
        withdrawn, returned = traded[:, 0, 0].tolist()
        rows = self._flows | {"withdrawn": ledger.WITHDRAWN, "buried": ledger.BURIED}
        mass = Budget(
            initial=initial,
            stock=stock,
            flows={name: entries[row] for name, row in rows.items()},
            tolerance=1e-10 + 2e-16 * int(self._substeps[0]),
            # What passed through cancels in `transferred` and `entered`, but its rounding stays.
            scale=max(initial, stock) + 2 * min(withdrawn, returned) + entries[ledger.CROSSED],
        )
        return {"mass": mass}

    def arrays(self) -> Mapping[str, Array]:
        return {
            "concentration": self._transport.field,
            **dict(zip(ledger.NAMES, self._ledger, strict=True)),
            **(self.optional_arrays() if self._has_set_obstacles else {}),
            "substeps": self._substeps,
            "last_substeps": self._last_substeps,
            "last_spreading": self._last_spreading,
        }

    def optional_arrays(self) -> Mapping[str, Array]:
        return {"free": self._free}

    def prepare_for(self, state: State) -> None:
        was_set, self._has_set_obstacles = self._has_set_obstacles, "free" in state
        if was_set or "free" in state:
            self._flip(np.flatnonzero((state.get("free", self._built_free) != 0) != self._free))
        # A script may have switched the supply on, which its config does not show.
        if state["supplied"].any():
            self._flows["supplied"] = ledger.SUPPLIED

    def upgrade(self, state: State, revision: int) -> State:
        return {**dict.fromkeys(ledger.NAMES, np.zeros(2)), **format_1.surface_state(state)}

    def _transport_of(self, field: Floats, is_box: bool) -> Transport | FaceTransport:
        threads = self.context.threads
        if is_box:
            return Transport(field, threads)
        return FaceTransport(
            self.config, self.inputs, self._weather, self._supply, field, self._free, threads
        )

    def _flip(self, cells: Ints) -> None:
        """Turn these cells from free to obstacles, or back."""
        self._free.reshape(-1)[cells] ^= True
        self._supply.holds = range(0)
        # The closed box knows no obstacles, and rounds in another order than the faces do.
        is_box = self._is_built_as_box and not self._has_set_obstacles
        if isinstance(self._transport, FaceTransport) and not is_box:
            self._transport.flip(cells)
        else:
            self._transport = self._transport_of(self._transport.field, is_box)
            self._planner.plan_for(self._weather if is_box else None)

    def _walled_sources(self) -> list[str]:
        faces = self._transport
        return faces.walled_sources() if isinstance(faces, FaceTransport) else []

    def _sensed(self) -> Sensed:
        if isinstance(self._transport, FaceTransport):
            return self._transport.sensed(self.tick)
        return Sensed(self._transport.field, self._grid, walls_of(self.config.boundary))

    def _book_trade(self, trade: str, moved: float) -> None:
        ledger.book(self._ledger, ledger.TRANSFERRED, -moved if trade == "withdrawn" else moved)

    def _in_the_box(
        self, box: Transport, schedule: Schedule, wanted: range, samples: Samples | None
    ) -> int:
        """Take the first of the ticks wanted, and say how many."""
        first, ticks = wanted.start, len(wanted)
        offset, substeps = first - self._planner.scheduled.start, schedule.first_substep
        # The ledger books a batch in one call, during which no signal is handled.
        if substeps[offset + ticks] - substeps[offset] > MOST_SUBSTEPS:
            beyond = np.searchsorted(substeps, substeps[offset] + MOST_SUBSTEPS, "right")
            ticks = int(beyond) - 1 - offset
        stencils = schedule.stencils[offset : offset + ticks]
        sampled = samples.of_ticks(first, ticks) if samples else NOTHING_SAMPLED
        box.run(schedule, offset, ticks, sampled, self._supply.lines)
        self._book(stencils, schedule.supply[offset:], schedule.drops_of(offset, ticks), first)
        self._substeps += substeps[offset + ticks] - substeps[offset]
        last = stencils[-1]
        self._last_substeps[()] = last["substeps"]
        self._last_spreading[:] = last["smear_x"], last["smear_z"]
        if stencils["smears"].any():
            warn_of_upwinding(self.inputs)
        return ticks

    def _by_faces(
        self, faces: FaceTransport, schedule: Schedule, wanted: range, samples: Samples | None
    ) -> int:
        """Take the first of the ticks wanted, and say how many."""
        first, before = wanted.start, faces.substeps_taken
        offset = first - self._planner.scheduled.start
        drops = (schedule.first_drop[offset:], schedule.drops) if len(schedule.drops) else None
        ticks = faces.take(
            first, len(wanted), self._ledger, samples, schedule.supply[offset:], drops
        )
        self._note_substeps(faces, faces.substeps_taken - before)
        return ticks

    def _note_substeps(self, faces: FaceTransport, taken: int) -> None:
        self._substeps[0] += taken
        self._last_substeps[()] = faces.substeps
        self._last_spreading[0], self._last_spreading[1] = faces.spreading

    def _stays_put(self) -> bool:
        """Whether the field is the same array for good, so that steps can hold its address."""
        faces = self._transport
        return not self._is_built_as_box and isinstance(faces, FaceTransport) and faces.is_in_place

    def _book(self, stencils: Array, supply: Floats, drops: Array, first: int) -> None:
        if ledger.book_ticks(self._ledger, stencils, (supply, self._supply.total), drops, first):
            warn_of_clamping(self.inputs)


def _is(field: object, number: float) -> bool:
    return isinstance(field, int | float) and field == number
