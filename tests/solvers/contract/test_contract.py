"""What holds for every solver."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from shipped import EXPERIMENTS, processes_of

import wardian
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


@pytest.mark.parametrize(
    "faulty, message",
    [
        (Leaks, "budget 'mass'"),
        (CountsCalls, "in one call"),
        (HidesState, "does not restore"),
        (Mislabels, "shape"),
    ],
)
def test_the_contract_check_can_fail(faulty, message):
    config = SurfaceConfig(initial=np.arange(1.0, 7).reshape(2, 3))
    with pytest.raises(AssertionError, match=message):
        check_process(lambda: faulty(config, Grid(nx=3, nz=2)))


def test_a_game_loop_loads_no_pipeline(python):
    script = """
import sys
from wardian.solvers import Grid
from wardian.solvers.surface import Surface, SurfaceConfig
Surface(SurfaceConfig(), Grid(nx=4, nz=4)).advance()
print({"hydra", "omegaconf", "xarray", "netCDF4", "wardian.pipeline"} & set(sys.modules))
"""
    assert python("-c", script).out == "set()\n"


def test_the_compile_cache_notices_a_change_to_a_callee(python, tmp_path):
    ignored = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(wardian.__file__).parent, tmp_path / "wardian", ignore=ignored)
    script = """
import numpy
from wardian.solvers.compiler.kernels import announcing_compilation
from wardian.solvers.values.shapes import _bell
values = numpy.zeros(1)
with announcing_compilation(lambda: print("compiled")):
    _bell(values)
print(values[0])
"""
    assert python("-c", script).out == "compiled\n1.0\n"
    assert python("-c", script).out == "1.0\n"
    callee = tmp_path / "wardian/solvers/numerics/elementary.py"
    callee.write_text(callee.read_text().replace("exp_of_sum(x, 0.0)", "exp_of_sum(x, 0.0) * 2"))
    assert python("-c", script).out == "compiled\n2.0\n"


def test_the_compile_cache_never_serves_the_code_of_another_signature(python, tmp_path):
    script = """
import numpy
from wardian.solvers.numerics.summation import sum_flat
print(sum_flat(numpy.ones(3)), sum_flat(numpy.ones(4, numpy.float32)))
"""
    cache = {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    assert python("-c", script, **cache).out == "3.0 4.0\n"
    first, second = tmp_path.rglob("*.nbc")
    first.write_bytes(second.read_bytes())
    second.write_bytes(b"")
    assert python("-c", script, **cache).out == "3.0 4.0\n"


def test_the_compile_cache_works_when_the_install_cannot_be_written_to(python, tmp_path):
    ignored = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(wardian.__file__).parent, tmp_path / "wardian", ignore=ignored)
    # A file in the cache folder's place stops even root.
    (tmp_path / "wardian/solvers/numerics/__pycache__").touch()
    script = """
from wardian.solvers.compiler.kernels import announcing_compilation
from wardian.solvers.numerics.elementary import sin
with announcing_compilation(lambda: print("compiled")):
    sin(0.0)
"""
    home = {"HOME": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path / "cache")}
    assert [python("-c", script, **home).out for _ in range(2)] == ["compiled\n", ""]
