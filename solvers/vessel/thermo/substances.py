"""Substances, checked and in one thermodynamic form."""

import functools
import math
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from itertools import pairwise
from typing import Any, NamedTuple

from wardian.solvers.chemistry.formula import KILOGRAMS_PER_MOLE, parse_formula
from wardian.solvers.contract.inputs import Inputs
from wardian.solvers.numerics.elementary import ln
from wardian.solvers.values.errors import NO_VALUE, suggest
from wardian.solvers.vessel.config import Piece, Substance
from wardian.solvers.vessel.thermo.library import library
from wardian.solvers.vessel.thermo.polynomials import GAS_CONSTANT

ONE_BAR = 1e5


class ThermoFit(NamedTuple):
    """One piece, from `low` to `high` in K, with the coefficients of `thermo.PIECE`."""

    low: float
    high: float
    a0: float
    a1: float
    a2: float
    a3: float
    a4: float
    e: float
    enthalpy: float
    entropy: float
    f: float = 0.0


@dataclass(frozen=True, order=True)
class Species:
    """Ordered by physical definition, and the name last."""

    phase: str
    atoms: tuple[tuple[str, float], ...]
    pieces: tuple[ThermoFit, ...]
    molar_volume: float
    reference_pressure: float
    name: str
    imported: bool = field(compare=False)
    molar_mass: float = field(compare=False)

    @functools.cached_property
    def composition(self) -> Mapping[str, float]:
        return dict(self.atoms)

    @functools.cached_property
    def sort_key(self) -> tuple[Any, ...]:
        """It gives the same order, faster."""
        return tuple(getattr(self, each.name) for each in fields(self) if each.compare)

    @property
    def low(self) -> float:
        """Where its fit begins, in K."""
        return self.pieces[0].low

    @property
    def high(self) -> float:
        return self.pieces[-1].high


class SubstanceRegistry:
    """All the rows that a name may stand for. `taken` holds the substances that were asked for."""

    def __init__(
        self,
        own: Mapping[str, Substance],
        imported: Mapping[str, Substance],
        atomic_weights: Mapping[str, float],
        inputs: Inputs,
    ) -> None:
        self._weights = {**KILOGRAMS_PER_MOLE, **atomic_weights}
        self._own, self._imported, self._inputs = own, imported, inputs
        self.names = {*library(), *imported, *own}
        self.taken: dict[str, Species] = {}
        self.rows = dict(own)
        """The scenario's rows, and in full those that came from the library."""
        self._faulty: set[str] = set()
        for name in (*imported, *own):
            self.take("substances", name)

    def aliases(self) -> dict[str, str]:
        """The library's gases that the mechanism has in another letter case, with its names."""
        free = library().keys() - self._imported.keys() - self._own.keys()
        by_case = {name.lower(): name for name in sorted(free)}
        return {
            alias: name
            for name, species in self.taken.items()
            if name in self._imported
            and (alias := by_case.get(name.lower()))
            and library()[alias].get("phase", "gas") == species.phase
            and parse_formula(library()[alias]["formula"]) == dict(species.atoms)
        }

    def check_doubles(self) -> None:
        """A gas beside the mechanism's own takes no part in its reactions and efficiencies."""
        imported = [species for name, species in self.taken.items() if name in self._imported]
        for name, species in self.taken.items():
            for other in () if name in self._imported else imported:
                meant = name in self._own and name.lower() != other.name.lower()
                if (other.phase, other.atoms) == (species.phase, species.atoms) and not meant:
                    fault = f"is another substance than the mechanism's {other.name}"
                    remedy = f"write {other.name}, or set `isomers` if two are meant"
                    self._inputs.refuse_guess(f"substances.{name}", NO_VALUE, f"{fault}; {remedy}")

    def knows(self, key: str, value: object, name: str) -> bool:
        if name not in self.names:
            remedy = f"add it to `substances`, or {suggest(name, self.names)}"
            self._inputs.problem(key, value, f"has the unknown substance '{name}'; {remedy}")
        return name in self.names

    def take(self, key: str, name: str, value: object = NO_VALUE) -> Species | None:
        """None if the substance is unknown or faulty, which has then been noted."""
        if name not in self.taken and name not in self._faulty and self.knows(key, value, name):
            try:
                self.taken[name] = self._build(name)
            except ValueError as error:
                self._faulty.add(name)
                self._inputs.problem(f"substances.{name}", NO_VALUE, str(error))
        return self.taken.get(name)

    def _build(self, name: str) -> Species:
        imported = name in self._imported
        base = _given(self._imported[name]) if imported else library().get(name, {})
        patch = _given(self._own[name]) if name in self._own else {}
        own_fit = bool(patch.keys() & _FORMS.keys())
        if own_fit:
            base = {key: base[key] for key in base.keys() & {"formula", "phase", "molar_volume"}}
        row = Substance(**(base | patch))
        if not imported:
            self.rows[name] = row
        if row.formula is None:
            raise ValueError("has no `formula`; add one")
        try:
            atoms = parse_formula(row.formula, self._weights)
        except ValueError as error:
            raise ValueError(f"the formula '{row.formula}' {error}") from None
        phase = row.phase or "gas"
        if (row.molar_volume is None) != (phase == "gas"):
            raise ValueError("a liquid or solid needs a `molar_volume`, and a gas has none")
        return Species(
            phase=phase,
            atoms=tuple(atoms.items()),
            pieces=_pieces(row),
            molar_volume=row.molar_volume or 0.0,
            reference_pressure=row.reference_pressure or ONE_BAR,
            name=name,
            imported=imported and not own_fit,
            molar_mass=math.fsum(self._weights[symbol] * count for symbol, count in atoms.items()),
        )


