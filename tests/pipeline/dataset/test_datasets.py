import os
import subprocess
import sys
from pathlib import Path

import netCDF4
import numpy as np
import pytest
import xarray as xr
from compliance_checker.runner import CheckSuite, ComplianceChecker
from shipped import EXPERIMENTS, ONE_OF_EACH_KIND

import wardian
from wardian import RunFailed, WardianWarning
from wardian.pipeline.cli.launch import prepare
from wardian.pipeline.scenario.compose.composer import Composer
from wardian.solvers import Refusal
from wardian.solvers.surface import Surface


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("experiment", ONE_OF_EACH_KIND)
@pytest.mark.filterwarnings("ignore:.*run longer")
def test_results_pass_the_cf_checker(experiment):
    wardian.run(experiment, ["ticks=20"], "r.nc").close()
    CheckSuite.load_all_available_checkers()
    passed, crashed = ComplianceChecker.run_checker("r.nc", ["cf:1.11"], 0, "normal")
    assert passed
    assert not crashed


@pytest.mark.parametrize("experiment", EXPERIMENTS)
def test_threads_and_snapshot_spacing_change_no_bit(experiment):
    variants = [["threads=1"], ["threads=2", "output.every=7"], ["threads=2", "output.every=1000"]]
    digests = {wardian.run(experiment, ["ticks=150", *more]).state_digest for more in variants}
    assert len(digests) == 1
    assert wardian.run(experiment, ["ticks=149"]).state_digest not in digests


def test_the_cpus_features_change_no_bit():
    """CI names a Python with other versions of the libraries, which must change no bit either."""
    script = """
import gc, sys, wardian
gc.set_threshold(100_000)
for experiment in sys.argv[1:]:
    print(wardian.run(experiment, ["ticks=150"]).state_digest)
"""
    generic = subprocess.run(
        [os.environ.get("OTHER_PYTHON", sys.executable), "-c", script, *EXPERIMENTS],
        env=os.environ | {"NUMBA_CPU_NAME": "generic"},
        capture_output=True,
        text=True,
        timeout=600,
    )
    expected = [wardian.run(experiment, ["ticks=150"]).state_digest for experiment in EXPERIMENTS]
    assert generic.stdout.split() == expected, generic.stderr


@pytest.mark.parametrize("experiment", EXPERIMENTS)
@pytest.mark.filterwarnings("ignore:.*run longer")
def test_the_stored_config_runs_again_to_the_same_bits(experiment):
    first = wardian.run(experiment, ["ticks=30"])
    Path("again.yaml").write_text(first.config)
    again = wardian.run("again.yaml")
    assert (again.state_digest, again.config) == (first.state_digest, first.config)


def test_the_attributes_and_the_history_tell_the_same_account():
    result = wardian.run("trail", ["ticks=25", "output.every=10"])
    assert result.tick.values.tolist() == [0, 10, 20, 25]
    assert (result.format_version, result.wardian_version) == (3, wardian.__version__)
    assert result.x.values[[0, -1]].tolist() == [-9.75, 9.75]
    stock = result.budget_stock.sel(budget="surface_mass")
    np.testing.assert_allclose(stock, result.surface_concentration.sum(["x", "z"]), rtol=1e-13)
    np.testing.assert_allclose(stock, result.budget_flow.sum("flow"), rtol=1e-13)
    assert result.budget_flow.sel(flow="surface_mass.deposited")[-1] == pytest.approx(25 * 6 / 4)
    assert result.conservation_surface_mass_final == stock[-1]
    assert result.conservation_surface_mass_decayed < 0
    assert result.conservation_max_error == result.budget_error.max()
    assert all("long_name" in v.attrs for v in result.data_vars.values())
    assert "units" not in result.surface_concentration.attrs


