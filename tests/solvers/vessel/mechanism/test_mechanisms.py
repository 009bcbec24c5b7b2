"""Mechanisms are read from the installed Cantera package, and compared with Cantera itself."""

import json
from pathlib import Path

import cantera as ct
import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from references.cantera_twin import DATA, fill, ignition_delay, moles_in, reactor_for
from vessels import advanced, from_mechanism, moles

import wardian
from wardian import InputError
from wardian.pipeline.inputs.text.yaml_text import format_yaml, parse_yaml
from wardian.solvers.vessel.mechanism.convert import convert_mechanism

HYDROGEN, METHANE = {"H2": 2, "O2": 1, "N2": 3.76}, {"CH4": 1, "O2": 2, "N2": 7.52}


def charge_of(mixture, temperature, bars):
    total = bars * 1e5 * 1e-3 / 8.314462618 / temperature
    return {name: total * share / sum(mixture.values()) for name, share in mixture.items()}


def assert_same_rates(file):
    gas, random = ct.Solution(file), np.random.default_rng(0)
    ours = from_mechanism(file, charge={gas.species_names[0]: 1}, temperature=500)
    for temperature, bars in [(310, 1), (700, 0.01), (1000, 5), (1500, 100), (2900, 1)]:
        mixture = dict(zip(gas.species_names, random.random(gas.n_species) ** 6, strict=True))
        charge = charge_of(mixture, temperature, bars)
        fill(gas, temperature, charge, 1e-3)
        found = [reaction.rate for reaction in ours.evaluate(temperature, charge).values()]
        np.testing.assert_allclose(found, gas.net_rates_of_progress, rtol=1e-10, atol=0)


@pytest.mark.parametrize("file", ["h2o2.yaml", "gri30.yaml"])
def test_every_rate_is_canteras(file):
    assert_same_rates(DATA / file)


@pytest.mark.parametrize(
    "file, mixture, temperature, bars, seconds",
    [
        ("h2o2.yaml", HYDROGEN, 1000, 1, 1e-3),
        ("h2o2.yaml", HYDROGEN | {"H2": 0.8}, 1200, 20, 1e-3),
        ("h2o2.yaml", {"H2": 4, "O2": 1, "AR": 20}, 950, 0.3, 1e-2),
        ("gri30.yaml", METHANE | {"CH4": 0.7}, 1400, 1, 1e-2),
        ("gri30.yaml", METHANE | {"N2": 14}, 1200, 30, 1e-2),
        ("gri30.yaml", {"H2": 2, "O2": 1, "AR": 10}, 1100, 2, 2e-4),
    ],
)
def test_ignition_delay_and_the_end_state(file, mixture, temperature, bars, seconds):
    charge, gas = charge_of(mixture, temperature, bars), ct.Solution(file)
    ours = from_mechanism(
        DATA / file,
        charge=charge,
        temperature=temperature,
        tick_seconds=seconds / 1000,
        integrator="implicit",
    )
    fill(gas, temperature, charge, 1e-3)
    network, found, expected = reactor_for(gas, rtol=1e-10, atol=1e-20), [], []
    for tick in range(1, 1001):
        network.advance(tick * seconds / 1000)
        assert ours.advance() is None
        assert ours.read("moles").min() >= 0
        found.append(ours.read("temperature").item())
        expected.append(gas.T)
    assert 20 < ignition_delay(expected) < 900
    assert ignition_delay(found) == pytest.approx(ignition_delay(expected), rel=1e-4)

    settled = advanced(from_mechanism(DATA / file, charge=charge, temperature=temperature), 40)
    # From the burnt state, Cantera's search for the equilibrium fails on some CPUs.
    fill(gas, temperature, charge, 1e-3)
    gas.equilibrate("UV")
    end = moles(settled)
    assert settled.read("temperature") == pytest.approx(gas.T, rel=1e-6)
    assert list(end.values()) == pytest.approx(moles_in(gas, end, 1e-3), rel=1e-4, abs=1e-13)
    assert all(end[name] == 0 for name in end if gas[name].X[0] == 0)


