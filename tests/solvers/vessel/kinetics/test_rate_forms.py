"""Each form of a rate gives Cantera's value, within its tables and beyond, and its own slopes."""

import itertools
import math
from pathlib import Path

import cantera as ct
import numpy as np
import pytest
from references.cantera_twin import fill
from vessels import advanced, from_mechanism, isomer, moles, reaction, vessel

from wardian import InputError, WardianWarning
from wardian.solvers.compiler.kernels import kernel
from wardian.solvers.vessel.kinetics.rates import update_heat_effects, update_rates
from wardian.solvers.vessel.stepping.equations import fill_rate_jacobian, jacobian_pattern

R = ct.gas_constant / 1e3
DATA = Path(ct.__file__).parent / "data"
GASES = "H2", "H", "O", "O2", "OH", "H2O", "HO2", "AR"
JOIN, SWAP = "H + O2 <=> HO2", "H2 + O <=> H + OH"
FALL = "H + O2 (+M) <=> HO2 (+M)"
LIMITS = "low-P-rate-constant: [6e20, -1.7, 500], high-P-rate-constant: [4e12, 0.4, 100]"
ACTIVATED = (
    "type: chemically-activated, "
    "low-P-rate-constant: [3e8, 1.4, 900], high-P-rate-constant: [6e-3, 3, -800]"
)
TROE = "Troe: {A: 0.6, T3: 90, T1: 1700, T2: 5000}"
SRI = "SRI: {A: 1.1, B: 700, C: 1234, D: 56, E: -0.7}"
PLOG = """type: pressure-dependent-Arrhenius, rate-constants: [
    {P: 10 atm, A: 1e15, b: -0.5, Ea: 3000}, {P: 0.01 atm, A: 2e10, b: 0.3, Ea: 500},
    {P: 1 atm, A: 5e13, b: -0.2, Ea: 1000}, {P: 101325, A: -1e13, b: -0.3, Ea: 1500}]"""
CHEBYSHEV = """type: Chebyshev, temperature-range: [300, 2000], pressure-range: [0.01 atm, 10 atm],
    data: [[8.3, -1.1, -0.12, 0.016], [2, 1, 0.007, -0.03], [0.3, 0.27, 0.1, -0.007]]"""
PARTNERS = f"""{{name: H2O, efficiency: {{A: 20, b: -0.1, Ea: 400}}}},
    {{name: AR, efficiency: {{A: 0.4, b: 0.1, Ea: -50}}, {PLOG}}},
    {{name: O2, efficiency: {{A: 2, b: 0, Ea: 90}}, {CHEBYSHEV}}},
    {{name: H2, efficiency: {{A: 3, b: -0.2, Ea: 0}}, type: falloff, {LIMITS}, {TROE}}}"""
BURKE = "type: linear-Burke, colliders: [{{name: M, {}}}, {}]"
MASEL = "type: Blowers-Masel, rate-constant: {A: 4e4, b: 2.7, Ea0: 6000, w: 2e5}"
FORMS = [
    (JOIN, PLOG),
    ("H + O2 + AR <=> HO2 + AR", PLOG),
    (JOIN, "type: pressure-dependent-Arrhenius, rate-constants: [{P: 1 bar, A: 9, b: 1, Ea: 5}]"),
    (JOIN, CHEBYSHEV),
    ("HO2 => H + O2", f"{CHEBYSHEV}, units: {{time: ms}}"),
    (FALL, f"type: falloff, {LIMITS}, {SRI}, efficiencies: {{H2O: 9}}"),
    (FALL, f"type: falloff, {LIMITS}, SRI: {{A: 0.5, B: -100, C: 0}}"),
    (FALL, f"type: falloff, {LIMITS}, Tsang: {{A: 0.95, B: -1e-4}}"),
    (FALL, f"type: falloff, {LIMITS}, Tsang: {{A: 0.95, B: -7e-4}}"),
    ("H2 + O (+M) <=> H + OH (+M)", f"{ACTIVATED}, efficiencies: {{AR: 0.3}}"),
    ("H2 + O (+M) <=> H + OH (+M)", f"{ACTIVATED}, {SRI}"),
    ("H2 + O (+AR) <=> H + OH (+AR)", f"{ACTIVATED}, {TROE}"),
    (FALL, BURKE.format(PLOG, PARTNERS)),
    (FALL, BURKE.format(CHEBYSHEV, PARTNERS)),
    (JOIN, BURKE.format(f"type: falloff, {LIMITS}, {TROE}", PARTNERS)),
    (SWAP, MASEL),
    (JOIN, MASEL),
    ("HO2 <=> H + O2", MASEL),
    ("H2 + O + M <=> H + OH + M", f"{MASEL}, efficiencies: {{H2O: 5}}"),
    (SWAP, "rate-constant: [-4e4, 2.7, 6000], negative-A: true"),
    (FALL, f"type: falloff, {LIMITS.replace('[', '[-')}, {TROE}, negative-A: true"),
    (
        "H2 + O => H + OH",
        "rate-constant: [4e4, 1, 600], orders: {H2: -0.25, AR: -1, H2O: 0.5}, "
        "negative-orders: true, nonreactant-orders: true",
    ),
]


