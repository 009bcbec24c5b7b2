"""Spare cores fill the compile cache during a first run."""

import os

import pytest

from wardian.pipeline.cli import precompile
from wardian.pipeline.cli.precompile import precompiling, spare_workers
from wardian.pipeline.scenario.compose.composer import Composer
from wardian.solvers.compiler import jit
from wardian.solvers.compiler.kernels import announcing_compilation, kernel
from wardian.solvers.consumers import Consumers
from wardian.solvers.system.system import System
from wardian.solvers.vessel import process as vessels
from wardian.solvers.vessel.stepping.implicit import cross_tick


def scenario(experiment, *lines):
    return Composer().scenario([f"experiment={experiment}", *lines])


@pytest.fixture(autouse=True)
def large_machine(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(8), raising=False)
    monkeypatch.setattr(precompile, "free_memory", lambda: 2**40)
    monkeypatch.setattr(precompile.gc, "disable", lambda: None)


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

    class Processes:
        def __init__(self, *_, **__):
            told.append("started")

        def submit(self, _, scenario, block):
            asked.append(block)

        def shutdown(self, kill_workers):
            told.append("killed" if kill_workers else "waited for")

    monkeypatch.setattr(precompile, "new_processes", Processes)
    cells = {"kernel": kernel}
    exec("@kernel\ndef never_cached(): return 1", cells)
    showcase = scenario("showcase", "threads=2")
    with announcing_compilation(lambda: told.append("compiling")), precompiling(showcase):
        assert told == []
        cells["never_cached"]()
    assert told == ["compiling", "started", "killed"]
    assert asked == ["surface", "pool", "flora"]


@pytest.mark.parametrize("stepping", ["adaptive", "fixed"])
def test_a_block_rehearses_the_steps_that_the_run_will_take(monkeypatch, stepping):
    taken = []
    monkeypatch.setattr(System, "take_ticks", lambda *_: taken.append("adaptive"))
    monkeypatch.setattr(Consumers, "take_ticks", lambda *_: taken.append("fixed"))
    precompile.precompile(scenario("chemostat", f"stepping={stepping}"), "consumers")
    assert taken == [stepping]


def test_a_vessel_rehearses_the_very_kernel_that_its_ticks_call(monkeypatch):
    showcase, given = scenario("showcase"), []
    assert precompile.block_of(showcase, "vessel").advance(2) is None
    monkeypatch.setattr(vessels, "cross_tick", lambda *arguments: given.extend(arguments))
    precompile.precompile(showcase, "vessel")
    known = list(jit.entry_point(cross_tick).signatures)
    assert tuple(map(cross_tick.dispatcher.typeof_pyval, given)) in known
