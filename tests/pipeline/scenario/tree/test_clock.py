import datetime as dt
import math
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
import yaml
from compliance_checker.runner import CheckSuite, ComplianceChecker

import wardian
from wardian import InputError, WardianWarning
from wardian.pipeline.scenario.compose.composer import Composer
from wardian.pipeline.views.block import loaded
from wardian.pipeline.views.figure.layout import figure_of
from wardian.solvers.values.clock import Clock
from wardian.solvers.values.units import DIFFUSIVITY, RATE, SPEED, converted

LAKE = """
clock: {start: 2016-01-14T00:00, tick: 5 min, end: 2016-01-14T02:00}
grid: {nx: 3, nz: 2}
processes: [pool]
pool:
  resources: {a: {initial: 1, diffusion: 1 cm2/h}, b: {diffusion: 0}}
  sinks: {loss: {resource: a, proportional: true, rate: 0.1 /h}}
output: {every: 30 min}
"""
START = np.datetime64("2016-01-14T00:00", "ns")
HALF_HOURS = START + np.arange(5) * np.timedelta64(30, "m")
ELAPSED = ["clock.start=null", "clock.end=2 h"]


@pytest.fixture(autouse=True)
def lake(tmp_path):
    (tmp_path / "lake.yaml").write_text(LAKE)


def composed(*overrides):
    return Composer(Path("lake.yaml")).scenario(overrides)


def passes_cf(path):
    CheckSuite.load_all_available_checkers()
    return ComplianceChecker.run_checker(str(path), ["cf:1.11"], 0, "normal") == (True, False)


@pytest.mark.parametrize(
    ("text", "dimension", "unit", "number"),
    [
        ("3.6 km/h", SPEED, "s", 1),
        ("2 m s**-1", SPEED, "h", 7200),
        ("-1 mph", SPEED, "h", -1609.344),
        ("1 knots", SPEED, "h", 1852),
        ("1 cm²/s", DIFFUSIVITY, "d", 8.64),
        ("0.1 /d", RATE, "d", 0.1),
        ("1 per day", RATE, "year", 365.25),
        ("2 %/yr", RATE, "year", 0.02),
        ("1e-3/s", RATE, "min", 0.06),
    ],
)
def test_units_convert_without_rounding(text, dimension, unit, number):
    assert converted(text, dimension, Clock(unit=unit)) == number


@pytest.mark.parametrize(
    "more", [[], ["clock.tick=30 min"], ["clock.unit=year"], ["clock={unit: h, tick: 0.1}"]]
)
def test_decay_follows_the_clock_whatever_its_tick_and_unit(more):
    result = wardian.run("lake.yaml", more)
    assert np.array_equal(result.coords["time"], HALF_HOURS)
    left = result.pool_concentration.sel(resource="a").mean(["z", "x"])
    assert left.values == pytest.approx(np.exp(-0.05 * np.arange(5)), rel=2e-6)


def test_a_transfer_follows_the_clock():
    moving = ["processes=[pool,transfer]", "transfer={from: pool.a, to: pool.b, rate: 12 /d}"]
    result = wardian.run("lake.yaml", [*moving, "pool.sinks.loss=null", "rtol=1e-6"])
    assert result.transfer_moved[-1] == pytest.approx(6 * (1 - math.exp(-1)), rel=1e-6)


def test_the_units_of_a_file_of_rates_are_converted():
    rates = {"k": ("tick", [2.4, 2.4], {"units": "d-1"})}
    xr.Dataset(rates, {"tick": [1, 13]}).to_netcdf("k.nc")
    rate = "{file: k.nc, column: k}"
    moving = ["processes=[pool,transfer]", f"transfer={{from: pool.a, to: pool.b, rate: {rate}}}"]
    result = wardian.run("lake.yaml", [*moving, f"pool.sinks.loss.rate={rate}"])
    left = result.pool_concentration.sel(resource="a")[-1]
    assert left.values == pytest.approx(math.exp(-0.4), rel=2e-6)


def test_rates_of_conversions_and_consumers_take_units():
    blocks = composed(
        "clock.unit=d",
        "processes=[pool,consumers]",
        "pool.conversions.c={from: a, to: b, rate: {ticks: [0, 5], values: [1 /h, 2]}}",
        "consumers.rows.r={mortality: 1 /h, motility: 1 m2/h}",
        "consumers.rows.r.eats.a={max_growth: 2 /h, half_saturation: 1}",
    ).blocks
    row = blocks["consumers"].rows["r"]
    assert (row.mortality, row.motility, row.eats["a"].max_growth) == (24, 24, 48)
    assert blocks["pool"].conversions["c"].rate.values == (24, 2)


def test_the_clock_overrules_a_block_and_says_so():
    assert composed("pool.tick_duration=300").blocks["pool"].tick_duration == 300
    with pytest.warns(WardianWarning, match=r"pool.tick_duration: 2 has no effect.*300 s"):
        assert composed("pool.tick_duration=2").blocks["pool"].tick_duration == 300
    both = composed("clock.unit=h", "processes=[pool,vessel]").blocks
    assert (both["pool"].tick_duration, both["vessel"].tick_seconds) == (1 / 12, 300)


