"""The surface as a process."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from wardian.solvers.compiler.arrays import Array, Floats
from wardian.solvers.contract.budget import Budget
from wardian.solvers.contract.context import Context
from wardian.solvers.contract.inputs import is_finite, numbers
from wardian.solvers.contract.process import MOST_SUBSTEPS, Process, Variable
from wardian.solvers.contract.samples import NOTHING_SAMPLED
from wardian.solvers.contract.state import PAIR, Bundle, State
from wardian.solvers.contract.stock import TRADES, Stock
from wardian.solvers.numerics.summation import total
from wardian.solvers.surface import ledger
from wardian.solvers.surface.cautions import Overflow, UnaskedLaw, warn_of_open_sides
from wardian.solvers.surface.config import DEFAULT_AMOUNT, DEFAULT_CAPACITY, SurfaceConfig
from wardian.solvers.surface.deposits import apply_drops, make_drops
from wardian.solvers.surface.general import GeneralTransport
from wardian.solvers.surface.planning import Planner
from wardian.solvers.surface.rates import STENCIL
from wardian.solvers.surface.transport import Schedule, Transport
from wardian.solvers.values.errors import bad_input
from wardian.solvers.values.grid import Grid

_LARGEST = 1e290
_NO_TRANSPORT = np.zeros(1, STENCIL)


class Surface(Process[SurfaceConfig]):
    """Transport and deposits. The series are `humidity`, `wind.x`, `wind.z` and `supply`."""

    config_model = SurfaceConfig
    revision = 2
    corrections = {
        2: "Rounding no longer decides the cell of a position on an edge, the rim of a shape or "
        "the end of a carrier's lap; on a periodic surface, shapes and deposits wrap round"
    }
    diagnostics = ("numerical_diffusion_x", "numerical_diffusion_z")

    def __init__(
        self, config: SurfaceConfig, grid: Grid | None = None, context: Context | None = None
    ) -> None:
        super().__init__(config, grid, context)
        inputs = self.inputs
        inputs.periodic = config.boundary == "periodic"
        self._grid, self._plane = inputs.grid, inputs.plane
        plain = (
            config.boundary == "closed" and config.scheme == "upwind" and _is(config.obstacles, 0)
        )
        inputs.reserve((3 if plain else 7) * 8 * self._grid.cells)
        self._planner = Planner(config, inputs)
        self._supply = inputs.series("supply", config.supply, 0, 1e100)
        field = inputs.field("initial", config.initial, high=_LARGEST)
        free = (
            np.array(True)
            if plain
            else inputs.field("obstacles", config.obstacles, low=-np.inf) == 0
        )
        self._supply_mask = np.ones(())
        if not (plain and _is(config.supply_mask, 1)):
            self._supply_mask = inputs.field("supply_mask", config.supply_mask, high=1e100) * free
        inputs.check()
        if not _is(config.supply_mask, 1) and not self._supply.values.any():
            inputs.warn("supply_mask", "has no effect while `supply` is 0")
        self._overflow, self._law = Overflow(config, inputs), UnaskedLaw(config, inputs)

        self._ledger = np.zeros((len(ledger.NAMES), 2))
        self._ledger[[ledger.INITIAL, ledger.EXPECTED], 0] = total(field)
        self._transport = (
            Transport(field, self.context.threads)
            if plain
            else GeneralTransport(field, free, config)
        )
        self._supplied_cells = (
            total(self._supply_mask) if self._supply_mask.ndim else self._grid.cells
        )
        self._flows = {"deposited": ledger.DEPOSITED, "decayed": ledger.DECAYED}
        if config.boundary == "open":
            self._flows["escaped"] = ledger.ESCAPED
        if self._supply.values.any():
            self._flows["supplied"] = ledger.SUPPLIED
        self._substeps = np.zeros(1, np.int64)
        self._last_substeps = np.zeros((), np.int64)
        self._last_spreading = np.zeros(2)

    def take_ticks(self, first: int, count: int) -> None:
        end, samples = first + count, self.samples.get("concentration")
        self._law.check(self._transport.field)
        while first < end:
            schedule, scheduled = (
                self._planner.schedule(first, end - first),
                self._planner.scheduled,
            )
            offset, ticks = first - scheduled.start, min(end, scheduled.stop) - first
            # The ledger books a batch in one call, during which no signal is handled.
            substeps = schedule.first_substep
            if substeps[offset + ticks] - substeps[offset] > MOST_SUBSTEPS:
                beyond = np.searchsorted(substeps, substeps[offset] + MOST_SUBSTEPS, "right")
                ticks = int(beyond) - 1 - offset
            stencils = schedule.stencils[offset : offset + ticks]
            if isinstance(self._transport, Transport) and "supplied" not in self._flows:
                sampled = samples.of_ticks(first, ticks) if samples else NOTHING_SAMPLED
                self._transport.run(schedule, offset, ticks, sampled)
                self._book(stencils, schedule.drops_of(offset, ticks), first)
            else:
                for step in range(ticks):
                    self._take_one_tick(schedule, offset + step, first + step)
                    if samples:
                        samples.note(first + step, self._transport.field)
            self._substeps += substeps[offset + ticks] - substeps[offset]
            last = stencils[-1]
            self._last_substeps[()], self._last_spreading[:] = (
                last["substeps"],
                (last["smear_x"], last["smear_z"]),
            )
            if stencils["smears"].any():
                self.inputs.warn(
                    "scheme",
                    "upwinding spreads more than diffusion does; set it to `limited`",
                )
            if self.config.boundary == "open":
                warn_of_open_sides(stencils, self.inputs)
            self._overflow.check(schedule.drops_of(offset, ticks))
            first += ticks
        self._law.check(self._transport.field)

    def can_sample(self, name: str) -> bool:
        return name == "concentration"

    def deposit(
        self,
        positions: ArrayLike,
        amount: ArrayLike = DEFAULT_AMOUNT,
        capacity: float = DEFAULT_CAPACITY,
    ) -> Floats:
        """Drop at each [x, z] in turn, between ticks, and return what each drop really added."""
        places = numbers("positions", positions)
        places = places.reshape(-1, 2) if places.shape in ((0,), (2,)) else places
        if places.ndim != 2 or places.shape[1] != 2 or not np.isfinite(places).all():
            raise bad_input("positions", places.tolist(), "give finite [x, z] pairs")
        amounts = numbers("amount", amount)
        if amounts.shape not in ((), (len(places),)) or not np.all(amounts >= 0):
            remedy = "give a number of at least 0, or one for each position"
            raise bad_input("amount", amounts.tolist(), remedy)
        if not (is_finite(capacity) and capacity >= 0):
            raise bad_input("capacity", capacity, "give a finite number of at least 0")
        drops = make_drops(self._plane.locate(*places.T), self.tick, amounts, capacity)
        apply_drops(self._transport.field, drops)
        self._book(_NO_TRANSPORT, drops, self.tick)
        return drops["added"].copy()

    def set_series(self, key: str, value: float) -> None:
        if is_finite(value):
            self._planner.check_substeps({key: value})
        self.inputs.check()
        super().set_series(key, value)
        self._planner.scheduled = range(0)
        if key == "supply":
            self._flows["supplied"] = ledger.SUPPLIED

    def open_account(self, visitor: str) -> None:
        self._flows["transferred"] = ledger.TRANSFERRED

    def stocks(self) -> Mapping[str, Stock]:
        return {"concentration": Stock(lambda: self._transport.field, self._book_trade)}

    def variables(self) -> Mapping[str, Variable]:
        return {
            "concentration": Variable(
                ("tick", "z", "x"), "1", "surface concentration", lambda: self._transport.field
            ),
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

    def budgets(self) -> Mapping[str, Budget]:
        entries = self._ledger[:, 0].tolist()
        initial, stock = entries[ledger.INITIAL], total(self._transport.field)
        traded = sum(self._accounts.values(), np.zeros((len(TRADES), 1, 2)))
        withdrawn, returned = traded[:, 0, 0].tolist()
        mass = Budget(
            initial=initial,
            stock=stock,
            flows={name: entries[row] for name, row in self._flows.items()},
            tolerance=1e-10 + 2e-16 * int(self._substeps[0]),
            # What passed through cancels in `transferred`, but its rounding stays.
            scale=max(initial, stock) + 2 * min(withdrawn, returned),
        )
        return {"mass": mass}

    def arrays(self) -> Mapping[str, Array]:
        return {
            "concentration": self._transport.field,
            **dict(zip(ledger.NAMES, self._ledger, strict=True)),
            "substeps": self._substeps,
            "last_substeps": self._last_substeps,
            "last_spreading": self._last_spreading,
        }

    def prepare_for(self, state: State) -> None:
        # A script may have switched the supply on, which its config does not show.
        if state["supplied"].any():
            self._flows["supplied"] = ledger.SUPPLIED

    def bundles(self) -> Sequence[Bundle]:
        accounts = [
            Bundle(
                f"traded_{visitor}",
                (2, 2),
                {f"{trade}_by_{visitor}": (1, 2) for trade in TRADES},
                negated=(f"withdrawn_by_{visitor}",),
            )
            for visitor in self._accounts
        ]
        totals = dict.fromkeys(ledger.FORMAT_1_NAMES, PAIR)
        most = ledger.FORMAT_1_CLOSED_BOX if len(self._flows) == 2 else None
        return [Bundle("ledger", (-1, 2), totals, most_numbers=most), *accounts]

    def _book_trade(self, trade: str, moved: float) -> None:
        ledger.book(self._ledger, ledger.TRANSFERRED, -moved if trade == "withdrawn" else moved)

    def _take_one_tick(self, schedule: Schedule, offset: int, tick: int) -> None:
        """Transport, supply and deposits in turn, where the fast path cannot do all at once."""
        drops = schedule.drops_of(offset, 1)
        if isinstance(self._transport, Transport):
            self._transport.run(schedule.without_drops(offset), 0, 1)
            self._book(schedule.stencils[offset : offset + 1], drops[:0], tick)
        else:
            self._transport.take_tick(schedule.stencils[offset], self._ledger)
        if supply := self._supply.at(tick):
            self._transport.field += supply * self._supply_mask
            ledger.book(self._ledger, ledger.SUPPLIED, supply * self._supplied_cells)
        if len(drops):
            apply_drops(self._transport.field, drops)
            self._book(_NO_TRANSPORT, drops, tick)

    def _book(self, stencils: Array, drops: Array, first: int) -> None:
        if ledger.book_ticks(self._ledger, stencils, drops, first):
            self.inputs.warn(
                "deposits", "positions outside the grid were moved to its nearest cell"
            )


def _is(field: object, number: float) -> bool:
    return isinstance(field, int | float) and field == number
