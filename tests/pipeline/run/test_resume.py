import random
import resource
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import netCDF4
import numpy as np
import pytest
import xarray as xr
from shipped import EXPERIMENTS

from wardian.pipeline.dataset import writer
from wardian.pipeline.run.loop import Loop

WARDIAN = [sys.executable, "-m", "wardian"]


def assert_same_file(first, second):
    trees = [xr.load_datatree(path) for path in (first, second)]
    for tree in trees:
        del tree.attrs["history"]
    xr.testing.assert_identical(*trees)


def stop_at(patch, tick, stop):
    """Call `stop` once the run has come to a tick, one tick at a time."""

    def one_tick(self, most):
        refusal = self.simulation.advance(1)
        if self.simulation.tick == tick:
            stop()
        return refusal

    patch.setattr(Loop, "_take_stride", one_tick)


class Killed(BaseException):
    pass


def die():
    raise Killed


@pytest.mark.parametrize("experiment", EXPERIMENTS)
def test_a_stop_and_resume_gives_the_file_of_an_unbroken_run(command, monkeypatch, experiment):
    scenario = f"experiment={experiment}", "ticks=130", "output.every=20"
    command(*scenario, "hydra.run.dir=whole")
    with monkeypatch.context() as patch:
        stop_at(patch, 47, lambda: signal.raise_signal(signal.SIGINT))
        stopped = command(*scenario, "hydra.run.dir=broken")
    assert (stopped.status, stopped.dataset.tick.values.tolist()) == (130, [0, 20, 40, 47])
    assert command("verify", "broken").status == 0
    resumed = command("resume", "broken/result.nc")
    assert (resumed.status, resumed.err) == (0, "")
    assert_same_file("whole/result.nc", "broken/result.nc")
    assert sorted(path.name for path in Path("broken").iterdir()) == [".hydra", "result.nc"]


@pytest.mark.parametrize(
    "first, every, restarts",
    [(25, 10, False), (0, 10, False), (300, "null", False), (400, "null", True)],
)
def test_a_run_can_be_taken_further(command, first, every, restarts):
    command(f"ticks={first}", f"output.every={every}", "hydra.run.dir=run")
    assert ("starts again" in command("resume", "run", "ticks=6e2").err) == restarts
    assert_same_file("run/result.nc", command(f"output.every={every}").path)
    assert "Nothing to do" in command("resume", "run").out
    assert "at tick 600" in command("resume", "run", "ticks=5").err
    assert "only ticks=N" in command("resume", "run", "surface.decay=1").err


@pytest.mark.parametrize("damage", [None, "truncated", "altered", "gone"])
def test_a_checkpoint_is_used_unless_its_snapshots_are_damaged(command, monkeypatch, damage):
    scenario = "ticks=60", "output.every=10", "output.checkpoint_seconds=0"
    with monkeypatch.context() as patch, pytest.raises(Killed):
        stop_at(patch, 35, die)
        command(*scenario, "hydra.run.dir=run")
    part = Path("run/result.nc.part")
    if damage == "altered":
        with netCDF4.Dataset(part, "a") as file:
            file["surface_concentration"][2, 3, 4] = 7
    elif damage:
        part.write_bytes(part.read_bytes()[:3000]) if damage == "truncated" else part.unlink()
    assert "wardian resume" in command("verify", "run").err
    ticks_taken = []
    with monkeypatch.context() as patch:
        stop_at(patch, 1, lambda: ticks_taken.append(1))
        assert command("resume", "run").status == 0
    assert bool(ticks_taken) == bool(damage)
    assert_same_file("run/result.nc", command(*scenario).path)


def test_kill_9_at_random_moments(command):
    scenario = [
        "experiment=crossfeeding",
        "ticks=6000",
        "output.every=20",
        "output.checkpoint_seconds=0.02",
    ]
    whole = command(*scenario).path
    moments, words = random.Random(0), [*scenario, "hydra.run.dir=run"]
    for _ in range(4):
        Path("run/result.nc.lock").unlink(missing_ok=True)
        with subprocess.Popen([*WARDIAN, *words], stdout=subprocess.DEVNULL) as process:
            while process.poll() is None and not all(
                Path(f"run/result.nc.{s}").exists() for s in ("lock", "checkpoint")
            ):
                time.sleep(0.005)
            time.sleep(moments.uniform(0, 0.6))
            process.kill()
        words = ["resume", "run"]
    assert command("resume", "run").status == 0
    assert_same_file("run/result.nc", whole)


