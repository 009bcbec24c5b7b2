"""Fits, units, phases and linked files of a mechanism, and the ways to hand one over."""

import shutil
from pathlib import Path

import cantera as ct
import numpy as np
import pytest
import yaml
from mechanism_files import ANY, GASES, assert_as_cantera, built, rates, row, species, written
from references.cantera_twin import fill
from vessels import advanced, moles, vessel

import wardian
from wardian import InputError, WardianWarning

DATA = Path(ct.__file__).parent / "data"
# Its reverse direction outweighs the forward one, so that the rate shows the fits.
JOIN = row("2 H <=> H2")
CP = "model: constant-cp, "
TWO_ROWS = "data: [[3.5, 0, 0, 0, 0, 0, 5], [3.6, 0, 0, 0, 0, 0, 5]]"


def with_fit(thermo, more=""):
    hydrogen = f"{{name: H2, composition: {{H: 2}}, thermo: {{{thermo}}}, {more}}},"
    return written(JOIN, gases=hydrogen + species("H", "H: 1"))


@pytest.mark.parametrize(
    "thermo",
    [
        CP + "cp0: 29e6, h0: 1e9, units: {quantity: kmol, energy: mJ, activation-energy: K}",
        CP + "T0: 1 kK, h0: 0.4 eV/molec, s0: -3 cal/mol/K, cp0: 6 cal/mol/K, T-max: 5000",
        "model: piecewise-Gibbs, h0: 1 kJ/mol, dimensionless: true,"
        " data: {200: -16.0, 298.15: -15.7, 500: -16.1, 950: -17.3}",
        "model: piecewise-Gibbs, data: {298.15: -39 kJ/mol, 500: -66800}",
        f"model: NASA7, temperature-ranges: [200, 6000, 5000], {TWO_ROWS}",
        f"model: NASA7, temperature-ranges: [200, 100, 1e6], {TWO_ROWS}",
    ],
)
@pytest.mark.filterwarnings("ignore:NasaPoly2")
def test_each_fit_gives_canteras_reverse_rate(thermo):
    gas, charge = ct.Solution(yaml=Path(with_fit(thermo)).read_text()), {"H2": 2, "H": 3}
    process = built("gas.yaml")
    for temperature in 250, 400, 900, 3000:
        fill(gas, temperature, charge, 1)
        assert gas.reverse_rates_of_progress > gas.forward_rates_of_progress
        rate = process.evaluate(temperature, charge)["r1"].rate
        assert rate == pytest.approx(1e3 * gas.net_rates_of_progress[0], rel=1e-11)


def nasa9_air():
    Path("air9.yaml").write_text(
        "phases: [{name: air, thermo: ideal-gas, kinetics: gas,"
        " species: [{airNASA9.yaml/species: [N2, O2, NO, N, O]}]}]\n"
        f"reactions: [{row('N2 + O2 <=> 2 NO')} {row('2 O <=> O2')} {row('2 N <=> N2')}]"
    )
    return ct.Solution("air9.yaml")


def test_nasa9_gives_canteras_rates_also_where_pieces_meet():
    gas, process = nasa9_air(), built("air9.yaml", charge={"N2": 1})
    charge = dict.fromkeys(gas.species_names, 1.0)
    for temperature in 300, 999, 1000, 3000, 6000, 15000:
        fill(gas, temperature, charge, 1)
        found = [each.rate for each in process.evaluate(temperature, charge).values()]
        assert found == pytest.approx(1e3 * gas.net_rates_of_progress, rel=1e-11)


def test_nasa9_air_settles_at_canteras_equilibrium():
    gas, charge = nasa9_air(), {"N2": 3, "O2": 1}
    process = built("air9.yaml", charge=charge, temperature=9000, integrator="implicit")
    found = moles(advanced(process, 3))
    fill(gas, 9000, charge, 1)
    gas.equilibrate("UV")
    assert gas.T < 6000
    assert process.read("temperature") == pytest.approx(gas.T, abs=0.01)
    assert [found[n] for n in gas.species_names] == pytest.approx(1e3 * gas.concentrations, 1e-4)


def test_a_piece_of_the_wrong_length_is_refused():
    piece = {"range": [200, 900], "coefficients": [3.5] * 7}
    with pytest.raises(InputError, match="`nasa9` piece of 7 coefficients; give 9"):
        vessel(charge={"N2": 1}, substances={"N2": {"nasa9": [piece]}})


@pytest.mark.parametrize(
    "units",
    [
        "length: Å, quantity: molec, time: ns, activation-energy: meV",
        "length: micron, quantity: kgmol, time: hr, energy: kN*m",
        "activation-energy: hJ / mole, mass: g, current: A, pressure: dyn/cm^2",
    ],
)
def test_each_spelling_of_default_units(units):
    assert_as_cantera(written(row(ANY, f"units: {{{units}}}")))


@pytest.mark.parametrize("unit", ["mL/mol/s", "cc/molec/min", "m³*kmol^-1 / ms", "/s*dm^3/mol"])
def test_each_spelling_of_a_numbers_unit(unit):
    assert_as_cantera(written(row(ANY).replace("1e6", f"2 {unit}")))


@pytest.mark.parametrize("units", ["length: s", "pressure: torr", "activation-energy: kK"])
def test_a_unit_that_is_unknown_or_does_not_fit_is_refused(units):
    with pytest.raises(InputError, match=f"'{units.split()[1]}'"):
        built(written(row(ANY, f"units: {{{units}}}")))


