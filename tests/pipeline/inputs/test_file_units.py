"""The units that a file states take effect, or are refused."""

import numpy as np
import pytest
import xarray as xr

import wardian
from wardian.solvers.values.clock import Clock
from wardian.solvers.values.conversions import KELVIN, InUnits, PerTime

HOURS = {"unit": "h", "tick": "1 d", "end": "4 d"}


@pytest.fixture
def series(tmp_path):
    def write(value, units):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.nc"
        xr.Dataset({"v": ("tick", [float(value)], {"units": units})}, {"tick": [0]}).to_netcdf(path)
        return {"file": str(path), "column": "v", "beyond": "hold"}

    return write


@pytest.fixture
def field(tmp_path):
    def write(values, units):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.nc"
        values = np.atleast_2d(np.asarray(values, float))
        xr.Dataset({"v": (("z", "x"), values, {"units": units})}).to_netcdf(path)
        return {"file": str(path)}

    return write


def run(clock=HOURS, nx=1, **blocks):
    grid = {"grid": {"nx": nx, "nz": 1}} if nx else {}
    timing = {"clock": clock} if clock else {"ticks": 1}
    return wardian.run({**timing, **grid, "processes": list(blocks), **blocks})


def rained_on(resource=None, **row):
    pool = {
        "resources": {"water": resource or {}},
        "sources": {"rain": {"resource": "water", **row}},
    }
    return run(pool=pool).pool_mass[-1].item()


def box(**parameters):
    define = {f"seen_{name}": name for name in parameters}
    return {"species": {"a": {"initial": 1}}, "parameters": parameters, "define": define}


@pytest.mark.parametrize(
    ("units", "per_hour"),
    [
        *[(u, 1 / 24) for u in ("mm/d", "mm day-1", "mm per day", "mm d⁻¹", "mm/Day", "1/d")],
        *[(u, 1 / 24) for u in ("gC m-2 d-1", "mg N/m2/day", "mm.d^-1", "mm d^(-1)", "m3/d")],
        *[(u, 3600) for u in ("kg s-1", "kg m**-2 s**-1", "kg/(m2 s)", "kgm-2s-1", "W m-2")],
        *[(u, 1 / 3) for u in ("mm/3h", "mm/(3 h)", "mm (3 hours)-1")],
        ("kg/ha/yr", 1 / 8766),
        ("mm/week", 1 / 168),
        ("%/d", 0.01 / 24),
        ("%", 0.01),
        ("people/km2", 1),
    ],
)
def test_the_time_in_a_rate_becomes_the_clocks(units, per_hour):
    assert PerTime().conversion(units, Clock(unit="h")) == (pytest.approx(per_hour, 1e-15), 0)


@pytest.mark.parametrize("units", ["mm/month", "mm mon-1", "kg/m2 s", "m s-2", "mm/timestep"])
def test_a_rate_whose_time_is_unclear_is_refused(units):
    with pytest.raises(ValueError, match="time"):
        PerTime().conversion(units, Clock(unit="h"))


@pytest.mark.parametrize(
    ("units", "value"),
    [("degC", 100), ("°C", 100), ("deg C", 100), ("Celsius", 100), ("degF", 212), ("K", 373.15)],
)
def test_water_boils_at_one_temperature(units, value):
    factor, offset = KELVIN.conversion(units, None)
    assert value * factor + offset == pytest.approx(373.15, 1e-12)


@pytest.mark.parametrize("units", ["US survey foot", "Foot_US", "ftUS"])
def test_a_survey_foot_is_read_as_maps_spell_it(units):
    assert InUnits("m").conversion(units, None).factor == pytest.approx(1200 / 3937, 1e-14)


def test_a_unit_is_not_converted_to_its_reciprocal():
    with pytest.raises(ValueError, match="cannot be converted"):
        InUnits("s").conversion("s-1", None)


def test_rain_per_day_on_a_clock_in_hours(series):
    assert rained_on(rate=series(5, "mm/d")) == pytest.approx(20, 1e-6)


def test_rain_becomes_the_units_of_its_resource(series):
    assert rained_on({"units": "m"}, rate=series(5, "mm/d")) == pytest.approx(0.02, 1e-6)