@pytest.mark.parametrize("foreseen", [True, False])
def test_a_full_disk(command, monkeypatch, foreseen):
    scenario = [
        "experiment=plume",
        "ticks=70",
        "output.every=2",
        "output.compression=0",
        "output.checkpoint_seconds=0",
    ]
    if foreseen:
        with monkeypatch.context() as patch:
            stop_at(patch, 51, lambda: patch.setattr(writer, "free_disk", lambda _: 1000))
            done = command(*scenario, "hydra.run.dir=run")
            status, message = done.status, done.err
    else:
        done = subprocess.run(
            [*WARDIAN, *scenario, "hydra.run.dir=run"],
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (3_000_000, 3_000_000)),
            capture_output=True,
            text=True,
        )
        status, message = done.returncode, done.stderr
    assert status == 1
    assert ("make room" if foreseen else "raise `ulimit -f`") in message
    resumed = command("resume", "run")
    assert (resumed.status, resumed.err) == (0, "")
    assert "resumed" in resumed.dataset.history
    assert_same_file("run/result.nc", command(*scenario[:-1], "output.checkpoint_seconds=0").path)


def test_a_failed_run_stays_failed_and_verifies(command):
    failed = command("experiment=kettle", "vessel.heat=-90")
    assert (failed.status, command("resume", failed.path, "ticks=900").status) == (1, 1)
    assert command("verify", failed.path).status == 0


def test_verify_needs_only_the_file(command):
    Path("in").mkdir()
    np.save("in/start.npy", np.ones((8, 12)))
    Path("in/wind.csv").write_text("tick,v\n0,0.1\n3,-0.2")
    Path("in/stands.csv").write_text("species,x,z,name\nmoss,1,1,ñ\nherb,2,1,")
    inputs = (
        "surface.initial.file=in/start.npy",
        "surface.wind.x={file:in/wind.csv,column:v,beyond:hold}",
        "flora.stands_file=in/stands.csv",
    )
    done = command("experiment=valley", "processes=[flora,surface]", "ticks=9", *inputs)
    shutil.rmtree("in")
    done.path.rename("moved.nc")
    assert command("verify", "moved.nc").status == 0
    assert command("resume", "moved.nc", "ticks=12").status == 0


def rename_species(file):
    file.set_auto_chartostring(False)
    names = file["flora_stand_species"]
    names[0] = np.frombuffer(b"fern".ljust(names.shape[1], b"\0"), "S1")


@pytest.mark.parametrize(
    "alter, message",
    [
        (
            lambda f: f["flora_water"].__setitem__((2, 1, 3), 3.9),
            "flora_water at tick = 2, z = 1.5, x = 3.5 is 3.9",
        ),
        (
            rename_species,
            "flora_stand_species at stand = herb is fern",
        ),
        (lambda f: f["restart/flora__stand_mass"].__setitem__(0, 1), "restart/flora__stand_mass"),
        (
            lambda f: f.setncattr("conservation_flora_water_drawn", 0.0),
            "conservation_flora_water_drawn",
        ),
        (lambda f: f.setncattr("state_digest", "0"), "state_digest"),
        (lambda f: f.setncattr("config", f.config.replace("rain: 0.6", "rain: 0.01")), "flora_"),
    ],
)
def test_verify_names_the_first_difference(command, alter, message):
    path = command("experiment=valley", "ticks=5").path
    with netCDF4.Dataset(path, "a") as file:
        alter(file)
    done = command("verify", path)
    assert done.status == 1
    assert message in done.err


@pytest.mark.parametrize("action", ["verify", "resume", "report", "plot"])
def test_a_file_that_is_not_a_whole_result_gets_a_clear_message(command, action):
    good = command("ticks=3").path
    Path("cut.nc").write_bytes(good.read_bytes()[:9000])
    Path("text.nc").write_text("hello")
    xr.Dataset({"a": 1}).to_netcdf("foreign.nc")
    with netCDF4.Dataset(shutil.copy(good, "newer.nc"), "a") as file:
        file.format_version = 99
    for name, message in {
        "cut": "cut short",
        "text": "no NetCDF",
        "foreign": "not Wardian's",
        "newer": "upgrade",
        "gone": "fix the path",
    }.items():
        done = command(action, f"{name}.nc")
        assert done.status == 2
        assert message in done.err
