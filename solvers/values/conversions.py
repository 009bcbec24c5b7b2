"""What becomes of the units that a file states, for each kind of key that reads one."""

import re
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple, Protocol

from wardian.solvers.values.clock import Clock
from wardian.solvers.values.units import SUPERSCRIPTS, Dimension, factor, ratio, seconds_in, zero_of

NOT_CONVERTED = "cannot be converted: the key has no known unit, or needs a `clock`; use `scale`"

_SHARES = {"1": 1.0, "-": 1.0, "0-1": 1.0, "(0 - 1)": 1.0, "fraction": 1.0}
_SHARES |= {"dimensionless": 1.0, "unitless": 1.0, "none": 1.0, "%": 0.01, "percent": 0.01}
_TIME = re.compile(r"[shdya]|(?i:(sec|second|min|minute|hr|hour|day|week|yr|year)s?|Julian_year)")
_UNEVEN = re.compile(r"(?i)(mo|mon|mth|month|dekad|season|tick|(time_?)?step)s?")
_WATTS = re.compile(r"([mkMG]?)(W|[Ww]atts?)")
_TERM = re.compile(
    r"[\s.*·]*(?P<over>/|\bper\b)?\s*(?:(?P<open>\()|(?:(?P<close>\))"
    r"|(?P<count>\d+(?:\.\d+)?)?\s*(?P<word>(?!per\b)[^\W\d]+|%)|(?P<number>\d+(?:\.\d+)?))"
    r"(?:\^|\*\*)?(?P<power>[-+]?\d|[({][-+]?\d[)}])?)"
)


class Linear(NamedTuple):
    """A value in the solver's units is `factor` × the file's + `offset`."""

    factor: float = 1.0
    offset: float = 0.0


class Target(Protocol):
    """What a key wants its numbers in."""

    def conversion(self, units: str, clock: Clock | None) -> Linear:
        """From units that are stated, or else `ValueError`."""


@dataclass(frozen=True)
class InUnits:
    """These units, whatever the clock. With none, values stay in the file's."""

    units: str | None
    remedy: str = "give units of that kind"

    def conversion(self, units: str, clock: Clock | None) -> Linear:
        if not self.units or units == self.units:
            return Linear()
        if (size := ratio(units, self.units)) is None:
            raise ValueError(f"'{units}' cannot be converted to '{self.units}'; {self.remedy}")
        return Linear(float(size), zero_of(units, self.units))


@dataclass(frozen=True)
class Share:
    """A share of `whole`. A ratio such as kg/kg says that it is a share of something else."""

    name: str
    whole: float = 1.0

    def conversion(self, units: str, clock: Clock | None) -> Linear:
        if not is_share(units):
            raise ValueError(f"'{units}' is no unit of {self.name}; use % or 1")
        return Linear(self.whole * _SHARES[units.lower()])


@dataclass(frozen=True)
class PerTime:
    """A rate, or what multiplies one. Its time becomes the clock's, and the rest stays.

    If the rest is of the kind of `amount`, it becomes that.
    """

    amount: str | None = None
    per_tick: bool = False

    def conversion(self, units: str, clock: Clock | None) -> Linear:
        seconds, rest = time_in(units)
        if seconds is None:
            return Linear(float(as_amount(units, self.amount) or _SHARES.get(units.lower(), 1)))
        wanted = "1" if rest == "%" else self.amount
        size = (ratio(rest, wanted) if wanted else None) or Fraction(1)
        if clock is not None:
            size *= (
                clock.exact_tick_seconds if self.per_tick else int(clock.unit_seconds)
            ) / seconds
        return Linear(float(size))


def conversion(units: str, target: Target | Dimension | None, clock: Clock | None) -> Linear:
    """Without a clock, a scenario has no unit of time, and so a file's is taken for its own."""
    if isinstance(target, Dimension):
        is_known = clock is not None or target.stays_si
        return Linear(factor(units, target, clock)) if is_known else Linear()
    return target.conversion(units, clock) if target and units else Linear()


