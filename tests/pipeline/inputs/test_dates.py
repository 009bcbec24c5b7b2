from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import wardian
from wardian import InputError, WardianWarning
from wardian.pipeline.inputs.dates import Reading, read_times
from wardian.pipeline.inputs.files import FileReader
from wardian.pipeline.inputs.text.yaml_text import format_yaml
from wardian.solvers import Context
from wardian.solvers.contract.inputs import Inputs
from wardian.solvers.values.clock import Clock
from wardian.solvers.values.series import SeriesFile
from wardian.solvers.values.units import SPEED

DAYS = "date,v\n2012-01-01,1\n2012-01-02,{}\n2012-01-04,7\n"
YEAR = pd.Series(np.random.default_rng(3).gamma(0.4, 8, 366).round(1), name="v")
YEAR.index = pd.date_range("2012-01-01", periods=366, name="date")


def means(data, ticks=4, start="2012-01-01", tick="1 d", dimension=None, **keys):
    if isinstance(data, str):
        Path(file := "s.csv").write_text(data, "utf-8")
    else:
        data.to_netcdf(file := "s.nc")
    clock = Clock(unit="h", start=start, tick=tick)
    inputs = Inputs("b", None, Context(reader=FileReader(), last_tick=ticks, clock=clock))
    source = SeriesFile(**{"file": file, "column": "v", "time": "date"} | keys)
    series = inputs.series("k", source, 0, dimension=dimension)
    inputs.check()
    return series.over(1, ticks).tolist()


def netcdf(times, values=(1.0, 2, 3), **attributes):
    return xr.Dataset({"v": ("date", list(values))}, {"date": ("date", times, attributes)})


def scenario(rate, tick="1 d", end="2013-01-01"):
    return {
        "clock": {"unit": "d", "start": "2012-01-01", "tick": tick, "end": end},
        "grid": {"nx": 2, "nz": 2},
        "processes": ["surface"],
        "surface": {
            "decay": 0,
            "diffusion": 0.01,
            "sources": {"rain": {"at": [0.5, 0.5], "rate": rate}},
        },
        "output": {"every": "6 d"},
    }


@pytest.mark.parametrize(
    "text",
    [
        "2012-04-13T14:30",
        "2012-04-13 14:30:00.000000000",
        "2012-04-13T14:30:00Z",
        "2012-04-13 16:30:00+02:00",
        "2012-04-13 07:30:00.0 -0700",
        "2012-04-13 20:00 UTC+5:30",
        "2012-04-13 14:30:00 UTC",
        "2012-04-13 16:30:00 +0200 UTC",
        "2012/4/13 14:30",
        "2012-04-13_14:30:00",
        "201204131430",
        "20120413T1430Z",
        "20120413 14:30",
        "13.04.2012 14:30",
        "4/13/2012 2:30:00 PM",
        "13-Apr-2012 14:30",
        "April 13th, 2012, 2:30 pm",
        "Fri, 13 Apr 2012 14:30:00 GMT",
    ],
)
def test_a_date_reads_the_same_in_any_spelling(text):
    assert read_times(Reading("k", "f"), [text]) == np.datetime64("2012-04-13T14:30")


@pytest.mark.parametrize(
    "text", ["2012-04", "Apr 2012", "2012-03-31T24:00", "2012-03-31 24:00:00", "2012/4/1 12:00 AM"]
)
def test_midnight_has_many_spellings(text):
    assert read_times(Reading("k", "f"), [text]) == np.datetime64("2012-04-01")


@pytest.mark.parametrize(
    "text",
    [
        "03/04/2012",
        "13/04/12",
        "2012-02-30",
        "2012-13-01",
        "2012-04-13 14:30 CST",
        "12:30",
        "today",
        "2012-100",
        "2012-Q2",
        "13/2012",
        "Apr 3",
        "2012-04-13 13:00 PM",
    ],
)
def test_what_may_mean_two_things_or_none_is_refused(text):
    with pytest.raises(InputError, match=r"line 2 has the time .*date_format"):
        means(f"date,v\n{text},1\n", beyond="hold")