def written(*forms):
    reactions = ", ".join(f"{{equation: {equation}, {keys}}}" for equation, keys in forms)
    species = (
        (DATA / "h2o2.yaml").read_text().partition("\nspecies:")[2].partition("\nreactions:")[0]
    )
    Path("gas.yaml").write_text(
        "units: {length: cm, quantity: mol, activation-energy: cal/mol}\n"
        f"phases: [{{name: gas, thermo: ideal-gas, kinetics: gas, species: [{', '.join(GASES)}]}}]"
        f"\nreactions: [{reactions}]\nspecies:{species}"
    )
    return "gas.yaml"


def charge_at(temperature, pressure, shares=range(2, 10)):
    total = pressure / (R * temperature)
    return {name: total * share / sum(shares) for name, share in zip(GASES, shares, strict=True)}


def built(file, **config):
    usual = {"charge": charge_at(900, 3e5), "temperature": 900, "volume": 1}
    return from_mechanism(file, **usual | config)


@kernel
def _fill(matter, kinetics, efficiencies, amounts, t, slopes):
    update_rates(matter, kinetics, amounts, t, 0.0)
    update_heat_effects(matter, kinetics, t)
    fill_rate_jacobian(kinetics, efficiencies, matter.volume, slopes)


def assert_slopes_are_differences(tables, temperature, pressure):
    count = len(tables.index)
    places, efficiencies = jacobian_pattern(tables.kinetics, count, count + 1)

    def at(point):
        """The one reaction's rate, with its slopes by each amount and last by T."""
        slopes, amounts = np.zeros(len(places)), np.outer(point[:-1], [1.0, 0.0])
        packed = tables.packed_matter, tables.packed_kinetics
        _fill(*packed, efficiencies, amounts, point[-1], slopes)
        sums = np.bincount([column for _, column in places], slopes, count + 2)
        return tables.kinetics.reactions["rate"][0], np.append(sums[:count] + sums[-1], sums[count])

    point = np.append(tables.amounts(charge_at(temperature, pressure))[:, 0], temperature)
    rate, slopes = at(point)
    steps = np.diag(1e-6 * point)
    differences = [(at(point + step)[0] - at(point - step)[0]) / 2e-6 for step in steps]
    assert slopes * point == pytest.approx(differences, rel=1e-6, abs=1e-7 * abs(rate))


@pytest.mark.parametrize("form", FORMS, ids=range(len(FORMS)))
@pytest.mark.filterwarnings("ignore:.*has a negative A")
def test_a_form_has_canteras_rate_and_its_own_slopes(form):
    file = written(form)
    gas, ours = ct.Solution(yaml=Path(file).read_text()), built(file)
    for temperature, atmospheres, shares in itertools.product(
        (250, 300, 1100, 2000, 3000),
        (1e-4, 0.01, 0.3, 1, 10, 500),
        (range(2, 10), (1, 3, 1, 2, 0, 0, 0, 0)),
    ):
        charge = charge_at(temperature, atmospheres * ct.one_atm, shares)
        fill(gas, temperature, charge, 1)
        found = ours.evaluate(temperature, charge)["r1"]
        assert found.rate == pytest.approx(1e3 * gas.net_rates_of_progress[0], rel=1e-10, abs=0)
    for temperature, pressure in (700, 300), (900, 2e4), (1500, 4e5), (1900, 3e6):
        assert_slopes_are_differences(ours._whole, temperature, pressure)


