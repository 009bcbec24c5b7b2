"""Starts of a vessel other than the stated one: its equilibrium, or the same with other numbers."""

from collections.abc import Mapping
from typing import NamedTuple

from wardian.solvers.contract.inputs import Inputs
from wardian.solvers.numerics.summation import VALUE
from wardian.solvers.values.errors import bad_input
from wardian.solvers.vessel.config import Blend, VesselConfig
from wardian.solvers.vessel.equilibrium import equilibrium
from wardian.solvers.vessel.mechanism.tables import Tables

_RATIO = "equivalence_ratio"
_LEAST, _MOST = 1e-30, 1e30


class Start(NamedTuple):
    charge: dict[str, float]
    volume: float
    temperature: float


def at_equilibrium(stated: Start, tables: Tables, config: VesselConfig, block: str) -> Start:
    for species in tables.chemistry.species:
        if species.phase != "gas":
            fault = f"is for gases alone, and {block} has the {species.phase} {species.name}"
            raise bad_input(
                "initial_state", "equilibrium", f"{fault}; use `steady`, or remove that"
            )
    moles, holds = tables.amounts(stated.charge)[:, VALUE].copy(), config.hold == "pressure"
    found = equilibrium(
        tables, moles, *stated[1:], holds_pressure=holds, isothermal=config.isothermal
    )
    if found is None:
        remedy = "add the products to `substances`, with fits that reach its temperature"
        raise bad_input("initial_state", "equilibrium", f"is not found for {block}; {remedy}")
    return Start(dict(zip(tables.index, found.moles.tolist(), strict=True)), *found[1:])


def places_of_the_charge(config: VesselConfig) -> list[tuple[str, ...]]:
    """Of the numbers that set the charge of gases and nothing else."""
    if config.mixture is None or config.isothermal or config.ambient:
        return []
    has_own_ratio = isinstance(config.mixture, Blend) and config.flow is None
    return [("temperature",), ("pressure",), *[("mixture", _RATIO)] * has_own_ratio]


def with_numbers(
    config: VesselConfig, numbers: Mapping[str, float], inputs: Inputs
) -> VesselConfig:
    """By the last step of their places. One that needs a new vessel raises `InputError`."""
    changes: dict[str, object] = {key: numbers[key] for key in numbers if key != _RATIO}
    for key, number in numbers.items():
        inputs.require(key, number, _LEAST, _MOST)
    if isinstance(config.mixture, Blend) and _RATIO in numbers:
        # The tables of a vessel that was built without fuel lack its products.
        inputs.require(_RATIO, config.mixture.equivalence_ratio, _LEAST, _MOST)
        changes["mixture"] = config.mixture.model_copy(update={_RATIO: numbers[_RATIO]})
    return config.model_copy(update=changes)
