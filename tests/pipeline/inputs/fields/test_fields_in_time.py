import signal
from pathlib import Path

import netCDF4
import numpy as np
import pandas as pd
import pyproj
import pytest
import xarray as xr
import yaml
from pydantic import TypeAdapter

import wardian
from wardian.pipeline.inputs.fields import forcing
from wardian.pipeline.inputs.fields import frames as netcdf_frames
from wardian.pipeline.inputs.files import FileReader
from wardian.pipeline.run.loop import Loop
from wardian.solvers import Context, Grid
from wardian.solvers.contract.inputs import Inputs
from wardian.solvers.values.clock import Clock
from wardian.solvers.values.units import SPEED
from wardian.solvers.values.varying import VaryingSpec

START = "2020-03-01T00:00"
GRID = Grid(nx=4, nz=3, spacing=1000)
FRAMES = np.random.default_rng(1).uniform(0.1, 1, (5, 3, 4))
SPEC = TypeAdapter(VaryingSpec)


def hourly(values=FRAMES, grid=GRID, **attributes):
    times = pd.date_range(START, periods=len(values), freq="h")
    coordinates = {"time": times, "y": grid.z, "x": grid.x}
    return xr.DataArray(values, coordinates, ("time", "y", "x"), "u", attributes)


def inputs_for(grid=GRID, tick="20 min", last_tick=1):
    clock = tick and Clock(unit="s", start=START, tick=tick)
    return Inputs("b", grid, Context(reader=FileReader(), clock=clock, last_tick=last_tick))


def read(array, tick="20 min", last_tick=1, **keys):
    array.to_netcdf("u.nc")
    inputs = inputs_for(tick=tick, last_tick=last_tick)
    varying = inputs.varying("u", SPEC.validate_python({"file": "u.nc", **keys}), 0, 9, SPEED)
    inputs.check()
    return varying


@pytest.fixture(params=["embedded", "in its file"])
def storage(request, monkeypatch):
    monkeypatch.setattr(netcdf_frames, "_WINDOW_CELLS", 2 * GRID.cells)
    if request.param == "in its file":
        monkeypatch.setattr(forcing, "MOST_EMBEDDED_BYTES", FRAMES.nbytes - 1)
    return request.param


def test_a_tick_gets_the_mean_over_its_own_interval(storage):
    steps = read(hourly(), "40 min")
    assert np.array_equal(steps.at(1), FRAMES[0])
    np.testing.assert_allclose(steps.at(2), FRAMES[:2].mean(axis=0), 1e-15)
    assert np.array_equal(steps.at(7), FRAMES[4])
    assert steps.largest == FRAMES.max()
    assert read(hourly(), "10 min").steady_for(2) == 5
    whole = read(hourly(), "4 h", interpolate="linear")
    np.testing.assert_allclose(whole.at(1), np.trapezoid(FRAMES, axis=0) / 4, 1e-15)
    line = read(hourly(), "20 min", interpolate="linear")
    np.testing.assert_allclose(line.at(4), (5 * FRAMES[1] + FRAMES[2]) / 6, 1e-15)
    assert np.array_equal(read(hourly(), "1 h", 9, beyond="repeat").at(7), FRAMES[1])
    assert np.array_equal(read(hourly(), "1 h", 9, beyond="hold").at(9), FRAMES[4])