def test_the_groups_hold_the_inputs_and_the_final_state():
    start = np.random.default_rng(0).random((26, 40))
    np.save("start.npy", start)
    with wardian.run("trail", ["ticks=5", "surface.initial.file=start.npy"], "run") as result:
        final = result.surface_concentration.values[-1]
    inputs, restart = (xr.load_dataset("run/result.nc", group=g) for g in ("inputs", "restart"))
    np.testing.assert_equal(inputs.surface__initial__values.values, start)
    np.testing.assert_equal(restart.surface__concentration.values, final)
    assert restart.surface__tick == 5


def test_output_variables_choose_what_is_written():
    budgets = {"budget_stock", "budget_residual", "budget_error", "budget_flow"}
    assert set(wardian.run("trail", ["output.variables=[]"])) == budgets
    chosen = wardian.run("trail", ["output.variables=[surface_substeps]"])
    assert set(chosen) == budgets | {"surface_substeps"}


def test_two_blocks_of_one_solver_run_side_by_side():
    result = wardian.run(
        "trail", ["processes=[surface,surface_b]", "surface_b={initial:1,decay:0.018}"]
    )
    alone = wardian.run("trail")
    xr.testing.assert_equal(result.surface_concentration, alone.surface_concentration)
    assert result.surface_b_concentration.values[-1] == pytest.approx(np.exp(-0.018 * 600))


def test_large_snapshots_stream_and_the_part_file_claims_nothing():
    run = prepare(Composer(), ["grid.nx=800", "grid.nz=700", "ticks=3", "surface.initial=1"])
    seen = []

    def look(_):
        with netCDF4.Dataset("result.nc.part") as part:
            seen.append((len(part["tick"]), part.status, "conservation_status" in part.ncattrs()))

    run.execute(Path("result.nc"), look)
    assert seen == [(count, "running", False) for count in (1, 2, 3)]
    corner = xr.load_dataset("result.nc").surface_concentration.values[:, 600, 400]
    assert corner == pytest.approx(np.exp(-0.018 * np.arange(4)))
    assert not Path("result.nc.part").exists()


@pytest.fixture
def leak(plant_leak):
    plant_leak(Surface, "concentration", 1e-8)


def test_a_planted_leak_stops_the_run_and_keeps_the_file(command, leak):
    done = command()
    assert done.status == 1
    assert "surface broke the budget surface_mass in ticks 25 to 30" in done.err
    result = done.dataset
    assert (result.status, result.conservation_status) == ("failed", "failed")
    assert "surface_mass" in result.failure
    assert result.tick[-1] == 30


def test_a_leak_can_be_allowed_to_warn_or_be_tolerated(leak):
    with pytest.raises(RunFailed, match="surface_mass") as failure:
        wardian.run("trail")
    assert failure.value.dataset.status == "failed"
    with pytest.warns(WardianWarning, match="surface_mass"):
        warned = wardian.run("trail", ["conservation.on_violation=warn"])
    assert (warned.status, warned.conservation_status) == ("complete", "failed")
    tolerant = wardian.run("trail", ["conservation.tolerance.surface_mass=1e-7"])
    assert tolerant.conservation_status == "passed"


def test_a_refused_tick_leaves_every_block_at_the_tick_before(monkeypatch):
    take_ticks = Surface.take_ticks

    def refusing(self, first, count):
        if self.name == "surface_b" and first + count > 9:
            take_ticks(self, first, 9 - first) if first < 9 else None
            return Refusal(9, "too hot")
        return take_ticks(self, first, count)

    both = ["processes=[surface,surface_b]"]
    expected = wardian.run("trail", [*both, "ticks=8"]).state_digest
    monkeypatch.setattr(Surface, "take_ticks", refusing)
    monkeypatch.setattr(Surface, "may_refuse", True)
    with pytest.raises(RunFailed, match="surface_b refused tick 9: too hot") as failure:
        wardian.run("trail", both)
    assert failure.value.dataset.tick.values.tolist() == [0, 6, 8]
    assert failure.value.dataset.state_digest == expected
