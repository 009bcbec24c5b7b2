"""Every command and public call that writes: on a full disk, when killed, and over a file."""

import json
import shutil
import signal
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import pytest
import xarray as xr

SCENARIO = """
ticks: 2
threads: 1
vars: {k: 0.1}
grid: {nx: 6, nz: 4, spacing: 1}
output: {every: 1}
processes: [surface]
surface:
  tick_duration: 1
  initial: 2
  diffusion: 0
  decay: ${vars.k}
  scheme: upwind
  boundary: closed
study:
  vary:
    k: {key: vars.k, low: 0.05, high: 0.2}
  measures:
    left: {variable: surface_concentration}
  data:
    seen: {file: seen.csv, column: total, variable: surface_concentration}
  samples: 2
  starts: 1
"""


@dataclass(frozen=True)
class Case:
    call: str
    outputs: str
    replaces: bool = False
    """Whether it is meant to replace a file, and not to refuse."""

    @property
    def paths(self):
        return [Path(name) for name in self.outputs.split()]


FIT = "out/fit.nc out/fitted.yaml out/result.nc"
FIGURE = "-v surface_concentration --dpi 20"
CASES = {
    "run": Case("s.yaml hydra.run.dir=out", "out/result.nc"),
    "resume": Case("resume run ticks=3", "run/result.nc", True),
    "sweep": Case("-m s.yaml vars.k=0.1,0.2 hydra.sweep.dir=out", "out/sweep.nc out/1/result.nc"),
    "resume sweep": Case("resume sweep ticks=3", "sweep/sweep.nc sweep/0/result.nc", True),
    "merge": Case("merge sweep", "sweep/sweep.nc", True),
    "fit": Case("fit s.yaml hydra.run.dir=out", FIT),
    "sample": Case("sample s.yaml hydra.run.dir=out", "out/ensemble.nc"),
    "refine": Case("refine s.yaml hydra.run.dir=out", "out/refine.nc"),
    "new": Case("new out/pond", "out/pond.yaml"),
    "export": Case("export run surface_concentration -o out/a.csv", "out/a.csv"),
    **{
        kind: Case(f"export run surface_concentration -o a.{kind} --overwrite", f"a.{kind}", True)
        for kind in ("csv", "tif")
    },
    **{
        kind: Case(f"plot run {FIGURE} -o a.{kind}", f"a.{kind}", True)
        for kind in ("png", "svg", "pdf", "gif")
    },
    "wardian.run": Case("wardian.run('s.yaml', output='out').close()", "out/result.nc"),
    "wardian.fit": Case("wardian.fit('s.yaml', output='out')", FIT),
    "wardian.sample": Case("wardian.sample('s.yaml', output='out')", "out/ensemble.nc"),
    "wardian.refine": Case("wardian.refine('s.yaml', output='out')", "out/refine.nc"),
    "wardian.plot": Case(
        "wardian.plot('run', 'surface_concentration', dpi=20, output='a.png')", "a.png", True
    ),
    "wardian.save": Case("wardian.save('slot', list(range(99)))", "slot", True),
}


@pytest.fixture(scope="module")
def machine():
    words = [sys.executable, Path(__file__).with_name("faulty_machine.py")]
    with subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as own:

        def ask(call, folder=".", **faults):
            request = {"folder": str(Path(folder).absolute()), "call": call, **faults}
            print(json.dumps(request), file=own.stdin, flush=True)
            return SimpleNamespace(**json.loads(own.stdout.readline()))

        yield ask


@pytest.fixture(scope="module")
def start(machine, tmp_path_factory):
    """A folder with a scenario, a run, a sweep, and an older file under each name to replace."""
    folder = tmp_path_factory.mktemp("start")
    (folder / "s.yaml").write_text(SCENARIO)
    (folder / "seen.csv").write_text("tick,total\n0,48\n1,42\n2,37\n")
    for call in "s.yaml hydra.run.dir=run", "-m s.yaml vars.k=0.1,0.2 hydra.sweep.dir=sweep":
        done = machine(call, folder, fork=False)
        assert done.status == 0, done.said
    for case in CASES.values():
        if case.replaces and not (folder / case.paths[0]).exists():
            (folder / case.paths[0]).write_text("precious")
    return folder


