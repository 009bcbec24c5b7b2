from pathlib import Path

import pytest

import wardian

X = "<ci>x</ci>"


def model_of(formula):
    Path("m.xml").write_text(f"""
<sbml xmlns="http://www.sbml.org/sbml/level3/version2/core" level="3" version="2"><model>
<listOfCompartments><compartment id="c" size="1" constant="true"/></listOfCompartments>
<listOfSpecies><species id="y" compartment="c" initialAmount="0" hasOnlySubstanceUnits="false"
boundaryCondition="false" constant="false"/></listOfSpecies>
<listOfParameters><parameter id="x" value="3" constant="true"/></listOfParameters>
<listOfRules><rateRule variable="y"><math xmlns="http://www.w3.org/1998/Math/MathML">
{formula}</math></rateRule></listOfRules></model></sbml>""")
    return {"ticks": 1, "processes": ["network"], "network": {"sbml": "m.xml", "tick_duration": 1}}


def pieces(count):
    each = (f"<piece><cn>{n}</cn><apply><gt/><cn>{n}</cn>{X}</apply></piece>" for n in range(count))
    return f"<piecewise>{''.join(each)}</piecewise>"


TOO_LONG = {
    "plus": lambda: f"<apply><plus/>{X * 200_000}</apply>",
    **{
        name: lambda name=name: f"<apply><{name}/>{X * 10_001}</apply>"
        for name in ("times", "and", "or")
    },
    "piecewise": lambda: pieces(10_001),
    "sums within sums": lambda: "<apply><plus/>" * 200 + f"{X * 100}</apply>" * 200,
}


@pytest.mark.parametrize("name", TOO_LONG)
def test_what_would_overflow_libsbmls_stack_is_refused(name):
    with pytest.raises(wardian.InputError, match=r"10,000 operands .* line 7; split it"):
        wardian.run(model_of(TOO_LONG[name]()))


@pytest.mark.parametrize(
    ("formula", "value"),
    [(f"<apply><plus/>{X * 9_990}</apply>", 29_970), (pieces(500), 4)],
    ids=["plus", "piecewise"],
)
def test_a_long_formula_keeps_its_operands_in_order(formula, value):
    result = wardian.run(model_of(formula))
    assert result.network_concentration[-1].item() == pytest.approx(value, 1e-12)


@pytest.mark.parametrize(
    ("formula", "value"),
    [("+".join(["x"] * 20_000), 60_000), ("(" * 50_000 + "x" + ")" * 50_000, 3)],
    ids=["sum", "brackets"],
)
def test_a_long_formula_in_a_scenario_gives_its_value(formula, value):
    network = {"species": {"y": {"initial": 0, "change": formula}}, "parameters": {"x": 3}}
    result = wardian.run({"ticks": 1, "processes": ["network"], "network": network})
    assert result.network_concentration[-1].item() == pytest.approx(value, 1e-12)
