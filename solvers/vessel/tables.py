"""From checked chemistry to the record arrays that the kernels read."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from wardian.solvers.compiler.arrays import Array, Floats, padded_zeros
from wardian.solvers.compiler.kernels import pack
from wardian.solvers.numerics.elementary import ln
from wardian.solvers.vessel.chemistry import Change, Chemistry
from wardian.solvers.vessel.collisions import COLLIDER, COLLISION_ROWS
from wardian.solvers.vessel.curves import CURVE, EXPRESSION
from wardian.solvers.vessel.form_tables import CurveTables, collider_row
from wardian.solvers.vessel.kinetics import REACTION, Kinetics
from wardian.solvers.vessel.laws import laws_of
from wardian.solvers.vessel.phases import NO_LINK, TRANSITION, Matter
from wardian.solvers.vessel.rate_forms import Sri
from wardian.solvers.vessel.reactions import Step
from wardian.solvers.vessel.substances import Species
from wardian.solvers.vessel.thermo import GAS_CONSTANT, JUMP, PIECE, SUBSTANCE, join_pieces

RANGE_MARGIN = 2.0  # K
# How far below and above its range a gas's polynomials are followed, where that is allowed.
_GAS_FLOOR, _GAS_CEILING = 0.5, 1.2
_GIVEN_RATE = np.dtype([("ln_a", np.float64), ("b", np.float64)])

_Row = dict[str, float]
"""A record by the names of its fields."""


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
        powers = self.kinetics.powers["order"]
        self.kinked = bool(self.kinetics.reactions["gated"].any() or (powers < 1).any())
        """Whether a rate's slope jumps where something runs out."""
        given = [(ln(abs(step.rate.a)) + ln(step.factor), step.rate.b) for step in chemistry.steps]
        self.rate_constants = np.array(given, _GIVEN_RATE)
        """ln A and b as the rows give them, whatever their basis."""
        self.elements = sorted({symbol for s in chemistry.species for symbol, _ in s.atoms})
        self.atoms = np.array(
            [
                [dict(s.atoms).get(symbol, 0.0) for s in chemistry.species]
                for symbol in self.elements
            ]
        )

    def change_factor(self, place: int, step: Step) -> None:
        """`step` differs in its factor alone from the one at that place, which stays listed."""
        self.kinetics.reactions["ln_a"][place] = _rate_constant(step)["ln_a"]
        self.rate_constants["ln_a"][place] = ln(abs(step.rate.a)) + ln(step.factor)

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
    first_term, curved = 0, CurveTables(index)
    for number, step in enumerate(steps):
        if step.curve:
            curved.add(number, step, first_term)
        reactions.append(_reaction(step, first_term))
        first_term += len(step.participants)
    laws = laws_of(steps, index)
    bodies = {number: step.third_body for number, step in enumerate(steps) if step.third_body}
    colliders = [collider_row(number, steps[number].falloff) for number in bodies]
    colliders += [{"reaction": curve["reaction"], "share": 1.0} for curve in curved.curves]
    all_bodies = [*bodies.values(), *curved.bodies]
    negated = [number for number, step in enumerate(steps) if step.rate.a < 0]
    efficiencies = [
        [body.efficiencies.get(name, body.default_efficiency) for body in all_bodies]
        for name in index
    ]
    factors = len(index) + 1 + len(laws.powers)
    return Kinetics(
        reactions=_records(reactions, REACTION),
        **laws._asdict(),
        colliders=_records(colliders, COLLIDER),
        efficiencies=np.array(efficiencies, np.float64),
        factors=np.ones(factors),
        potentials=np.zeros(factors),
        constants=padded_zeros(2 * len(steps)),
        collisions=padded_zeros(COLLISION_ROWS, len(bodies)),
        curves=_records(curved.curves, CURVE),
        expressions=_records(curved.expressions, EXPRESSION),
        coefficients=np.array(curved.coefficients, np.float64),
        negated=np.array(negated + [len(steps) + number for number in negated], np.uint32),
    )


def _reaction(step: Step, first_term: int) -> _Row:
    gated = any(
        p.species.phase != "gas"
        or (p.left and p.order <= 0)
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


def _rate_constant(step: Step) -> _Row:
    ln_a, b = ln(abs(step.rate.a)) + ln(step.factor), step.rate.b
    if step.falloff and isinstance(sri := step.falloff.broadening, Sri):
        ln_a, b = ln_a + ln(sri.d), b + sri.e
    for p in step.participants:
        if step.on_activities and p.species.phase == "gas":
            ln_a, b = ln_a - p.order * _ln_reference(p.species), b + p.order
    return {"ln_a": ln_a, "b": b, "theta": step.rate.activation / GAS_CONSTANT}
