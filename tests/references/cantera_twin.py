"""Cantera, given the same data as a vessel."""

from pathlib import Path

import cantera as ct
import numpy as np

from wardian.solvers.chemistry.formula import parse_formula

DATA = Path(ct.__file__).parent / "data"


def gas_like(vessel, temperature=None, moles=None):
    """An ideal gas with the vessel's rows, whose rates are on the basis of concentration."""
    config = vessel.config
    species = [_species(name, row) for name, row in config.substances.items()]
    gas = ct.Solution(thermo="ideal-gas", kinetics="gas", species=species, reactions=[])
    for name in vessel.labels()["reaction"]:
        row = config.reactions[name]
        order = sum(ct.Reaction(equation=row.equation, rate=ct.ArrheniusRate()).reactants.values())
        rate = ct.ArrheniusRate(
            row.rate.A * 1e3 ** (order - 1), row.rate.b or 0, 1e3 * (row.rate.Ea or 0)
        )
        gas.add_reaction(ct.Reaction(equation=row.equation, rate=rate))
    fill(gas, temperature or config.temperature, moles or config.charge, config.volume)
    return gas


def fill(gas, temperature, moles, volume):
    gas.TPX = temperature, sum(moles.values()) * ct.gas_constant / 1e3 * temperature / volume, moles


def moles_in(gas, names, volume):
    return gas[list(names)].concentrations * 1e3 * volume


def reactor_for(gas, energy="on", rtol=1e-12, atol=1e-22):
    reactor = ct.IdealGasReactor(gas, energy=energy, clone=False)
    network = ct.ReactorNet([reactor])
    network.rtol, network.atol, network.max_steps = rtol, atol, 10**6
    return network


def heat_release(reactor):
    """By its reactions, in W."""
    gas = reactor.phase
    is_open = "ConstPressure" in reactor.type
    energies = gas.partial_molar_enthalpies if is_open else gas.partial_molar_int_energies
    return -reactor.volume * energies @ gas.net_production_rates


def ignition_delay(temperatures):
    """In samples: when the temperature has risen by 400 K."""
    rise = np.asarray(temperatures) - temperatures[0]
    after = np.argmax(rise > 400)
    return after + (400 - rise[after - 1]) / (rise[after] - rise[after - 1])


def _species(name, row):
    pieces = (row.nasa7 or row.shomate)[:2]
    thermo = {
        "model": "NASA7" if row.nasa7 else "Shomate",
        "temperature-ranges": [pieces[0].range[0], *(piece.range[1] for piece in pieces)],
        "data": [list(piece.coefficients[:7]) for piece in pieces],
        "reference-pressure": 1e5,
    }
    return ct.Species.from_dict(
        {"name": name, "composition": parse_formula(row.formula), "thermo": thermo}
    )
