"""A fit to a plain run's own output recovers that run's parameters, from a start well off."""

import pandas as pd
import pytest

import wardian


def _recovers(scenario, truth, observed, within):
    """`observed` gives, by column, a variable, what to select, and its values in a result."""
    result = wardian.run(scenario, [f"{key}={value}" for key, value in truth.items()])
    columns = {name: values(result).values for name, (*_, values) in observed.items()}
    pd.DataFrame({"tick": result.tick.values} | columns).to_csv("twin.csv", index=False)
    vary = {
        f"p{index}": {"key": key, "low": value / 10, "high": value * 8, "scale": "log"}
        for index, (key, value) in enumerate(truth.items())
    }
    data = {
        name: {"file": "twin.csv", "column": name, "variable": variable, "select": select}
        for name, (variable, select, _) in observed.items()
    }
    fit = wardian.fit(scenario | {"study": {"vary": vary, "data": data, "starts": 1}})
    assert fit.estimate.values == pytest.approx(list(truth.values()), rel=within)


def _labelled(variable, **labels):
    def values(result):
        chosen = result[variable].sel(labels)
        return chosen.sum([name for name in chosen.dims if name != "tick"])

    return variable, labels, values


def test_a_vessel_gives_back_its_rate_and_its_loss_of_heat():
    reaction = {
        "equation": "2 NO2 <=> 2 NO + O2",
        "rate": {"A": 4.5e6, "Ea": 115474},
        "basis": "concentration",
    }
    vessel = {
        "integrator": "implicit",
        "temperature": 700,
        "charge": {"NO2": 0.01},
        "ambient": {"temperature": 650, "conductance": 0.05},
        "reactions": {"split": reaction},
    }
    scenario = {"ticks": 20, "processes": ["vessel"], "vessel": vessel}
    truth = {"vessel.reactions.split.factor": 0.3, "vessel.ambient.conductance": 0.15}
    observed = {
        "oxygen": _labelled("vessel_moles", substance="O2"),
        "kelvin": _labelled("vessel_temperature"),
    }
    _recovers(scenario, truth, observed, within=1e-4)


def test_consumers_in_a_float32_pool_give_back_their_growth_and_mortality():
    eats = {"sugar": {"max_growth": 0.5, "half_saturation": 2}}
    scenario = {
        "ticks": 100,
        "grid": {"nx": 2, "nz": 2},
        "processes": ["pool", "consumers"],
        "pool": {"tick_duration": 0.1, "resources": {"sugar": {"potential": 4, "initial": 5}}},
        "consumers": {"rows": {"yeast": {"eats": eats, "mortality": 0.05}}},
        "output": {"every": 5},
    }
    truth = {
        "consumers.rows.yeast.eats.sugar.max_growth": 1.1,
        "consumers.rows.yeast.eats.sugar.half_saturation": 0.8,
        "consumers.rows.yeast.mortality": 0.15,
    }
    observed = {
        "sugar": _labelled("pool_concentration", resource="sugar"),
        "yeast": _labelled("consumers_biomass"),
    }
    _recovers(scenario, truth, observed, within=1e-3)


def test_three_probes_give_back_a_plumes_source_wind_and_spread():
    def probe(x, z):
        name = "surface_concentration"
        return name, {"x": x, "z": z}, lambda result: result[name].sel(x=x, z=z)

    surface = {
        "diffusion": 0.1,
        "decay": 0.02,
        "wind": {"x": 0.2},
        "deposits": {"chimney": {"at": [3.5, 6.5], "amount": 1}},
    }
    scenario = {
        "ticks": 40,
        "grid": {"nx": 20, "nz": 12},
        "processes": ["surface"],
        "surface": surface,
        "output": {"every": 4},
    }
    truth = {
        "surface.deposits.chimney.amount": 3,
        "surface.wind.x": 0.45,
        "surface.diffusion": 0.2,
    }
    observed = {"near": probe(6.5, 6.5), "aside": probe(8.5, 8.5), "far": probe(12.5, 5.5)}
    _recovers(scenario, truth, observed, within=1e-3)