@pytest.mark.parametrize(
    ("overrides", "ticks"),
    [
        (["ticks=7"], 7),
        (["ticks=7", "clock.end=1 h"], 12),
        (["clock.end=600"], 2),
        (["clock.end=2016-01-15"], 288),
        (["clock.start=2016-01-14T00:00+01:00"], 36),
        (["clock.start=2016/1/14 1:00 UTC"], 12),
        (["clock={unit: d, tick: 0.1, end: 0.3}", "output.every=1"], 3),
    ],
)
def test_the_last_word_on_the_length_holds(overrides, ticks):
    assert composed(*overrides).settings.ticks == ticks


def test_an_end_replaces_the_ticks_of_an_experiment():
    scenario = {"defaults": [{"experiment": "trail"}], "clock": {"end": "1 min"}}
    assert Composer(scenario).scenario().settings.ticks == 60
    with pytest.raises(InputError, match=r"ticks = 5: disagrees with clock\.end"):
        Composer(scenario | {"ticks": 5}).scenario()


@pytest.mark.parametrize(
    ("start", "tick"),
    [
        (dt.date(2016, 1, 14), dt.timedelta(minutes=5)),
        (START, np.timedelta64(300 * 10**9, "ns")),
        (np.datetime64("2016-01-14"), np.timedelta64(5, "m")),
        (pd.Timestamp("2016-01-14 01:00", tz="Europe/Oslo"), pd.Timedelta("5min")),
    ],
)
def test_dates_and_durations_from_python(start, tick):
    scenario = yaml.safe_load(LAKE) | {"clock": {"start": start, "tick": tick, "end": 24 * tick}}
    assert np.array_equal(wardian.run(scenario).time, HALF_HOURS)


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("clock.tick=7 min", "clock.end = .*17.14.* ticks of 7 min"),
        ("clock.tick=5 m", "clock.tick = '5 m': 'm' is not a time"),
        ("clock.tick=0", "clock.tick = 0: give a time above 0"),
        ("clock.tick=1 month", "months differ"),
        ("clock.tick=2 500 s", "clock.tick = .*a number and a unit"),
        ("clock.start=03/04/2012", "clock.start = .*year first"),
        ("clock.start=2015-02-29", "not in the calendar"),
        ("clock.start=null", "add clock.start"),
        ("clock.end=2015-01-01", "is before clock.start"),
        ("clock.end=9000 year", "pass the year 9999"),
        ("output.every=12 min", "output.every = '12 min': is 2.4 ticks"),
        ("pool.sinks.loss.rate=3 h", "pool.sinks.loss.rate = '3 h'.*not a first-order rate"),
        ("pool.sinks.loss.proportional=false", "pool.sinks.loss.rate = '0.1 /h'.*proportional"),
        ("pool.resources.a.diffusion=-1 m2/s", "at least 0"),
        ("pool.sinks.loss.budget=${pool.tick_duration}", "the clock works out"),
        ("clock=null", "diffusion = '1 cm2/h'.*add a clock"),
    ],
)
def test_refusals(override, message):
    with pytest.raises(InputError, match=message):
        wardian.run("lake.yaml", [override])


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("more", [[], [*ELAPSED, "clock.unit=h"]])
def test_the_file_is_what_memory_holds_and_passes_the_cf_checker(more):
    with wardian.run("lake.yaml", more, "r.nc") as stored:
        xr.testing.assert_equal(stored, wardian.run("lake.yaml", more))
        assert np.array_equal(stored.coords["time"], np.arange(5) / 2 if more else HALF_HOURS)
    assert passes_cf("r.nc")


def test_a_run_resumes_past_its_end_and_shows_dates(command):
    wardian.run("lake.yaml", ["clock.end=50 min"], "r.nc").close()
    assert command("resume", "r.nc", "ticks=24").status == command("verify", "r.nc").status == 0
    whole = wardian.run("lake.yaml")
    with xr.open_dataset("r.nc") as resumed:
        xr.testing.assert_equal(resumed, whole)
        assert resumed.config == whole.config
    assert "tick 24 (2016-01-14 02:00:00 UTC)" in command("report", "r.nc").out
    with loaded(Path("r.nc")) as (dataset, blocks):
        line = figure_of(dataset, blocks).axes[2].lines[0]
        assert np.array_equal(line.get_xdata(), HALF_HOURS)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_each_job_of_a_sweep_keeps_its_own_times(command):
    swept = "clock.start=2016-01-14T01:00,2016-01-14T00:00", "clock.tick=5 min,10 min"
    done = command("-m", "lake.yaml", *swept)
    sweep = done.dataset
    ends = sweep.time.sel(tick=sweep.last_tick)
    assert sweep.last_tick.values.tolist() == [[12, 6], [24, 12]]
    assert (ends == HALF_HOURS[-1]).all()
    assert passes_cf(done.path)
    assert "undoes" in command("-m", "lake.yaml", "clock.end=1 h,2 h", "ticks=3").err


def test_jobs_on_one_clock_share_one_time(command):
    sweep = command("-m", "lake.yaml", "clock.end=1 h,2 h").dataset
    assert np.array_equal(sweep.coords["time"], HALF_HOURS)
