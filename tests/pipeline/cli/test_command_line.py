import os
import pty
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import xarray as xr


def test_with_no_arguments_it_lays_a_trail(command):
    done = command()
    assert done.status == 0
    assert "surface_mass" in done.out
    assert done.path.parts[0] == "outputs"
    result = done.dataset
    assert result.surface_concentration.shape == (101, 26, 40)
    final = result.surface_concentration.isel(tick=-1)
    on_trail, far_off = (final.sel(x=x, z=z, method="nearest") for x, z in ((-2, -0.75), (-8, 5)))
    assert on_trail > 1000 * far_off
    assert (result.status, result.conservation_status) == ("complete", "passed")


def test_runs_in_one_second_get_their_own_folders(command):
    assert len({command("ticks=1").path for _ in range(3)}) == 3


def test_a_result_is_never_overwritten(command):
    first = command("ticks=1", "hydra.run.dir=here")
    assert first.path == Path("here/result.nc")
    before = {path: path.read_bytes() for path in Path("here").rglob("*") if path.is_file()}
    second = command("ticks=2", "hydra.run.dir=here")
    assert second.status == 2
    assert "already exists" in second.err
    assert all(path.read_bytes() == content for path, content in before.items())


@pytest.mark.parametrize(
    "override, message",
    [
        ("surface.diffusion=-1", "surface.diffusion = -1: give a number of at least 0"),
        ("surface.decay=nan", "surface.decay = nan: give a finite number"),
        ("surface.decay=true", "not true or false"),
        ("surface.difusion=1", "surface.difusion = 1: unknown key; did you mean 'diffusion'?"),
        ("+surface.difusion=1", "did you mean 'diffusion'?"),
        ("surfce.decay=1", "did you mean 'surface'?"),
        ("surface.deposits.food.sped=1", "did you mean 'speed'?"),
        ("surface.initial=[[1,2],[3,4]]", "has shape (2, 2); the grid needs (26, 40)"),
        ("surface.initial={file:gone.npy}", "surface.initial.file = 'gone.npy': no such file"),
        ("surface.humidity=120", "surface.humidity = 120.0: give a number from 0 to 100"),
        ("surface.diffusion=1e9", "past the limit of 10^7"),
        ("~surface.deposits.fod", "did you mean 'food'?"),
        ("ticks=1.5", "give a whole number"),
        ("ticks=1,2", "add -m"),
        ("ticks=[", "write key=value"),
        ("grid.nx=1e8", "limit of 2^28"),
        ("~grid", "surface needs a grid"),
        ("grid=vivero", "did you mean 'viveiro'?"),
        ("experiment=plum", "did you mean 'plume'?"),
        ("plume", "did you mean 'experiment=plume'?"),
        ("gone.yaml", "no such file"),
        ("processes=[surface,surface]", "listed twice"),
        ("processes=[surfce]", "did you mean 'surface'?"),
        ("output.variables=[surface_concentraton]", "did you mean 'surface_concentration'?"),
        ("conservation.tolerance.mass=1", "no such budget"),
        ("name=${oc.env:HOME}", "calls no resolver"),
        ("name=${vars.breze}", "did you mean 'breeze'?"),
        ("name=${name}", "refers back to itself"),
        ("hydra.run.dri=x", "hydra.run.dri"),
    ],
)
def test_bad_input_is_named_and_leaves_nothing(command, override, message):
    done = command(override)
    assert done.status == 2
    assert message in done.err
    assert not list(Path().iterdir())


def test_an_output_too_large_for_the_disk_is_refused(command):
    done = command("ticks=1e14", "output.every=1")
    assert done.status == 2
    assert "limit of the free disk" in done.err


def test_all_problems_come_at_once(command):
    done = command("surface.diffusion=-1", "tick=3", "surface.initial.file=gone.nc", "grid.nx=0")
    assert len(done.err.splitlines()) == 1 + 4


@pytest.mark.parametrize(
    "overrides, message",
    [
        (["surface_b.decay=1"], "surface_b: has no effect"),
        (
            ["surface.humidity=9", "surface.decay=0", "surface.diffusion=0"],
            "humidity: has no effect",
        ),
    ],
)
def test_a_setting_without_effect_warns(command, overrides, message):
    done = command("ticks=1", *overrides)
    assert done.status == 0
    assert done.err.count(message) == 1


