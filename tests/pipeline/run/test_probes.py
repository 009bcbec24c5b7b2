"""Probes and statistics, against a run that takes a snapshot at every tick."""

import copy
import signal

import netCDF4
import numpy as np
import pytest
import xarray as xr
from compliance_checker.runner import CheckSuite, ComplianceChecker

import wardian
from wardian import InputError, RunFailed, WardianWarning
from wardian.pipeline.inputs.text.yaml_text import format_yaml
from wardian.pipeline.run import sampler
from wardian.pipeline.run.loop import Loop
from wardian.pipeline.views.blocks import probes as view
from wardian.solvers import Grid, Refusal
from wardian.solvers.surface import Surface, SurfaceConfig
from wardian.testing import check_process

KINDS = ["mean", "max", "min"]
PLACES = {"corner": [0, 0], "mid $": [5.2, 3.9], "same": [5.9, 3.0], "far": [11.5, 6.5]}
CELLS = {"corner": (0, 0), "mid $": (3, 5), "same": (3, 5), "far": (6, 11)}
SURFACE = {"diffusion": 0.6, "wind": {"x": 0.2}, "decay": 0.01}
BOX = SURFACE | {"scheme": "upwind", "boundary": "closed"}
POOL = {"resources": {"a": {"initial": 1.0, "diffusion": 0.1}, "b": {"initial": 2.0}}}
BLOCKS = {
    "box": {"surface": BOX},
    "supplied": {"surface": BOX | {"supply": 0.1}},
    "periodic": {"surface": SURFACE | {"boundary": "periodic"}},
    "linked": {
        "surface": SURFACE,
        "pool": POOL,
        "transfer": {"from": "surface", "to": "pool.a", "rate": 0.1},
    },
}


def scenario(kind="box", nx=12, nz=7, **output):
    blocks = copy.deepcopy(BLOCKS[kind])
    blocks["surface"]["initial"] = np.random.default_rng(0).random((nz, nx)).tolist()
    watched = {
        "probes": {name: {"at": at} for name, at in PLACES.items()},
        "statistics": {"surface_concentration": KINDS},
    }
    settings = {"ticks": 30, "grid": {"nx": nx, "nz": nz}, "processes": list(blocks)}
    return settings | blocks | {"output": watched | {"every": 13} | output}


def at_every_tick(tree):
    return wardian.run(tree | {"output": {"every": 1}})


@pytest.fixture(autouse=True)
def _small_batches(monkeypatch):
    monkeypatch.setattr(sampler, "_BATCH_TICKS", 8)


@pytest.fixture
def case(tmp_path):
    def write(**output):
        (tmp_path / "case.yaml").write_text(format_yaml(scenario(**output)))
        return "case.yaml"

    return write


def assert_same_file(first, second):
    trees = [xr.load_datatree(path) for path in (first, second)]
    for tree in trees:
        del tree.attrs["history"]
    xr.testing.assert_identical(*trees)


@pytest.mark.parametrize("kind", BLOCKS)
def test_probes_give_their_cells_at_every_tick_and_change_nothing(kind):
    tree = scenario(kind, statistics={})
    result, full = wardian.run(tree), at_every_tick(tree)
    assert result.state_digest == full.state_digest
    assert result.step.values.tolist() == list(range(31))
    gridded = [name for name, v in full.items() if {"tick", "x"} <= set(v.dims)]
    for name in gridded:
        assert result[f"{name}_probe"].dtype == full[name].dtype
        for probe, (z, x) in CELLS.items():
            series = result[f"{name}_probe"].sel(probe=probe)
            np.testing.assert_array_equal(series, full[name].isel(z=z, x=x))
    assert result.probe_x.sel(probe="mid $") == 5.5


@pytest.mark.parametrize("boundary", ["closed", "periodic"])
def test_probes_on_the_seams_of_tiles_and_threads_see_the_deposits(boundary):
    cells = [(z, x) for z in (0, 9, 10, 19) for x in (0, 1023, 1024, 1039)]
    probes = {f"p{i:02}": {"at": [x, z]} for i, (z, x) in enumerate(cells)}
    tree = scenario(nx=1040, nz=20, probes=probes, statistics={}) | {"threads": 2}
    tree["surface"] |= {"boundary": boundary, "initial": 0.0}
    tree["surface"]["deposits"] = {
        "seam": {"at": [1024.5, 10.5], "start": 3},
        "corner": {"at": [0.5, 0.5]},
    }
    result, full = wardian.run(tree), at_every_tick(tree)
    expected = full.surface_concentration.values[:, *np.transpose(cells)]
    assert expected[3].max() > 0
    np.testing.assert_array_equal(result.surface_concentration_probe, expected)


