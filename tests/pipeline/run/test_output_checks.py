from pathlib import Path

import numpy as np
import pytest

import wardian
from wardian.solvers import Variable
from wardian.solvers.surface import Surface

SCENARIO = "ticks=6", "output.every=1"


def add_output(patch, dimensions, read, name="gauge"):
    variables = Surface.variables

    def with_output(self):
        return {**variables(self), name: Variable(dimensions, "1", name, lambda: read(self.tick))}

    patch.setattr(Surface, "variables", with_output)


@pytest.mark.parametrize("output", [None, "run"])
@pytest.mark.parametrize(
    "dimensions, read, fault",
    [
        (("tick", "well"), lambda tick: np.ones(2 + tick), "length of 3 along 'well'"),
        (("tick", "well"), lambda tick: np.ones(1 if tick else 2), "length of 1 along 'well'"),
        (("tick",), lambda tick: tick and tick / 2, "from int64 to float64"),
        (("tick",), lambda _: np.ones(2), r"shape \(2,\)"),
        (("x",), np.ones, "length of 6 along 'x'"),
    ],
)
def test_an_output_that_does_not_keep_its_shape_is_refused_by_name(
    monkeypatch, output, dimensions, read, fault
):
    add_output(monkeypatch, dimensions, read)
    with pytest.raises(wardian.InputError, match=f"'surface_gauge'.*{fault}"):
        wardian.run("trail", SCENARIO, output)


def test_an_output_that_grows_is_refused_by_name_in_a_statistic(monkeypatch):
    add_output(monkeypatch, ("tick", "well"), lambda tick: np.ones(2 + tick))
    with pytest.raises(wardian.InputError, match="'surface_gauge'"):
        wardian.run("trail", [*SCENARIO, "output.statistics={surface_gauge:[max]}"])


def test_an_output_without_ticks_may_grow_along_its_own_dimension(monkeypatch):
    add_output(monkeypatch, ("event",), np.arange)
    with wardian.run("trail", SCENARIO, "run") as result:
        assert result.surface_gauge.values.tolist() == list(range(6))


@pytest.mark.parametrize("name", ["a/b", "gauge ", "note_bytes"])
def test_an_output_whose_name_a_file_cannot_hold_is_refused(monkeypatch, name):
    add_output(monkeypatch, ("line",), lambda _: np.array(["text"]), "note")
    add_output(monkeypatch, ("tick",), float, name)
    with pytest.raises(wardian.InputError, match=f"'surface_{name}'"):
        wardian.run("trail", SCENARIO, "run")
    assert not Path("run").exists()