def test_a_mask_may_hold_the_time(field):
    sources = {"rain": {"rate": 1, "mask": field(24, "mm day-1")}}
    result = run({"unit": "h", "end": "3 h"}, surface={"sources": sources})
    assert result.surface_concentration[-1].item() == pytest.approx(3, 1e-12)


def test_a_mask_may_hold_the_amount(series, field):
    assert rained_on({"units": "mm"}, rate=1, mask=field(0.001, "m")) == pytest.approx(96, 1e-6)
    assert rained_on({"units": "ppm"}, rate=1, mask=field(0.5, "m3 m-3")) == pytest.approx(48, 1e-6)
    with pytest.raises(wardian.InputError, match=r"mask\.units.*is an amount"):
        rained_on({"units": "mm"}, rate=series(5, "mm/d"), mask=field(1, "m"))


def test_a_flux_of_another_kind_than_its_resource_is_refused(series, field):
    flux = series(1 / 3600, "kg m-2 s-1")
    for row in {"rate": flux}, {"rate": 1, "mask": field(1 / 3600, "kg m-2 s-1")}:
        assert rained_on({"units": "mm"}, **row) == pytest.approx(96, 1e-6)
        with pytest.raises(wardian.InputError, match=r"units.*does not come to 'm' per"):
            rained_on({"units": "m"}, **row)
    with pytest.raises(wardian.InputError, match=r"supply\.units.*does not come to"):
        run(None, surface={"units": "m", "supply": flux})
    scaled = flux | {"scale": 0.001, "units": "m/s"}
    assert rained_on({"units": "m"}, rate=scaled) == pytest.approx(0.096, 1e-6)
    by_hand = {"rate": 0.001, "mask": field(1 / 3600, "kg m-2 s-1")}
    assert rained_on({"units": "m"}, **by_hand) == pytest.approx(0.096, 1e-6)


def test_a_rate_and_a_mask_come_to_the_amount_together(series, field):
    spread = {"units": "kg m-2"}
    assert rained_on(spread, rate=series(2, "kg/d"), mask=field(1, "m-2")) == pytest.approx(8, 1e-6)
    with pytest.raises(wardian.InputError, match="does not come to"):
        rained_on(spread, rate=series(2, "g/d"), mask=field(1, "m-2"))


def test_hourly_totals_in_a_mask_must_say_what_they_are_per(tmp_path):
    hours = np.datetime64("2021-01-01", "ns") + np.arange(1, 25) * np.timedelta64(1, "h")
    totals = ("time", "z", "x"), np.full((24, 1, 1), 0.001), {"units": "m"}
    xr.Dataset({"tp": totals}, {"time": hours}).to_netcdf(tmp_path / "tp.nc")

    def rain(**stated):
        mask = {"file": str(tmp_path / "tp.nc"), "time": "time", "stamped": "end", **stated}
        clock = {"unit": "d", "start": "2021-01-01", "tick": "1 h", "end": "1 d"}
        result = run(clock, surface={"sources": {"rain": {"rate": 1, "mask": mask}}})
        return result.surface_concentration[-1].item()

    assert rain(units="m/h") == pytest.approx(0.024, 1e-9)
    with pytest.raises(wardian.InputError, match=r"mask\.units.*not per unit time"):
        rain()


def test_just_one_of_rate_and_mask_is_per_unit_time(series, field):
    with pytest.raises(wardian.InputError, match=r"mask\.units.*as is the rate"):
        rained_on(rate=series(5, "mm/d"), mask=field(1, "s-1"))
    with pytest.raises(wardian.InputError, match=r"rate\.units.*not per unit time"):
        rained_on(rate=series(5, "mm"))


def test_a_slope_in_feet_is_the_slope_in_metres(field):
    def moved(heights, units):
        wind = {"downhill": {"elevation": field(heights, units), "speed": 0.01}}
        return run(nx=4, surface={"initial": [[1, 0, 0, 0]], "wind": wind}).surface_concentration

    feet = np.array([3.0, 2, 1, 0])
    np.testing.assert_allclose(moved(feet, "ft"), moved(0.3048 * feet, "m"), 1e-12)
    with pytest.raises(wardian.InputError, match=r"elevation\.units.*'m2 s-2'"):
        moved(feet, "m2 s-2")