def test_an_isotope_has_its_own_weight_and_budget():
    top = "elements: [{symbol: C13, atomic-weight: 13.003}]"
    gases = GASES + species("X", "C13: 2, Tr: 0.3333333333333")
    file = written(row(ANY), "elements: [H, Ar, C13, Tr]", top, gases)
    gas, budgets = ct.Solution(yaml=Path(file).read_text()), built(file, charge={"X": 3}).budgets()
    fill(gas, 900, {"X": 3}, 1)
    assert budgets["element_C13"].stock == 6
    assert budgets["mass"].stock == pytest.approx(gas.density, rel=1e-12)


def test_an_authors_own_key_warns_and_a_misspelt_one_is_refused():
    with pytest.warns(WardianWarning, match="species H2: `origin` has no effect"):
        assert_as_cantera(with_fit(CP + "cp0: 29", "origin: a paper"))
    with pytest.raises(InputError, match="write `reference-pressure`"):
        built(with_fit(CP + "cp0: 29, reference_pressure: 1 bar"))


def two_phases():
    phase = "thermo: ideal-gas, kinetics: gas"
    Path("two.yaml").write_text(
        f"phases: [{{name: real, thermo: Redlich-Kwong}}, {{name: slow, {phase}}},"
        f" {{name: fast, {phase}, rate-multipliers: {{default: 3}}}}]\n"
        f"species: [{GASES}]\nreactions: [{row(ANY)}]"
    )
    return "two.yaml"


def test_phase_chooses_among_a_files_phases():
    file = two_phases()
    with pytest.warns(WardianWarning, match="runs as the ideal gas slow"):
        (slow,) = rates(built(file))
    assert rates(built(file, phase="fast")) == pytest.approx([3 * slow])
    with pytest.raises(InputError, match=r"no phase 'quick'.*fast is ideal-gas"):
        built(file, phase="quick")
    with pytest.raises(InputError, match=r"no ideal-gas phase 'real'.*Redlich-Kwong"):
        built(file, phase="real")


def scenario(mechanism, **more):
    block = {"mechanism": mechanism, "charge": {"H2": 1e-6}, "temperature": 900}
    return {"ticks": 1, "processes": ["vessel"], "vessel": block | {"tick_seconds": 1e-3} | more}


@pytest.mark.parametrize("units", [{}, {"length": "mm", "quantity": "molec", "energy": "eV"}])
def test_a_file_that_cantera_wrote_keeps_its_rates(units):
    gas = ct.Solution("h2o2.yaml")
    gas.write_yaml("written.yaml", units=ct.UnitSystem(units))
    assert_as_cantera("written.yaml", rel=1e-11)


def test_a_model_reads_the_file_again_for_another_phase():
    model = wardian.Model(scenario(two_phases(), phase="slow"))
    slow, fast = model.run()["vessel_moles"], model.run({"vessel.phase": "fast"})["vessel_moles"]
    assert fast.equals(wardian.run(scenario("two.yaml", phase="fast"))["vessel_moles"])
    assert not fast.equals(slow)


@pytest.mark.filterwarnings("ignore:.*run longer")
def test_a_file_on_canteras_path_is_found_and_kept_in_the_result(command, monkeypatch):
    Path("shelf").mkdir()
    Path(written(row(ANY))).rename("shelf/parts.yaml")
    Path("shelf/main.yaml").write_text(
        "phases: [{name: a, thermo: ideal-gas, kinetics: gas, reactions: [parts.yaml/reactions],"
        " species: [{h2o2.yaml/species: [H2, H]}]}]"
    )
    monkeypatch.setenv("CANTERA_DATA", str(Path("shelf").resolve()))
    by_name = wardian.run(scenario("main.yaml", phase="a"), [], "named.nc")
    data = wardian.load_mechanism("main.yaml")
    shutil.rmtree("shelf")
    assert wardian.run(scenario(data), [], "parsed.nc").vessel_moles.equals(by_name.vessel_moles)
    assert by_name.vessel_moles.sel(substance="H")[-1] > 0
    assert command("verify", "named.nc").status == command("verify", "parsed.nc").status == 0
    assert command("resume", "named.nc", "ticks=2").status == 0


@pytest.mark.filterwarnings("ignore::wardian.WardianWarning")
@pytest.mark.parametrize(
    "file, phase", [("ohn.yaml", None), ("ptcombust.yaml", None), ("SiF4_NH3_mec.yaml", "gas")]
)
def test_canteras_files_that_draw_on_other_sections(file, phase):
    gas = ct.Solution(file, phase or "")
    charge = dict.fromkeys(gas.species_names, 1.0)
    fill(gas, 900, charge, 1)
    found = rates(built(DATA / file, phase=phase, charge=charge))
    np.testing.assert_allclose(found, 1e3 * gas.net_rates_of_progress, rtol=1e-10)


def test_a_script_gives_the_loaded_or_parsed_file():
    gas = ct.Solution("air.yaml")
    charge = dict.fromkeys(gas.species_names, 1.0)
    fill(gas, 900, charge, 1)
    parsed = yaml.safe_load((DATA / "air.yaml").read_text())
    assert False in parsed["phases"][0]["species"], "PyYAML takes NO for false"
    for data in wardian.load_mechanism("air.yaml"), parsed:
        process = vessel(mechanism=data, charge=charge, temperature=900, volume=1)
        np.testing.assert_allclose(rates(process), 1e3 * gas.net_rates_of_progress, rtol=1e-11)


@pytest.mark.parametrize(
    "mechanism",
    ["air.yaml", {"phases": [{"thermo": "ideal-gas", "species": [{"air.yaml/species": "all"}]}]}],
)
def test_a_script_that_names_a_file_is_told_of_the_loader(mechanism):
    with pytest.raises(InputError, match=r"wardian\.load_mechanism"):
        vessel(mechanism=mechanism, charge={"N2": 1})
