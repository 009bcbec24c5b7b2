"""Spare cores fill the compile cache during a first run."""

import os
import pickle

import pytest

from wardian.pipeline.cli import rehearsal
from wardian.pipeline.cli.rehearsal import Rehearsal, rehearsing, spare_workers
from wardian.pipeline.scenario.compose.composer import Composer
from wardian.solvers.compiler import jit
from wardian.solvers.compiler.kernels import announcing_compilation, kernel
from wardian.solvers.vessel import process as vessels
from wardian.solvers.vessel.implicit import run_implicit


def scenario(experiment, *lines):
    return Composer().scenario([f"experiment={experiment}", *lines])


@pytest.fixture(autouse=True)
def large_machine(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(8), raising=False)
    monkeypatch.setattr(rehearsal, "free_memory", lambda: 2**40)
    monkeypatch.setattr(rehearsal.gc, "disable", lambda: None)


@pytest.mark.parametrize(
    ("words", "workers"),
    [
        (["showcase"], 4),
        (["showcase", "threads=2"], 1),
        (["showcase", "threads=1"], 0),
        (["trail"], 0),
        (["dimer"], 1),
        (["terrarium", "grid.nx=1024", "grid.nz=1024"], 0),
    ],
)
def test_workers_keep_to_the_work_the_threads_and_small_grids(words, workers):
    assert spare_workers(scenario(*words)) == workers


def test_workers_start_only_after_a_kernel_is_announced_and_all_are_ended(monkeypatch):
    told, asked = [], []

    class Worker:
        def __init__(self):
            told.append("started")

        def ask(self, pickled):
            asked.append(pickle.loads(pickled))

        def kill(self):
            told.append("killed")

        def close(self):
            pass

    monkeypatch.setattr(rehearsal, "Worker", Worker)
    cells = {"kernel": kernel}
    exec("@kernel\ndef never_cached(): return 1", cells)
    showcase = scenario("showcase", "threads=2")
    with announcing_compilation(lambda: told.append("compiling")), rehearsing(showcase):
        assert told == []
        cells["never_cached"]()
    assert told == ["compiling", "started", "killed"]
    assert asked[1:] == ["surface", "pool", "flora"]


def test_a_vessel_rehearses_the_very_kernel_that_its_ticks_call(monkeypatch):
    showcase, given = scenario("showcase"), []
    assert rehearsal.block_of(showcase, "vessel").advance(2) is None
    monkeypatch.setattr(vessels, "run_implicit", lambda *arguments: given.extend(arguments))
    Rehearsal(showcase).work("vessel")
    known = list(jit.entry_point(run_implicit).signatures)
    assert tuple(map(run_implicit.dispatcher.typeof_pyval, given)) in known