@pytest.mark.parametrize(
    ("text", "keys"),
    [
        (DAYS.format(3), {}),
        (
            "\ufeffRain\r\n\r\nDate;V\r\n04.01.2012;7\r\n13.01.2012;0,5\r\n1.1.2012;1\r\n2.1.2012;3,0",
            {},
        ),
        ("date,v\n1/1/12,1\n2/1/12,3\n4/1/12,7\n", {"date_format": "%d/%m/%y"}),
        (",v\n2012-01-01 01:00+01:00,1\n2012-01-02 02:00+02:00,3\n2012-01-04 00:00Z,7\n", {}),
        ("date,v\n0,1\n24,3\n72.0,7\n", {}),
        ("date,v\n0 days 00:00:00,1\n24:00:00,3\n3 d,7\n", {}),
        (DAYS.format("NA"), {"missing": "interpolate"}),
        ("date,v\n0,2\n24,\n72,14\n", {"missing": 3, "scale": 0.5}),
    ],
)
def test_a_table_gives_the_same_means_however_it_was_saved(text, keys):
    assert means(text, **keys) == [1, 3, 3, 7]


def test_lines_join_the_entries_and_the_ends_hold_or_repeat():
    assert means(DAYS.format(3), 3, interpolate="linear") == [2, 4, 6]
    assert means(DAYS.format(3), 7, "2011-12-31", beyond="hold") == [1, 1, 3, 3, 7, 7, 7]
    assert means(DAYS.format(3), 7, "2011-12-31", beyond="repeat") == [7, 1, 3, 3, 7, 7, 1]


@pytest.mark.parametrize(
    ("text", "keys", "message"),
    [
        (DAYS.format(3), {"ticks": 6}, "2012-01-01T00:00 to 2012-01-06T00:00, .* to 2012-01-07"),
        (DAYS.format(3), {"interpolate": "linear"}, "to 2012-01-04T00:00, but"),
        (
            DAYS.format(3),
            {"start": "2012-01-01T00:00+01:00", "time_zone": "UTC"},
            "from 2011-12-31T23:00",
        ),
        (DAYS.format(""), {}, "line 3, column 'v' is blank; .*`missing`"),
        (DAYS.format(-1), {}, r"at least 0 \(at 2012-01-02T00:00\)"),
        (DAYS.format(3), {"start": None}, "add `clock.start`"),
        (DAYS.format(3), {"time": None}, "name their column with `time`"),
        (DAYS.format(3), {"units": "mm"}, "use `scale`"),
        (DAYS.format(3), {"units": "m2/s", "dimension": SPEED}, "not a speed"),
        (DAYS.format(3) + "2012-01-02,4", {}, "line 3 and line 5 are both at 2012-01-02"),
        (DAYS.format(3) + "2012-01-05T00:00+01:00,4", {}, "line 2 .* an offset"),
        (DAYS.format(3) + "2012-01-05,", {"missing": "interpolate", "beyond": "repeat"}, "ends"),
        ("date;v\n0;1,5\n1.000;2\n", {}, "part thousands"),
        ("date,v\n", {}, "no entries"),
    ],
)
def test_a_series_that_cannot_serve_is_refused(text, keys, message):
    with pytest.raises(InputError, match=message):
        means(text, **keys)


def test_a_file_that_is_held_throughout_or_slips_from_the_seasons_warns():
    with pytest.warns(WardianWarning, match="all outside the run"):
        means("date,v\n909,1\n910,2\n", beyond="hold")
    with pytest.warns(WardianWarning, match="every 365 days.* 25 days"):
        means(YEAR[:365].to_csv(), 100, tick="1 year", beyond="repeat")