def as_amount(units: str, amount: str | None) -> Fraction | None:
    """Their size in `amount`, if of its kind. A pure number such as m3/m3 is only a weight."""
    if not units or not amount or is_share(units) or ratio(units, "1"):
        return None
    return ratio(units, amount)


def may_be_total(units: str, amount: str | None) -> bool:
    """Whether they are the amount's, or those in which weather files sum rain, snow and light."""
    return any(as_amount(units, kind) for kind in (amount, "m", "kg m-2", "J m-2"))


def misses(amount: str, *factors: str) -> bool:
    """Whether factors, each converted as `PerTime` does, are known to come to other units."""
    rests = [rest for units in factors if units and not is_share(rest := time_in(units)[1])]
    product = " ".join(f"({rest})" for rest in rests)
    if not rests or any(as_amount(rest, amount) for rest in rests):
        return False
    if not (ratio(product, product) and ratio(amount, amount)) or ratio(product, "1"):
        return False
    # A kilogram of water on a square metre is a millimetre deep.
    as_water = (f"{product} {density}" for density in ("(L/kg)", "(kg/L)"))
    return all(ratio(units, amount) != 1 for units in (product, *as_water))


def stock_ratio(units: str | None, other: str | None) -> float:
    """How many of the other units make one of these, or else `ValueError`. Unknown ones give 1."""
    if not units or not other or units == other:
        return 1.0
    if (size := ratio(units, other)) and not zero_of(units, other):
        return float(size)
    # Only a depth is taken for water: mg/L and m3/m3 differ by the density of what is dissolved.
    for depth, mass, power in (units, other, 1), (other, units, -1):
        if ratio(depth, "m") and (size := ratio(f"({depth}) (kg/L)", mass)):
            return float(size**power)
    raise ValueError(f"'{units}' cannot be converted to '{other}'")


def is_share(units: str) -> bool:
    return units.lower() in _SHARES


def time_in(units: str) -> tuple[Fraction | None, str]:
    """The seconds that these units are per, if any, and the rest of them.

    They are taken apart here, since UDUNITS knows no `gC m-2 d-1` and reads `mm/3h` as mm·h/3.
    """
    terms = _terms(units)
    if any(_UNEVEN.fullmatch(word) for _, word, _ in terms):
        raise ValueError(f"'{units}' is per a time that has no one length; use d or year")
    times = [term for term in terms if _TIME.fullmatch(term[1])]
    rest = [term for term in terms if term not in times]
    if not times:
        for index, (count, word, power) in enumerate(rest):
            if power == 1 and (watts := _WATTS.fullmatch(word)):
                rest[index], times = (count, f"{watts[1]}J", 1), [("", "s", -1)]
    if not times:
        return None, units
    if [power for _, _, power in times] != [-1]:
        raise ValueError(f"'{units}' is not per unit time; write it as in kg m-2 s-1")
    count, word, _ = times[0]
    spelt = (
        f"({f'{count} {word}'.strip()}){power}" if power != 1 else f"{count} {word}".strip()
        for count, word, power in rest
    )
    return seconds_in(f"{count or 1} {word.lower().replace('julian_', '')}"), " ".join(spelt) or "1"


def _terms(units: str) -> list[tuple[str, str, int]]:
    """Each factor's number, its word and its power."""
    terms: list[tuple[str, str, int]] = []
    opened: list[tuple[int, int]] = []
    for term in _TERM.finditer(units.translate(SUPERSCRIPTS)):
        power = int((term["power"] or "1").strip("({})")) * (-1 if term["over"] else 1)
        if term["open"]:
            opened.append((len(terms), power))
        elif term["close"] and opened:
            first, outer = opened.pop()
            terms[first:] = [(n, word, p * outer * power) for n, word, p in terms[first:]]
        elif not term["close"]:
            terms.append((term["count"] or term["number"] or "", term["word"] or "", power))
    return terms


UNCHANGED = Linear()
AS_STATED = InUnits(None)
"""For a key that keeps a file's units, unless its `to` asks for others."""
KELVIN, METRES, CUBIC_METRES = InUnits("K"), InUnits("m"), InUnits("m3")
