"""From checked chemistry to the record arrays that the kernels read."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from wardian.solvers.compiler.arrays import Array, Floats, padded_zeros
from wardian.solvers.compiler.kernels import pack
from wardian.solvers.numerics.elementary import ln
from wardian.solvers.vessel.chemistry import Change, Chemistry
from wardian.solvers.vessel.collisions import COLLIDER, COLLISION_ROWS
from wardian.solvers.vessel.kinetics import (
    FEWEST_SLOTS,
    FORWARD,
    POWER,
    REACTION,
    REVERSE,
    SLOT,
    TERM,
    Kinetics,
)
from wardian.solvers.vessel.phases import NO_LINK, TRANSITION, Matter
from wardian.solvers.vessel.reactions import Broadening, Participant, Step
from wardian.solvers.vessel.substances import Species
from wardian.solvers.vessel.thermo import GAS_CONSTANT, JUMP, PIECE, SUBSTANCE, join_pieces

RANGE_MARGIN = 2.0  # K
# How far below and above its range a gas's polynomials are followed, where that is allowed.
_GAS_FLOOR, _GAS_CEILING = 0.5, 1.2
_MOST_REPEATS = 3
_NO_BROADENING = Broadening(weight=0.0, t3=1.0, t1=1.0, t2=0.0)
_GIVEN_RATE = np.dtype([("ln_a", np.float64), ("b", np.float64)])

_Row = dict[str, float]
"""A record by the names of its fields."""


class _Factor(NamedTuple):
    """One factor of a rate law."""

    place: int
    """Among `Kinetics.factors`."""
    participant: Participant


class Tables:
    def __init__(self, chemistry: Chemistry, volume: float) -> None:
        self.chemistry = chemistry
        self.index = {species.name: place for place, species in enumerate(chemistry.species)}
        substances, pieces = _thermo(chemistry.species)
        self.jumps = np.zeros(len(substances), JUMP)
        join_pieces(substances, pieces, self.jumps)
        fixed = sum(math.isfinite(change.temperature) for change in chemistry.changes)
        self.matter = Matter(
            substances, pieces, _transitions(chemistry.changes, self.index), fixed, float(volume)
        )
        self.kinetics = _kinetics(chemistry, self.index)
        self.packed_matter, self.packed_kinetics = pack(self.matter), pack(self.kinetics)
        self.smooth = not (chemistry.changes or self.kinetics.reactions["gated"].any())
        given = [(ln(step.rate.a) + ln(step.factor), step.rate.b) for step in chemistry.steps]
        self.rate_constants = np.array(given, _GIVEN_RATE)
        """ln A and b as the rows give them, whatever their basis."""
        self.elements = sorted({symbol for s in chemistry.species for symbol, _ in s.atoms})
        self.atoms = np.array(
            [
                [dict(s.atoms).get(symbol, 0.0) for s in chemistry.species]
                for symbol in self.elements
            ]
        )

    def amounts(self, moles: Mapping[str, float]) -> Floats:
        """Pairs of value and remainder."""
        return np.array([(moles.get(name, 0.0), 0.0) for name in self.index], np.float64)


def _records(rows: Sequence[_Row], dtype: np.dtype[np.void]) -> Array:
    """Fields that a row leaves out are 0."""
    records = np.zeros(len(rows), dtype)
    for name in set().union(*rows):
        records[name] = [row.get(name, 0) for row in rows]
    return records


def _thermo(all_species: Sequence[Species]) -> tuple[Array, Array]:
    substances = np.zeros(len(all_species), SUBSTANCE)
    pieces: list[_Row] = []
    for entry, species in zip(substances, all_species, strict=True):
        low, high = species.low, species.high
        floor, ceiling = max(low - RANGE_MARGIN, 0.5), high + RANGE_MARGIN
        if species.phase == "gas":
            floor = min(floor, max(low, 1.0) * _GAS_FLOOR)
            ceiling = max(ceiling, high * _GAS_CEILING)
        entry["first_piece"] = len(pieces)
        pieces.append({"high": floor})
        for fit in species.pieces:
            pieces.append({name: value for name, value in fit._asdict().items() if name != "low"})
        pieces[-1]["high"] = ceiling
        entry["last_piece"] = len(pieces)
        pieces.append({"high": np.inf})
        entry["gas"], entry["imported"] = species.phase == "gas", species.imported
        entry["low"], entry["high"] = low - RANGE_MARGIN, high + RANGE_MARGIN
        entry["molar_mass"], entry["molar_volume"] = species.molar_mass, species.molar_volume
        entry["reference_pressure"] = species.reference_pressure
        entry["ln_reference"] = _ln_reference(species)
    return substances, _records(pieces, PIECE)


def _ln_reference(species: Species) -> float:
    """ln(p°/R), so that ln(activity) = ln c + ln T − this."""
    return ln(species.reference_pressure / GAS_CONSTANT)


def _transitions(changes: Sequence[Change], index: Mapping[str, int]) -> Array:
    into = {change.to.name: place for place, change in enumerate(changes)}
    out_of = {c.origin.name: place for place, c in enumerate(changes) if c.temperature < np.inf}
    rows: list[_Row] = [
        {
            "origin": index[change.origin.name],
            "to": index[change.to.name],
            "melting": into.get(change.origin.name, NO_LINK),
            "boiling": out_of.get(change.to.name, NO_LINK),
            "temperature": change.temperature,
        }
        for change in changes
    ]
    return _records(rows, TRANSITION)


def _kinetics(chemistry: Chemistry, index: Mapping[str, int]) -> Kinetics:
    steps = chemistry.steps
    reactions: list[_Row] = []
    terms: list[_Row] = []
    powers: dict[tuple[int, float], int] = {}
    laws: dict[tuple[int, int], list[_Factor]] = {}
    for number, step in enumerate(steps):
        reactions.append(_reaction(step, first_term=len(terms)))
        terms += [_term(number, index[p.species.name], p) for p in step.participants]
        for direction in (FORWARD, REVERSE):
            laws[number, direction] = _law(step, direction, index, powers)
    slots, gas_slots = _slots(steps, laws, index)
    bodies = {number: step.third_body for number, step in enumerate(steps) if step.third_body}
    efficiencies = [
        [body.efficiencies.get(name, body.default_efficiency) for body in bodies.values()]
        for name in index
    ]
    factors = len(index) + 1 + len(powers)
    return Kinetics(
        reactions=_records(reactions, REACTION),
        terms=_records(terms, TERM),
        slots=slots,
        gas_slots=gas_slots,
        powers=_records([{"substance": base, "order": order} for base, order in powers], POWER),
        colliders=_records([_collider(number, steps[number]) for number in bodies], COLLIDER),
        efficiencies=np.array(efficiencies, np.float64),
        factors=np.ones(factors),
        potentials=np.zeros(factors),
        constants=padded_zeros(2 * len(steps)),
        collisions=padded_zeros(COLLISION_ROWS, len(bodies)),
    )


def _reaction(step: Step, first_term: int) -> _Row:
    gated = any(
        p.species.phase != "gas"
        or (p.left and not p.order)
        or (p.right and not p.order + p.right - p.left and step.reversible)
        for p in step.participants
    )
    return _rate_constant(step) | {
        "first_term": first_term,
        "end_term": first_term + len(step.participants),
        "reversible": step.reversible,
        "surface": step.surface,
        "gated": gated,
    }


def _term(reaction: int, substance: int, p: Participant) -> _Row:
    sides = {"on_left": p.left > 0, "on_right": p.right > 0}
    return {"reaction": reaction, "substance": substance, "nu": p.right - p.left, **sides}


def _slots(
    steps: Sequence[Step], laws: Mapping[tuple[int, int], list[_Factor]], index: Mapping[str, int]
) -> tuple[Array, Array]:
    """Every law's factors, padded with the 1 that follows the substances; and those of gases."""
    width = max([FEWEST_SLOTS, *map(len, laws.values())])
    slots = np.full((len(steps), 2, width), len(index), np.uint32)
    gas_slots: list[_Row] = []
    for (number, direction), law in laws.items():
        factors = [factor.place for factor in law] + [len(index)] * (width - len(law))
        slots[number, direction] = factors
        for place, p in enumerate(factor.participant for factor in law):
            if p.species.phase == "gas" and (direction == FORWARD or steps[number].reversible):
                second, third, *_ = factors[:place] + factors[place + 1 :]
                gas_slots.append(
                    {
                        "reaction": number,
                        "direction": direction,
                        "place": place,
                        "constant": direction * len(steps) + number,
                        "substance": index[p.species.name],
                        "second": second,
                        "third": third,
                        "weight": abs(p.right - p.left),
                    }
                )
    return slots, _records(gas_slots, SLOT)