@pytest.fixture(scope="module", params=CASES)
def trial(request, machine, start, tmp_path_factory):
    """A case, with what it leaves when nothing goes wrong."""
    case, folder = CASES[request.param], tmp_path_factory.mktemp("whole")
    shutil.copytree(start, folder, dirs_exist_ok=True)
    done = machine(case.call, folder, fork=False)
    assert done.status == 0, done.said
    largest = max((folder / path).stat().st_size for path in case.paths)
    return SimpleNamespace(case=case, whole=folder, start=start, largest=largest)


def set_up(trial):
    for path in Path().iterdir():
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    shutil.copytree(trial.start, Path(), dirs_exist_ok=True)


def drafts():
    return [*Path().rglob("*.new"), *Path().rglob(".wardian-*")]


def is_as_before(trial, path):
    old = trial.start / path
    return path.read_bytes() == old.read_bytes() if old.exists() else not path.exists()


def is_whole(trial, path):
    if path.suffix == ".nc":
        return xr.load_dataset(path).equals(xr.load_dataset(trial.whole / path))
    return path.read_bytes() == (trial.whole / path).read_bytes()


def assert_nothing_is_lost(trial, machine):
    """Each output is the old or the new, and going on as the manual says gives all the new."""
    case = trial.case
    for path in case.paths:
        # A sweep says which of its jobs have failed.
        is_told = path.name == "sweep.nc" and path.exists() and "merge" not in case.call
        if not (is_told and xr.load_dataset(path).attrs["status"] != "complete"):
            assert is_as_before(trial, path) or is_whole(trial, path), path
    again = machine(case.call, fork=False)
    if again.status and case.paths[0].suffix == ".nc":
        again = machine(f"resume {case.paths[0].parent}", fork=False)
        assert again.status == 0, again.said
    assert all(is_whole(trial, path) for path in case.paths), again.said
    assert not drafts()


@pytest.mark.parametrize("room", ["none", "nearly enough"])
def test_a_full_disk(trial, machine, room):
    set_up(trial)
    done = machine(trial.case.call, room=0 if room == "none" else trial.largest - 10)
    assert done.status in (1, 2)
    assert "Traceback" not in done.said and "damaged" not in done.said, done.said
    told = [line for line in done.said.splitlines() if "cannot be written" in line]
    # A sweep names a job's file from its own folder.
    names = trial.case.paths[0].parts[0], "0/result.nc"
    assert any(name in told[0] for name in names) and "ulimit -f" in told[0], done.said
    assert ".wardian-" not in done.said
    assert not drafts()
    assert_nothing_is_lost(trial, machine)


def test_a_kill_in_mid_write(trial, machine):
    set_up(trial)
    assert machine(trial.case.call, room=trial.largest // 2, fatal=True).status == -signal.SIGXFSZ
    assert_nothing_is_lost(trial, machine)


@pytest.mark.parametrize("trial", ["resume", "fit", "wardian.save"], indirect=True)
def test_a_kill_before_and_after_each_of_the_last_files_takes_its_name(trial, machine):
    set_up(trial)
    syncs = machine(trial.case.call).syncs
    for sync in range(1, syncs + 1)[-6:]:
        set_up(trial)
        assert machine(trial.case.call, killed_at_sync=sync).status == -signal.SIGKILL
        assert_nothing_is_lost(trial, machine)


def test_an_existing_file(trial, machine):
    set_up(trial)
    case = trial.case
    if case.replaces:
        Path("elsewhere").mkdir()
        for number, path in enumerate(case.paths):
            path.symlink_to(path.rename(f"elsewhere/{number}{path.suffix}").absolute())
            path.chmod(0o600)
        done = machine(case.call, fork=False)
        assert done.status == 0, done.said
        for path in case.paths:
            assert path.is_symlink() and is_whole(trial, path)
            assert path.stat().st_mode & 0o777 == 0o600
        return
    for path in case.paths:
        set_up(trial)
        path.parent.mkdir(parents=True)
        path.write_text("precious")
        done = machine(case.call, fork=False)
        assert done.status in (1, 2) and str(path) in done.said and "exists" in done.said
        assert [file for file in Path("out").rglob("*") if file.is_file()] == [path]
        assert path.read_text() == "precious"