def _given(row: Substance) -> dict[str, Any]:
    return {key: value for key, value in row if value is not None}


def _pieces(row: Substance) -> tuple[ThermoFit, ...]:
    forms = [form for form in _FORMS if getattr(row, form) is not None]
    if len(forms) != 1:
        raise ValueError("needs thermodynamics: give either `shomate` or `nasa7` or `nasa9`")
    pieces: tuple[Piece, ...] = getattr(row, forms[0])
    sizes, convert = _FORMS[forms[0]]
    for size in (len(piece.coefficients) for piece in pieces):
        if size not in sizes:
            raise ValueError(f"has a `{forms[0]}` piece of {size} coefficients; give {sizes[0]}")
    ranges = [list(piece.range) for piece in pieces]
    ascend = all(low < high for low, high in ranges)
    meet = all(end == start for (_, end), (start, _) in pairwise(ranges))
    if not (ascend and meet):
        raise ValueError(
            f"has the ranges {ranges}; each must ascend, and start where the last ends"
        )
    fits = list(map(convert, pieces))
    if row.nasa9:
        # Where two of these meet, Cantera takes the upper one.
        fits[:-1] = [fit._replace(high=math.nextafter(fit.high, 0)) for fit in fits[:-1]]
    return tuple(fits)


def _from_nasa9(piece: Piece) -> ThermoFit:
    e, f, a0, a1, a2, a3, a4, enthalpy, entropy = piece.coefficients
    return ThermoFit(*piece.range, a0, a1, a2, a3, a4, e=e, f=f, enthalpy=enthalpy, entropy=entropy)


def _from_nasa7(piece: Piece) -> ThermoFit:
    a0, a1, a2, a3, a4, enthalpy, entropy = piece.coefficients
    return ThermoFit(*piece.range, a0, a1, a2, a3, a4, e=0.0, enthalpy=enthalpy, entropy=entropy)


def _from_shomate(piece: Piece) -> ThermoFit:
    """Shomate's t is T/1000, and its enthalpy is in kJ."""
    a, b, c, d, e, f, g = (number / GAS_CONSTANT for number in piece.coefficients[:7])
    return ThermoFit(
        *piece.range,
        a0=a,
        a1=b / 1e3,
        a2=c / 1e6,
        a3=d / 1e9,
        a4=0.0,
        e=e * 1e6,
        enthalpy=f * 1e3,
        entropy=g - a * ln(1e3),
    )


# Each form's numbers of coefficients, and its conversion.
_FORMS = {
    "shomate": ((7, 8), _from_shomate),
    "nasa7": ((7,), _from_nasa7),
    "nasa9": ((9,), _from_nasa9),
}