def _rate_constant(step: Step) -> _Row:
    ln_a, b = ln(step.rate.a) + ln(step.factor), step.rate.b
    for p in step.participants:
        if step.on_activities and p.species.phase == "gas":
            ln_a, b = ln_a - p.order * _ln_reference(p.species), b + p.order
    return {"ln_a": ln_a, "b": b, "theta": step.rate.activation / GAS_CONSTANT}


def _law(
    step: Step, direction: int, index: Mapping[str, int], powers: dict[tuple[int, float], int]
) -> list[_Factor]:
    """One direction's factors. Small whole orders are multiplied out, and others join `powers`."""
    law: list[_Factor] = []
    if direction == REVERSE and not step.reversible:
        return law
    for p in step.participants:
        order = p.order if direction == FORWARD else p.order - p.left + p.right
        substance = index[p.species.name]
        if p.species.phase == "gas" and order in range(_MOST_REPEATS + 1):
            law += [_Factor(substance, p)] * int(order)
        elif order:
            power = powers.setdefault((substance, order), len(powers))
            law.append(_Factor(len(index) + 1 + power, p))
    return law


def _collider(reaction: int, step: Step) -> _Row:
    troe, low, high = step.troe or _NO_BROADENING, step.low, step.rate
    row: _Row = {
        "reaction": reaction,
        "falloff": low is not None,
        "troe": step.troe is not None,
        "weight": troe.weight,
        "per_t3": _reciprocal(troe.t3),
        "per_t1": _reciprocal(troe.t1),
        "t2": troe.t2,
        "has_t2": troe.t2 != 0,
    }
    if low is not None:
        row["ln_a"] = max(ln(low.a), -1e4) - max(ln(high.a), -1e4)
        row["b"] = low.b - high.b
        row["theta"] = (low.activation - high.activation) / GAS_CONSTANT
    return row


def _reciprocal(temperature: float) -> float:
    return 1 / temperature if abs(temperature) > 1e-100 else 1e100