def test_statistics_leave_out_tick_zero_and_need_no_snapshots():
    names = ["surface_concentration", "pool_concentration", "surface_substeps"]
    tree = scenario("linked", statistics=dict.fromkeys(names, KINDS), variables=[], probes={})
    result, full = wardian.run(tree), at_every_tick(tree)
    for name in names:
        ticks = full[name][1:].astype(float)
        xr.testing.assert_equal(result[f"{name}_max"], ticks.max("tick"))
        xr.testing.assert_equal(result[f"{name}_min"], ticks.min("tick"))
        xr.testing.assert_allclose(result[f"{name}_mean"], ticks.mean("tick"), rtol=1e-14, atol=0)
    assert wardian.run(tree | {"ticks": 0}).surface_concentration_max.isnull().all()


def test_a_refused_tick_is_in_neither(monkeypatch):
    tree, take_ticks = scenario() | {"stepping": "fixed"}, Surface.take_ticks
    expected = wardian.run(tree | {"ticks": 19})
    monkeypatch.setattr(
        Surface,
        "take_ticks",
        lambda self, first, count: (
            Refusal(20, "no") if first == 20 else take_ticks(self, first, count)
        ),
    )
    with pytest.raises(RunFailed) as failure:
        wardian.run(tree)
    xr.testing.assert_equal(failure.value.dataset, expected)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_file_has_what_memory_has_and_passes_the_cf_checker():
    tree = scenario("linked") | {"clock": {"tick": 1, "start": "2016-01-14T00:00"}}
    in_memory, in_file = wardian.run(tree), wardian.run(tree, output="r.nc").load()
    in_file.close()
    del in_memory.attrs["history"], in_file.attrs["history"]
    xr.testing.assert_identical(in_memory, in_file)
    assert in_file.step_time[17] == np.datetime64("2016-01-14T00:00:17")
    CheckSuite.load_all_available_checkers()
    assert ComplianceChecker.run_checker("r.nc", ["cf:1.11"], 0, "normal") == (True, False)


class Killed(BaseException):
    pass


@pytest.mark.parametrize("how", ["signal", "kill", "extend"])
@pytest.mark.parametrize("statistics", [{}, {"surface_concentration": KINDS}])
def test_a_resumed_run_gives_the_same_file(command, case, monkeypatch, how, statistics):
    words = [case(statistics=statistics, checkpoint_seconds=0)]
    command(*words, "hydra.run.dir=whole")

    def stop_at_17(self, most):
        self.simulation.advance(1)
        if self.simulation.tick == 17:
            if how == "kill":
                raise Killed
            signal.raise_signal(signal.SIGINT)

    with monkeypatch.context() as patch:
        patch.setattr(Loop, "_take_stride", stop_at_17)
        if how == "kill":
            with pytest.raises(Killed):
                command(*words, "hydra.run.dir=broken")
        else:
            command(*words, "hydra.run.dir=broken", *["ticks=15"] * (how == "extend"))
            assert command("verify", "broken").status == 0
    resumed = command("resume", "broken", *["ticks=30"] * (how == "extend"))
    assert (resumed.status, resumed.err) == (0, "")
    assert "resumed" in resumed.dataset.history
    assert_same_file("whole/result.nc", "broken/result.nc")


@pytest.mark.parametrize("name", ["surface_concentration_probe", "surface_concentration_mean"])
def test_verify_finds_one_changed_value(command, name):
    wardian.run(scenario(), output="r.nc").close()
    with netCDF4.Dataset("r.nc", "a") as file:
        file[name][5, 1] = np.nextafter(file[name][5, 1], 9)
    verdict = command("verify", "r.nc")
    assert verdict.status != 0
    assert name in verdict.out + verdict.err


