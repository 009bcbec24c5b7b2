"""Each key of a Cantera file gives Cantera's rates, or is refused by name."""

import math
import shutil
from pathlib import Path

import cantera as ct
import pytest
from mechanism_files import (
    ANY,
    ARGON,
    FALLOFF,
    GASES,
    RULE,
    SKIP,
    SPLIT,
    TROE,
    TWIN,
    assert_as_cantera,
    built,
    rates,
    row,
    species,
    written,
)
from references.cantera_twin import fill
from vessels import advanced, isomer, moles, reaction

import wardian
from wardian import InputError, WardianWarning


@pytest.mark.parametrize(
    "reactions, phase",
    [
        (row(SPLIT) + row(ANY), "rate-multipliers: {default: 0.5, 1: 3}"),
        (
            row("Q => Z") + row(SPLIT) + row(ANY),
            "reactions: declared-species, rate-multipliers: {1: 0}",
        ),
        (row("H2 (+M) <=> 2 H (+M)", TROE), "rate-multipliers: {0: 3}"),
        (row("H2 + H2 => 2 H + H2", "type: three-body, orders: {H2: 0.5}"), ""),
        (row("2 H2 => 2 H + H2", "orders: {H2: 0.5}"), ""),
        (row("2 H2 => 2 H + H2", "type: elementary, orders: {H2: 0.5}"), ""),
        (row("3 H2 => 2 H + 2 H2", "orders: {H2: 0.5}"), ""),
        (row(ARGON, "orders: {AR: 2}, nonreactant-orders: true"), ""),
        (row("H2 + AR <=> 2 H + AR", "efficiencies: {AR: 2}"), ""),
        (row("H2 + H + AR => 3 H + AR", "type: three-body, efficiencies: {AR: 2}"), ""),
        (row("H2 (+AR) => 2 H (+AR)", "efficiencies: {AR: 2}"), ""),
        (row(ANY, "type: three-body-Arrhenius, efficiencies: {ar: 0.1}"), SKIP),
        (row("h2 (+Ar) => 2 h (+Ar)"), "reactions: declared-species"),
        (row("H2 (+HE) => 2 H (+HE)") + row("H2 + HE => 2 H + HE") + row(SPLIT), SKIP),
        (
            row(ANY, "orders: {HE: 1}, nonreactant-orders: true") + row(SPLIT),
            "reactions: declared-species",
        ),
        (row("H => 5.00E-01 H2") + row("1e0 H3 => 1.5e+00 H2"), ""),
        ("{units: {quantity: kmol, activation-energy: K}}," + row(ANY), ""),
        (row(ANY), "units: {quantity: kmol}"),
        (row(ANY), "elements: [H], skip-undeclared-elements: true"),
        (row(SPLIT, TWIN) + row(SPLIT, TWIN) + row("2 H => H2") + row(ARGON), ""),
        (row(ANY, "efficiencies: {AR: 0}") + row(ARGON) + row(FALLOFF) + row(FALLOFF, TROE), ""),
        (row(ANY) + row(ARGON), RULE + "mark-duplicate"),
    ],
)
def test_the_rates_are_canteras(reactions, phase):
    assert_as_cantera(written(reactions, phase))


def test_units_apply_to_a_list_of_species_and_to_a_fit():
    gases = "{units: {pressure: bar}}," + species("H2", "H: 2", "reference-pressure: 2")
    gases += species("H", "H: 1", "reference-pressure: 200, units: {pressure: kPa}")
    assert_as_cantera(written(row("2 H <=> H2"), gases=gases))


@pytest.mark.parametrize(
    "reactions, phase, message",
    [
        (row(SPLIT) + row(SPLIT), "", "r1 and r2.*duplicate: true"),
        (row(SPLIT, TWIN) + row(SPLIT), "", "r1 and r2"),
        (row(SPLIT) + row("2 H <=> H2"), "", "r1 and r2"),
        (row(SPLIT) + row("2 H2 => 4 H"), "", "r1 and r2"),
        (row(ANY) + row(ARGON), RULE + "error", "one collider twice"),
        (row(ANY) + row(ARGON), RULE + "modify-efficiency", "modify-efficiency"),
        (row(SPLIT, "order: {H2: 2}"), "", "write `orders`"),
        (row(SPLIT, TROE), "", "`Troe` is not supported"),
        (row(SPLIT), RULE + "add", "is 'add'"),
        (row(SPLIT, "duplicate: maybe"), "", "`duplicate` is 'maybe'"),
        (row(FALLOFF, "type: Lindemann, " + TROE), "", "Lindemann` and a `Troe`"),
        (row(FALLOFF, "type: Troe"), "", "no `Troe`"),
        (row(SPLIT, "type: three-body"), "", "no clear third body"),
        (row(ARGON, "efficiencies: {H: 1}"), "", "efficiencies for other gases"),
        (row(ANY, "efficiencies: {AR: 1, ar: 2}"), "", "twice in `efficiencies`"),
        (row(SPLIT, "orders: {N2: 1}, nonreactant-orders: true"), "", "N2, which the phase"),
        (row("H2 (+HE) => 2 H (+HE)"), "", "HE, which the phase"),
        (row("H2 => 2.001 H"), "", "is not balanced"),
        (row("H2 => 2e300 H"), "", "has the term"),
        (row(SPLIT), "rate-multiplier: {default: 2}", "`rate-multiplier` is not supported"),
        (row(SPLIT), "rate-multipliers: {1: 2}", "'1' in `rate-multipliers`"),
        (row(SPLIT) + "{units: {quantity: kmol}}", "", "first item"),
        (row(SPLIT, "units: {temperature: degC}"), "", "degC"),
        (row(SPLIT), "species: [{absent.yaml/species: all}]", "absent.yaml"),
    ],
)
def test_what_cannot_take_effect_is_refused_by_name(reactions, phase, message):
    with pytest.raises(InputError, match=message):
        built(written(reactions, phase))


