"""Compiled kernels are kept between runs, and never served stale."""

import importlib.metadata

import numpy as np
import pytest

from wardian.kernels import kernel
from wardian.solvers.compiler.kernels import NUMBA_SERIES

PARTS = """
from typing import NamedTuple
from wardian.kernels import inlined, kernel
from wardian.solvers.compiler.kernels import on_demand, out_of_line

RATE = 2.0

class Span(NamedTuple):
    low: float; high: float

@inlined
def shifted(x):
    return x + 10

@on_demand
def scaled(x) -> float:
    return RATE * x

@out_of_line
def apply(function, x, times=1.0):
    return times * function(x)

def multiplier(factor):
    inner = out_of_line(lambda x: factor * x)
    return kernel(lambda x: inner(x))
"""
MAIN = """
import parts
from wardian.kernels import kernel
from wardian.solvers.compiler.kernels import announcing_compilation

calls = kernel(lambda x: parts.apply(parts.shifted, x) if x in (1.0, 2.0) else 0.0)

@kernel
def uses_constant(x):
    return parts.scaled(x)

@kernel
def low(span):
    return span.low

def show(function, *arguments):
    with announcing_compilation(lambda: print("new", end=":")):
        print(function(*arguments), end=" ")
"""


@pytest.fixture
def run(python, tmp_path):
    (tmp_path / "parts.py").write_text(PARTS)
    (tmp_path / "main.py").write_text(MAIN)

    def script(text, **environment):
        start = f"import sys; sys.path.insert(0, {str(tmp_path)!r})\nfrom main import *\n"
        done = python("-B", "-c", start + text, **environment)
        assert done.err == ""
        return done.out.split()

    return script


def test_only_the_kernels_that_an_edit_reaches_are_compiled_again(run, tmp_path):
    script = """
show(calls, 1.0)
show(parts.apply, parts.shifted, 2.0)
show(uses_constant, 1.0)
show(low, parts.Span(1.0, 2.0))
"""
    assert run(script, PYTHONHASHSEED="1") == ["new:11.0", "new:12.0", "new:2.0", "new:1.0"]
    edited = PARTS.replace("x + 10", "x + 20")
    (tmp_path / "parts.py").write_text(edited)
    assert run(script, PYTHONHASHSEED="2") == ["new:21.0", "new:22.0", "2.0", "1.0"]
    edited = edited.replace("RATE = 2.0", "RATE = 3.0")
    edited = edited.replace("low: float; high: float", "high: float; low: float")
    (tmp_path / "parts.py").write_text(edited)
    assert run(script, PYTHONHASHSEED="3") == ["21.0", "22.0", "new:3.0", "new:2.0"]


def test_closures_that_different_runs_compiled_stay_apart(run):
    double, triple = (f"show(parts.multiplier({factor}), 1.0)\n" for factor in (2.0, 3.0))
    assert run(double) + run(triple) == ["new:2.0", "new:3.0"]
    assert run(double + triple) == ["2.0", "3.0"]


def test_a_swapped_or_cut_file_is_compiled_again(run, tmp_path):
    script = "show(parts.shifted, 1.0); show(parts.shifted, 1)"
    assert run(script, NUMBA_CACHE_DIR=str(tmp_path / "cache")) == ["new:11.0", "new:11"]
    first, second = (tmp_path / "cache").rglob("*.nbc")
    first.write_bytes(second.read_bytes())
    second.write_bytes(second.read_bytes()[:-100])
    assert run(script, NUMBA_CACHE_DIR=str(tmp_path / "cache")) == ["new:11.0", "new:11"]


def test_an_install_that_cannot_be_written_to_is_cached_in_the_home(run, tmp_path):
    (tmp_path / "__pycache__").touch()  # A file in the folder's place stops even root.
    home = {"HOME": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path / "cache")}
    assert [run("show(parts.shifted, 1)", **home) for _ in range(2)] == [["new:11"], ["11"]]


def test_threads_can_make_the_first_calls_at_once_and_numba_waits_until_then(run):
    script = """
import threading
from concurrent.futures import ThreadPoolExecutor
print("numba" in sys.modules)
together = threading.Barrier(8)
def call(index):
    together.wait()
    return (calls, uses_constant)[index % 2](1.0)
print(*ThreadPoolExecutor(8).map(call, range(8)))
"""
    assert run(script) == ["False", *["11.0", "2.0"] * 4]


def test_a_kernel_with_no_file_sees_the_values_of_the_time_when_it_is_compiled():
    cells = {"kernel": kernel}
    exec("RATE = 2\n@kernel\ndef inner(x): return RATE * x", cells)
    for rate in (2, 3):
        exec(f"RATE = {rate}\n@kernel\ndef outer(x): return inner(x[0])", cells)
        assert cells["outer"](np.ones(1)) == rate


def test_another_numba_is_refused_with_the_remedy(python):
    script = "import numba, wardian.kernels as k; numba.__version__ = '9.1.0'; k.exp(0.0)"
    assert (
        f"9.1.0 is installed; run: pip install 'numba=={NUMBA_SERIES[-1]}.*'"
        in python("-c", script).err
    )
    pins = [pin for pin in importlib.metadata.requires("wardian") if pin.startswith("numba")]
    assert f">={NUMBA_SERIES[0]}" in pins[0]
