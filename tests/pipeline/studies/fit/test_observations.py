from pathlib import Path

import pytest

from wardian import InputError, Model
from wardian.pipeline.studies.fit.observations import observations_of

PLAIN = "day,cells\n0.5,1.25\n2,3.5\n2,4.5\n3,\n"
CLOCK = {"tick": 0.5, "unit": "d", "start": "2020-03-01", "end": 4}


def _model(**data):
    row = {"file": "t.csv", "time": "day", "column": "cells", "variable": "network_concentration"}
    network = {"species": {"N": {"initial": 1, "change": "r * N"}}, "parameters": {"r": 0.5}}
    study = {"data": {name: row | keys for name, keys in data.items()}}
    return Model({"clock": CLOCK, "processes": ["network"], "network": network, "study": study})


def _observed(text, **keys):
    Path("t.csv").write_bytes(text.encode())
    (observed,) = observations_of(_model(counts=keys))
    return observed


@pytest.mark.parametrize(
    ("text", "keys"),
    [
        (PLAIN, {}),
        (
            "\ufeffFlask 3\r\n\r\nDay;Cells;Who\r\n2;4,5;a\r\n3;NA;\r\n;;\r\n2;3,5;b\r\n0,5;1,25;",
            {},
        ),
        ("day\tcells\tother\n0.5\t1.25\t1\n2\t3.5\t1\n2\t4.5\t1\nNA\tNA\t1\n", {}),
        (",cells\n2020-03-01 12:00,1.25\n2020-03-03,3.5\n2020-03-03,4.5\n2021-01-01,\n", {}),
        (
            "day,cells\n1/3/20 12h,1.25\n3/3/20 0h,3.5\n3/3/20 0h,4.5\n4/3/20 0h,\n",
            {"date_format": "%d/%m/%y %Hh"},
        ),
        ("tick,cells\n1,1.25\n4,3.5\n4,4.5\n6,\n", {"time": None}),
    ],
)
def test_tables_as_people_keep_them_give_the_same_observations(text, keys):
    observed = _observed(text, **keys)
    assert observed.ticks.tolist() == [1, 4, 4]
    assert observed.values.tolist() == [1.25, 3.5, 4.5]
    assert (observed.skipped, observed.sigma) == (1, None)


def test_only_a_column_that_is_used_may_show_that_a_comma_is_decimal():
    text = "day;cells;other\n1;8,486;8,53\n"
    assert _observed(text, sigma="other").values.tolist() == [8.486]
    assert _observed(text, decimal="comma").values.tolist() == [8.486]
    assert _observed("day;cells\n0,5;8,486\n").values.tolist() == [8.486]
    for doubtful in (text, "day;cells;version\n1;8.486;2.1\n"):
        with pytest.raises(InputError, match="decimal or part thousands"):
            _observed(doubtful)


def test_a_code_for_missing_values_is_declared_or_refused():
    text = "day,cells\n1,3\n2,-999\n3,5\n"
    observed = _observed(text, nodata=-999)
    assert (observed.values.tolist(), observed.skipped) == ([3, 5], 1)
    with pytest.raises(InputError, match="nodata: -999"):
        _observed(text)


def test_times_are_in_the_unit_below_their_header():
    assert _observed("day,cells\nh,\n12,3\n48,5\n").ticks.tolist() == [1, 4]


def test_equal_conditions_share_a_model_whose_own_span_counts():
    Path("t.csv").write_text("day,cells\n6,1\n")
    one, other = {"network.parameters.r": 2, "clock.end": 6}, {"clock.end": 6}
    a, b, c = observations_of(
        _model(a={"set": one}, b={"set": other | one}, c={"set": other}),
    )
    assert a.model is b.model
    assert [row.model.value_of("network.parameters.r") for row in (a, c)] == [2, 0.5]
    assert a.fixed == set(one)


@pytest.mark.parametrize(
    ("text", "keys", "message"),
    [
        (PLAIN, {"file": "absent.csv"}, "counts.file.*absent.csv"),
        (PLAIN, {"column": "cels"}, "no column 'cels', only day, cells"),
        (PLAIN, {"time": None}, "name their column with `time`"),
        (PLAIN, {"sigma": "Cells"}, "names a column twice"),
        (PLAIN, {"select": {"species": "M"}}, "counts.select.*M"),
        (PLAIN, {"set": {"network.rtoll": 1}}, "counts.set.*rtoll"),
        (PLAIN + "4.5,1\n", {}, "line 6 is at 2020-03-05T12:00, after.*raise `clock.end`"),
        (PLAIN + "-1,1\n", {}, "line 6 .* before the run starts"),
        (PLAIN + ",1\n", {}, "line 6 has no time"),
        (PLAIN + "1,<0.1\n", {}, "line 6, column 'cells' holds '<0.1'"),
        (PLAIN + "1,0\n", {"errors": "log"}, "line 6, column 'cells' holds 0"),
        ("tick,cells\n,1\n", {"time": None}, "line 2, column 'tick' is blank"),
        ("day,cells,sd\n1,1,\n", {"sigma": "sd"}, "line 2, column 'sd' is blank"),
        ("day,cells\n1,\n", {}, "has no values"),
    ],
)
def test_a_fault_is_refused_with_its_place(text, keys, message):
    with pytest.raises(InputError, match=message):
        _observed(text, **keys)


def test_a_value_at_the_end_is_not_compared_with_an_earlier_observation():
    Path("t.csv").write_text("tick,left\n4,1\n2,3\n")
    row = {"file": "t.csv", "column": "left", "variable": "pool_source_remaining"}
    sources = {"vent": {"resource": "food", "rate": 1, "budget": 9}}
    pool = {"resources": {"food": {"potential": 1}}, "sources": sources}
    scenario = {"ticks": 4, "grid": {"nx": 2, "nz": 2}, "processes": ["pool"], "pool": pool}
    with pytest.raises(InputError, match="only at the run's end, but line 3 is earlier"):
        observations_of(Model(scenario | {"study": {"data": {"left": row}}}))
