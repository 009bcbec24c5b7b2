"""Reactive transport against closed forms, at default settings, with each order in space."""

import math

import numpy as np
import pytest
from scipy.integrate import quad, solve_ivp
from scipy.special import erfc, erfcx, j0

import wardian


def run(cells, length, end, species, ticks=1, top=None, **network):
    """`cells` is a number for a line, or else (nx, nz)."""
    nx, *nz = np.atleast_1d(cells).tolist()
    given = {
        "ticks": ticks,
        "grid": {"nx": nx, "spacing": length / nx, **dict(zip(["nz"], nz, strict=False))},
        "processes": ["network"],
        "network": {"tick_duration": end / max(ticks, 1), "species": species, **network},
    }
    return wardian.run(given | (top or {}))


def steady(cells, length, species, **network):
    return run(cells, length, 1, species, 0, {"initial_state": "steady"}, **network)


def last(result, name):
    return result.network_concentration.isel(tick=-1).sel(species=name).values


def flow(result, name, side):
    return result.network_boundary_flow.sel(species=name, side=side).values


def order_of(error, cells, within):
    """From the mean errors on two grids, of which the finer must be `within` a bound."""
    coarse, fine = (np.abs(error(n)).mean() for n in (cells, 2 * cells))
    assert fine < within
    return math.log2(coarse / fine)


def falling(x, rate, speed, dispersion):
    """The steady profile of what enters at 1 and decays."""
    return np.exp(x * (speed - math.sqrt(speed**2 + 4 * rate * dispersion)) / (2 * dispersion))