@pytest.mark.parametrize(
    ("times", "attributes"),
    [
        (pd.date_range("2012-01-01", periods=3), {}),
        (981768 + np.arange(3) * 24, {"units": "hours since 1900-01-01 00:00:00.0"}),
        ([0, 1, 2], {"units": "days since 2011-12-31 18:00:00 -6:00"}),
        (np.arange(3) * 86400 * 10**9, {"units": "nanoseconds since 2012-01-01"}),
        ([4380, 4381, 4382], {"units": "days since 2000-01-01", "calendar": "noleap"}),
        ([4320, 4321, 4322], {"units": "days since 2000-01-01", "calendar": "360_day"}),
        (["2012-01-01", "2012-01-02", "2012-01-03"], {}),
        ([20120101, 20120102, 20120103], {}),
        (pd.to_timedelta([0, 24, 48], "h"), {}),
        ([0, 1440, 2880], {"units": "min"}),
        ([0, 24, 48], {}),
    ],
)
def test_netcdf_times_are_read_as_cf_means_them(times, attributes):
    data = netcdf(times, **attributes).expand_dims(latitude=[47.5])
    assert means(data, 6, tick="12 h") == [1, 1, 2, 2, 3, 3]


def test_a_calendar_keeps_the_names_of_its_dates():
    units = "days since 2012-02-28"
    assert means(netcdf([0, 1, 2], units=units, calendar="noleap"), 4, "2012-02-28") == [1, 1, 2, 3]
    months = netcdf(np.arange(90), np.arange(90) // 30, units="days since 2013-01-01")
    months.date.attrs["calendar"] = "360_day"
    assert means(months, 89, "2013-01-01") == [0] * 31 + [1] * 28 + [2] * 30


def test_the_units_of_a_file_are_converted_unless_the_key_replaces_them():
    data = netcdf([0, 24, 48])
    data.v.attrs["units"] = "m s**-1"
    assert means(data, 2, dimension=SPEED) == [3600, 7200]
    assert means(data, 2, dimension=SPEED, units="km/h", scale=2) == [2000, 4000]
    assert means(data, 2) == [1, 2]


@pytest.mark.parametrize("tick", ["1 h", "1 d", "6 d"])
def test_a_year_of_rain_has_the_same_total_at_any_tick(tick):
    YEAR.to_csv("rain.csv")
    result = wardian.run(scenario({"file": "rain.csv", "column": "v", "time": "date"}, tick))
    assert result.surface_amount[-1].item() == pytest.approx(YEAR.sum(), rel=1e-12)


@pytest.mark.parametrize(
    "given",
    [
        YEAR.tz_localize("UTC").tz_convert("Asia/Tokyo"),
        YEAR.to_period("D").astype("Float64"),
        YEAR.set_axis(YEAR.index.date),
        YEAR.set_axis(YEAR.index - YEAR.index[0]),
        YEAR.set_axis(pd.RangeIndex(1, 367, name="tick")),
        YEAR.to_xarray(),
        YEAR.to_xarray().convert_calendar("all_leap", "date"),
        {"file": YEAR[::-1] / 2, "scale": 2},
    ],
)
def test_a_series_may_come_from_python(given):
    result = wardian.run(scenario(given, end="12 d"))
    np.testing.assert_allclose(result.surface_amount[1:], YEAR.cumsum().iloc[[5, 11]], rtol=1e-12)


def test_a_series_with_no_index_of_its_own_is_refused():
    with pytest.raises(InputError, match="only its rows' numbers"):
        wardian.run(scenario(pd.Series([1.0, 2]), end="1 d"))


def test_a_result_verifies_and_goes_further_without_the_file(command):
    YEAR[:30].mask(YEAR[:30] > 5).to_csv("rain.csv")
    rate = {
        "file": "rain.csv",
        "column": "v",
        "time": "date",
        "interpolate": "linear",
        "missing": 5,
    }
    Path("s.yaml").write_text(format_yaml(scenario(rate, "9 h", "9 d") | {"output": {"every": 8}}))
    wardian.run("s.yaml", output="short.nc").close()
    whole = wardian.run("s.yaml", ["ticks=64"])
    Path("rain.csv").unlink()
    assert command("verify", "short.nc").status == 0
    assert "covers 2012-01-01T00:00 to 2012-01-30" in command("resume", "short.nc", "ticks=99").err
    assert command("resume", "short.nc", "ticks=64").status == 0
    xr.testing.assert_equal(xr.load_dataset("short.nc").surface_amount, whole.surface_amount)
