"""From checked chemistry to the record arrays that the kernels read."""

import functools
import itertools
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from wardian.solvers.compiler.arrays import Array, Floats, padded_zeros
from wardian.solvers.compiler.kernels import pack
from wardian.solvers.numerics.elementary import ln
from wardian.solvers.values.errors import bad_input
from wardian.solvers.vessel.config import Chebyshev, Sri, Troe, Tsang
from wardian.solvers.vessel.kinetics.falloff import (
    ACTIVATED,
    COLLIDER,
    COLLISION_ROWS,
    LINDEMANN,
    SRI,
    STABILISED,
    TROE,
)
from wardian.solvers.vessel.kinetics.non_arrhenius import (
    AS_REFERENCE,
    BLOWERS_MASEL,
    CHEBYSHEV,
    CURVE,
    EXPRESSION,
    PLOG,
    TROE_FALLOFF,
)
from wardian.solvers.vessel.kinetics.rates import (
    FEWEST_SLOTS,
    POWER,
    REACTION,
    SHORT_LAWS,
    SLOT,
    TERM,
    Kinetics,
)
from wardian.solvers.vessel.kinetics.reactions import (
    Arrhenius,
    BlowersMasel,
    Curve,
    Limits,
    Plog,
    ReactionStep,
    ThirdBody,
)
from wardian.solvers.vessel.mechanism.chemistry import Chemistry, PhaseChange
from wardian.solvers.vessel.thermo.phases import NO_LINK, TRANSITION, Matter
from wardian.solvers.vessel.thermo.polynomials import (
    GAS_CONSTANT,
    JUMP,
    PIECE,
    SUBSTANCE,
    join_pieces,
)
from wardian.solvers.vessel.thermo.substances import Species

RANGE_MARGIN = 2.0  # K
# How far below and above its range a gas's polynomials are followed, where that is allowed.
_GAS_FLOOR, _GAS_CEILING = 0.5, 1.2
_GIVEN_RATE = np.dtype([("ln_a", np.float64), ("b", np.float64)])

_Row = dict[str, float]
"""A record by the names of its fields."""
_MOST_REPEATS = 3
_PARTICIPANT = np.dtype(
    [("reaction", np.int64), ("substance", np.int64), ("gas", np.bool_), ("reversible", np.bool_)]
    + [(name, np.float64) for name in ("left", "right", "order")]
)
_NO_BROADENING = Troe(A=0.0, T3=1.0, T1=1.0)
_VANISHING = 1e100
"""As 1/T3 or 1/T1, it leaves a term out of the centre."""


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

    def change_factor(self, place: int, step: ReactionStep) -> None:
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


def _transitions(changes: Sequence[PhaseChange], index: Mapping[str, int]) -> Array:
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


def _ln_a(step: ReactionStep) -> float:
    return ln(abs(step.rate.a)) + (0.0 if step.factor == 1 else ln(step.factor))


def _rate_constant(step: ReactionStep) -> tuple[float, float, float]:
    """ln A, b and theta."""
    ln_a, b = _ln_a(step), step.rate.b
    if step.falloff and isinstance(sri := step.falloff.broadening, Sri):
        ln_a, b = ln_a + ln(1.0 if sri.D is None else sri.D), b + (sri.E or 0.0)
    if step.on_activities:
        for p in step.participants:
            if p.species.phase == "gas":
                ln_a, b = ln_a - p.order * _ln_reference(p.species), b + p.order
    return ln_a, b, step.rate.activation / GAS_CONSTANT


class Laws(NamedTuple):
    """Who takes part in each reaction, and the factors of its rate law."""

    terms: Array
    slots: Array
    short_laws: Array
    gas_slots: Array
    powers: Array


