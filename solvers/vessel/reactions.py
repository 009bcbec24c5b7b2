"""Reactions, checked, balanced and complete."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import Any, NamedTuple

from wardian.solvers.chemistry.equation import ANY_GAS, Equation, parse_equation
from wardian.solvers.chemistry.stoichiometry import imbalances
from wardian.solvers.contract.inputs import Inputs
from wardian.solvers.values.errors import NO_VALUE
from wardian.solvers.vessel.rate_forms import Arrhenius, Curve, Falloff, Partner, form_of
from wardian.solvers.vessel.reaction_rows import Reaction
from wardian.solvers.vessel.substances import Shelf, Species

_BY_SPECIES = attrgetter("species.sort_key")


class Participant(NamedTuple):
    species: Species
    left: float
    right: float
    order: float


class ThirdBody(NamedTuple):
    default_efficiency: float
    efficiencies: Mapping[str, float]


@dataclass(frozen=True, kw_only=True)
class Step:
    """A reaction."""

    name: str
    equation: str
    participants: tuple[Participant, ...]
    reversible: bool
    rate: Arrhenius
    factor: float
    on_activities: bool
    surface: float
    third_body: ThirdBody | None
    falloff: Falloff | None
    curve: Curve | None
    """It multiplies `rate`."""
    partners: tuple[Partner, ...]

    def canonical_order(self) -> tuple[Any, ...]:
        """A key that sorts by physical definition, and by the id last."""
        body = self.third_body
        law = self.reversible, self.rate, self.factor, self.on_activities, self.surface
        falloff = (self.falloff.low, self.falloff.broadening or ()) if self.falloff else ((), ())
        collisions = [body.default_efficiency] if body else [], *falloff
        curve = ""
        if self.curve or (self.falloff and self.falloff.activated):
            curve = repr((self.curve, self.falloff, sorted(repr(p[1:]) for p in self.partners)))
        efficiencies = sorted(body.efficiencies.values()) if body else []
        return self.participants, law, collisions, efficiencies, curve, self.name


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
        left, right = equation.left, equation.right
        orders = left | row.orders if row.orders else left
        names, participants = orders | right, []
        for n in names:
            if species := shelf.taken.get(n) or shelf.take(f"{key}.equation", n, row.equation):
                participants.append(
                    Participant(species, left.get(n, 0.0), right.get(n, 0.0), orders.get(n, 0.0))
                )
        if len(participants) < len(names):
            return None
        _check_balance(equation, participants)
    except ValueError as error:
        inputs.problem(f"{key}.equation", row.equation, str(error))
        return None
    try:
        _check_rate_law(row, equation, participants)
        third_body = _third_body(row, equation)
        efficiencies = third_body.efficiencies if third_body else {}
        known = [shelf.knows(f"{key}.efficiencies", NO_VALUE, other) for other in efficiencies]
        form = form_of(row)
        known += [shelf.knows(f"{key}.colliders", NO_VALUE, p.name) for p in form.partners]
        takes_gas = any(p.species.phase == "gas" and (p.left or p.order) for p in participants)
        if takes_gas and row.basis is None:
            remedy = "`concentration` for a rate in mol/m³, as most published ones are"
            remedy = f"is missing; give {remedy}, or `activity` for one in p/p°"
            inputs.refuse_guess(f"{key}.basis", NO_VALUE, remedy)
        step = Step(
            name=name,
            equation=row.equation or "",
            participants=tuple(sorted(participants, key=_BY_SPECIES)),
            reversible=equation.reversible,
            rate=form.rate,
            factor=1.0 if row.factor is None else row.factor,
            on_activities=row.basis != "concentration",
            surface=row.surface or 0.0,
            third_body=third_body,
            falloff=form.falloff,
            curve=form.curve,
            partners=form.partners,
        )
    except ValueError as error:
        inputs.problem(key, row.equation, str(error))
        return None
    return step if all(known) else None


def _check_balance(equation: Equation, participants: list[Participant]) -> None:
    atoms = {p.species.name: p.species.composition for p in participants}
    if found := imbalances(equation, atoms):
        faults = ", and ".join(map(str, found))
        raise ValueError(f"is not balanced: {faults}; mend the coefficients")
    if equation.left == equation.right:
        raise ValueError("changes nothing; mend it or remove the row")


def _check_rate_law(row: Reaction, equation: Equation, participants: list[Participant]) -> None:
    condensed = [p.species.name for p in participants if p.species.phase != "gas"]
    if condensed and row.surface is None:
        raise ValueError(f"involves {condensed[0]}, which is no gas; give `surface` in m²/mol")
    if row.surface is not None and not condensed:
        raise ValueError("has a `surface` but no liquid or solid; remove it, or add the catalyst")
    if equation.reversible and (condensed or row.orders) and row.rate and (row.rate.A or 0) < 0:
        remedy = "write each direction as its own row"
        raise ValueError(
            f"has a negative A, and `orders` or a surface, and is reversible; {remedy}"
        )
    for p in participants:
        if p.species.phase != "gas" and p.species.name in (row.orders or ()):
            raise ValueError(f"gives an order for {p.species.name}, whose activity is 1; remove it")
        if equation.reversible and p.order + p.right - p.left < 0:
            remedy = f"raise the order to {p.left - p.right:g}, or make the reaction irreversible"
            raise ValueError(f"would have a negative reverse order in {p.species.name}; {remedy}")


def _third_body(row: Reaction, equation: Equation) -> ThirdBody | None:
    said = (
        {True: ANY_GAS, False: ""}[row.third_body]
        if isinstance(row.third_body, bool)
        else row.third_body
    )
    if said is not None and equation.third_body not in (None, said):
        raise ValueError("names another third body than `third_body` does; keep one of the two")
    if row.colliders is not None or (row.chebyshev is not None and equation.falloff):
        # Their (+M) only says that the rate depends on the pressure.
        if said or equation.third_body != (ANY_GAS if equation.falloff else None):
            raise ValueError("has a third body that its rate already includes; write (+M) or none")
        equation = replace(equation, third_body=None)
    if equation.third_body and equation.falloff != (row.falloff is not None):
        raise ValueError("writes (+M) if it has `falloff`, and + M if not; mend one of the two")
    body = equation.third_body or said or (ANY_GAS if row.falloff else None)
    if body != ANY_GAS and (row.efficiencies or row.default_efficiency is not None):
        raise ValueError("has efficiencies but no third body M; add it, or remove them")
    if body is None:
        return None
    if body != ANY_GAS:
        return ThirdBody(0.0, {body: 1.0})
    default = 1.0 if row.default_efficiency is None else row.default_efficiency
    return ThirdBody(default, row.efficiencies or {})