def test_humidity_is_relative(series):
    def left(humidity):
        return run(surface={"initial": 1, "humidity": humidity}).surface_amount[-1].item()

    assert left(series(0.25, "1")) == left(series(25, "%")) == left(25)
    with pytest.raises(wardian.InputError, match="no unit of relative humidity"):
        left(series(0.01, "kg kg-1"))


def test_a_vessel_reads_celsius_and_litres(series):
    def vessel(catalogue="water", **keys):
        scenario = {"defaults": [{"catalogue": catalogue}], "ticks": 1, "processes": ["vessel"]}
        return wardian.run({**scenario, "vessel": {"charge": {"H2O_s": 1}, **keys}})

    gas = {"temperature": series(-20, "degC"), "volume": series(31, "L"), "charge": {"NO2": 1}}
    result = vessel("dimer", isothermal=True, **gas)
    assert result.vessel_temperature[-1].item() == pytest.approx(253.15, 1e-12)
    assert result.vessel_volume[-1].item() == pytest.approx(0.031, 1e-12)
    warmed = [
        vessel(temperature=250, ambient={"temperature": outside, "conductance": 1})
        for outside in (series(250, "degC"), 523.15)
    ]
    assert warmed[0].vessel_temperature[-1] == warmed[1].vessel_temperature[-1] > 250
    with pytest.raises(wardian.InputError, match="heat_unit: W"):
        vessel(heat=series(1, "kW"))


def test_a_parameter_keeps_its_files_units_unless_asked(series, field):
    network = box(
        kept=series(24, "mm/d"),
        rain=series(24, "mm/d") | {"to": "mm/h"},
        warmth=field([300, np.nan], "K") | {"to": "degC", "missing": 4},
    )
    seen = run(nx=2, network=network).network_value[-1, :, 0]
    np.testing.assert_allclose(seen, [[24, 24], [1, 1], [26.85, 4]], 1e-12)


@pytest.mark.parametrize(("units", "fault"), [("K", "cannot be converted"), ("", "states none")])
def test_what_to_cannot_reach_is_refused(series, units, fault):
    with pytest.raises(wardian.InputError, match=fault):
        run(nx=0, network=box(rain=series(24, units) | {"to": "mm/h"}))


def test_to_is_only_for_a_parameter(series):
    with pytest.raises(wardian.InputError, match=r"rate\.to"):
        rained_on(rate=series(5, "mm/d") | {"to": "mm/h"})


def test_a_start_becomes_its_species_units(field):
    network = {"species": {"a": {"initial": field(2, "g/L"), "units": "mg/L"}}}
    assert run(network=network).network_concentration[0].item() == 2000


def test_a_parameter_may_be_written_with_a_unit():
    steps = {"ticks": [0], "values": ["2 mm"]}
    network = box(a1="4800 /d", a2="24 cm2/d", a3="90 min", a4=steps, a5="1e3")
    seen = run(nx=0, network=network).network_value[-1]
    assert seen.values.tolist() == [200, 1e-4, 1.5, 0.002, 1000]


@pytest.mark.parametrize("text", ["5 mg/L", "2 * k", "2 k", "1,5", "3 /month"])
def test_a_parameter_takes_only_length_and_time(text):
    with pytest.raises(wardian.InputError, match=r"network\.parameters\.k"):
        run(nx=0, network=box(k=text))


def test_tables_give_parameters_and_species_their_units(tmp_path):
    parameters, species = tmp_path / "parameters.csv", tmp_path / "species.csv"
    parameters.write_text("name;value;units\nk;4,8 /d;\nhalf;0,5;mg/L\n")
    species.write_text("name,initial,units,long_name\na,1,mg/L,algae\n")
    network = {"parameters": {"file": str(parameters)}, "species": {"file": str(species)}}
    result = run(nx=0, network=network | {"define": {"p": "k", "q": "half"}})
    assert result.network_value[-1].values.tolist() == [0.2, 0.5]
    assert result.network_parameter_units.sel(parameter="half") == "mg/L"
    assert result.network_concentration.attrs == {"units": "mg/L", "long_name": "algae"}


