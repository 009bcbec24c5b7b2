"""What holds for every solver."""

from dataclasses import replace

import numpy as np
import pytest
from shipped import EXPERIMENTS, processes_of

from wardian.pipeline.scenario.registry import solver_names, solver_of
from wardian.solvers import Grid
from wardian.solvers.contract.conformance import check_process
from wardian.solvers.surface import Surface, SurfaceConfig


@pytest.mark.parametrize("experiment", EXPERIMENTS)
def test_every_shipped_block_keeps_the_contract(experiment):
    for block in processes_of(experiment):
        check_process(lambda block=block: processes_of(experiment)[block])


def test_every_solver_is_in_a_shipped_experiment():
    used = {solver_of(block) for experiment in EXPERIMENTS for block in processes_of(experiment)}
    assert used == set(solver_names())


class Leaks(Surface):
    def take_ticks(self, first, count):
        super().take_ticks(first, count)
        self.arrays()["concentration"][0, 0] *= 0.999


class CountsCalls(Surface):
    def take_ticks(self, first, count):
        super().take_ticks(first, count)
        self.deposit([0, 0])


class HidesState(Surface):
    def arrays(self):
        return {name: array for name, array in super().arrays().items() if name != "concentration"}


class Mislabels(Surface):
    def variables(self):
        return {"field": replace(super().variables()["concentration"], dimensions=("x", "z"))}


class CopiesBadly(Surface):
    def __deepcopy__(self, _):
        return Surface(self.config, self.inputs.grid)


class SavesBadly(Surface):
    def restore(self, state):
        super().restore(state)
        if self.context.keeps_guesses:
            self.deposit([0, 0])


@pytest.mark.parametrize(
    "faulty, message",
    [
        (Leaks, "budget 'mass'"),
        (CountsCalls, "in one call"),
        (HidesState, "does not restore"),
        (Mislabels, "shape"),
        (CopiesBadly, "as a copy"),
        (SavesBadly, "saved and loaded"),
    ],
)
def test_the_contract_check_can_fail(faulty, message):
    config = SurfaceConfig(initial=np.arange(1.0, 7).reshape(2, 3), humidity=50)
    with pytest.raises(AssertionError, match=message):
        check_process(lambda: faulty(config, Grid(nx=3, nz=2)))


def test_a_game_loop_loads_no_pipeline(python):
    script = """
import sys
from wardian.solvers import Grid
from wardian.solvers.surface import Surface, SurfaceConfig
Surface(SurfaceConfig(), Grid(nx=4, nz=4)).advance()
print({"hydra", "omegaconf", "xarray", "netCDF4", "wardian.pipeline"} & set(sys.modules))
import wardian
wardian.save("slot", Surface(SurfaceConfig(), Grid(nx=4, nz=4)))
wardian.load("slot")
print({"hydra", "omegaconf", "xarray", "netCDF4"} & set(sys.modules))
"""
    assert python("-c", script).out == "set()\nset()\n"
