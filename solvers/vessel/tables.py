"""From checked chemistry to the record arrays that the kernels read."""

import functools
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
from wardian.solvers.vessel.kinetics import Kinetics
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
        self.elements = sorted({symbol for s in chemistry.species for symbol, _ in s.atoms})
        self.atoms = np.array(
            [
                [s.composition.get(symbol, 0.0) for s in chemistry.species]
                for symbol in self.elements
            ]
        )

    @functools.cached_property
    def rate_constants(self) -> Array:
        """ln A and b as the rows give them, whatever their basis."""
        return np.array([(_ln_a(step), step.rate.b) for step in self.chemistry.steps], _GIVEN_RATE)

    def change_factor(self, place: int, step: Step) -> None:
        """`step` differs in its factor alone from the one at that place, which stays listed."""
        self.kinetics.reactions["ln_a"][place] = _rate_constant(step)[0]
        self.rate_constants["ln_a"][place] = _ln_a(step)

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
            pieces.append(dict(zip(fit._fields[1:], fit[1:], strict=True)))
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
    reactions, laws = laws_of(steps, index)
    constants = np.array(list(map(_rate_constant, steps))).reshape(-1, 3)
    reactions["ln_a"], reactions["b"], reactions["theta"] = constants.T
    curved = CurveTables(index)
    for number, step in enumerate(steps):
        if step.curve:
            curved.add(number, step, int(reactions["first_term"][number]))
    bodies = {number: step.third_body for number, step in enumerate(steps) if step.third_body}
    colliders = [collider_row(number, steps[number].falloff) for number in bodies]
    colliders += [{"reaction": curve["reaction"], "share": 1.0} for curve in curved.curves]
    all_bodies = [*bodies.values(), *curved.bodies]
    negated = [number for number, step in enumerate(steps) if step.rate.a < 0]
    efficiencies = padded_zeros(len(index), len(all_bodies))
    for column, body in zip(efficiencies.T[: len(all_bodies)], all_bodies, strict=True):
        column[:] = body.default_efficiency
        for name in body.efficiencies.keys() & index.keys():
            column[index[name]] = body.efficiencies[name]
    factors = len(index) + 1 + len(laws.powers)
    collisions = padded_zeros(COLLISION_ROWS, len(bodies))
    return Kinetics(
        reactions=reactions,
        **laws._asdict(),
        colliders=_records(colliders, COLLIDER),
        efficiencies=efficiencies,
        factors=np.ones(factors),
        potentials=np.zeros(factors),
        constants=padded_zeros(2 * len(steps)),
        collisions=collisions,
        joined_collisions=collisions.reshape(-1),
        curves=_records(curved.curves, CURVE),
        expressions=_records(curved.expressions, EXPRESSION),
        coefficients=np.array(curved.coefficients, np.float64),
        negated=np.array(negated + [len(steps) + number for number in negated], np.uint32),
        gated=np.flatnonzero(reactions["gated"]).astype(np.uint32),
    )


def _ln_a(step: Step) -> float:
    return ln(abs(step.rate.a)) + (0.0 if step.factor == 1 else ln(step.factor))


def _rate_constant(step: Step) -> tuple[float, float, float]:
    """ln A, b and theta."""
    ln_a, b = _ln_a(step), step.rate.b
    if step.falloff and isinstance(sri := step.falloff.broadening, Sri):
        ln_a, b = ln_a + ln(sri.d), b + sri.e
    if step.on_activities:
        for p in step.participants:
            if p.species.phase == "gas":
                ln_a, b = ln_a - p.order * _ln_reference(p.species), b + p.order
    return ln_a, b, step.rate.activation / GAS_CONSTANT
