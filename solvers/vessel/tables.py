"""From checked chemistry to the record arrays that the kernels read."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from wardian.solvers.compiler.arrays import Array, Floats, padded_zeros
from wardian.solvers.compiler.kernels import pack
from wardian.solvers.numerics.elementary import ln
from wardian.solvers.vessel.chemistry import Change, Chemistry
from wardian.solvers.vessel.collisions import COLLIDER, COLLISION_ROWS
from wardian.solvers.vessel.kinetics import FEWEST_SLOTS, POWER, REACTION, SLOT, TERM, Kinetics
from wardian.solvers.vessel.phases import NO_LINK, TRANSITION, Matter
from wardian.solvers.vessel.reactions import Participant, Step
from wardian.solvers.vessel.substances import Species
from wardian.solvers.vessel.thermo import GAS_CONSTANT, PIECE, SUBSTANCE, join_pieces

RANGE_MARGIN = 2.0  # K
# How far below and above its range a gas's polynomials are followed, where that is allowed.
_GAS_EXTRAPOLATION = 0.5, 1.2
_MOST_REPEATS = 3


class Tables:
    def __init__(self, chemistry: Chemistry, volume: float) -> None:
        self.chemistry = chemistry
        self.index = {species.name: place for place, species in enumerate(chemistry.species)}
        substances, pieces = _thermo(chemistry.species)
        self.jumps = np.zeros((len(substances), 2))
        join_pieces(substances, pieces, self.jumps)
        fixed = sum(math.isfinite(change.temperature) for change in chemistry.changes)
        self.matter = Matter(
            substances, pieces, _transitions(chemistry.changes, self.index), fixed, float(volume)
        )
        self.kinetics = _kinetics(chemistry, self.index)
        self.packed_matter, self.packed_kinetics = pack(self.matter), pack(self.kinetics)
        self.smooth = not (chemistry.changes or self.kinetics.reactions["gated"].any())
        given = [(ln(step.rate.a) + ln(step.factor), step.rate.b) for step in chemistry.steps]
        self.rate_constants = np.array(given).reshape(-1, 2)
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


def _thermo(all_species: Sequence[Species]) -> tuple[Array, Array]:
    substances = np.zeros(len(all_species), SUBSTANCE)
    pieces: list[tuple[float, ...]] = []
    constant = (0.0,) * 9
    for entry, species in zip(substances, all_species, strict=True):
        low, high = species.pieces[0][0], species.pieces[-1][1]
        floor, ceiling = max(low - RANGE_MARGIN, 0.5), high + RANGE_MARGIN
        if species.phase == "gas":
            floor = min(floor, max(low, 1.0) * _GAS_EXTRAPOLATION[0])
            ceiling = max(ceiling, high * _GAS_EXTRAPOLATION[1])
        entry["first_piece"] = len(pieces)
        pieces += [(floor, *constant), *((*piece[1:], 0.0) for piece in species.pieces)]
        pieces[-1] = (ceiling, *pieces[-1][1:])
        entry["last_piece"] = len(pieces)
        pieces.append((np.inf, *constant))
        entry["gas"], entry["imported"] = species.phase == "gas", species.imported
        entry["low"], entry["high"] = low - RANGE_MARGIN, high + RANGE_MARGIN
        entry["molar_mass"], entry["molar_volume"] = species.molar_mass, species.molar_volume
        entry["reference_pressure"] = species.reference_pressure
        entry["ln_reference"] = _ln_reference(species)
    return substances, np.array(pieces, PIECE)


def _ln_reference(species: Species) -> float:
    """ln(p°/R), so that ln(activity) = ln c + ln T − this."""
    return ln(species.reference_pressure / GAS_CONSTANT)


def _transitions(changes: Sequence[Change], index: Mapping[str, int]) -> Array:
    into = {change.to.name: place for place, change in enumerate(changes)}
    out_of = {c.origin.name: place for place, c in enumerate(changes) if c.temperature < np.inf}
    rows = []
    for change in changes:
        origin, to = change.origin.name, change.to.name
        links = into.get(origin, NO_LINK), out_of.get(to, NO_LINK)
        rows.append((index[origin], index[to], *links, change.temperature, 0.0))
    return np.array(rows, TRANSITION)


def _kinetics(chemistry: Chemistry, index: Mapping[str, int]) -> Kinetics:
    steps = chemistry.steps
    reactions = np.zeros(len(steps), REACTION)
    terms: list[tuple[float, ...]] = []
    powers: dict[tuple[int, float], int] = {}
    laws = []
    for place, (entry, step) in enumerate(zip(reactions, steps, strict=True)):
        entry["first_term"] = len(terms)
        for p in step.participants:
            terms.append((place, index[p.species.name], p.left > 0, p.right > 0, p.right - p.left))
        entry["end_term"], entry["reversible"], entry["surface"] = (
            len(terms),
            step.reversible,
            step.surface,
        )
        entry["ln_a"], entry["b"], entry["theta"] = _rate_constant(step)
        entry["gated"] = any(
            p.species.phase != "gas"
            or (p.left and not p.order)
            or (p.right and not p.order + p.right - p.left and step.reversible)
            for p in step.participants
        )
        laws.append([_law(step, reverse, index, powers) for reverse in (False, True)])

    width = max([FEWEST_SLOTS, *(len(law) for pair in laws for law in pair)])
    slots = np.full((len(steps), 2, width), len(index), np.uint32)
    gas_slots = []
    for number, direction in np.ndindex(len(steps), 2):
        law, factors = laws[number][direction], slots[number, direction]
        factors[: len(law)] = [factor for factor, _ in law]
        for place, (_, p) in enumerate(law):
            if p.species.phase == "gas" and (steps[number].reversible or not direction):
                where = number, direction, place, direction * len(steps) + number
                others = np.delete(factors, place)[:2]
                gas_slots.append((*where, index[p.species.name], *others, abs(p.right - p.left)))
    colliding = [(place, step) for place, step in enumerate(steps) if step.collisions]
    efficiencies = [
        [step.efficiencies.get(name, step.collisions[0]) for _, step in colliding] for name in index
    ]
    return Kinetics(
        reactions,
        np.array(terms, TERM),
        slots,
        np.array(gas_slots, SLOT),
        np.array([(*power, 0.0) for power in powers], POWER),
        np.array([_collider(place, step) for place, step in colliding], COLLIDER),
        np.array(efficiencies, np.float64),
        np.ones(len(index) + 1 + len(powers)),
        np.zeros(len(index) + 1 + len(powers)),
        padded_zeros(2 * len(steps)),
        padded_zeros(COLLISION_ROWS, len(colliding)),
    )


def _rate_constant(step: Step) -> tuple[float, float, float]:
    ln_a, b = ln(step.rate.a) + ln(step.factor), step.rate.b
    for p in step.participants:
        if step.on_activities and p.species.phase == "gas":
            ln_a, b = ln_a - p.order * _ln_reference(p.species), b + p.order
    return ln_a, b, step.rate.activation / GAS_CONSTANT


def _law(
    step: Step, reverse: bool, index: Mapping[str, int], powers: dict[tuple[int, float], int]
) -> list[tuple[int, Participant]]:
    """One direction's factors. Small whole orders are multiplied out, and others join `powers`."""
    law = []
    for p in step.participants:
        order = (p.order - p.left + p.right) * step.reversible if reverse else p.order
        substance = index[p.species.name]
        if p.species.phase == "gas" and order in range(_MOST_REPEATS + 1):
            law += [(substance, p)] * int(order)
        elif order:
            law.append((len(index) + 1 + powers.setdefault((substance, order), len(powers)), p))
    return law


def _collider(place: int, step: Step) -> tuple[float, ...]:
    ratio = 0.0, 0.0, 0.0
    if step.low:
        (a, b, activation), high = step.low, step.rate
        ln_ratio = max(ln(a), -1e4) - max(ln(high.a), -1e4)
        ratio = ln_ratio, b - high.b, (activation - high.activation) / GAS_CONSTANT
    weight, t3, t1, t2 = step.troe or (0.0, 1.0, 1.0, 0.0)
    per_t3, per_t1 = (1 / t if abs(t) > 1e-100 else 1e100 for t in (t3, t1))
    return (
        place,
        bool(step.low),
        bool(step.troe),
        t2 != 0,
        *ratio,
        weight,
        per_t3,
        per_t1,
        t2,
        0,
        0,
        0,
        0,
    )