def test_a_collider_that_the_phase_lacks_is_left_out_with_a_warning():
    alone = built(written((FALL, BURKE.format(PLOG, "")))).evaluate(900)["r1"].rate
    helium = "{name: HE, efficiency: {A: 2, b: 0, Ea: 0}}"
    with pytest.warns(WardianWarning, match="collider HE"):
        assert built(written((FALL, BURKE.format(PLOG, helium)))).evaluate(900)["r1"].rate == alone


@pytest.mark.parametrize(
    "forms, message",
    [
        ([(FALL, PLOG)], "has a third body"),
        ([(JOIN, PLOG.replace("-1e13", "-1e15"))], "no positive rate in `plog` at 101325 Pa"),
        ([(JOIN, PLOG), (JOIN, PLOG)], "are the same"),
        ([(JOIN, CHEBYSHEV.replace(", -0.007", ""))], "unequal rows"),
        ([(SWAP, ACTIVATED)], r"no \(\+M\)"),
        ([(SWAP, "rate-constant: [-1, 0, 0]")], "negative-A"),
        ([("H2 + O => H + OH", "rate-constant: [1, 0, 0], orders: {O: -1}")], "negative-orders"),
        ([(FALL, f"type: falloff, {LIMITS}, SRI: {{A: 1, B: 9, C: 9, D: 2}}")], "D and E"),
        ([(FALL, BURKE.format(PLOG, "{name: AR}"))], "colliders.AR.efficiency"),
    ],
)
def test_what_cantera_refuses_is_refused_by_name(forms, message):
    file = written(*forms)
    with pytest.raises(ct.CanteraError):
        ct.Solution(yaml=Path(file).read_text())
    with pytest.raises(InputError, match=message):
        built(file)


def isomers(reactions, **config):
    usual = {"charge": {"A": 1}, "volume": 1, "temperature": 500, "isothermal": True}
    substances = {name: isomer() for name in "AB"}
    return vessel(substances=substances, reactions=reactions, **usual | config)


TABLE = [{"P": 1e3, "A": 1}, {"P": 1e5, "A": 10}]
FIT = {"temperature_range": [250, 1000], "pressure_range": [1e3, 1e5], "data": [[0.5, 0.5]]}


@pytest.mark.parametrize(
    "form", [{"plog": TABLE}, {"chebyshev": FIT}, {"colliders": {"M": {"plog": TABLE}}}]
)
def test_a_row_decays_at_the_rate_of_its_pressure(form):
    row = {"equation": "A => B", "basis": "concentration", "factor": 0.5} | form
    process = isomers({"r": row}, tick_seconds=1, integrator="implicit", rtol=1e-9)
    k = 0.5 * math.sqrt(R * 500 / 1e3)
    assert process.evaluate(500)["r"].rate_constant == pytest.approx(k, rel=1e-12)
    assert moles(advanced(process))["A"] == pytest.approx(math.exp(-k), rel=1e-7)


def test_a_negative_twin_offsets_a_rate_from_the_first_step():
    twins = {"more": reaction("A => B", 3), "less": reaction("A => B", -2)}
    process = advanced(isomers(twins, tick_seconds=1e-3))
    assert moles(process)["B"] == pytest.approx(-math.expm1(-1e-3), rel=1e-6)
    assert process.evaluate(500)["less"].rate_constant == pytest.approx(-2)
    with pytest.raises(InputError, match="negative A of reaction less"):
        isomers(twins, integrator="explicit")


@pytest.mark.parametrize("integrator", ["auto", "implicit"])
@pytest.mark.parametrize("twin", [{}, {"more": reaction("A => B", 1)}])
def test_a_negative_rate_that_nothing_outweighs_is_refused_by_name(twin, integrator):
    with pytest.raises(InputError, match=r"reactions.less.*negative A.*500 K"):
        isomers({"less": reaction("A => B", -2)} | twin, integrator=integrator)


