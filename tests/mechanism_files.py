"""Small Cantera files that several test files write."""

from pathlib import Path

import cantera as ct
import pytest
from references.cantera_twin import fill
from vessels import from_mechanism

SPLIT, ANY, ARGON = "H2 => 2 H", "H2 + M => 2 H + M", "H2 + AR => 2 H + AR"
FALLOFF, TROE = "H2 (+M) => 2 H (+M)", "Troe: {A: 0.5, T3: 100, T1: 1000}"
SKIP, TWIN = "skip-undeclared-third-bodies: true", "duplicate: true"
RULE = "explicit-third-body-duplicates: "


def species(name, atoms, more=""):
    fit = "temperature-ranges: [200, 6000], data: [[3.5, 0, 0, 0, 0, 0, 5]]"
    return f"{{name: {name}, composition: {{{atoms}}}, thermo: {{model: NASA7, {fit}, {more}}}}},"


GASES = species("H2", "H: 2") + species("H", "H: 1") + species("AR", "Ar: 1")
GASES += species("H3", "H: 3")


def row(equation, more=""):
    rates = "rate-constant: [1e6, 0, 10]"
    if "(+" in equation:
        rates = "low-P-rate-constant: [1e6, 0, 0], high-P-rate-constant: [9, 0, 0]"
        rates += "" if "type" in more else ", type: falloff"
    return f"{{equation: {equation}, {rates}, {more}}},"


def written(reactions, phase="", top="", gases=GASES):
    Path("gas.yaml").write_text(
        f"units: {{length: cm, quantity: mol}}\n{top}\n"
        f"phases: [{{name: gas, thermo: ideal-gas, kinetics: gas, {phase}}}]\n"
        f"species: [{gases}]\nreactions: [{reactions}]\n"
    )
    return "gas.yaml"


def built(file, **config):
    return from_mechanism(file, **{"charge": {"H2": 1}, "temperature": 900, "volume": 1} | config)


def rates(process, charge=None):
    return [found.rate for found in process.evaluate(900, charge).values()]


def assert_as_cantera(file, rel=1e-12):
    gas, ours = ct.Solution(yaml=Path(file).read_text()), built(file)
    assert sorted(ours.labels()["substance"]) == sorted(gas.species_names)
    charge = dict(zip(gas.species_names, (2, 3, 5, 7, 11), strict=False))
    fill(gas, 900, charge, 1)
    assert gas.n_reactions
    assert rates(ours, charge) == pytest.approx(1e3 * gas.net_rates_of_progress, rel=rel, abs=0)