def test_streeter_and_phelps_sag_with_dispersion():
    def error(cells):
        carried = {"diffusion": 15, "drift": {"x": 10}}
        result = steady(
            cells,
            100,
            {
                "BOD": carried | {"boundary": {"west": {"value": 20}}},
                "O2": carried | {"boundary": {"west": {"value": 8}}, "change": "0.7 * (9 - O2)"},
            },
            reactions={"decay": {"equation": "BOD + O2 ->", "rate": "0.3 * BOD"}},
        )
        load, air = (falling(result.x.values, rate, 10, 15) for rate in (0.3, 0.7))
        deficit = air + 0.3 * 20 / (0.7 - 0.3) * (load - air)
        errors = np.array([last(result, "BOD") - 20 * load, last(result, "O2") - 9 + deficit])
        return errors[:, : cells * 3 // 4]

    assert order_of(error, 400, 1e-4) > 1.8


def test_ogata_and_banks_front_with_retardation():
    def error(cells):
        tracer = {"porosity": 0.3, "retardation": 2.5, "diffusion": 0.01, "drift": {"x": 1}}
        result = run(cells, 1, 1, {"C": tracer | {"boundary": {"west": {"value": 1}}}})
        x, time = result.x.values, 1 / 2.5
        behind, ahead = ((x + sign * time) / math.sqrt(4 * 0.01 * time) for sign in (-1, 1))
        exact = 0.5 * (erfc(behind) + np.exp(-(behind**2)) * erfcx(ahead))
        held = result.network_amount.values[-1, 0]
        assert held == pytest.approx(0.3 * 2.5 * exact.mean(), 5e-3)
        return last(result, "C") - exact

    assert order_of(error, 100, 5e-5) > 1.8


CHAIN = {"one": {"equation": "A -> B", "k": 0.5}, "two": {"equation": "B ->", "k": 0.2}}


def test_a_decay_chain_with_unequal_retardation_in_a_column():
    def error(cells):
        carried = {"porosity": 0.4, "diffusion": 0.02, "drift": {"x": 0.5}}
        species = {
            "A": carried | {"retardation": 4, "boundary": {"west": {"value": 1}}},
            "B": carried | {"retardation": 1.5, "boundary": {"west": {"value": 0}}},
        }
        result = steady(cells, 2, species, reactions=CHAIN)
        parent, own = (falling(result.x.values, rate, 0.5, 0.02) for rate in (4 * 0.5, 1.5 * 0.2))
        daughter = 2 / (0.3 - 2) * (parent - own)
        errors = np.array([last(result, "A") - parent, last(result, "B") - daughter])
        return errors[:, : cells * 3 // 4]

    assert order_of(error, 200, 1e-5) > 1.8


def test_what_a_parent_loses_its_daughter_gains_whatever_their_storage():
    species = {
        "A": {"initial": 1, "retardation": 4, "contains": {"Cl": 1}},
        "B": {"retardation": 1.5, "porosity": 0.5, "contains": {"Cl": 1}},
    }
    network = {"species": species, "reactions": CHAIN}
    result = wardian.run({"ticks": 3, "processes": ["network"], "network": network})
    bateman = 0.5 / (0.2 - 0.5) * (math.exp(-1.5) - math.exp(-0.6))
    assert last(result, "A") == pytest.approx(math.exp(-1.5), 1e-5)
    assert last(result, "B") == pytest.approx(4 / 0.75 * bateman, 1e-5)


def test_a_wall_feeds_the_parent_and_not_its_daughter():
    carried = {"diffusion": 0.002, "drift": {"x": 0.5}}
    species = {"A": carried | {"boundary": {"west": {"flux": 0.5}}}, "B": carried}
    result = steady(100, 1, species, reactions={"one": CHAIN["one"]})
    assert -flow(result, "B", "east") == pytest.approx(0.5 * (1 - math.exp(-1)), 5e-3)
    assert result.network_boundary_flow.sum() == pytest.approx(0, abs=1e-10)


def test_exchange_through_a_film_and_a_porous_layer_adds_their_resistances():
    resistance = quad(lambda x: 1 / (0.5 * (0.3 + 0.5 * math.exp(-3 * x))), 0, 1)[0]

    def error(cells):
        sides = {"west": {"value": 3, "exchange": "k"}, "east": {"value": 1}}
        gas = {"porosity": "0.3 + 0.5 * exp(-3 * x)", "diffusion": 0.5, "boundary": sides}
        result = steady(cells, 1, {"gas": gas}, parameters={"k": 0.25})
        assert flow(result, "gas", "east") == pytest.approx(-flow(result, "gas", "west"), 1e-9)
        return flow(result, "gas", "west") - (3 - 1) / (1 / 0.25 + resistance)

    assert order_of(error, 20, 2e-5) > 1.9


def test_exchange_holds_the_whole_flux_under_a_drift_and_a_diffusivity_that_follows_the_species():
    def error(cells, **moved):
        sides = {"west": {"value": 2, "exchange": 1}, "east": {"value": 0}}
        return flow(steady(cells, 1, {"C": {"boundary": sides, **moved}}), "C", "west")

    # F = 2 − C(0), with F = C(0)²/2 where D = C, and F = v·C(0)/(1 − exp(−v)) where D = 1.
    assert order_of(lambda n: error(n, diffusion="C") - (3 - math.sqrt(5)), 20, 1e-5) > 1.9
    for v in 1.5, -1.5:
        exact = 2 / (1 - math.expm1(-v) / v)
        found = order_of(lambda n: error(n, diffusion=1, drift={"x": v}) - exact, 20, 5e-4)  # noqa: B023
        assert found > 1.8


def test_a_reach_that_widens_keeps_its_discharge():
    def error(cells):
        moved = {"porosity": "area", "drift": {"x": "3 / area"}, "change": "-C"}
        species = {"C": moved | {"boundary": {"west": {"value": 1}}}}
        result = steady(cells, 2, species, define={"area": "1 + x"})
        assert flow(result, "C", "west") == pytest.approx(3, 1e-12)
        return last(result, "C") - np.exp(-(result.x.values + result.x.values**2 / 2) / 3)

    assert order_of(error, 50, 1e-4) > 1.8


def test_barenblatts_front_moves_as_the_cube_root_of_the_time():
    def error(cells):
        row = {"initial": "max(0, 1 - x^2 / 6)", "diffusion": "u"}
        result = run(cells, 8, 7, {"u": row}, boundary="closed")
        found, x = last(result, "u"), result.x.values
        assert x[found > 1e-3].max() == pytest.approx(math.sqrt(6) * 8 ** (1 / 3), abs=16 / cells)
        return found - np.maximum(0, 8 ** (-1 / 3) - x**2 / (6 * 8))

    assert order_of(error, 100, 2e-5) > 1.8


def test_a_front_with_no_diffusivity_ahead_enters_through_a_wall():
    row = {"diffusion": "u", "boundary": {"west": {"value": "t"}}}
    result = run(200, 2, 1, {"u": row})
    assert last(result, "u") == pytest.approx(np.maximum(1 - result.x.values, 0), abs=5e-3)


@pytest.mark.parametrize(("across", "along", "size"), [(1, 0, 16), (2, 1, 24), (0, 3, 40)])
def test_each_mode_of_keller_and_segel_grows_at_the_linear_rate(across, along, size):
    square = across**2 + along**2
    rates, shapes = np.linalg.eig([[-square, 8 * square], [1, -square - 1]])
    rate, (cells, signal) = rates.max(), shapes[:, rates.argmax()]

    def error(size):
        wave = f"0.001 * cos({across} * x + {along} * z)"
        species = {
            "n": {"initial": f"1 + {cells} * {wave}", "taxis": {"up": "c", "speed": 8}},
            "c": {"initial": f"1 + {signal} * {wave}", "change": "n - c"},
        }
        species = {name: row | {"diffusion": 1} for name, row in species.items()}
        result = run((size, size), 2 * math.pi, 0.5, species, boundary="periodic")
        held = result.network_amount.sel(species="n").values
        assert held[1] == pytest.approx(held[0], 1e-13)
        sizes = result.network_concentration.sel(species="n").std(("x", "z")).values
        return math.log(sizes[1] / sizes[0]) / 0.5 - rate

    assert order_of(error, size, 0.01 * abs(rate) + 0.02) > 1.8


@pytest.mark.parametrize(("left", "right"), [(0.2, 0.9), (1, 0)])
def test_traffic_has_its_true_shocks_and_fans(left, right):
    """Its waves run against the cars wherever the road is more than half full."""

    def error(cells):
        sides = {"west": {"value": left}, "east": {"value": right}}
        row = {"initial": f"where(x < 2, {left}, {right})", "drift": {"x": "1 - cars"}}
        result = run(cells, 4, 1, {"cars": row | {"boundary": sides}})
        found, pace = last(result, "cars"), result.x.values - 2
        assert min(left, right) - 1e-4 <= found.min() <= found.max() <= max(left, right) + 1e-4
        shock = np.where(pace < 1 - left - right, left, right)
        return found - (shock if left < right else np.clip((1 - pace) / 2, 0, 1))

    assert order_of(error, 80, 2e-3) > 0.9


def overland(sides):
    taxis = {"up": "-(ground + water)", "speed": "water^(2/3) / (0.03 * sqrt(slope + 1e-6))"}
    return {"water": {"change": 1e-5, "taxis": taxis, "boundary": sides}}


def test_rain_on_a_plane_rises_as_the_kinematic_wave_and_then_all_runs_off():
    conveyance = math.sqrt(0.05) / 0.03

    def error(cells):
        ground = {"ground": "-0.05 * x"}
        result = run(cells, 100, 3000, overland({"east": "outflow"}), 30, define=ground)
        rising = conveyance * (1e-5 * result.network_time.values) ** (5 / 3)
        discharge = -flow(result, "water", "east")
        assert discharge[:4] == pytest.approx(rising[:4], 3e-3)
        assert discharge[-1] == pytest.approx(1e-5 * 100, 1e-4)
        assert not flow(result, "water", "west").any()
        return discharge - np.minimum(rising, 1e-5 * 100)

    assert order_of(error, 50, 5e-7) > 0.9


def test_water_on_a_tilted_plane_runs_down_its_steepest_slope():
    """Each face has the whole gradient for its `slope`, and not only its own part."""
    ground = {"ground": "-0.03 * x - 0.04 * z"}
    species = overland("outflow")
    species["water"] |= {"initial": 0.01, "change": 0}
    result = run((8, 6), 80, 1, species, define=ground)
    discharge = 0.01 ** (5 / 3) / 0.03 * 0.05 / math.sqrt(0.05 + 1e-6)
    expected = [0, -0.6 * discharge * 60, 0, -0.8 * discharge * 80]
    assert result.network_boundary_flow.values[0, 0] == pytest.approx(expected, 1e-12)


def test_a_pond_fills_to_its_sill_and_then_spills_all_the_rain():
    ground = {"ground": "-0.02 * x - 0.3 * (10 < x < 15)"}
    result = run(30, 30, 40_000, overland({"east": "outflow"}), define=ground)
    level = (last(result, "water") + result.network_value.values[-1, 0])[10:15]
    assert level == pytest.approx(-0.02 * 15.5, abs=3e-3)
    assert -flow(result, "water", "east")[-1] == pytest.approx(1e-5 * 30, 1e-3)


@pytest.mark.parametrize(("shading", "depth"), [(0.6, 76.5), (0, 96.5)])
def test_plankton_that_shade_themselves_gather_higher(shading, depth):
    """The model and its constants are those of Huisman and others, Nature 439, 2006."""
    result = run(
        300,
        300,
        2000,
        {
            "N": {"initial": 10, "diffusion": 4.32, "boundary": {"east": {"value": 10}}},
            "P": {"initial": 0.01, "diffusion": 4.32, "drift": {"x": 1.008}},
        },
        parameters={"shading": shading},
        define={"light": "600 * exp(-0.045 * x - shading * cumulative(P))"},
        reactions={
            "grow": {
                "equation": "N -> P",
                "rate": "0.96 * min(N / (0.025 + N), light / (20 + light)) * P",
            },
            "die": {"equation": "P -> 0.5 N", "k": 0.24},
        },
    )
    assert result.x.values[last(result, "P").argmax()] == depth


def test_a_cumulative_integral_reaches_each_cells_centre():
    def error(cells):
        row = {"initial": 1, "change": "-cumulative(u)", "signed": True}
        result = run(cells, 1, 2, {"u": row}, define={"above": "cumulative(cos(x))"})
        assert result.network_value.values[-1, 0] == pytest.approx(np.sin(result.x), abs=2e-3)
        return last(result, "u") - j0(2 * np.sqrt(2 * result.x.values))

    assert order_of(error, 10, 1e-3) > 1.8


@pytest.mark.parametrize("integrator", ["auto", "implicit"])
@pytest.mark.parametrize("cells", [40, (20, 5)])
def test_a_population_that_competes_as_a_whole_is_logistic(cells, integrator):
    row = {
        "initial": "0.01 * exp(x) / integral(exp(x))",
        "diffusion": 0.1,
        "change": "u * (1 - (1 + t) * integral(u) / (1 + t))",
    }
    result = run(cells, 2, 12, {"u": row}, 6, integrator=integrator)
    exact = 1 / (1 + 99 * np.exp(-result.network_time.values))
    assert result.network_amount.values[:, 0] == pytest.approx(exact, 3e-4)


def test_a_stiff_integral_takes_few_steps_to_its_steady_state():
    row = {"initial": "1 + x", "diffusion": 1, "change": "1e5 * (3 - integral(u))"}
    assert last(steady(50, 2, {"u": row}), "u") == pytest.approx(1.5, 1e-9)


def test_an_integrand_may_follow_the_time():
    row = {"initial": 1, "diffusion": 1, "change": "-1000 * (integral(u * (2 + sin(t))) - 1)"}
    found = run(20, 1, 6, {"u": row}, 6).network_amount.values[:, 0]
    exact = solve_ivp(
        lambda t, u: -1000 * (u * (2 + np.sin(t)) - 1), (0, 6), [1], "Radau", range(7), rtol=1e-9
    )
    assert found == pytest.approx(exact.y[0], 3e-4)


def test_an_event_on_an_integral_happens_once_at_its_moment():
    species = {"u": {"initial": "x", "change": "u"}, "when": {}, "count": {}}
    events = {"alarm": {"when": "integral(u) > 2", "set": {"when": "t", "count": "count + 1"}}}
    result = run(100, 1, 5, species, events=events)
    assert last(result, "when") == pytest.approx(math.log(4), 1e-4)
    assert (last(result, "count") == 1).all()


def test_a_short_pulse_at_a_wall_is_not_stepped_over():
    pulses = "where(400 < t < 400.01, 100, 0) + exp(-((t - 700) / 0.01)^2)"
    result = run(10, 1, 1000, {"u": {"diffusion": 1, "boundary": {"west": {"flux": pulses}}}})
    assert result.network_amount.values[-1, 0] == pytest.approx(1 + 0.01 * math.pi**0.5, 1e-4)


def test_oxygen_reaches_its_depth_in_a_porous_mud():
    oxygen = {
        "porosity": "0.8 - 0 * x",
        "retardation": "1 + x",
        "diffusion": 1,
        "change": "-8 * (O2 > 0) / (1 + x)",
        "boundary": {"west": {"value": 1}},
    }
    result = run(100, 1, 10, {"O2": oxygen})
    exact = np.maximum(1 - 2 * result.x.values, 0) ** 2
    assert last(result, "O2") == pytest.approx(exact, abs=3e-4)
    assert flow(result, "O2", "west")[-1] == pytest.approx(0.8 * 8 * 0.5, 1e-3)
