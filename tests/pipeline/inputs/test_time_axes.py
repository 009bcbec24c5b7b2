"""Bounds, gaps, calendars, zones, forecasts and lists of files, for series and fields alike."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from pydantic import TypeAdapter

import wardian
from wardian import InputError
from wardian.pipeline.inputs.fields import forcing
from wardian.pipeline.inputs.files import FileReader, StoredReader
from wardian.pipeline.inputs.text.yaml_text import format_yaml
from wardian.solvers import Context, Grid
from wardian.solvers.contract.inputs import Inputs
from wardian.solvers.values.clock import Clock
from wardian.solvers.values.varying import VaryingSpec

SPEC = TypeAdapter(VaryingSpec)
GRID = Grid(nx=2, nz=1)
DAYS, HOURS = "days since 2021-01-01", "hours since 2021-01-01"


def record(times, values=None, bounds=None, units=DAYS, methods=None, **attributes):
    values = np.arange(len(times)) if values is None else values
    data = xr.Dataset(
        {"v": ("time", np.array(values, float), {"cell_methods": methods} if methods else {})},
        {"time": ("time", times, {"units": units, **attributes})},
    )
    if bounds is not None:
        data["edges"] = ("time", "two"), bounds
        if "climatology" not in attributes:
            data.time.attrs["bounds"] = "edges"
    return data


def forcing_of(keys, ticks, start="2021-01-01", tick="1 d", as_released=False):
    """As a result gives it back, from what it stored."""
    clock, reader = Clock(unit="d", start=start, tick=tick), FileReader()
    reader.as_released = as_released
    for _ in range(2):
        inputs = Inputs("b", GRID, Context(reader=reader, clock=clock, last_tick=ticks))
        varying = inputs.varying("k", SPEC.validate_python(keys))
        inputs.check()
        reader = StoredReader(reader.contents)
        reader.as_released = as_released
    return varying


def tick_means(varying, ticks):
    """They must be those of the pieces, one by one and as a table."""
    means = np.array([varying.at(tick)[0, 0] for tick in range(1, ticks + 1)])
    time, totals, pieces = 0.0, np.zeros(ticks), []
    while time < ticks:
        piece = varying.piece(time)
        end = min(piece.end, int(time) + 1)
        totals[int(time)] += np.mean(piece.at((time + end) / 2)) * (end - time)
        pieces.append(((time + end) / 2, np.mean(piece.at((time + end) / 2))))
        time = end
    np.testing.assert_allclose(totals, means, atol=1e-9)
    if varying.series is not None:
        middles, values = np.array(pieces).T
        lines = varying.series.lines(0.0, len(pieces) + 4)
        start, end, value, rise = lines[lines[:, 1].searchsorted(middles)].T
        np.testing.assert_allclose(
            value + rise * (middles - start) / (end - start), values, 0, 1e-9
        )
    return means.round(9).tolist()


@pytest.fixture(params=["series", "field"])
def means(request):
    def read(data, ticks, start="2021-01-01", tick="1 d", as_released=False, **keys):
        parts = data if isinstance(data, list) else [data]
        files = [f"{number}.nc" for number in range(len(parts))]
        for part, file in zip(parts, files, strict=True):
            if request.param == "field":
                part = part.assign(v=part.v.expand_dims(z=1, x=2))
            part.to_netcdf(file)
        if request.param == "series":
            keys = {"column": "v", "time": "time", **keys}
        varying = forcing_of({"file": files, **keys}, ticks, start, tick, as_released)
        return tick_means(varying, ticks)

    return read


def table(times, values, ticks, start="2021-01-01", tick="1 d", **keys):
    pd.DataFrame({"time": times, "v": values}).to_csv("t.csv", index=False)
    keys = {"file": "t.csv", "column": "v", "time": "time", **keys}
    return tick_means(forcing_of(keys, ticks, start, tick), ticks)


def box(rain, start="2021-01-01", end="4 d", **clock):
    return {
        "clock": {"unit": "d", "start": start, "end": end, **clock},
        "processes": ["network"],
        "network": {"species": {"total": {"change": "rain"}}, "parameters": {"rain": rain}},
    }


def total(result):
    return result.network_concentration[-1].item()


MONTHS = record([15.5, 45, 74.5], [1, 10, 2], [[0, 31], [31, 59], [59, 90]])


def test_bounds_give_each_value_its_interval_wherever_it_is_stamped(means):
    assert means(MONTHS, 90) == [1] * 31 + [10] * 28 + [2] * 31
    stamped_at_the_end = record([3, 2, 1], [0, 10, 0], [[3, 2], [2, 1], [1, 0]])
    assert means(stamped_at_the_end, 3) == [0, 10, 0]


def test_a_line_joins_the_middles_of_intervals_unless_the_values_are_points(means):
    data = record([2, 4], [0, 4], [[0, 2], [2, 4]])
    assert means(data, 4, interpolate="linear") == [0, 1, 3, 4]
    assert means(data, 6, interpolate="linear", beyond="repeat") == [1, 1, 3, 3, 1, 1]
    data.v.attrs["cell_methods"] = "area: mean time: point"
    assert means(data, 4, interpolate="linear") == [0, 0, 1, 3]


@pytest.mark.parametrize("decode_coords", [True, "all"])
def test_a_data_array_that_has_left_its_bounds_behind_is_refused(decode_coords):
    with pytest.raises(InputError, match="edges holds the two ends"):
        wardian.run(box(xr.decode_cf(MONTHS, decode_coords=decode_coords).v))


def test_a_line_through_the_middles_of_months_repeats_by_the_calendar(means):
    firsts = (pd.date_range("2021-01-01", periods=13, freq="MS") - pd.Timestamp("2021")).days
    data = record(firsts[1:], None, np.column_stack([firsts[:-1], firsts[1:]]))
    found = means(data, 15, "2041-01-01", interpolate="linear", beyond="repeat")
    assert found == pytest.approx(11 * (15 - np.arange(15)) / 31)


def test_a_climatology_serves_every_year(means):
    firsts = pd.date_range("1961-01-01", periods=13, freq="MS")
    edges = np.column_stack([firsts[:-1], firsts[1:] + pd.DateOffset(years=29)])
    edges = (edges - np.datetime64("1961-01-01")) / np.timedelta64(1, "D")
    methods = "time: mean within years time: mean over years"
    data = record(edges.mean(1), None, edges, "days since 1961-1-1", methods, climatology="edges")
    assert means(data, 62, "2024-01-01", beyond="repeat") == [0] * 31 + [1] * 29 + [2] * 2


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (record([1, 2], bounds=[[0, 1], [0, 2]]), "index 0 and index 1 are both|overlap"),
        (record([1, 2], bounds=[[0, 2], [1, 3]]), "overlap"),
        (record([1, 3], bounds=[[0, 1], [2, 3]]), "gap from 2021-01-02T00:00 to 2021-01-03T00:00"),
        (MONTHS.drop_vars("edges"), "edges holds the two ends"),
        (record([1, 3], None, [[0, 2], [2, 4]], methods="time: sum"), "totals .* of 2 d"),
        (record([1, 3], None, [[0, 2], [2, 5]], methods="time: sum"), "differ in length"),
        (record([0.5, 1.5], units="months since 2021-01-01"), "only whole months"),
        (record([0, 1], units=f"{DAYS} 00:00 CET"), "cannot be read"),
        (record([0, 1], units="days since 2021-02-30"), "cannot be read"),
        (record([0, 1], calendar="none"), "no real dates"),
        (record([0, 1], month_lengths=[30] * 12), "no real dates"),
        (record([0, 1], calendar="utc"), "leap seconds"),
        ([record([0, 1]), record([1, 2])], "index 1 of 0.nc and index 0 of 1.nc are both"),
        ([record([0, 1]), record([2, 3], calendar="noleap")], "differ in their calendars"),
        ([record([0, 1]), record([2, 3], units="days")], "different kinds"),
    ],
)
def test_times_that_cannot_take_effect_are_refused(means, data, message):
    with pytest.raises(InputError, match=message):
        means(data, 1)


@pytest.mark.parametrize(
    "units",
    [
        "hours since 2021-01-01 06",
        "hours since 2021-1-1T6Z",
        "hrs after 20210101T0600",
        "Hours since 2021-01-01 11:30 530",
        "3600 s since 2021-01-01 00:00:00 -6",
    ],
)
def test_a_reference_time_is_read_as_udunits_reads_it(means, units):
    data = record(np.arange(24), units=units)
    assert means(data, 3, "2021-01-01T06:00", "1 h") == [0, 1, 2]


def test_a_date_that_is_selected_is_read_by_the_same_reference_time():
    record(np.arange(24), units=f"{HOURS} 06").v.expand_dims(z=1, x=2).to_netcdf("f.nc")
    assert forcing_of({"file": "f.nc", "select": {"time": "2021-01-01T08"}}, 1).largest == 2


def test_whole_months_and_years_are_those_of_the_calendar(means):
    months = record([0, 1, 2], [1, 10, 2], units="months since 2021-01-01")
    assert means(months, 90) == [1] * 31 + [10] * 28 + [2] * 31
    assert means(record([0, 1], units="years since 2020-01-01"), 2, "2020-12-31") == [0, 1]


def test_monthly_rows_cover_their_year_and_repeat_by_the_calendar():
    months = [f"2023-{month:02}" for month in range(1, 13)]
    assert sum(table(months, range(1, 13), 365, "2023-01-01")) == 2382
    for year in (1900, 2024, 2033):
        days = pd.date_range(f"{year}-01-01", f"{year + 1}-03-05")
        for zone in ("+00:00", "+13:00", "-08:00"):
            start = f"{year}-01-01T00:00{zone}"
            found = table(months, range(1, 13), len(days), start, beyond="repeat", time_zone=zone)
            assert found == days.month.tolist()


def test_a_repeated_year_drops_its_leap_day_or_lives_the_day_before_twice():
    for year, start, expected in [
        (2024, "2025-02-28", [2800, 2812, 100, 112]),
        (2023, "2028-02-28", [2800, 2812, 2800, 2812, 100, 112]),
    ]:
        times = pd.date_range(f"{year}-01-01", f"{year}-12-31T12", freq="12h")
        values = times.day * 100 + times.hour
        assert table(times, values, len(expected), start, "12 h", beyond="repeat") == expected


def test_a_day_that_a_calendar_lacks_is_no_gap_and_goes_like_the_day_before(means):
    data = record(np.arange(12) / 2, units="days since 2024-02-27", calendar="noleap")
    assert means(data, 8, "2024-02-27", "12 h") == [0, 1, 2, 3, 2, 3, 4, 5]
    data = record(np.arange(70), units="days since 2021-01-01", calendar="360_day")
    assert means(data, 2, "2021-01-30") == [29, 29]


GAPPED = record([*range(8), 11, 12], [0] * 7 + [8, 4, 4])


def test_a_gap_is_missing_data(means):
    with pytest.raises(InputError, match=r"gap from 2021-01-09T00:00 to 2021-01-12T00:00.*missing"):
        means(GAPPED, 13)
    assert means(GAPPED, 13, missing=0)[7:] == [8, 0, 0, 0, 4, 4]
    assert means(GAPPED, 13, missing="interpolate")[7:] == [8, 7, 6, 5, 4, 4]
    assert means(GAPPED, 12, missing=0, interpolate="linear")[7:] == [4, 0, 0, 2, 4]
    assert means(record([1, 4], [5, 7], [[0, 1], [3, 4]]), 4, missing=1) == [5, 1, 1, 7]


def test_an_absent_month_is_a_gap():
    months = [f"2021-{month:02}" for month in range(1, 13) if month != 2]
    assert table(months, [1] * 11, 60, missing=0) == [1] * 31 + [0] * 28 + [1]


@pytest.mark.parametrize(
    "times", [[0, 1, 2, 10], [0, 1, 2, 3, 4, 5, 6, 12, 24, 48], [*range(30), *range(30, 48, 3)]]
)
def test_steps_typed_by_hand_and_a_change_of_cadence_are_no_gaps(times):
    held = np.searchsorted(times, np.arange(times[-1] + 1), "right") - 1
    assert table(times, range(len(times)), times[-1] + 1) == held.tolist()


def test_a_scenario_of_an_earlier_release_keeps_its_meaning(means):
    assert means(GAPPED, 13, as_released=True)[7:] == [8, 8, 8, 8, 4, 4]
    assert means(record([1, 2], bounds=[[0, 1], [1, 2]]), 1, "2021-01-02", as_released=True) == [0]


def test_a_code_for_missing_values_must_be_declared(means):
    data = record([0, 1, 2], [20, -999, 22])
    with pytest.raises(InputError, match="nodata: -999"):
        means(data, 3, missing="interpolate")
    assert means(data, 3, missing="interpolate", nodata=-999) == [20, 21, 22]


def test_dates_with_no_offset_need_their_zone_beside_a_start_that_has_one():
    local, start = ["2021-01-01 00:00", "2021-01-01 01:00"], "2021-01-01T00:00+10:00"
    with pytest.raises(InputError, match=r"clock.start has \+10:00.*`time_zone`"):
        table(local, [3, 4], 2, start, "1 h")
    for zone in ("+10:00", "Australia/Brisbane"):
        assert table(local, [3, 4], 2, start, "1 h", time_zone=zone) == [3, 4]
    with pytest.raises(InputError, match="time_zone = 'Mars'"):
        table(local, [3, 4], 2, start, "1 h", time_zone="Mars")
    with pytest.raises(InputError, match="time_zone"):
        wardian.run(box(pd.Series([3, 4], pd.to_datetime(local)), start, "2 h", tick="1 h"))
    with pytest.raises(InputError, match=r"clock.end.*2021-01-02T00:00\+10:00"):
        wardian.run(box(1, start, "2021-01-02", tick="1 h"))


def test_the_dates_of_netcdf_are_in_utc_unless_a_zone_is_given(means):
    data, start = record(np.arange(24), units=HOURS), "2021-01-01T10:00+10:00"
    assert means(data, 1, start, "1 h") == [0]
    assert means(data, 1, start, "1 h", time_zone="+10:00") == [10]
    data.time.attrs["units"] += " 00:00Z"
    assert means(data, 1, start, "1 h", time_zone="+10:00") == [0]


def test_a_data_array_keeps_the_zone_of_its_dates():
    dates = pd.date_range("2021-01-01T09:00", periods=4, tz="Asia/Tokyo", name="time")
    assert total(wardian.run(box(xr.DataArray([1, 2, 3, 4], [dates])))) == pytest.approx(10)


def test_local_clocks_may_change():
    hours = pd.date_range("2021-10-30T20:00Z", periods=12, freq="h").tz_convert("Europe/Paris")
    keys = {"tick": "1 h", "time_zone": "Europe/Paris"}
    assert table(hours.tz_localize(None), range(12), 12, hours[0], **keys) == list(range(12))
    newest_first = hours.tz_localize(None)[::-1]
    assert table(newest_first, range(12)[::-1], 12, hours[0], **keys) == list(range(12))
    with pytest.raises(InputError, match="which clocks in Europe/Paris skip"):
        table(["2021-03-28 02:00"], [1], 1, **keys)


def test_a_column_of_years_is_not_taken_for_elapsed_time():
    Path("t.csv").write_text("t,v\n2000,1\n2001,2\n2002,3\n")
    rain = {"file": "t.csv", "column": "v", "time": "t", "beyond": "hold"}
    with pytest.raises(InputError, match="date_format: '%Y'"):
        wardian.run(box(rain, "2000-01-01", 3, unit="year"))
    result = wardian.run(box(rain | {"date_format": "%Y"}, "2000-01-01", 3, unit="year"))
    assert total(result) == pytest.approx((366 + 2 * 365 + 3 * 364.75) / 365.25)


def forecast(made=0):
    data = record(np.arange(24), units="hours", standard_name="forecast_period")
    marks = {"units": HOURS, "standard_name": "forecast_reference_time"}
    return data.assign_coords(made=((), made, marks))


def test_a_forecast_counts_from_its_reference_time(means):
    assert means(forecast(), 3, "2021-01-01T06:00", "1 h") == [6, 7, 8]
    assert means([forecast(24), forecast()], 2, "2021-01-01T23:00", "1 h") == [23, 0]
    decoded = xr.decode_cf(forecast(), decode_timedelta=True).v
    result = wardian.run(box(decoded, "2021-01-01T06:00", "3 h", unit="h"))
    assert total(result) == pytest.approx(21)


@pytest.mark.parametrize("dropped", [[], ["valid_time"]])
def test_forecasts_hold_at_their_valid_time(dropped):
    made, lead = np.arange(4) * 24, np.array([0, 24, 48])
    valid = made[:, None] + lead
    xr.Dataset(
        {"v": (("time", "step", "z", "x"), np.tile(valid[..., None, None] / 24, 2))},
        {
            "time": ("time", made, {"units": HOURS, "standard_name": "forecast_reference_time"}),
            "step": ("step", lead, {"units": "hours", "standard_name": "forecast_period"}),
            "valid_time": (("time", "step"), valid, {"units": HOURS}),
        },
    ).drop_vars(dropped).to_netcdf("f.nc")
    for select in ({"step": 24}, {"time": "2021-01-02"}):
        varying = forcing_of({"file": "f.nc", "select": select}, 2, "2021-01-03")
        assert tick_means(varying, 2) == [2, 3]


def test_the_versions_of_era5_are_merged_with_the_final_one_first(means):
    data = record([0, 1, 2]).assign_coords(expver=[5, 1])
    data["v"] = ("time", "expver"), [[np.nan, 1], [9, 2], [3, np.nan]]
    assert means(data, 3) == [1, 2, 3]


def test_files_are_joined_along_time(means):
    assert means([record([0, 1], units="days since 2021-01-03"), record([0, 1], [5, 6])], 4) == [
        5,
        6,
        0,
        1,
    ]
    with pytest.raises(InputError, match="gap from 2021-01-11"):
        means([record(np.arange(10)), record(np.arange(20, 30))], 4)
    parts = [record([0, 1]), record([2, 3])]
    parts[0].v.attrs["units"], parts[1].v.attrs["units"] = "mm/h", "mm/d"
    with pytest.raises(InputError, match="differ in their units"):
        means(parts, 4)


def test_each_file_may_hold_one_moment():
    for day in range(3):
        moment = record([day], [day + 5]).v.expand_dims(z=1, x=2)
        (moment.squeeze("time") if day else moment).to_netcdf(f"{day}.nc")
    assert tick_means(forcing_of({"file": ["2.nc", "0.nc", "1.nc"]}, 3), 3) == [5, 6, 7]


def test_a_pattern_starts_from_the_scenario_and_each_file_is_checked(command, monkeypatch):
    monkeypatch.setattr(forcing, "MOST_EMBEDDED_BYTES", 0)
    (folder := Path("project/data")).mkdir(parents=True)
    for part in range(2):
        data = record(np.arange(2) + 2 * part, [part + 1] * 2)
        data.v.expand_dims(z=1, x=2).to_netcdf(folder / f"rain_{part}.nc")
    scenario = {
        "clock": {"unit": "d", "start": "2021-01-01", "end": "3 d"},
        "grid": {"nx": 2, "nz": 1},
        "processes": ["pool"],
        "pool": {
            "resources": {"water": {}},
            "sources": {"rain": {"resource": "water", "rate": 1, "mask": {"file": "data/r*.nc"}}},
        },
    }
    Path("project/s.yaml").write_text(format_yaml(scenario))
    assert command("project/s.yaml", "hydra.run.dir=project/run").status == 0
    Path("project").rename("moved")
    assert command("verify", "moved/run/result.nc").status == 0
    assert command("resume", "moved/run/result.nc", "ticks=4").status == 0
    result = xr.load_dataset("moved/run/result.nc")
    assert result.pool_sourced[-1].item() == pytest.approx(12)
    assert "data/rain_1.nc" in result.attrs["config"]
    assert str(Path.cwd()).encode() not in Path("moved/run/result.nc").read_bytes()
    Path("copy.yaml").write_text(wardian.Model("moved/s.yaml").yaml_with({}, Path.cwd()))
    assert wardian.run("copy.yaml").pool_sourced[-1].item() == pytest.approx(8)
    data.v.expand_dims(z=1, x=2).assign_attrs(note=1).to_netcdf("moved/data/rain_1.nc")
    assert "rain_1.nc': has changed" in command("verify", "moved/run/result.nc").err
    with pytest.raises(InputError, match="matches no file"):
        wardian.run("moved/s.yaml", ["pool.sources.rain.mask.file='snow*.nc'"])


def test_a_fit_reads_zones_and_codes_as_a_series_does():
    Path("seen.csv").write_text("t,v\n2021-01-02,3\n2021-01-03,-999\n2021-01-04,9\n")
    seen = {"file": "seen.csv", "column": "v", "time": "t", "variable": "network_concentration"}

    def fitted(**keys):
        vary = {"rain": {"key": "network.parameters.rain", "low": 0.1, "high": 9}}
        study = {"vary": vary, "data": {"seen": seen | keys}, "starts": 1}
        return wardian.fit(box(1, "2021-01-01T00:00+10:00") | {"study": study})

    with pytest.raises(InputError, match="time_zone"):
        fitted(nodata=-999)
    with pytest.raises(InputError, match="nodata: -999"):
        fitted(time_zone="+10:00")
    assert fitted(time_zone="+10:00", nodata=-999).estimate.item() == pytest.approx(3)


def test_refining_keeps_bounds_and_gaps():
    MONTHS.isel(time=[0, 2]).to_netcdf("m.nc")
    rain = {"file": "m.nc", "column": "v", "time": "time", "missing": 4}
    measures = {"total": {"variable": "network_concentration"}}
    study = wardian.refine(box(rain, end="90 d", tick="30 d") | {"study": {"measures": measures}})
    np.testing.assert_allclose(study["value"].sel(refined="tick"), 31 + 4 * 28 + 2 * 31)


@pytest.mark.parametrize(("kind", "code"), [("i2", -32768), ("u2", 65535)])
def test_nodata_may_be_a_packed_count(means, kind, code):
    data = record([0, 1, 2])
    data["v"] = "time", np.array([2, code, 6], kind), {"scale_factor": 0.5, "add_offset": 2e4}
    data.v.attrs["_FillValue"] = np.array(1, kind)
    assert means(data, 3, nodata=code, missing=7) == [20001, 7, 20003]


def grib(step_type, times=(1, 2, 3, 4), values=(5, 0, 7, 1), **keys):
    data = record(list(times), values, **{"units": HOURS} | keys)
    data.v.attrs["GRIB_stepType"] = step_type
    return data


@pytest.mark.parametrize("step_type", ["avg", "max", "min"])
def test_gribs_statistics_end_at_their_times(means, step_type):
    assert means(grib(step_type), 4, tick="1 h") == [5, 0, 7, 1]
    assert means(grib(step_type), 4, "2021-01-01T01:00", "1 h", as_released=True) == [5, 0, 7, 1]


@pytest.mark.parametrize("step_type", ["instant", "avgad"])
def test_gribs_other_values_start_at_their_times(means, step_type):
    assert means(grib(step_type), 4, "2021-01-01T01:00", "1 h") == [5, 0, 7, 1]


def test_totals_that_may_run_on_are_refused_until_their_steps_are_named(means):
    with pytest.raises(InputError, match=r"ERA5, add `stamped: end`.*ERA5-Land"):
        means(grib("accum"), 3, tick="1 h")
    assert means(grib("accum"), 4, tick="1 h", stamped="end") == [5, 0, 7, 1]
    parts = [grib("accum", [4, 3], [1, 7]), grib("accum", [1, 2], [5, 0])]
    assert means(parts, 2, tick="2 h", stamped="end") == [2.5, 4]
    bounded = grib("accum", bounds=[[0, 1], [1, 2], [2, 3], [3, 4]])
    assert means(bounded, 4, tick="1 h") == [5, 0, 7, 1]


@pytest.mark.parametrize(
    "name, attributes",
    [
        ("tp", {"units": "m"}),
        ("ssrd", {"units": "J m**-2"}),
        ("RAINNC", {"description": "ACCUMULATED TOTAL GRID SCALE PRECIPITATION"}),
    ],
)
def test_totals_are_known_without_a_step_type(name, attributes):
    data = record([0, 1, 2]).rename(v=name)
    data[name].attrs = attributes
    data.to_netcdf("old.nc")
    with pytest.raises(InputError, match="holds totals up to each time"):
        forcing_of({"file": "old.nc", "column": name, "time": "time"}, 2)


def test_statistics_that_may_be_resampled_or_run_on_are_refused(means):
    daily = grib("avg", units=DAYS)
    with pytest.raises(InputError, match="resampled; add `stamped: end`, or `stamped: start`"):
        means(daily, 4)
    assert means(daily, 4, "2021-01-02", stamped="start") == [5, 0, 7, 1]
    lead = "time", [1, 2, 3, 4], {"standard_name": "forecast_period", "units": "hours"}
    with pytest.raises(InputError, match="a forecast's statistics"):
        means(grib("avg").assign_coords(step=lead), 4, tick="1 h")
    with pytest.raises(InputError, match="differ in which end"):
        means([grib("avg"), grib("instant", [5, 6, 7, 8])], 4, tick="1 h")


def test_steps_that_end_at_their_times_are_as_those_with_such_bounds(means):
    times = np.array([1, 2, 3, 4, 5, 9, 10, 11, 12, 13])
    bare, bounded = record(times), record(times, bounds=np.column_stack([times - 1, times]))
    assert means(bare, 10, stamped="end", missing=-1) == [0, 1, 2, 3, 4, -1, -1, -1, 5, 6]
    with pytest.raises(InputError, match="gap from 2021-01-06T00:00 to 2021-01-09T00:00"):
        means(bare, 10, stamped="end")
    keys = {"interpolate": "linear", "missing": "interpolate", "beyond": "repeat"}
    assert means(bare, 20, stamped="end", **keys) == means(bounded, 20, **keys)


def test_a_first_month_that_ends_at_its_time_is_a_calendar_month():
    found = table(["2021-02-01", "2021-03-01", "2021-04-01"], [1, 2, 3], 90, stamped="end")
    assert found == 31 * [1] + 28 * [2] + 31 * [3]


def test_a_loggers_totals_end_at_their_times_and_its_samples_start_there():
    rows = [f'"2021-01-0{day} 00:00:00",{day},{10 * day},{day}' for day in (2, 3, 4)]
    header = ['"TOA5","mast"', '"TIMESTAMP","RECORD","rain","level"', '"TS","RN","",""']
    Path("mast.dat").write_text("\n".join([*header, '"","","Tot","Smp"', *rows]))

    def second_day(column, **keys):
        keys |= {"file": "mast.dat", "column": column, "time": "TIMESTAMP"}
        return forcing_of(keys, 1, "2021-01-02").at(1)[0, 0]

    assert (second_day("rain"), second_day("level")) == (30, 2)
    assert second_day("rain", stamped="start") == 20
