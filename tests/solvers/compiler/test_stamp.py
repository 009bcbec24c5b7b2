"""The stamp changes with everything that a kernel is compiled from, and with nothing else."""

import importlib
import sys

import pytest

from wardian.solvers.compiler.stamp import stamp_of

PARTS = """
import enum, math, typing, numba, numpy
from wardian.kernels import inlined
from .settings import BASE

RATE = BASE * 2
TABLE = numpy.arange(5000.0)
TABLE[2500] = 0.25
NESTED = (1, (0.0, 3))
KIND = numpy.dtype("float32")
root = math.sqrt

class Pair(typing.NamedTuple):
    low: float
    high: float

class Mode(enum.IntEnum):
    FAST = 11

@inlined
def leaf(x, shift=7):
    return x + 100 + shift

@inlined
def middle(x):
    return leaf(x)

@numba.njit(fastmath=False)
def plain(x):
    return x - 200

def times(factor):
    return inlined(lambda x: factor * middle(x))

tripled = times(3.5)
"""
CALLEE, CONSTANT = ("x + 100", "x + 101"), ("BASE = 1.5", "BASE = 2.5")
CASES = {
    "module from package": ("from plug import parts", "parts.middle(x)", CALLEE),
    "dotted": ("import plug.parts", "plug.parts.middle(x)", CALLEE),
    "parenthesised alias": ("from plug.parts import (\n middle as m,\n)", "m(x)", CALLEE),
    "relative": ("from .parts import middle", "middle(x)", CALLEE),
    "re-exported": ("from plug import middle", "middle(x)", CALLEE),
    "lazily re-exported": ("import plug", "plug.lazy(x)", CALLEE),
    "inner function": ("from .parts import *", "(lambda: middle(x))()", CALLEE),
    "callee of a closure": ("from .parts import *", "tripled(x)", CALLEE),
    "module as argument": (
        "from . import parts\nf = kernel(lambda m: m.RATE)",
        "f(parts)",
        CONSTANT,
    ),
    "getattr": ("from . import parts", "getattr(parts, 'RATE')", CONSTANT),
    "computed constant": ("from .parts import *", "RATE", CONSTANT),
    "closure variable": ("from .parts import *", "tripled(x)", ("3.5", "4.5")),
    "default": ("from .parts import *", "middle(x)", ("shift=7", "shift=8")),
    "middle of an array": ("from .parts import *", "TABLE[x]", ("0.25", "0.75")),
    "sign of a nested zero": ("from .parts import *", "NESTED", ("(0.0", "(-0.0")),
    "dtype": ("from .parts import *", "KIND.type(x)", ("float32", "float64")),
    "library function": ("from .parts import *", "root(x)", ("math.sqrt", "math.fabs")),
    "fields": ("from .parts import *", "Pair(x, 1)", ("low: float", "least: float")),
    "enum": ("from .parts import *", "Mode.FAST", ("= 11", "= 12")),
    "plain njit": ("from .parts import *", "plain(x)", ("- 200", "- 201")),
    "its options": ("from .parts import *", "plain(x)", ("fastmath=False", "fastmath=True")),
}


@pytest.fixture
def stamp(tmp_path_factory, monkeypatch):
    """Of a kernel in a new package, after an edit to any of its files."""

    def of(imports, expression, edit=("", "")):
        files = {
            "__init__": "from .parts import middle\n"
            "def __getattr__(name):\n"
            "    if name == 'lazy': return middle\n"
            "    raise AttributeError(name)",
            "settings": "BASE = 1.5",
            "parts": PARTS,
            "main": f"from wardian.kernels import kernel\n{imports}\n"
            f"@kernel\ndef main(x):\n    return {expression}",
        }
        folder = tmp_path_factory.mktemp("site") / "plug"
        folder.mkdir()
        for name, text in files.items():
            (folder / f"{name}.py").write_text(text.replace(*edit))
        monkeypatch.syspath_prepend(folder.parent)
        try:
            return stamp_of(importlib.import_module("plug.main").main)
        finally:
            for name in [name for name in sys.modules if name.partition(".")[0] == "plug"]:
                del sys.modules[name]

    return of


@pytest.mark.parametrize("case", CASES)
def test_an_edit_to_what_a_kernel_uses_changes_its_stamp(stamp, case):
    imports, expression, edit = CASES[case]
    before = stamp(imports, expression)
    assert before.is_complete
    assert stamp(imports, expression) == before
    assert stamp(imports, expression, edit) != before


@pytest.mark.parametrize("edit", [CONSTANT, ("@inlined", "# A comment.\n@inlined")])
def test_an_edit_to_anything_else_does_not(stamp, edit):
    kernel = "from . import parts", "parts.middle(x)"
    assert stamp(*kernel, edit) == stamp(*kernel)


@pytest.mark.parametrize(
    "extension",
    [
        "def f(x): ...\nnumba.extending.overload(f)(lambda x: lambda x: x)",
        "f = numba.vectorize(lambda x: x)",
        "f = numba.extending.intrinsic(lambda context, x: None)",
    ],
)
def test_a_numba_extension_is_known_to_be_out_of_sight(stamp, extension):
    assert not stamp(f"import numba.extending\n{extension}", "f(x)").is_complete
