"""A model in memory gives what composing the scenario anew would give."""

import math
import pickle
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import wardian

SCENARIO = """
clock: {tick: 0.5, unit: d, end: 2}
processes: [network]
vars: {loss: 0.25, site: lake}
network:
  species: {A: {initial: 8}, B: {}}
  parameters: {file: "${vars.site}.csv", loss: "${vars.loss}", twin: "${network.parameters.loss}"}
  reactions:
    decay: {equation: A -> share B, k: loss}
    sinking: {equation: B ->, k: "sink * twin * ${vars.loss}"}
"""


@pytest.fixture
def path(tmp_path):
    (tmp_path / "lake.csv").write_text("name,value\nshare,2\nsink,0.1\n")
    (tmp_path / "pond.csv").write_text("name,value\nshare,3\nsink,0\n")
    (tmp_path / "lake.yaml").write_text(SCENARIO)
    return tmp_path / "lake.yaml"


def assert_same(dataset, other):
    for each in (dataset, other):
        del each.attrs["history"]
    xr.testing.assert_identical(dataset, other)


@pytest.mark.parametrize(
    "values",
    [
        {},
        {"vars.loss": 0.5},
        {"vars.site": "pond"},
        {"network.parameters.loss": 0.75},
        {"network.parameters.share": np.float64(0.5), "network.species.B.initial": 1},
        {"network.rtol": 1e-3},
        {"clock.tick": 0.25},
        {"ticks": 2},
    ],
    ids=str,
)
def test_a_run_is_that_of_the_same_overrides(path, values):
    model, lines = wardian.Model(path), [f"{key}={value}" for key, value in values.items()]
    model.run({"vars.loss": 3.0, "network.parameters.share": 7.0})
    assert_same(model.run(values), wardian.run(path, lines))
    assert_same(model.with_values(values).run(), wardian.run(path, lines))


def test_threads_and_a_pickled_copy_meet_the_closed_form_without_the_files(path):
    model = wardian.Model(path, ["network.parameters.sink=0"])
    (path.parent / "lake.csv").unlink()
    model, rates = pickle.loads(pickle.dumps(model)), np.linspace(0.1, 2, 12)
    with ThreadPoolExecutor(4) as pool:
        runs = list(pool.map(lambda rate: model.run({"vars.loss": rate}), rates))
    for rate, run in zip(rates, runs, strict=True):
        left = 8 * math.exp(-2 * rate)
        assert run.network_amount[-1].values == pytest.approx([left, 2 * (8 - left)], rel=1e-5)


def test_a_series_from_a_script_outlives_the_call_that_gave_it():
    feed = pd.Series([1.0, 2.0, 3.0], pd.Index([1, 2, 3], name="tick"))
    network = {"species": {"A": {"change": "a * feed"}}, "parameters": {"a": 1, "feed": feed}}
    model = wardian.Model({"ticks": 3, "processes": ["network"], "network": network})
    assert model.run({"network.parameters.a": 2.0}).network_amount[-1] == pytest.approx(12)
    assert model.run({"network.parameters.feed": 3 * feed}).network_amount[-1] == pytest.approx(18)
    assert model.run({"ticks": 2}).network_amount[-1] == pytest.approx(3)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"network.rtol": -1.0}, "network.rtol = -1.0: give a number"),
        ({"network.rtoll": 0.1}, "did you mean 'rtol'"),
        ({"vars.loss": math.nan}, "give a finite number"),
        (["ticks=3"], "give a mapping"),
    ],
)
def test_a_bad_value_is_refused(path, values, message):
    with pytest.raises(wardian.InputError, match=message):
        wardian.Model(path).run(values)


def test_numbers_are_found_in_defaults_references_and_files(path):
    model = wardian.Model(path)
    keys = model.expand("network.parameters.*")
    numbers = {name: model.value_of(key) for name, key in keys.items()}
    assert numbers == {"loss": 0.25, "share": 2, "sink": 0.1, "twin": 0.25}
    assert model.value_of("network.species.B.initial") == 0
    assert model.value_of("network.rtol") == 1e-6
    with pytest.raises(wardian.InputError, match="did you mean 'share'"):
        model.value_of("network.parameters.shar")
    with pytest.raises(wardian.InputError, match="is no number"):
        model.value_of("network.integrator")


def test_its_yaml_runs_elsewhere_and_keeps_its_references(path, tmp_path_factory):
    model, moved = wardian.Model(path), Path(tmp_path_factory.mktemp("elsewhere"), "moved.yaml")
    values = {"network.parameters.share": 1 / 3, "network.reactions.sinking": None}
    moved.write_text(model.yaml_with(values, moved.parent))
    there = wardian.run(moved, ["vars.loss=0.5"])
    there.attrs["config"] = there.config.replace(f"../{path.parent.name}/", "")
    there, here = (
        each.assign_attrs(config=" ".join(each.config.split()))
        for each in (there, model.run(values | {"vars.loss": 0.5}))
    )
    assert_same(there, here)


def test_a_reaction_has_a_factor_without_spelling_it():
    vessel = wardian.Model({"ticks": 1, "processes": ["vessel"], "vessel": _VESSEL})
    assert vessel.expand("vessel.reactions.*.factor") == {"split": "vessel.reactions.split.factor"}
    assert vessel.value_of("vessel.reactions.split.factor") == 1
    assert vessel.value_of("vessel.reactions.split.rate.A") == 5


_VESSEL = {
    "basis": "activity",
    "charge": {"N2O4": 0.01},
    "reactions": {"split": {"equation": "N2O4 <=> 2 NO2", "rate": {"A": 5}}},
}


def test_a_number_that_names_a_file_reads_that_file(tmp_path):
    for number in (1, 2):
        (tmp_path / f"{number}.csv").write_text(f"name,value\nfeed,{10 * number}\n")
    tables = {"parameters": f"{tmp_path}/${{vars.n}}.csv"}
    network = {"species": {"A": {"change": "feed"}}, "tables": tables}
    model = wardian.Model(
        {"ticks": 1, "processes": ["network"], "vars": {"n": 1}, "network": network}
    )
    assert model.run({"vars.n": 2}).network_amount[-1] == pytest.approx(20)
