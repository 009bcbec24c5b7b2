from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from vessels import WATER, advanced, isomer, moles, reaction, vessel

import wardian
from wardian import InputError
from wardian.solvers.chemistry.equation import parse_equation
from wardian.solvers.chemistry.formula import parse_formula


def test_no_is_nitric_oxide_in_a_file_and_on_the_command_line():
    Path("no.yaml").write_text("ticks: 1\nprocesses: [vessel]\nvessel:\n  charge: {NO: 1}\n")
    for overrides in ([], ["vessel.charge={NO:1}"], ["vessel.charge.NO=1"]):
        result = wardian.run("no.yaml", overrides)
        assert result.vessel_moles.sel(substance="NO", tick=1) == 1
    assert "TM-4513" in result.config


def test_pieces_are_made_continuous():
    low, high = (isomer(*constants)["nasa7"][0] for constants in ((0, 0), (5, 0.005)))
    pieces = [low | {"range": [100, 1000]}, high | {"range": [1000, 5000]}]
    substances = {"A": isomer(), "B": {"formula": "N2", "nasa7": pieces}}
    found = vessel(
        substances=substances, charge={"A": 1}, reactions={"r": reaction("A <=> B", 1)}
    ).evaluate(2000)["r"]
    assert (found.enthalpy, found.gibbs_energy) == pytest.approx((0, 0), abs=1e-9)


def test_two_phases_need_a_way_from_one_to_the_other():
    charge = {"H2O": 0.001, "H2O_l": 1}
    with pytest.raises(InputError, match=r"H2O_l and H2O are one formula.*`metastable`"):
        vessel(charge=charge)
    assert moles(advanced(vessel(charge=charge, heat=10, metastable=True)))["H2O"] == 0.001
    drying = {"dry": reaction("H2O_l <=> H2O", 1e-6, surface=1)}
    assert moles(advanced(vessel(charge=charge, reactions=drying)))["H2O"] > 0.001


def _jumping():
    low, high = (isomer(entropy=entropy)["nasa7"][0] for entropy in (0, 0.02))
    return {"formula": "N2", "nasa7": [low | {"range": [100, 900]}, high | {"range": [900, 2000]}]}


def _transition(origin, to, temperature):
    return {"transitions": WATER | {"boil": {"from": origin, "to": to, "temperature": temperature}}}


@pytest.mark.parametrize(
    "config, message",
    [
        (
            {"reactions": {"r": reaction("N2O4 <=> NO2 + NO", 1)}},
            "O is 4 on the left and 3 on the right",
        ),
        (
            {"reactions": {"r": reaction("N2O4 <=> 2 No2", 1)}},
            "unknown substance 'No2'.*did you mean 'NO2'",
        ),
        ({"reactions": {"r": reaction("N2O4 -> 2 NO2", 1)}}, "needs one arrow"),
        ({"reactions": {"r": {"equation": "N2O4 => 2 NO2"}}}, "has no `rate.A`"),
        (
            {"reactions": {"r": reaction("2 NO2 <=> N2O4", 1, orders={"NO2": 1})}},
            "negative reverse order",
        ),
        ({"reactions": {"r": reaction("CaCO3_s => CaO_s + CO2", 1)}}, "give `surface`"),
        (
            {"reactions": {f"r{i}": reaction("N2O4 => 2 NO2", 1) for i in range(129)}},
            "128: is exceeded by 129",
        ),
        (
            {"reactions": {"melt": reaction("N2O4 => 2 NO2", 1)}, "transitions": WATER},
            "has the id of a reaction",
        ),
        ({"charge": {"N3": 1}}, "charge.N3: has the unknown substance"),
        ({"charge": {}}, "is empty"),
        ({"charge": {"CaO_s": 100}}, "no room for gas"),
        ({"temperature": 150}, "temperature = 150.0: is outside the fit of N2O4, 200 to 6000 K"),
        ({"temperature": {"ticks": [0, 5], "values": [300, 400]}}, "set `isothermal`"),
        ({"substances": {"A": {"formula": "N2"}}}, "needs thermodynamics"),
        ({"substances": {"A": isomer(formula="Xx2")}}, "no element 'Xx'"),
        ({"substances": {"A": isomer(phase="solid")}}, "needs a `molar_volume`"),
        ({"substances": {"A": _jumping()}}, "jump by 0.02 .* at 900 K"),
        (_transition("H2O", "H2O_l", 373), "goes from gas to liquid"),
        (_transition("H2O_l", "CO2", 373), "joins two formulas"),
        (_transition("H2O_l", "H2O", 273), "do not ascend"),
        (_transition("H2O_l", "H2O", 700), "outside the fit of H2O_l"),
        (
            _transition("H2O_l", "H2O", 373) | {"substances": {"H2O": isomer(-1e5, formula="H2O")}},
            "latent heat of -",
        ),
    ],
)
def test_bad_input_is_named(config, message):
    with pytest.raises(InputError, match=message):
        vessel(**{"charge": {"N2O4": 0.04}} | config)


def test_a_duplicate_id_is_named():
    rows = "\n".join(["    r: {equation: N2O4 => 2 NO2, rate: {A: 1}}"] * 2)
    Path("twice.yaml").write_text(f"ticks: 1\nprocesses: [vessel]\nvessel:\n  reactions:\n{rows}")
    with pytest.raises(InputError, match="line 6 repeats the key 'r'"):
        wardian.run("twice.yaml")


def test_formulas_and_equations():
    assert parse_formula("Ca3(PO4)2") == {"Ca": 3, "O": 8, "P": 2}
    assert parse_formula("Fe0.95O") == {"Fe": 0.95, "O": 1}
    equation = parse_equation("H + H + 0.5 CH2(S) (+AR) = H2 (+ AR)")
    assert (equation.left, equation.third_body) == ({"H": 2, "CH2(S)": 0.5}, "AR")


def _parses_or_explains(parse, text):
    try:
        return parse(text)
    except ValueError as error:
        assert type(error) is ValueError
        assert len(str(error).split()) > 4


@given(st.text("HOCal()0129.+- ", max_size=12) | st.text(max_size=5))
def test_any_formula_gives_atoms_or_a_remedy(text):
    atoms = _parses_or_explains(parse_formula, text)
    assert atoms is None or min(atoms.values()) > 0


@given(
    st.lists(
        st.sampled_from(
            ["A", "M", "2", "0", ".5", " ", " + ", "+", "<=>", " => ", "(+M)", "(+", ")", "\n"]
        ),
        max_size=9,
    )
)
def test_any_equation_gives_sides_or_a_remedy(pieces):
    equation = _parses_or_explains(parse_equation, "".join(pieces))
    assert equation is None or min([*equation.left.values(), *equation.right.values()]) > 0
