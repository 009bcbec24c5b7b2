import cantera as ct
import numpy as np
import pytest
from references.cantera_twin import gas_like, moles_in, reactor_for
from shipped import processes_of
from vessels import advanced, moles, reaction, vessel

from wardian.solvers.chemistry.formula import KILOGRAMS_PER_MOLE
from wardian.solvers.vessel.thermo.library import library

pytestmark = pytest.mark.filterwarnings("ignore:.*estimated error")
SPLIT = {"split": reaction("N2O4 <=> 2 NO2", 0.02)}
IODIDE = {"join": reaction("H2 + I2 <=> 2 HI", 3e4, 0.5, 1e5)}


def shomate_vessel():
    overrides = (
        "catalogue=nitrogen_dioxide",
        "vessel.temperature=650",
        "vessel.charge={NO2:0.02,NO:0.01,O2:0.003}",
    )
    return processes_of("dimer", *overrides, "~vessel.charge.N2O4")["vessel"]


@pytest.mark.parametrize(
    "build",
    [
        lambda: vessel(charge={"N2O4": 0.03, "NO2": 0.02}, reactions=SPLIT),
        lambda: vessel(
            charge={"H2": 0.01, "I2": 0.02, "HI": 0.004}, reactions=IODIDE, temperature=700
        ),
        shomate_vessel,
    ],
)
def test_the_evaluator(build):
    ours = build()
    gas, (found,) = gas_like(ours), ours.evaluate().values()
    change = gas.product_stoich_coeffs.sum() - gas.reactant_stoich_coeffs.sum()
    standard_concentration = 1e5 / ct.gas_constant / gas.T
    assert found.equilibrium_constant == pytest.approx(
        gas.equilibrium_constants[0] / standard_concentration**change, rel=1e-12
    )
    assert found.enthalpy == pytest.approx(gas.delta_enthalpy[0] / 1e3, rel=1e-12)
    assert found.gibbs_energy == pytest.approx(
        -8.31446261815324 * gas.T * np.log(found.equilibrium_constant)
    )
    assert found.ln_q_over_k == pytest.approx(
        gas.delta_gibbs[0] / ct.gas_constant / gas.T, rel=1e-11
    )
    assert found.quotient / found.equilibrium_constant == pytest.approx(np.exp(found.ln_q_over_k))
    assert found.rate == pytest.approx(gas.net_rates_of_progress[0] * 1e3 * 1e-3, rel=1e-11)
    assert ours.read("pressure") == pytest.approx(gas.P, rel=1e-13)
    assert ours.read("entropy") == pytest.approx(
        gas.entropy_mole / 1e3 * ours.read("moles").sum(), rel=1e-12
    )


@pytest.mark.parametrize("isothermal", [False, True])
@pytest.mark.parametrize(
    "reactions, temperature, charge",
    [
        (SPLIT, 298.15, {"N2O4": 0.04}),
        (SPLIT, 298.15, {"N2O4": 0.01, "NO2": 0.06}),
        (SPLIT, 298.15, {"NO2": 0.08}),
        (IODIDE, 700, {"H2": 0.01, "I2": 0.01}),
        (IODIDE, 700, {"HI": 0.02}),
    ],
)
def test_equilibria_from_either_side(reactions, temperature, charge, isothermal):
    config = {"charge": charge, "temperature": temperature, "isothermal": isothermal}
    ours = vessel(reactions=reactions, integrator="explicit", tick_seconds=0.3, **config)
    gas = gas_like(ours)
    gas.equilibrate("TV" if isothermal else "UV", rtol=1e-13)
    found = moles(advanced(ours, 20_000))
    assert list(found.values()) == pytest.approx(moles_in(gas, found, 1e-3), rel=1e-8)
    assert ours.read("temperature") == pytest.approx(gas.T, rel=1e-8)


def test_the_explicit_trajectory_converges_at_first_order():
    errors = []
    for ticks in (100, 200, 400):
        ours = vessel(
            charge={"N2O4": 0.04}, reactions=SPLIT, tick_seconds=2 / ticks, integrator="explicit"
        )
        gas = gas_like(ours)
        reactor_for(gas).advance(2)
        errors.append(moles(advanced(ours, ticks))["NO2"] - moles_in(gas, ["NO2"], 1e-3)[0])
    assert np.log2(np.divide(errors[:-1], errors[1:])) == pytest.approx(1, abs=0.02)


def test_the_library_holds_nasas_numbers():
    nasa = {
        (tuple(sorted(s.composition.items())), tuple(s.thermo.input_data["data"][0])): s
        for file in ("nasa_gas.yaml", "nasa_condensed.yaml")
        for s in ct.Species.list_from_file(file)
    }
    assert len(library()) >= 40
    for name, row in library().items():
        temperature = row["nasa7"][0]["range"][0]
        ours = vessel(charge={name: 1e-3}, temperature=temperature)
        (species,) = ours._whole.chemistry.species
        twin = nasa[species.atoms, tuple(row["nasa7"][0]["coefficients"])]
        assert (
            row["nasa7"][-1]["coefficients"]
            == twin.thermo.input_data["data"][len(row["nasa7"]) - 1]
        )
        assert species.molar_mass == pytest.approx(twin.molecular_weight / 1e3)
        assert "TM-4513" in row["source"]
    assert KILOGRAMS_PER_MOLE["U"] == pytest.approx(ct.Element("U").weight / 1e3)