def test_resume_does_not_build_on_changed_probes(command):
    wardian.run(scenario(), output="whole.nc").close()
    wardian.run(scenario() | {"ticks": 15}, output="r.nc").close()
    with netCDF4.Dataset("r.nc", "a") as file:
        file["surface_concentration_probe"][5, 1] = 7
    assert "damaged" in command("resume", "r.nc", "ticks=30").err
    assert_same_file("whole.nc", "r.nc")


def test_a_sweep_joins_jobs_with_other_ticks_and_probes(command):
    jobs = [
        wardian.run(scenario() | {"ticks": 9}, output="runs/a").load(),
        wardian.run(scenario(probes={"added": {"at": [2, 2]}}), output="runs/b").load(),
    ]
    for job in jobs:
        job.close()
    sweep = command("merge", "runs").dataset
    for index, job in enumerate(jobs):
        for name in ("surface_concentration_probe", "surface_concentration_max", "probe_x"):
            merged = sweep[name].isel(job=index)
            np.testing.assert_array_equal(merged.sel(job[name].indexes), job[name])
            assert merged.count() == job[name].size
    assert command("plot", "runs", "-o", "sweep.png").status == 0


def test_the_views_keep_a_peak_that_lasts_one_tick(command, monkeypatch):
    values = np.zeros((50_000, 2))
    values[31_337, 1] = 5
    series = xr.DataArray(values, dims=("step", "probe"))
    monkeypatch.setattr(view, "SLAB_BYTES", 2**16)
    assert [part.tolist() for part in view.peaks(series)] == [[0, 5], [0, 31_337]]
    ticks, drawn = view._outline(series, np.array([1]))
    assert (ticks[drawn == 5].tolist(), len(drawn) <= 2000) == ([31_337], True)
    wardian.run(scenario(statistics={"surface_concentration": "mean"}), output="r.nc").close()
    report = command("report", "r.nc").out
    assert all(text in report for text in ("mid $", "peak", "surface_concentration_mean"))
    assert command("plot", "r.nc", "-o", "r.png").status == 0


@pytest.mark.parametrize(
    ("output", "message"),
    [
        ({"probes": {"p": {"at": [12.5, 1]}}}, "output.probes.p.at.*outside the grid"),
        ({"statistics": {"concentration": "max"}}, "surface_concentration"),
        ({"statistics": {"surface_concentration": ["median"]}}, "choose from 'mean'"),
    ],
)
def test_bad_input_is_refused(output, message):
    with pytest.raises(InputError, match=message):
        wardian.run(scenario(**output))


def test_probes_can_be_written_without_their_maps():
    result = wardian.run(scenario(variables=["surface_concentration_probe"]))
    assert "surface_concentration_probe" in result
    assert "surface_concentration" not in result
    with pytest.warns(WardianWarning, match="output.probes: has no effect"):
        wardian.run(scenario(variables=[]))
    with pytest.raises(InputError, match=r"output.probes.*free memory"):
        wardian.run(scenario(every=None) | {"ticks": 10**13})


def test_the_contract_check_finds_a_solver_that_leaves_its_samples_unfilled():
    class Boasts(Surface):
        def can_sample(self, name):
            return True

    with pytest.raises(AssertionError, match="other samples of 'amount'"):
        check_process(lambda: Boasts(SurfaceConfig(supply=1), Grid(nx=3, nz=2)))


@pytest.mark.parametrize(
    ("block", "keys"),
    [("surface", {"initial": 1.0}), ("network", {"species": {"a": {"diffusion": 0.1}}})],
)
def test_a_probe_inside_an_obstacle_warns(block, keys):
    probes = {"wall": {"at": [2.5, 0.5]}, "open": {"at": [0.5, 1.5]}}
    tree = {"ticks": 0, "grid": {"nx": 3, "nz": 2}, "processes": [block]}
    tree |= {block: keys | {"obstacles": [[0, 0, 1], [0, 0, 0]]}, "output": {"probes": probes}}
    with pytest.warns(WardianWarning) as caught:
        wardian.run(tree)
    [told] = [str(each.message) for each in caught if "output.probes" in str(each.message)]
    assert told.startswith(f"output.probes.wall: lies inside `{block}.obstacles`")