def test_twins_whose_sum_turns_negative_are_named_when_the_tick_is_refused():
    twins = {"more": reaction("A => B", 1e-3, 0, 5e3), "less": reaction("A => B", -2e-4)}
    cooled = isomers(twins, ambient={"temperature": 200, "conductance": 1}, isothermal=False)
    assert "reaction less has a negative A" in cooled.advance(1000).reason


@pytest.mark.parametrize("keys", [{"integrator": "implicit"}, {"hold": "pressure"}])
def test_a_reactor_names_twins_whose_sum_turns_negative_and_makes_no_matter(keys):
    twins = {"more": reaction("A => B", 1e-3, 0, 5e3), "less": reaction("A => B", -2e-4)}
    ambient = {"temperature": 200, "conductance": 1}
    cooled = isomers(twins, ambient=ambient, isothermal=False, tick_seconds=10, **keys)
    assert cooled._reactor.runs_free
    assert "reaction less has a negative A" in cooled.advance(1000).reason
    assert sum(moles(cooled).values()) == pytest.approx(1, rel=1e-12)


def test_a_reactant_of_negative_order_runs_out():
    row = reaction("A => B", 1, orders={"A": -1})
    process = isomers({"r": row}, tick_seconds=0.32, integrator="implicit")
    assert moles(advanced(process))["A"] == pytest.approx(0.6, rel=1e-5)
    assert moles(advanced(process))["A"] == pytest.approx(0, abs=1e-11)


def test_a_table_whose_sum_turns_negative_refuses_the_tick():
    table = [{"P": 1e5, "A": 2, "Ea": 1500}, {"P": 1e5, "A": -1}]
    process = isomers(
        {"r": {"equation": "A => B", "plog": table}}, temperature=200, basis="activity"
    )
    assert "not finite" in process.advance(1).reason


@pytest.mark.parametrize(
    "keys, message",
    [
        ({"plog": TABLE, "rate": {"A": 1}}, "both `rate` and `plog`.*factor"),
        ({"plog": TABLE, "bond_energy": 1e6}, "needs a `rate`"),
        ({"rate": {"A": 1, "Ea": 9}, "bond_energy": 5}, "above `rate.Ea`"),
        ({"chebyshev": FIT | {"pressure_range": [9, 9]}}, "pressure_range` of 9 to 9"),
        ({"colliders": {"B": {"efficiency": {"A": 2}}}}, "colliders.M"),
        ({"colliders": {"M": {"plog": TABLE}, "Q": {"efficiency": {"A": 2}}}}, "colliders.*Q"),
        ({"rate": {"A": 1}, "falloff": {"low": {"A": -1}}}, "opposite signs"),
        ({"rate": {"A": 1}, "falloff": {"low": {"A": 1}, "sri": {}, "tsang": {}}}, "keep one"),
    ],
)
def test_a_faulty_row_is_refused_by_name(keys, message):
    with pytest.raises(InputError, match=message):
        isomers({"r": {"equation": "A => B"} | keys})


@pytest.mark.filterwarnings("ignore::wardian.WardianWarning")
@pytest.mark.parametrize("hold", ["volume", "pressure"])
def test_ammonia_burns_as_in_cantera_under_the_mixture_rule(hold):
    file, mixture = DATA / "example_data/ammonia-CO-H2-Alzueta-2023.yaml", {"NH3": 1, "H2": 1}
    mixture |= {"O2": 1.3, "AR": 4}
    gas = ct.Solution(file, "linear-Burke", transport_model=None)
    gas.TPX = 1200, 1e6, mixture
    kind = ct.IdealGasReactor if hold == "volume" else ct.IdealGasConstPressureReactor
    peer = ct.ReactorNet([kind(gas, clone=False)])
    peer.rtol = 1e-10
    start = {"temperature": 1200, "pressure": 1e6, "mixture": mixture, "hold": hold}
    ours = from_mechanism(file, phase="linear-Burke", tick_seconds=4e-5, **start)
    for tick in range(1, 11):
        peer.advance(tick * 4e-5)
        assert advanced(ours).read("temperature") == pytest.approx(gas.T, abs=0.1)
    assert gas.T > 2500