@pytest.mark.parametrize(
    "top, name", [("unit: {length: m}", "unit"), ("extensions: [a]", "extensions")]
)
def test_a_stray_key_at_the_top_is_refused(top, name):
    with pytest.raises(InputError, match=f"`{name}`"):
        built(written(row(SPLIT), top=top))


@pytest.mark.parametrize(
    "reactions, phase, message",
    [
        (row(SPLIT, TWIN), "", "`duplicate`, but has none"),
        (row(SPLIT, "origin: a paper"), "", "r1.*`origin` has no effect"),
        (row(SPLIT, "id: a") + row(ANY, "id: a"), "", "is called r2"),
        (row(ANY) + row(ARGON), "", "one collider twice"),
        (row(SPLIT, "orders: {AR: 1}"), "", "nonreactant-orders"),
        (row("H2 <=> 2 H", "orders: {H2: 2}"), "", "is reversible"),
        (row(SPLIT), "elements: [H]", "AR: has Ar"),
        (row(ANY, "efficiencies: {HE: 2}"), "reactions: declared-species", "efficiency for HE"),
    ],
)
def test_what_is_doubtful_runs_with_a_warning(reactions, phase, message):
    with pytest.warns(WardianWarning, match=message):
        built(written(reactions, phase))


@pytest.mark.parametrize(
    "equation", ["H2 => 0.66667 H3", "0.66667 H3 => H2", "H3 <=> 0.33333 H + 1.3333 H2"]
)
def test_rounded_coefficients_are_mended_and_keep_the_rate(equation):
    with pytest.warns(WardianWarning, match="rounded coefficients"):
        assert_as_cantera(written(row(equation)), rel=1e-3 if "<" in equation else 1e-12)


def test_mended_coefficients_conserve_every_element():
    gases = GASES + species("CH4", "C: 1, H: 4") + species("C3H8", "C: 3, H: 8")
    file = written(row("CH4 => 0.33333 C3H8 + 0.66667 H2"), gases=gases)
    with pytest.warns(WardianWarning, match="runs as CH4 => 0.3333333333333333 C3H8"):
        process = built(file, charge={"CH4": 3}, isothermal=True, integrator="implicit")
    found = moles(advanced(process))
    assert (found["C3H8"], found["H2"]) == pytest.approx((1, 2), rel=1e-10)


def test_a_files_own_elements_have_their_weights():
    top = "elements: [{symbol: H, atomic-weight: 3}, {symbol: Tag, atomic-weight: 50}]"
    file = written(row(SPLIT), "elements: [H, Ar, Tag]", top, GASES + species("T", "Tag: 1"))
    gas, charge = ct.Solution(yaml=Path(file).read_text()), {"H2": 1, "T": 2, "AR": 1}
    fill(gas, 900, charge, 1)
    assert gas.density == pytest.approx(0.14595)
    assert built(file, charge=charge).budgets()["mass"].stock == pytest.approx(gas.density)


def test_the_librarys_spelling_means_the_mechanisms_species():
    file, charge = written(row(ANY, "efficiencies: {AR: 0.1, H2: 0}")), {"H2": 2, "Ar": 3}
    k = math.exp(-10 / 8.31446261815324 / 900)
    assert rates(built(file, charge=charge)) == pytest.approx([0.6 * k])
    patches = {"r1": {"efficiencies": {"Ar": 2}}, "own": reaction("H3 + Ar => 3 H + Ar", 1)}
    process = built(file, reactions=patches)
    assert "Ar" not in process.labels()["substance"]
    assert sorted(rates(process, charge | {"H3": 1})) == pytest.approx([3, 2 * (2 * 3 + 1) * k])
    with pytest.raises(InputError, match="mechanism's AR, which is given too"):
        built(file, charge={"Ar": 1, "AR": 1})
    with pytest.raises(InputError, match="another substance than the mechanism's AR"):
        built(file, substances={"Ar": isomer(formula="Ar")})


def test_a_gas_that_the_mechanism_names_otherwise_is_not_taken_for_it():
    file = written(row(SPLIT), gases=GASES + species("Co", "Co: 1") + species("AIR", "N: 2"))
    assert moles(built(file, charge={"CO": 1}))["Co"] == 0
    with pytest.raises(InputError, match="N2: is another substance than the mechanism's AIR"):
        built(file, charge={"N2": 1})
    assert moles(built(file, charge={"N2": 1}, isomers=True))["AIR"] == 0


def test_sections_of_other_files_keep_their_units_and_are_stored(command):
    Path("model/parts").mkdir(parents=True)
    Path(written(row(ANY))).rename("model/parts/all.yaml")
    Path("model/main.yaml").write_text(
        "phases: [{name: gas, thermo: ideal-gas, kinetics: gas,"
        " reactions: [parts/all.yaml/reactions], species: [{parts/all.yaml/species: [H2, H]}]}]"
    )
    gas = ct.Solution("model/main.yaml")
    fill(gas, 900, {"H2": 1}, 1)
    assert rates(built("model/main.yaml")) == pytest.approx(1e3 * gas.net_rates_of_progress)
    block = {"mechanism": "model/main.yaml", "charge": {"H2": 1e-6}, "temperature": 900}
    wardian.run({"ticks": 1, "processes": ["vessel"], "vessel": block}, [], "linked.nc")
    shutil.rmtree("model")
    assert command("verify", "linked.nc").status == 0