def test_list_help_and_cfg_run_nothing(command, python):
    assert "experiment=plume" in command("list").out
    assert "grid: valley, viveiro" in command("--help").out
    assert "--multirun" in command("--hydra-help").out
    # For --info, Hydra turns on the debug log of the whole process.
    assert "hydra/launcher" in python("-m", "wardian", "--info", "defaults", "ticks=3").out
    shown = command("--cfg", "job", "--resolve", "vars.breeze=0.7").out
    assert "x: 0.7" in shown
    assert "tick_duration: 1.0" in shown
    assert not list(Path().iterdir())


def test_hydras_directories_can_use_the_scenario(command):
    done = command("ticks=1", "hydra.run.dir=out/${name}-${ticks}", "hydra.job.chdir=true")
    assert done.path == Path("out/trail-1/result.nc")
    assert done.path.exists()


def test_help_and_an_unknown_experiment_load_no_numba(python):
    script = """
import sys
from wardian.pipeline.cli.application import main
print(main(["--help"]), main(["experiment=plum"]), "numba" in sys.modules)
"""
    assert python("-c", script).out.endswith("0 2 False\n")


def test_a_terminal_gets_a_progress_bar_with_the_name_as_text():
    ours, theirs = pty.openpty()
    words = [sys.executable, "-m", "wardian", "name='[red]x'"]
    with subprocess.Popen(words, stdout=theirs, stderr=theirs, env=os.environ | {"TERM": "xterm"}):
        os.close(theirs)
        shown = b""
        while b"result.nc" not in shown:
            shown += os.read(ours, 4096)
    os.close(ours)
    assert b"600/600" in shown
    assert b"[red]x " in shown


def test_a_reader_that_leaves_early_stops_nothing():
    for words in (["-m", "ticks=5,6", "hydra.sweep.dir=s"], ["report", "s/0"]):
        reader, writer = os.pipe()
        os.close(reader)
        done = subprocess.run(
            [sys.executable, "-m", "wardian", *words], stdout=writer, stderr=subprocess.PIPE
        )
        os.close(writer)
        assert done.returncode == 0
        assert b"Broken" not in done.stderr
    assert xr.load_dataset("s/sweep.nc").status.values.tolist() == ["complete"] * 2


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_closes_the_file_as_interrupted(command, number):
    script = """
import sys
from wardian.pipeline.cli import main
from wardian.solvers.surface import Surface

def take_ticks(self, first, count, take=Surface.take_ticks):
    refusal = take(self, first, count)
    if first == 1:
        print(flush=True)
    return refusal

Surface.take_ticks = take_ticks
sys.exit(main())
"""
    words = [sys.executable, "-c", script, "ticks=1e12", "hydra.run.dir=run"]
    with subprocess.Popen(words, stdout=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            assert "still being written" in command("resume", "run").err
            process.send_signal(number)
            assert process.wait() == 130
        finally:
            process.kill()
    result = xr.load_dataset("run/result.nc")
    assert result.status == "interrupted"
    assert np.isfinite(result.surface_concentration).all()


@pytest.mark.parametrize("flags, idle, own", [([], "sweep", "run"), (["-m"], "run", "sweep")])
def test_a_folder_that_would_not_be_used_is_refused(command, flags, idle, own):
    words = [*flags, "ticks=1", f"hydra.{idle}.dir=idle"]
    refused = command(*words)
    assert refused.status == 2 and f"hydra.{own}.dir" in refused.err
    assert not list(Path().iterdir())
    assert command(*words, f"hydra.{own}.dir=own").path.parent == Path("own")


def test_hydras_records_go_where_they_are_asked_for(command):
    command("ticks=1", "hydra.output_subdir=records${ticks}", "hydra.run.dir=one")
    command("ticks=1", "hydra.output_subdir=null", "hydra.run.dir=none")
    assert "records${ticks}" in Path("one/records1/hydra.yaml").read_text()
    assert Path("one/records1/overrides.yaml").read_text() == "- ticks=1\n"
    assert [path.name for path in Path("none").iterdir()] == ["result.nc"]