def test_a_row_of_units_is_read_as_a_variables_units(tmp_path):
    (tmp_path / "rain.csv").write_text("tick,rain\n,mm/d\n0,5\n")
    rate = {"file": str(tmp_path / "rain.csv"), "column": "rain", "beyond": "hold"}
    assert rained_on(rate=rate) == pytest.approx(20, 1e-6)


def test_a_scenario_that_an_earlier_release_stored_goes_on_unconverted(series):
    sources = {"rain": {"resource": "water", "rate": series(5, "mm/d")}}
    scenario = {"clock": HOURS, "grid": {"nx": 1, "nz": 1}, "processes": ["pool"]}
    scenario["pool"] = {"resources": {"water": {}}, "sources": sources}
    assert wardian.run(scenario | {"from_format": 2}).pool_mass[-1].item() == 480


def first_order_blocks(kind, **row):
    pool = {"resources": {"a": {"initial": 1, "potential": int(kind == "conversions")}, "b": {}}}
    if kind == "transfer":
        return {"pool": pool, "transfer": {"from": "pool.a", "to": "pool.b"} | row}
    ends = {"resource": "a", "proportional": True} if kind == "sinks" else {"from": "a", "to": "b"}
    return {"pool": pool | {kind: {"loss": ends | row}}}


@pytest.mark.parametrize("unit", ["h", "d"])
@pytest.mark.parametrize("kind", ["transfer", "sinks", "conversions"])
def test_a_first_order_rate_times_its_mask_has_one_time(field, kind, unit):
    clock = HOURS | {"unit": unit}
    for rate in "1 /d", {"ticks": [1, 2], "values": [0, "2 /h"]}:
        with pytest.raises(wardian.InputError, match=r"mask\.units.*as is the rate"):
            run(clock, **first_order_blocks(kind, rate=rate, mask=field(0.1, "d-1")))
    for rate, units in (2, "d-1"), ("2 /d", "1"):
        result = run(clock, **first_order_blocks(kind, rate=rate, mask=field(0.1, units)))
        assert result.pool_mass[-1, 0] == pytest.approx(np.exp(-0.8), rel=1e-3)


def soaking(above, below, stepping="adaptive", is_upward=False):
    blocks = {
        "surface": {"initial": 8, "units": above},
        "pool": {"resources": {"water": {"initial": 8, "units": below}}},
        "transfer": dict(
            zip(["from", "to"], ["surface", "pool"][:: 1 - 2 * is_upward], strict=True)
        )
        | {"rate": np.log(2) / 3},
    }
    grid = {"nx": 1, "nz": 1}
    return wardian.run(
        {"ticks": 3, "grid": grid, "stepping": stepping, "processes": list(blocks), **blocks}
    )


@pytest.mark.parametrize("stepping", ["adaptive", "fixed"])
@pytest.mark.parametrize(
    "above, below, ratio",
    [
        ("m", "mm", 1000),
        ("mg/L", "g m-3", 1),
        ("cm", "kg m-2", 10),
        ("gC", "gC", 1),
        ("m", None, 1),
    ],
)
def test_a_transfer_converts_between_its_stocks_units(stepping, above, below, ratio):
    down, up = (soaking(above, below, stepping, is_upward) for is_upward in (False, True))
    assert down.pool_mass[-1].item() == pytest.approx(8 + 4 * ratio, rel=1e-4)
    assert up.surface_amount[-1] - 8 == pytest.approx(4 / ratio, rel=1e-4)
    assert down.transfer_moved[-1] == pytest.approx(4, rel=1e-4)
    assert down.transfer_moved.units == above


@pytest.mark.parametrize(
    "above, below", [("mm", "mg/L"), ("gC m-2", "gN m-2"), ("degC", "K"), ("mg/L", "m3/m3")]
)
def test_a_transfer_between_units_of_different_kinds_is_refused(above, below):
    with pytest.raises(wardian.InputError, match=f"transfer.to.*'{above}' cannot .* '{below}'"):
        soaking(above, below)