SMALL = """
units: {length: cm, quantity: molec, activation-energy: K}
phases:
- {name: liquid, thermo: Redlich-Kwong}
- name: gas
  thermo: ideal-gas
  kinetics: gas
  species: [{species: all}, {more: [NO]}]
  reactions: [{reactions: declared-species}, {own: all}]
  skip-undeclared-third-bodies: true
more:
- name: NO
  composition: {N: 1, O: 1}
  thermo:
    model: Shomate
    reference-pressure: 1 bar
    temperature-ranges: [298, 3000]
    data: [[23.83491, 12.58878, -1.139011, -1.497459, 0.214194, 83.35783, 237.1219]]
reactions:
- {equation: CH4 + O <=> CH3 + OH, rate-constant: {A: 1, b: 0, Ea: 0}}
- equation: H2 + 0.5 O2 => H2O
  rate-constant: {A: 1e-3, b: 0.3, Ea: 10 kcal/mol}
  orders: {H2: 0.25, O2: 1.5}
own:
- {equation: H + O2 <=> O + OH, rate-constant: [2e13 cm^3/mol/s, 0, 8000]}
- equation: 2 O + M <=> O2 + M
  type: three-body
  rate-constant: [1e-32, -1, 0]
  efficiencies: {CO: 2, NO: 3}
  default-efficiency: 0.5
- equation: H + OH (+NO) <=> H2O (+NO)
  type: falloff
  low-P-rate-constant: [1e-27, -1, 0]
  high-P-rate-constant: [1e-10, 0, 0]
  Troe: {A: 0.6, T3: 0, T1: 1000}
"""


def small_mechanism():
    species = parse_yaml((DATA / "h2o2.yaml").read_text(), "", "")["species"][:6]
    species = [{key: entry[key] for key in ("name", "composition", "thermo")} for entry in species]
    return parse_yaml(SMALL, "", "") | {"species": species}


def test_units_orders_colliders_and_sections():
    tree = small_mechanism()
    Path("ours.yaml").write_text(format_yaml(tree))
    # Cantera wants one reference pressure, and takes the first phase of any kind.
    with pytest.warns(wardian.WardianWarning, match="reference-pressure.*NO at 100000 Pa"):
        mixed = from_mechanism("ours.yaml", charge={"NO": 1}, temperature=500)
    assert mixed._whole.matter.substances["reference_pressure"].min() == 1e5
    del tree["phases"][0], tree["more"][0]["thermo"]["reference-pressure"]
    Path("both.yaml").write_text(format_yaml(tree))
    assert_same_rates("both.yaml")


@pytest.mark.filterwarnings("ignore:.*run longer")
def test_a_row_patches_the_mechanism_which_is_stored_in_the_result():
    base = ["~catalogue", f"vessel.mechanism='{DATA / 'h2o2.yaml'}'", "ticks=100"]
    plain = wardian.run("ignition", base, "plain.nc")
    stored = xr.load_dataset("plain.nc", group="inputs").vessel__mechanism__json.item()
    assert json.loads(stored)["reactions"]["r11"]["rate"]["A"] == pytest.approx(2.65e10)
    assert plain.reaction.values.tolist() == [f"r{number}" for number in range(1, 30)]
    patches = ("rate.A=5.3e10", "factor=2")
    doubled = [
        wardian.run("ignition", [*base, f"vessel.reactions.r11.{patch}"]) for patch in patches
    ]
    atoms = [
        result.vessel_moles.sel(substance="H", tick=100).item() for result in (plain, *doubled)
    ]
    assert atoms[1] == pytest.approx(atoms[2], rel=1e-9)
    assert atoms[1] > 100 * atoms[0]
    assert "r11" not in wardian.run("ignition", [*base, "~vessel.reactions.r11"]).reaction


@pytest.mark.parametrize(
    "file, overrides, message",
    [
        ("airNASA9.yaml", [], "species e-: is charged"),
        ("airNASA9.yaml", [], r"species NO\+: is charged"),
        ("gri30_ion.yaml", [], "is charged"),
        ("graphite.yaml", [], "no ideal-gas phase.*graphite is fixed-stoichiometry"),
        ("h2o2.yaml", ["catalogue=hydrogen"], "would run beside the mechanism's r11.*~catalogue"),
        ("h2o2.yaml", ["vessel.reactions.r30.factor=2"], "patches no row"),
    ],
)
def test_what_is_not_supported_is_refused_by_name(file, overrides, message):
    with pytest.raises(InputError, match=message):
        wardian.run("ignition", ["~catalogue", f"vessel.mechanism='{DATA / file}'", *overrides])


def _places(tree):
    for key in tree if isinstance(tree, dict) else range(len(tree)):
        yield tree, key
        if isinstance(tree[key], dict | list):
            yield from _places(tree[key])


@pytest.mark.filterwarnings("ignore::wardian.WardianWarning")
@given(st.data())
def test_a_damaged_mechanism_gives_rows_or_a_clear_error(data):
    tree = small_mechanism()
    parent, key = data.draw(st.sampled_from(list(_places(tree))))
    parent[key] = data.draw(
        st.sampled_from([None, [], {}, [[]], {"a": []}, "x", -1, 0, 1e308, True, "1 x^"])
    )
    Path("damaged.yaml").write_text(format_yaml(tree))
    try:
        built = from_mechanism("damaged.yaml", charge={"H2": 0.01, "O2": 0.01}, temperature=900)
    except InputError as error:
        assert "vessel." in str(error)
    else:
        assert set(built.labels()["reaction"]) == set(convert_mechanism(tree, None)["reactions"])
