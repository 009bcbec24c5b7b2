import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import wardian
from wardian.pipeline.run import stopping
from wardian.pipeline.run.stopping import _Watchdog
from wardian.solvers import Variable
from wardian.solvers.surface import Surface

SCENARIO = "ticks=6", "output.every=1", "output.checkpoint_seconds=0"
STUCK_IN_NATIVE_CODE = """
import hashlib, sys
from wardian.pipeline.cli import main
from wardian.pipeline.run import stopping
from wardian.solvers.surface import Surface

def take_ticks(self, first, count, take=Surface.take_ticks):
    if first == 4:
        print(flush=True)
        hashlib.pbkdf2_hmac("sha512", b"", b"", 2**31 - 1)
    return take(self, first, count)

Surface.take_ticks, stopping.GRACE_SECONDS = take_ticks, 0.1
sys.exit(main())
"""
STUCK_IN_A_FILE = """
import hashlib, os, signal, sys, threading, time
import netCDF4
import wardian.pipeline.views.report
from wardian.pipeline.cli import main
from wardian.pipeline.run import stopping

def spin(*_):
    hashlib.pbkdf2_hmac("sha512", b"", b"", 2**31 - 1)

def interrupt(main_thread=threading.get_ident()):
    while sys._current_frames()[main_thread].f_code is not spin.__code__:
        time.sleep(0.01)
    os.kill(os.getpid(), signal.SIGINT)

# A shell's background job starts with Ctrl-C ignored.
signal.signal(signal.SIGINT, signal.default_int_handler)
# The other thread gets its turn only when this one has let go of the interpreter.
sys.setswitchinterval(1000)
threading.Thread(target=interrupt, daemon=True).start()
netCDF4.Dataset, stopping.GRACE_SECONDS = spin, 0.1
sys.exit(main())
"""


def before_tick(patch, tick, act):
    take_ticks = Surface.take_ticks

    def acting(self, first, count):
        if first <= tick < first + count:
            act()
        return take_ticks(self, first, count)

    patch.setattr(Surface, "take_ticks", acting)


def interrupt():
    signal.raise_signal(signal.SIGINT)


def assert_resumes_from_checkpoint(command):
    resumed = command("resume", "run")
    assert (resumed.status, resumed.err) == (0, "")
    assert "resumed" in resumed.dataset.history
    xr.testing.assert_equal(resumed.dataset, wardian.run("trail", SCENARIO))


@pytest.mark.parametrize("signals, grace", [(1, 0.05), (2, 1000)])
def test_a_long_tick_is_given_up_and_the_checkpoint_kept(command, monkeypatch, signals, grace):
    def dawdle():
        for _ in range(signals):
            interrupt()
        for _ in range(3000):
            time.sleep(0.01)
        pytest.fail("the tick went on")

    with monkeypatch.context() as patch:
        patch.setattr(stopping, "GRACE_SECONDS", grace)
        before_tick(patch, 4, dawdle)
        stopped = command(*SCENARIO, "hydra.run.dir=run")
    assert stopped.status == 130
    assert "wardian resume" in stopped.err
    assert_resumes_from_checkpoint(command)


def test_a_kernel_that_never_returns_is_left(command):
    words = [sys.executable, "-c", STUCK_IN_NATIVE_CODE, *SCENARIO, "hydra.run.dir=run"]
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            time.sleep(0.2)
            process.terminate()
            assert process.wait(60) == 130
        finally:
            process.kill()
        assert b"wardian resume" in process.stderr.read()
    assert_resumes_from_checkpoint(command)


@pytest.mark.parametrize("output", [None, "run"])
def test_ctrl_c_in_the_last_tick_still_reaches_a_script(monkeypatch, output):
    before_tick(monkeypatch, 6, interrupt)
    with pytest.raises(KeyboardInterrupt):
        wardian.run("trail", SCENARIO, output)


def test_a_result_stays_until_a_new_start_has_come_as_far(command, monkeypatch):
    earlier = command("ticks=400", "output.every=null", "hydra.run.dir=run").path.read_bytes()
    with monkeypatch.context() as patch:
        before_tick(patch, 9, interrupt)
        assert command("resume", "run", "ticks=600").status == 130
    assert Path("run/result.nc").read_bytes() == earlier
    whole = wardian.run("trail", ["ticks=600", "output.every=null"])
    xr.testing.assert_equal(command("resume", "run").dataset, whole)


def add_gauge(patch, dimensions, **declared):
    variables = Surface.variables

    def with_gauge(self):
        def read():
            return np.nan if self.tick >= 3 else 1.0

        return {**variables(self), "gauge": Variable(dimensions, "1", "gauge", read, **declared)}

    patch.setattr(Surface, "variables", with_gauge)


@pytest.mark.parametrize("output", [None, "run"])
@pytest.mark.parametrize("dimensions, tick", [(("tick",), 3), ((), 6)])
def test_an_output_that_turns_nan_fails_the_run(monkeypatch, output, dimensions, tick):
    add_gauge(monkeypatch, dimensions)
    with pytest.raises(wardian.RunFailed, match=f"^surface_gauge is NaN at tick {tick}$") as failed:
        wardian.run("trail", SCENARIO, output)
    with failed.value.dataset as result:
        assert (result.status, result.tick.values[-1]) == ("failed", tick)


def test_an_output_may_declare_nan(monkeypatch):
    add_gauge(monkeypatch, ("tick",), may_be_nan=True)
    np.testing.assert_equal(wardian.run("trail", SCENARIO).surface_gauge[2:4].values, [1, np.nan])


def test_ctrl_c_ends_a_command_that_is_stuck_in_reading_a_file(command):
    path = command(*SCENARIO).path
    words = [sys.executable, "-c", STUCK_IN_A_FILE, "report", path]
    done = subprocess.run(words, capture_output=True, text=True, timeout=400)
    assert done.returncode == 130
    assert "did not return" in done.stderr


def test_a_command_that_answers_may_take_its_time_to_wind_up(monkeypatch):
    def ping(number):
        watchdog.answer()
        if len(pings) == 100:
            watchdog._over.set()
        pings.append(number)

    pings, watchdog = [], _Watchdog(lambda _: None)
    watchdog._signals += [signal.SIGINT] * 2
    monkeypatch.setattr(watchdog._over, "wait", lambda _: watchdog._over.is_set())
    monkeypatch.setattr("_thread.interrupt_main", ping)
    monkeypatch.setattr("os._exit", lambda _: pytest.fail("it was ended"))
    watchdog._watch()
    assert len(pings) > 100
