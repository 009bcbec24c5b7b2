"""Reactions, checked, balanced and complete."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from wardian.solvers.chemistry.equation import ANY_GAS, Equation, parse_equation
from wardian.solvers.contract.inputs import Inputs
from wardian.solvers.values.errors import NO_VALUE
from wardian.solvers.vessel.config import Rate, Reaction
from wardian.solvers.vessel.substances import Shelf, Species


class Participant(NamedTuple):
    species: Species
    left: float
    right: float
    order: float


class Arrhenius(NamedTuple):
    a: float
    b: float
    activation: float


@dataclass(frozen=True, order=True)
class Step:
    """A reaction. Ordered by physical definition, and the id last."""

    participants: tuple[Participant, ...]
    reversible: bool
    rate: Arrhenius
    factor: float
    on_activities: bool
    surface: float
    collisions: tuple[float, ...]
    """Empty, or the default efficiency of a third body."""
    low: tuple[float, ...]
    troe: tuple[float, ...]
    """Empty, or A, T3, T1 and T2."""
    efficiency_values: tuple[float, ...]
    """For the order alone, which must not depend on names."""
    name: str
    efficiencies: Mapping[str, float] = field(compare=False)


def patched(base: Mapping[str, Any], patch: Mapping[str, Any]) -> dict[str, Any]:
    both = {key for key in patch if isinstance(base.get(key), dict)}
    return {**base, **patch, **{key: patched(base[key], patch[key]) for key in both}}


def build_step(name: str, row: Reaction, shelf: Shelf, inputs: Inputs) -> Step | None:
    """None if the row is faulty, which has then been noted."""
    key = f"reactions.{name}"
    if row.equation is None:
        inputs.problem(key, NO_VALUE, "has no `equation`; add one")
        return None
    try:
        equation = parse_equation(row.equation)
        orders = equation.left | (row.orders or {})
        participants = []
        for substance in {**orders, **equation.right}:
            if species := shelf.take(f"{key}.equation", substance, row.equation):
                sides = equation.left.get(substance, 0.0), equation.right.get(substance, 0.0)
                participants.append(Participant(species, *sides, orders.get(substance, 0.0)))
        if len(participants) < len({*orders, *equation.right}):
            return None
        _check_balance(participants)
    except ValueError as error:
        inputs.problem(f"{key}.equation", row.equation, str(error))
        return None
    try:
        _check_rate_law(row, equation, participants)
        default, efficiencies = _third_bodies(row, equation)
        known = [shelf.knows(f"{key}.efficiencies", NO_VALUE, other) for other in efficiencies]
        low, troe = _falloff(row)
        step = Step(
            tuple(sorted(participants)),
            equation.reversible,
            _arrhenius("rate", row.rate),
            1.0 if row.factor is None else row.factor,
            row.basis != "concentration",
            row.surface or 0.0,
            default,
            low,
            troe,
            tuple(sorted(efficiencies.values())),
            name,
            efficiencies,
        )
    except ValueError as error:
        inputs.problem(key, row.equation, str(error))
        return None
    return step if all(known) else None


def _check_balance(participants: list[Participant]) -> None:
    faults = []
    for symbol in sorted({symbol for p in participants for symbol, _ in p.species.atoms}):
        counts = [(dict(p.species.atoms).get(symbol, 0.0), p) for p in participants]
        left, right = (
            math.fsum(c * p.left for c, p in counts),
            math.fsum(c * p.right for c, p in counts),
        )
        if abs(left - right) > 1e-14 * left:
            faults.append(f"{symbol} is {left:.15g} on the left and {right:.15g} on the right")
    if faults:
        raise ValueError(f"is not balanced: {', and '.join(faults)}; mend the coefficients")
    if all(p.left == p.right for p in participants):
        raise ValueError("changes nothing; mend it or remove the row")


def _check_rate_law(row: Reaction, equation: Equation, participants: list[Participant]) -> None:
    condensed = [p.species.name for p in participants if p.species.phase != "gas"]
    if condensed and row.surface is None:
        raise ValueError(f"involves {condensed[0]}, which is no gas; give `surface` in m²/mol")
    if row.surface is not None and not condensed:
        raise ValueError("has a `surface` but no liquid or solid; remove it, or add the catalyst")
    for p in participants:
        if p.species.phase != "gas" and p.species.name in (row.orders or ()):
            raise ValueError(f"gives an order for {p.species.name}, whose activity is 1; remove it")
        if equation.reversible and p.order + p.right - p.left < 0:
            remedy = f"raise the order to {p.left - p.right:g}, or make the reaction irreversible"
            raise ValueError(f"would have a negative reverse order in {p.species.name}; {remedy}")


def _third_bodies(row: Reaction, equation: Equation) -> tuple[tuple[float, ...], dict[str, float]]:
    said = (
        {True: ANY_GAS, False: ""}[row.third_body]
        if isinstance(row.third_body, bool)
        else row.third_body
    )
    if said is not None and equation.third_body not in (None, said):
        raise ValueError("names another third body than `third_body` does; keep one of the two")
    if equation.third_body and equation.falloff != (row.falloff is not None):
        raise ValueError("writes (+M) if it has `falloff`, and + M if not; mend one of the two")
    body = equation.third_body or said or (ANY_GAS if row.falloff else None)
    if body != ANY_GAS and (row.efficiencies or row.default_efficiency is not None):
        raise ValueError("has efficiencies but no third body M; add it, or remove them")
    if body is None:
        return (), {}
    if body != ANY_GAS:
        return (0.0,), {body: 1.0}
    return (
        1.0 if row.default_efficiency is None else row.default_efficiency,
    ), row.efficiencies or {}


def _falloff(row: Reaction) -> tuple[tuple[float, ...], tuple[float, ...]]:
    if row.falloff is None:
        return (), ()
    low, troe = _arrhenius("falloff.low", row.falloff.low), row.falloff.troe
    if troe is None:
        return low, ()
    if troe.A is None or troe.T3 is None or troe.T1 is None:
        raise ValueError("needs A, T3 and T1 in `falloff.troe`; add what is missing")
    return low, (troe.A, troe.T3, troe.T1, troe.T2 or 0.0)


def _arrhenius(key: str, rate: Rate | None) -> Arrhenius:
    if rate is None or rate.A is None:
        raise ValueError(f"has no `{key}.A`; add it")
    return Arrhenius(rate.A, rate.b or 0.0, rate.Ea or 0.0)
