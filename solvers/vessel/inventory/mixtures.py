"""From mole ratios, or a fuel and an oxidizer, to mole fractions."""

import math
from collections.abc import Iterable, Mapping

from wardian.solvers.contract.inputs import Inputs
from wardian.solvers.vessel.config import Blend, Mixture, VesselConfig
from wardian.solvers.vessel.mechanism.chemistry import Spelling
from wardian.solvers.vessel.thermo.polynomials import GAS_CONSTANT
from wardian.solvers.vessel.thermo.substances import Species

# Moles of O2 that an atom takes to become CO2, H2O or SO2.
_OXYGEN_DEMAND = {"C": 1.0, "H": 0.25, "S": 1.0, "O": -0.5}


class Mixer:
    def __init__(self, species: Iterable[Species], spelling: Spelling, inputs: Inputs) -> None:
        self._species = {each.name: each for each in species}
        self._spelling, self._inputs = spelling, inputs

    def charge(self, config: VesselConfig, volume: float, temperature: float) -> dict[str, float]:
        """The moles at tick 0."""
        if config.mixture is None or config.pressure is None:
            return self._spelling.numbers("charge", config.charge)
        moles = config.pressure * volume / (GAS_CONSTANT * temperature)
        fractions = self._mole_fractions("mixture", config.mixture)
        return {name: moles * fraction for name, fraction in fractions.items()}

    def feed(self, config: VesselConfig) -> dict[str, float]:
        """The mole fractions of what enters."""
        if config.flow and config.flow.mixture is not None:
            return self._mole_fractions("flow.mixture", config.flow.mixture)
        if config.flow and config.mixture is not None:
            return self._mole_fractions("mixture", config.mixture)
        return {}

    def _mole_fractions(self, key: str, mixture: Mixture) -> dict[str, float]:
        if not isinstance(mixture, Blend):
            return self._fractions(key, mixture)
        fuel = self._fractions(f"{key}.fuel", mixture.fuel)
        oxidizer = self._fractions(f"{key}.oxidizer", mixture.oxidizer)
        demand, supply = self._oxygen_demand(fuel), -self._oxygen_demand(oxidizer)
        if not demand > 0:
            remedy = "takes no oxygen to burn its C, H and S; give a fuel, or plain mole ratios"
            self._inputs.problem(f"{key}.fuel", mixture.fuel, remedy)
        if not supply > 0:
            remedy = "has no oxygen to spare; give one such as {O2: 1}, or plain mole ratios"
            self._inputs.problem(f"{key}.oxidizer", mixture.oxidizer, remedy)
        self._inputs.check()
        of_fuel = mixture.equivalence_ratio * supply
        ratios = {
            name: of_fuel * fuel.get(name, 0.0) + demand * oxidizer.get(name, 0.0)
            for name in fuel | oxidizer
        }
        return self._fractions(key, ratios)

    def _fractions(self, key: str, given: Mapping[str, float]) -> dict[str, float]:
        ratios, inputs = self._spelling.numbers(key, given), self._inputs
        for name, ratio in ratios.items():
            if (phase := self._species[name].phase) != "gas":
                remedy = f"is a {phase}, and a mixture is of gases; use `charge` instead"
                inputs.problem(f"{key}.{name}", ratio, remedy)
        if not (whole := math.fsum(ratios.values())):
            inputs.problem(key, given, "is empty; give mole ratios, such as {O2: 1, N2: 3.76}")
        inputs.check()
        return {name: ratio / whole for name, ratio in ratios.items()}

    def _oxygen_demand(self, fractions: Mapping[str, float]) -> float:
        return math.fsum(
            fraction * count * _OXYGEN_DEMAND.get(symbol, 0.0)
            for name, fraction in fractions.items()
            for symbol, count in self._species[name].atoms
        )
