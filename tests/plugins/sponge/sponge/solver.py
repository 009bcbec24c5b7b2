import numpy as np

from wardian.kernels import exp, kernel, total
from wardian.solvers import Budget, Config, FieldSpec, Group, Process, Stock, Variable


class SpongeConfig(Config):
    pool: str = "pool"
    thirst: FieldSpec = 0.1


@kernel
def _fill_wanted(wanted, water, thirst):
    for z in range(water.shape[0]):
        for x in range(water.shape[1]):
            wanted[z, x] = water[z, x] * (1.0 - exp(-thirst[z, x]))


class Sponge(Process[SpongeConfig]):
    config_model = SpongeConfig
    groups = {"foam": Group(package="", replaces=("thirst",))}

    def __init__(self, config, grid=None, context=None):
        super().__init__(config, grid, context)
        self._source = self.link_stock("pool", config.pool, "water")
        self._thirst = self.inputs.field("thirst", config.thirst, low=0)
        self.inputs.check()
        self._held, self._wanted = np.zeros((2, *self.inputs.grid.shape))
        self._flows = {name: np.zeros(()) for name in ("soaked", "withdrawn", "returned")}

    def take_ticks(self, first, count):
        for _ in range(count):
            _fill_wanted(self._wanted, self._source.read(), self._thirst)
            taken = self._source.withdraw(self._wanted)
            self._held += taken
            self._flows["soaked"] += total(taken)

    def exchanges(self):
        return {self._source.block: {self._source.item("withdrawn"): float(self._flows["soaked"])}}

    def stocks(self):
        return {"water": Stock(lambda: self._held, self._book)}

    def _book(self, trade, amount):
        self._flows[trade] += -amount if trade == "withdrawn" else amount

    def variables(self):
        return {"held": Variable(("tick", "z", "x"), "1", "water held", lambda: self._held)}

    def budgets(self):
        flows = {name: float(flow) for name, flow in self._flows.items()}
        return {"water": Budget(initial=0, stock=total(self._held), flows=flows, tolerance=1e-12)}

    def arrays(self):
        return {"held": self._held, **self._flows}
