import pickle
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import netCDF4
import numpy as np
import pytest
import xarray as xr
from shipped import EXPERIMENTS

import wardian
from wardian import InputError, RunFailed
from wardian.pipeline.dataset import room
from wardian.solvers import Variable
from wardian.solvers.surface import Surface


def types_in(dataset):
    def of(attributes):
        return {name: (type(v), np.asarray(v).dtype) for name, v in attributes.items()}

    variables = {name: (v.dtype, of(v.attrs)) for name, v in dataset.variables.items()}
    return variables, of(dataset.attrs)


def assert_same(in_memory, from_file):
    from_file.load().close()
    assert types_in(in_memory) == types_in(from_file)
    del in_memory.attrs["history"], from_file.attrs["history"]
    xr.testing.assert_identical(in_memory, from_file)


@pytest.mark.parametrize("experiment", EXPERIMENTS)
@pytest.mark.filterwarnings("ignore:.*run longer")
def test_memory_and_file_give_the_same_dataset(experiment):
    overrides = ["ticks=11", "output.every=4"]
    assert_same(wardian.run(experiment, overrides), wardian.run(experiment, overrides, "run"))


def test_a_failed_run_gives_the_same_dataset_in_both():
    datasets = []
    for output in (None, "run"):
        with pytest.raises(RunFailed) as failure:
            wardian.run("kettle", ["vessel.heat=-90"], output)
        datasets.append(failure.value.dataset)
    assert datasets[0].status == "failed"
    assert_same(*datasets)


def test_what_xarray_decodes_from_a_file_is_decoded_in_memory(monkeypatch):
    more = {
        "date": Variable(("tick",), "days since 2020-01-01", "date", lambda: 2),
        "gaps": Variable(("two",), "1", "gaps", lambda: [1.0, -9.0], {"missing_value": -9.0}),
    }
    monkeypatch.setattr(Surface, "variables", lambda _: more)
    in_memory = wardian.run("trail", ["ticks=1"])
    assert in_memory.surface_date[0] == np.datetime64("2020-01-03")
    assert_same(in_memory, wardian.run("trail", ["ticks=1"], "run"))


def test_a_run_without_output_touches_no_disk(monkeypatch):
    wardian.run("dimer", ["ticks=1"])
    monkeypatch.setattr(netCDF4, "Dataset", None)
    monkeypatch.setattr(tempfile, "tempdir", str(Path("nowhere").absolute()))
    result = wardian.run("dimer", ["ticks=5", "output.checkpoint_seconds=0"])
    assert result.status == "complete"
    assert not list(Path().iterdir())


def test_a_history_too_large_for_memory_is_refused_but_can_be_streamed(monkeypatch):
    monkeypatch.setattr(room, "free_memory", lambda: 10 * 26 * 40 * 8)
    assert wardian.run("trail", ["ticks=8"]).sizes["tick"] == 9
    with pytest.raises(InputError, match=r"output\.every = 1: 11 snapshots .* give `output`"):
        wardian.run("trail", ["ticks=10"])
    wardian.run("trail", ["ticks=10"], "run").close()


def test_a_lazily_opened_result_can_be_pickled():
    with (
        wardian.run("trail", ["ticks=2"], "run") as result,
        pickle.loads(pickle.dumps(result)) as copy,
    ):
        xr.testing.assert_identical(copy, result)


@pytest.mark.parametrize("error", [OSError("no licence"), RuntimeError("NetCDF: my own")])
def test_a_solvers_error_is_not_blamed_on_the_disk(monkeypatch, error):
    def fail(*_):
        raise error

    monkeypatch.setattr(Surface, "take_ticks", fail)
    with pytest.raises(type(error)) as raised:
        wardian.run("trail", output="run")
    assert raised.value is error


def test_runs_from_several_threads_give_what_they_give_alone():
    start = xr.Dataset({"start": (("z", "x"), np.random.default_rng(0).random((26, 40)))})
    start.to_netcdf("start.nc")
    wardian.run("trail", ["ticks=30"], "own.nc").close()

    def final(job, output=None):
        overrides = ["ticks=6", f"surface.decay={job / 100}", "surface.initial.file=start.nc"]
        with wardian.run("trail", overrides, output) as result:
            return result.state_digest, result.surface_concentration[-1].values.tobytes()

    def busy(job):
        for tick in range(30):
            own.surface_concentration[tick].load()
        return final(job, f"job{job}" if job % 3 else None)

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with xr.open_dataset("own.nc", cache=False) as own, ThreadPoolExecutor(4) as threads:
            together = list(threads.map(busy, range(12)))
    finally:
        sys.setswitchinterval(interval)
    assert together == [final(job) for job in range(12)]
