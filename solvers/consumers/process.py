"""The consumers as a process."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property

import numpy as np

from wardian.solvers.compiler.arrays import Array, Floats
from wardian.solvers.consumers.config import Consumer, ConsumersConfig
from wardian.solvers.consumers.feeding import NOWHERE, ROW, UPTAKE, Feeding, feed
from wardian.solvers.contract.budget import Budget
from wardian.solvers.contract.context import Context
from wardian.solvers.contract.process import Exchanges, Process, Variable
from wardian.solvers.contract.rounding_carry import RoundingCarry
from wardian.solvers.contract.steps import Step, Stepping, StepRunner, compiled
from wardian.solvers.contract.stock import (
    RETURNED,
    WITHDRAWN,
    require_downhill,
    require_no_potential,
    require_resource,
)
from wardian.solvers.medium.diffusion import MediumDiffusion
from wardian.solvers.numerics.elementary import first_order_share
from wardian.solvers.numerics.expressions.graph import Node
from wardian.solvers.numerics.float32 import LARGEST_FLOAT32
from wardian.solvers.numerics.summation import total
from wardian.solvers.pool.process import Pool
from wardian.solvers.system.terms import Continuous, Entry, Field, Terms
from wardian.solvers.transport.diffusion import InPlaceDiffusion
from wardian.solvers.values.conversions import InUnits
from wardian.solvers.values.grid import Grid
from wardian.solvers.values.refinement import BUDGETS
from wardian.solvers.values.schema import by_name

TOLERANCE = 1e-10
_NOTABLE_GROWTH = 0.1
_PASSES_PER_UPTAKE = 16  # What feeding costs, in substeps of diffusion.


class Consumers(Process[ConsumersConfig], Stepping, Continuous):
    """Biomass fields. A script gives it its pool as `Context(partners={"pool": pool})`."""

    config_model = ConsumersConfig
    is_continuous = True
    revision = 3
    corrections = {
        2: "Rows that empty a cell share it by their growth at the concentration that they hold "
        "it down to, so that affinity and not the highest max_growth picks the winner; "
        "rounding no longer moves a point or cuts the rim of a shape, and shapes wrap round",
        3: "Motility is rounded in another order",
    }
    # That can move the last digit of a Float32 cell of the pool.
    revision_tolerance = Pool.revision_tolerance

    def __init__(
        self, config: ConsumersConfig, grid: Grid | None = None, context: Context | None = None
    ) -> None:
        super().__init__(config, grid, context)
        inputs = self.inputs
        self._pool = self.link("pool", config.pool, Pool)
        inputs.periodic = self._pool.inputs.periodic
        self._names = sorted(config.rows)
        self._configs = [config.rows[name] for name in self._names]
        inputs.reserve(8 * inputs.grid.cells * (len(self._names) + 2))
        self._biomass = np.zeros((len(self._names), *inputs.grid.shape))
        for biomass, (name, row) in zip(self._biomass, by_name(config.rows), strict=True):
            biomass[:] = inputs.field(
                f"rows.{name}.initial", row.initial, 0, LARGEST_FLOAT32, InUnits(None)
            )
            self._check_resources(f"rows.{name}", row)
        motilities = {f"rows.{name}.motility": row.motility for name, row in by_name(config.rows)}
        in_place = InPlaceDiffusion(self._biomass, None, self.context.threads)
        self._diffusion = MediumDiffusion(
            motilities,
            in_place,
            self._pool.medium,
            self._pool.config.tick_duration,
            inputs,
            self.may_go_implicit,
        )
        inputs.check()

        takes = [name for row in self._configs for name in row.eats]
        gives = [name for row in self._configs for name in (row.excretes, row.remains) if name]
        stocks = {name: self.link_stock("pool", config.pool, name) for name in {*takes, *gives}}
        self._potentials = {name: stock.potential for name, stock in stocks.items()}
        self._tab = RoundingCarry(
            inputs, map(stocks.__getitem__, takes), map(stocks.__getitem__, gives)
        )
        self._rows, self._uptakes = self._tables()
        self._initial = total(self._biomass)
        inputs.reserve(self._tab.debts.nbytes)
        self._available = np.zeros_like(self._tab.debts)
        self._growth, self._stocks = np.array([0.0, _NOTABLE_GROWTH]), stocks
        self._terms: Terms | None = None
        self._stepper = StepRunner()

    def take_ticks(self, first: int, count: int) -> None:
        self._stepper.take_ticks(self, first, count)

    def steady_for(self, first: int) -> int:
        return self._diffusion.ticks_per_call(1 + _PASSES_PER_UPTAKE * len(self._uptakes))

    def steps(self, first: int, count: int) -> Sequence[Step]:
        return [*self._feeding, *self._diffusion.steps()]

    def owners(self) -> Collection[object]:
        return [self._pool]

    def declare_fields(self, terms: Terms) -> None:
        self._terms = terms
        self._states = [
            terms.add_field(self, f"biomass.{name}", Field.of(f"{self.name}.{name}", biomass))
            for name, biomass in zip(self._names, self._biomass, strict=True)
        ]

    def declare_terms(self, terms: Terms) -> None:
        """With K = 0 a row is sated wherever there is food, and else eats what arrives."""
        graph, stocks = terms.graph, self._stocks

        def add(
            key: str,
            rate: Node,
            own: tuple[int, float],
            total: Floats,
            gives: tuple[str | None, float],
            food: str | None = None,
        ) -> None:
            changes = defaultdict(float, [own])
            books: list[Entry] = [(total, 1.0)]
            for name, trade, amount in (food, WITHDRAWN, 1.0), (gives[0], RETURNED, gives[1]):
                if name is not None:
                    changes[terms.of_stock(stocks[name])] += (
                        amount if trade == RETURNED else -amount
                    )
                    books += terms.trade(stocks[name], trade, amount)
            terms.add_flux(f"{self.name}.rows.{key}", rate, changes, books)

        for uptake, eaten in zip(self._uptakes, self._uptakes["eaten"], strict=True):
            index, food = uptake["row"], self._tab.takes[uptake["food"]]
            row, state = self._configs[index], self._states[index]
            level, half = terms.nodes[terms.of_stock(stocks[food])], row.eats[food].half_saturation
            saturation = (
                graph.div(level, graph.add(graph.constant(half), level))
                if half
                else graph.apply("lt", graph.zero, level)
            )
            sated = graph.mul(
                graph.constant(row.eats[food].max_growth / row.biomass_yield), terms.nodes[state]
            )
            key, waste = f"{self._names[index]}.eats.{food}", (row.excretes, 1 - row.biomass_yield)
            add(key, graph.mul(sated, saturation), (state, row.biomass_yield), eaten, waste, food)
        for name, row, state, dead in zip(
            self._names, self._configs, self._states, self._rows["dead"], strict=True
        ):
            if row.mortality:
                dying = graph.mul(graph.constant(row.mortality), terms.nodes[state])
                add(f"{name}.mortality", dying, (state, -1.0), dead, (row.remains, 1.0))
            self._pool.declare_diffusion(state, row.motility)

    def count_from_here(self) -> None:
        self._initial = total(self._biomass)

    def variables(self) -> Mapping[str, Variable]:
        on_grid = ("tick", "consumer", "z", "x")
        return {"biomass": Variable(on_grid, "", "biomass", lambda: self._biomass)}

    def labels(self) -> Mapping[str, Sequence[str]]:
        return {"consumer": self._names}

    def sums_over_cells(self) -> Collection[str]:
        return [BUDGETS]

    def budgets(self) -> Mapping[str, Budget]:
        """What is still on the tab counts as stock, so that the flows are the pool's own."""
        potential, tab = self._potentials, self._tab
        eaten, given = self._traded()
        debts, credits = tab.outstanding()
        mass = dict.fromkeys(("respired", "died"), 0.0)
        energy = dict.fromkeys(("work", "heat"), 0.0)
        for uptake in self._uptakes:
            row, amount = self._configs[uptake["row"]], float(uptake["eaten"][0])
            waste = amount * (1 - row.biomass_yield)
            released = amount * potential[tab.takes[uptake["food"]]]
            if row.excretes is None:
                mass["respired"] -= waste
            else:
                released -= waste * potential[row.excretes]
            energy["work"] -= row.efficiency * released
            energy["heat"] -= (1 - row.efficiency) * released
        for row, dead in zip(self._configs, self._rows["dead"][:, 0].tolist(), strict=True):
            mass["died"] -= dead if row.remains is None else 0.0

        def budget(
            initial: float, held: float, weight: Mapping[str, float], others: dict[str, float]
        ) -> Budget:
            def weighed(amounts: Mapping[str, float]) -> float:
                return total(np.array([weight[name] * amount for name, amount in amounts.items()]))

            owed, due = weighed(debts), weighed(credits)
            return Budget(
                initial=initial,
                stock=held - owed + due,
                flows={"withdrawn": weighed(eaten) - owed, "returned": due - weighed(given)}
                | others,
                tolerance=TOLERANCE,
                scale=max(initial, held + owed + due),
            )

        biomass = total(self._biomass) - (
            total(self._terms.owed[self._states]) if self._terms else 0
        )
        return {
            "biomass": budget(self._initial, biomass, dict.fromkeys(potential, 1.0), mass),
            "potential": budget(0.0, 0.0, potential, energy),
        }

    def exchanges(self) -> Exchanges:
        return self._tab.exchanges(*self._traded())

    def arrays(self) -> Mapping[str, Array]:
        ledgers = {"eaten": self._uptakes["eaten"], "dead": self._rows["dead"]}
        return {"biomass": self._biomass, **ledgers, **self._tab.arrays()}

    @cached_property
    def _feeding(self) -> list[Step]:
        tab = self._tab
        feeding = Feeding(
            biomass=self._biomass.reshape(len(self._rows), self.inputs.grid.cells),
            rows=self._rows,
            uptakes=self._uptakes,
            available=self._available,
            debts=tab.debts,
            credits=tab.credits,
            growth=self._growth,
        )
        eating = compiled(feed, feeding, self._warn_of_growth)
        return [*tab.looking(self._available), eating, *tab.settling]

    def _warn_of_growth(self, tick: int) -> None:
        key = "clock.tick" if self.inputs.clock else f"{self._pool.name}.tick_duration"
        growth, self._growth[1] = self._growth[0], np.inf
        self.inputs.warn(
            "rows",
            f"growth exceeds 10% in a fixed tick (it is {100 * growth:.3g}%), which can pick the "
            f"wrong winner; shorten {key}",
        )

    def _traded(self) -> tuple[dict[str, float], dict[str, float]]:
        """By resource, what the rows' own rates say that they ate and gave back."""
        eaten, given = dict.fromkeys(self._tab.takes, 0.0), dict.fromkeys(self._tab.gives, 0.0)
        for uptake in self._uptakes:
            row, amount = self._configs[uptake["row"]], float(uptake["eaten"][0])
            eaten[self._tab.takes[uptake["food"]]] += amount
            if row.excretes is not None:
                given[row.excretes] += amount * (1 - row.biomass_yield)
        for row, dead in zip(self._configs, self._rows["dead"][:, 0].tolist(), strict=True):
            if row.remains is not None:
                given[row.remains] += dead
        return eaten, given

    def _check_resources(self, key: str, row: Consumer) -> None:
        potentials = {name: stock.potential for name, stock in self._pool.stocks().items()}
        inputs = self.inputs
        for food in row.eats:
            require_resource(inputs, f"{key}.eats", food, potentials)
            if row.excretes is not None:
                require_downhill(inputs, f"{key}.excretes", food, row.excretes, potentials)
        if row.excretes is not None:
            require_resource(inputs, f"{key}.excretes", row.excretes, potentials)
        if row.remains is not None:
            require_resource(inputs, f"{key}.remains", row.remains, potentials)
            require_no_potential(inputs, f"{key}.remains", row.remains, potentials)

    def _tables(self) -> tuple[Array, Array]:
        duration, tab = self._pool.config.tick_duration, self._tab
        rows = np.zeros(len(self._configs), ROW)
        uptakes = np.zeros(sum(len(row.eats) for row in self._configs), UPTAKE)
        for entry, row in zip(rows, self._configs, strict=True):
            for key, name in ("excretes", row.excretes), ("remains", row.remains):
                entry[key] = NOWHERE if name is None else tab.gives.index(name)
            entry["biomass_yield"] = row.biomass_yield
            entry["dying"] = first_order_share(row.mortality * duration)
        meals = sorted(
            (food, index) for index, row in enumerate(self._configs) for food in row.eats
        )
        for entry, (food, index) in zip(uptakes, meals, strict=True):
            row = self._configs[index]
            entry["row"], entry["food"] = index, tab.takes.index(food)
            entry["appetite"] = min(row.eats[food].max_growth * duration / row.biomass_yield, 1e200)
            entry["half_saturation"] = row.eats[food].half_saturation
        return rows, uptakes