LAYOUTS = {
    "north first": lambda a: a.isel(y=slice(None, None, -1)),
    "time last": lambda a: a.transpose("x", "y", "time"),
    "shuffled": lambda a: a.isel(time=[3, 0, 4, 2, 1]),
    "no positions": lambda a: a.drop_vars(["x", "y"]).transpose("x", "time", "y"),
    "valid_time": lambda a: a.rename(time="valid_time").expand_dims(height=[10]),
    "forecast": lambda a: a.rename(time="step").assign_coords(
        step=np.arange(5) * np.timedelta64(1, "h") + np.timedelta64(6, "h"),
        valid_time=("step", a.time.values),
    ),
    "elapsed": lambda a: a.assign_coords(time=("time", np.arange(5) * 60, {"units": "minutes"})),
    "noleap": lambda a: a.convert_calendar("noleap"),
    "km/h": lambda a: (a * 3.6).assign_attrs(units="km/h"),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_layout_of_the_file_does_not_matter(layout, monkeypatch):
    monkeypatch.setattr(netcdf_frames, "_WINDOW_CELLS", 3 * GRID.cells)
    varying = read(LAYOUTS[layout](hourly()), "1 h")
    np.testing.assert_allclose([varying.at(tick).copy() for tick in range(1, 6)], FRAMES, 1e-15)


def test_select_fixes_the_time_or_another_dimension():
    fixed = read(hourly(), None, select={"time": "2020-03-01T02:00"})
    assert np.array_equal(fixed.at(99), FRAMES[2])
    levels = xr.concat([hourly(), hourly(2 * FRAMES)], pd.Index([10, 100], name="height"))
    assert np.array_equal(read(levels, select={"height": 100}).at(4), 2 * FRAMES[1])


def test_frames_are_regridded():
    fine = hourly(FRAMES.repeat(2, 1).repeat(2, 2), Grid(nx=8, nz=6, spacing=500))
    varying = read(fine.isel(y=slice(None, None, -1)), regrid="sum")
    np.testing.assert_allclose(varying.at(4), 4 * FRAMES[1], 1e-14)


def test_a_gap_is_bridged_cell_by_cell(storage):
    frames = FRAMES.copy()
    frames[2], frames[1:4, 0, 1] = np.nan, np.nan
    expected = hourly(frames).interpolate_na("time")
    varying = read(hourly(frames), "1 h", missing="interpolate")
    np.testing.assert_allclose([varying.at(tick) for tick in range(1, 6)], expected, 1e-15)


def spoilt(value):
    frames = FRAMES.copy()
    frames[3, 2, 1] = value
    return hourly(frames)


@pytest.mark.parametrize(
    "array, keys, message",
    [
        (hourly(), {"last_tick": 16}, "covers 2020-03-01T00:00 to 2020-03-01T05:00, but.*05:20"),
        (hourly(), {"tick": None}, "needs a clock.*`select`"),
        (hourly(), {"time": "when"}, "b.u.time = 'when'"),
        (hourly(), {"relative_to": "north"}, "is for a wind"),
        (hourly(units="kg"), {}, "not a speed"),
        (hourly().isel(time=[0, 1, 1]), {}, "both at 2020-03-01T01:00"),
        (hourly().isel(x=[0, 1]), {}, "regrid"),
        (spoilt(np.nan), {}, "at 2020-03-01T03:00, has no data for 1 .*`missing`"),
        (spoilt(np.nan)[:4], {"missing": "interpolate"}, "03:00, 1 cells .* none later"),
        (hourly()[0], {"missing": "interpolate"}, "does not change"),
        (spoilt(-1), {}, r"-1.0: .*x = 1, z = 2.*2020-03-01T03:00"),
    ],
)
def test_bad_frames_are_refused_before_the_run(array, keys, message):
    with pytest.raises(wardian.InputError, match=message):
        read(array, **keys)


POLAR = Grid(nx=4, nz=3, spacing=1000, origin={"x": 2e6, "z": -1e6}, crs="EPSG:3413")


def wind_on(grid, east, north, **keys):
    xr.Dataset({"u": east, "v": north}).to_netcdf("wind.nc")
    inputs = inputs_for(grid)
    specs = [SPEC.validate_python({"file": "wind.nc", "variable": v, **keys}) for v in "uv"]
    x, z = inputs.varying_wind("wind", *specs)
    inputs.check()
    assert np.abs(x.at(1)).max() <= x.largest
    return np.array([x.at(1), z.at(1)])


def along_geodesic(grid, east, north):
    """Where a short flight on that bearing ends on the map, scaled to the wind's speed."""
    to_degrees = pyproj.Transformer.from_crs(grid.crs, 4326, always_xy=True)
    start = np.meshgrid(grid.x, grid.z)
    bearing = np.full(grid.shape, np.degrees(np.arctan2(east, north)))
    end = pyproj.Geod(ellps="WGS84").fwd(*to_degrees.transform(*start), bearing, bearing * 0 + 1)
    step = np.subtract(to_degrees.transform(*end[:2], direction="INVERSE"), start)
    return step / np.hypot(*step) * np.hypot(east, north)


@pytest.mark.parametrize(
    "names, keys, turned",
    [
        (("eastward_wind", "northward_wind"), {}, True),
        (("x_wind", "y_wind"), {}, False),
        (("grid_eastward_wind", "grid_northward_wind"), {}, False),
        (("", ""), {}, False),
        (("", ""), {"relative_to": "north"}, True),
        (("eastward_wind", "northward_wind"), {"relative_to": "grid"}, False),
    ],
)
def test_only_winds_that_point_east_and_north_are_turned(names, keys, turned):
    parts = [
        hourly(np.full((2, 3, 4), speed), POLAR, standard_name=name)
        for speed, name in zip((3.0, 4.0), names, strict=True)
    ]
    wind = wind_on(POLAR, *parts, **keys)
    if turned:
        np.testing.assert_allclose(wind, along_geodesic(POLAR, 3, 4), atol=1e-5)
    else:
        assert np.array_equal(wind, [part[0] for part in parts])


def test_a_wind_on_a_grid_of_degrees_is_turned():
    times = pd.date_range(START, periods=2, freq="h")
    place = {"time": times, "latitude": np.arange(80.0, 60, -1), "longitude": np.arange(0.0, 40)}
    ones = xr.DataArray(np.ones((2, 20, 40)), place, tuple(place))
    wind = wind_on(POLAR, -2 * ones, ones, regrid="linear")
    np.testing.assert_allclose(wind, along_geodesic(POLAR, -2, 1), atol=1e-5)


def test_a_wind_along_another_projection_is_turned_by_the_angle_between_the_two():
    # The two projections differ only by 45 degrees of longitude about the pole.
    other = pyproj.CRS("+proj=stere +lat_0=90 +lat_ts=70 +lon_0=0 +datum=WGS84")
    wide = Grid(nx=10, nz=10, spacing=1e6, origin={"x": -5e6, "z": -5e6})
    ones = hourly(np.ones((2, 10, 10)), wide, grid_mapping="crs")
    ones = ones.assign_coords(crs=((), 0, other.to_cf()))
    wind = wind_on(POLAR, ones, ones.copy(data=0 * ones), regrid="nearest")
    np.testing.assert_allclose(wind, np.sqrt(0.5), atol=1e-7)


def test_components_along_different_axes_are_refused():
    east, other = (hourly(FRAMES, POLAR, standard_name=n) for n in ("eastward_wind", "y_wind"))
    with pytest.raises(wardian.InputError, match="same pair of axes"):
        wind_on(POLAR, east, other)


def scenario(field):
    return {
        "clock": {"unit": "s", "start": START, "tick": "7 min"},
        "ticks": 30,
        "grid": {"nx": 4, "nz": 3, "spacing": 1000},
        "processes": ["surface"],
        "surface": {"initial": 1, "decay": field, "diffusion": 10},
        "output": {"every": 10, "checkpoint_seconds": 0},
    }


@pytest.fixture
def saved():
    hourly(FRAMES * 1e-4).to_netcdf("u.nc")
    Path("s.yaml").write_text(yaml.safe_dump(scenario({"file": "u.nc", "interpolate": "linear"})))
    return "s.yaml"


class Killed(BaseException):
    pass


def stopped_at_13(monkeypatch, stop):
    def one_tick(self, most):
        refusal = self.simulation.advance(1)
        if self.simulation.tick == 13:
            stop()
        return refusal

    monkeypatch.setattr(Loop, "_take_stride", one_tick)


def kill():
    raise Killed


@pytest.mark.parametrize("killed", [False, True])
def test_a_resume_in_the_middle_of_an_interval_gives_the_same_bits(
    command, monkeypatch, storage, saved, killed
):
    wardian.run(saved, output="whole").close()
    with monkeypatch.context() as patch, pytest.raises((Killed, KeyboardInterrupt)):
        stopped_at_13(patch, kill if killed else lambda: signal.raise_signal(signal.SIGINT))
        wardian.run(saved, output="broken")
    if killed:
        with netCDF4.Dataset("broken/result.nc.checkpoint") as checkpoint:
            assert list(checkpoint.groups) == ["restart"]
    if storage == "embedded":
        Path("u.nc").unlink()
    resumed = command("resume", "broken")
    assert (resumed.status, resumed.err) == (0, "")
    assert [path.name for path in Path("broken").iterdir()] == ["result.nc"]
    trees = [xr.load_datatree(f"{folder}/result.nc") for folder in ("whole", "broken")]
    for tree in trees:
        del tree.attrs["history"]
    xr.testing.assert_identical(*trees)
    assert command("verify", "broken").status == 0


def test_a_run_whose_part_is_wrecked_still_has_its_inputs(command, monkeypatch, saved):
    whole = wardian.run(saved)
    with monkeypatch.context() as patch, pytest.raises(Killed):
        stopped_at_13(patch, kill)
        wardian.run(saved, output="run")
    Path("u.nc").unlink()
    Path("run/result.nc.part").write_bytes(b"wrecked")
    assert command("resume", "run").dataset.state_digest == whole.state_digest


def test_a_file_that_is_not_embedded_must_not_change(command, monkeypatch, saved):
    embedded = wardian.run(saved)
    monkeypatch.setattr(forcing, "MOST_EMBEDDED_BYTES", 0)
    with wardian.run(saved, output="run") as result:
        assert result.state_digest == embedded.state_digest
    hourly(FRAMES * 2e-4).to_netcdf("u.nc")
    for fault in ("has changed since the run began", "no such file"):
        for words in (["verify", "run"], ["resume", "run", "ticks=31"]):
            refused = command(*words)
            assert refused.status == 2
            assert fault in " ".join(refused.err.split())
        Path("u.nc").unlink(missing_ok=True)


def test_a_file_that_changes_during_the_run_is_noticed(monkeypatch):
    monkeypatch.setattr(forcing, "MOST_EMBEDDED_BYTES", 0)
    varying = read(hourly())
    hourly(FRAMES / 2).to_netcdf("u.nc")
    with pytest.raises(wardian.InputError, match="has changed"):
        varying.at(1)


def test_a_data_array_is_a_field_in_time_and_always_embedded(command, storage):
    rates = hourly(FRAMES[:, :1, :1] * np.full(GRID.shape, 1e-6))
    with wardian.run(scenario(rates), output="run") as result:
        exposure = 3600e-6 * (FRAMES[:3, 0, 0].sum() + FRAMES[3, 0, 0] / 2)
        np.testing.assert_allclose(result.surface_concentration[-1], np.exp(-exposure), 1e-5)
    assert command("verify", "run").status == 0