def laws_of(steps: Sequence[ReactionStep], index: Mapping[str, int]) -> tuple[Array, Laws]:
    """The reactions' records, without their rate constants, and the laws.

    Small whole orders of gases are multiplied out, and others become powers.
    The factors are the substances, then a 1 that pads short laws, and then the powers.
    """
    parts = np.array(
        [
            (number, index[s.name], s.phase == "gas", step.reversible, left, right, order)
            for number, step in enumerate(steps)
            for s, left, right, order in step.participants
        ],
        _PARTICIPANT,
    )
    # Each participant in each direction, by law. A law's number is 2·reaction + direction.
    law = np.concatenate([2 * parts["reaction"], 2 * parts["reaction"] + 1])
    reverse = (parts["order"] - parts["left"] + parts["right"]) * parts["reversible"]
    by_law = np.argsort(law, kind="stable")
    law, order = law[by_law], np.concatenate([parts["order"], reverse])[by_law]
    part = np.tile(np.arange(len(parts)), 2)[by_law]

    factor = parts["substance"][part]
    is_power = (order != 0) & ~(parts["gas"][part] & np.isin(order, range(_MOST_REPEATS + 1)))
    powers: dict[tuple[int, float], int] = {}
    raised = zip(factor[is_power].tolist(), order[is_power].tolist(), strict=True)
    factor[is_power] = [len(index) + 1 + powers.setdefault(pair, len(powers)) for pair in raised]

    repeats = np.where(is_power, 1, order).astype(np.int64)
    law, part, factor = (np.repeat(column, repeats) for column in (law, part, factor))
    place = np.arange(len(law)) - np.searchsorted(law, law)
    width = max(FEWEST_SLOTS, place.max(initial=0) + 1)
    slots = np.full((len(steps), 2, width), len(index), np.uint32)
    slots[law // 2, law % 2, place] = factor
    gas = parts["gas"][part]
    return _reactions(steps, parts), Laws(
        terms=_terms(parts),
        slots=slots,
        short_laws=slots[:, :, :FEWEST_SLOTS].flatten().view(SHORT_LAWS),
        gas_slots=_gas_slots(slots, parts[part[gas]], law[gas] % 2, place[gas]),
        powers=np.array([(*pair, 0.0) for pair in powers], POWER),
    )


def _reactions(steps: Sequence[ReactionStep], parts: Array) -> Array:
    reactions, numbers = np.zeros(len(steps), REACTION), np.arange(len(steps))
    reactions["first_term"] = np.searchsorted(parts["reaction"], numbers, "left")
    reactions["end_term"] = np.searchsorted(parts["reaction"], numbers, "right")
    reactions["reversible"] = [step.reversible for step in steps]
    reactions["surface"] = [step.surface for step in steps]
    left, right, order = parts["left"], parts["right"], parts["order"]
    unseen_forward = (left != 0) & (order <= 0)
    unseen_reverse = (right != 0) & (order + right - left == 0) & parts["reversible"]
    reactions["gated"][parts["reaction"][~parts["gas"] | unseen_forward | unseen_reverse]] = 1
    return reactions


def _terms(parts: Array) -> Array:
    terms = np.zeros(len(parts), TERM)
    terms["reaction"], terms["substance"] = parts["reaction"], parts["substance"]
    terms["nu"] = parts["right"] - parts["left"]
    shown_onward, shown_back = parts["order"] > 0, parts["order"] + terms["nu"] > 0
    terms["on_left"] = (parts["left"] > 0) & ~(parts["gas"] & shown_onward)
    terms["on_right"] = (parts["right"] > 0) & ~(parts["gas"] & shown_back)
    return terms


def _gas_slots(slots: Array, parts: Array, direction: Array, place: Array) -> Array:
    rows, reaction = np.zeros(len(parts), SLOT), parts["reaction"]
    rows["reaction"], rows["direction"], rows["place"] = reaction, direction, place
    rows["constant"] = direction * len(slots) + reaction
    rows["substance"], rows["weight"] = parts["substance"], abs(parts["right"] - parts["left"])
    rows["second"] = slots[reaction, direction, np.where(place == 0, 1, 0)]
    rows["third"] = slots[reaction, direction, np.where(place <= 1, 2, 1)]
    return rows


class CurveTables:
    """The rows of `Kinetics.curves` and what they point to. Each has a collider, with its body."""

    def __init__(self, index: Mapping[str, int]) -> None:
        self._index = index
        self.curves: list[_Row] = []
        self.bodies: list[ThirdBody] = []
        self.expressions: list[_Row] = []
        self.coefficients: list[float] = []

    def add(self, reaction: int, step: ReactionStep, first_term: int) -> None:
        partners = [partner for partner in step.partners if partner.name in self._index]
        row = self._curve(step.curve) | {"reaction": reaction, "partners": len(partners)}
        by_enthalpy = isinstance(step.curve, BlowersMasel)
        if by_enthalpy:
            row |= {"first": first_term, "end": first_term + len(step.participants)}
        self.curves.append(row)
        self.bodies.append(ThirdBody(0.0 if by_enthalpy else 1.0, {}))
        for name, efficiency, curve in partners:
            place = {"reaction": reaction, "substance": self._index[name]}
            self.curves.append(self._curve(curve) | _expression(efficiency) | place)
            self.bodies.append(ThirdBody(0.0, {name: 1.0}))

    def _curve(self, curve: Curve | None) -> _Row:
        first = len(self.expressions)
        if isinstance(curve, Plog):
            self._add_levels(curve)
            return {"kind": PLOG, "first": first, "end": len(self.expressions)}
        if isinstance(curve, Chebyshev):
            return self._chebyshev(curve)
        if isinstance(curve, Limits):
            self.expressions += [_expression(curve.high), _ratio(curve)]
            centre = _centre(curve.broadening)
            troe = {name: centre[name] for name in ("weight", "per_t3", "per_t1", "t2")}
            return {"kind": TROE_FALLOFF, "first": first} | troe
        if isinstance(curve, BlowersMasel):
            barrier, bond = curve.barrier / GAS_CONSTANT, curve.bond_energy / GAS_CONSTANT
            return {"kind": BLOWERS_MASEL, "barrier": barrier, "bond": bond}
        return {"kind": AS_REFERENCE}

    def _add_levels(self, plog: Plog) -> None:
        for ln_p, group in itertools.groupby(plog.levels, lambda level: ln(level[0])):
            rates, first = [rate for _, rate in group], len(self.expressions)
            level = {"first": first, "end": first + len(rates), "ln_p": ln_p}
            self.expressions += [
                _expression(rate) | level | {"sign": -1 if rate.a < 0 else 1} for rate in rates
            ]

    def _chebyshev(self, fit: Chebyshev) -> _Row:
        assert fit.data and fit.temperature_range and fit.pressure_range
        first = len(self.coefficients)
        self.coefficients += itertools.chain(*fit.data)
        cold, hot = (1 / t for t in fit.temperature_range)
        low, high = map(ln, fit.pressure_range)
        return {
            "kind": CHEBYSHEV,
            "first": first,
            "end": len(self.coefficients),
            "width": len(fit.data[0]),
            "t_middle": (cold + hot) / 2,
            "t_scale": 2 / (hot - cold),
            "p_middle": (low + high) / 2,
            "p_scale": 2 / (high - low),
        }


def collider_row(reaction: int, falloff: Limits | None) -> _Row:
    if falloff is None:
        return {"reaction": reaction} | _centre(None)
    kind = {"falloff": ACTIVATED if falloff.activated else STABILISED}
    return {"reaction": reaction} | _centre(falloff.broadening) | _ratio(falloff) | kind


def _expression(rate: Arrhenius) -> _Row:
    return {"ln_a": ln(abs(rate.a)), "b": rate.b, "theta": rate.activation / GAS_CONSTANT}


def _ratio(falloff: Limits) -> _Row:
    """k_low/k_high."""
    low, high = falloff.low, falloff.high
    return {
        "ln_a": max(ln(abs(low.a)), -1e4) - max(ln(abs(high.a)), -1e4),
        "b": low.b - high.b,
        "theta": (low.activation - high.activation) / GAS_CONSTANT,
    }


def _centre(form: Troe | Sri | Tsang | None) -> _Row:
    if isinstance(form, Sri):
        terms = {"per_t3": _reciprocal(form.C), "t2": form.B or 0.0, "third_weight": form.A or 0.0}
        return {"broadening": SRI} | terms
    if isinstance(form, Tsang):
        terms = {"per_t3": _VANISHING, "third_weight": form.A or 0.0, "linear": form.B or 0.0}
        return {"broadening": TROE} | terms
    troe = form or _NO_BROADENING
    return {
        "broadening": TROE if form else LINDEMANN,
        "weight": troe.A or 0.0,
        "per_t3": _reciprocal(troe.T3),
        "per_t1": _reciprocal(troe.T1),
        "t2": troe.T2 or 0.0,
        "third_weight": bool(troe.T2),
    }


def _reciprocal(temperature: float | None) -> float:
    return 1 / temperature if temperature and abs(temperature) > 1e-100 else _VANISHING


class RateFactors:
    """New factors for the reactions that `names` lists. The first of the tables has them all."""

    def __init__(self, names: Sequence[str], *all_tables: Tables) -> None:
        self._names = names
        self._places = [
            (tables, {step.name: place for place, step in enumerate(tables.chemistry.steps)})
            for tables in all_tables
        ]
        self._steps = {step.name: step for step in all_tables[0].chemistry.steps}
        self._factors = [self._steps[name].factor for name in names]

    def keep_the_order(self) -> bool:
        """A factor decides the place of a reaction only among those that are otherwise alike."""
        counts = Counter(map(_likeness, self._steps.values()))
        return all(counts[_likeness(self._steps[name])] == 1 for name in self._names)

    def change_to(self, factors: Sequence[float]) -> None:
        for name, old, new in zip(self._names, self._factors, factors, strict=True):
            if new == old:
                continue
            # Whether a reaction can run at all bears on the checks of a build.
            if not (old > 0 and new > 0):
                raise bad_input(f"reactions.{name}.factor", new, "needs the vessel built anew")
            step = replace(self._steps[name], factor=new)
            for tables, places in self._places:
                if name in places:
                    tables.change_factor(places[name], step)
        self._factors = list(factors)


def _likeness(step: ReactionStep) -> object:
    return step.rate, tuple([(p.species.name, p.left, p.right) for p in step.participants])
