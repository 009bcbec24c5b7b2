"""Reactions that a mechanism holds twice, by Cantera's rules."""

import functools
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from wardian.solvers.chemistry.equation import ANY_GAS
from wardian.solvers.vessel.mechanism.reactions import Converted, Gas

_RULE = "explicit-third-body-duplicates"
_Side = frozenset[tuple[str, str]]


class Finding(NamedTuple):
    fatal: bool
    text: str


def check_duplicates(
    reactions: Mapping[str, Converted], gas: Gas, phase: Mapping[str, object]
) -> Iterator[Finding]:
    rule = phase.get(_RULE, "warn")
    if rule not in ("warn", "error", "mark-duplicate", "modify-efficiency"):
        yield Finding(True, f"`{_RULE}` is '{rule}'; write warn, error or mark-duplicate")
        return
    groups = defaultdict(list)
    sides = {name: _sides(reaction) for name, reaction in reactions.items()}
    for name, reaction in reactions.items():
        form = reaction.row.keys() & {"plog", "chebyshev", "colliders", "bond_energy"}
        kind = bool(reaction.equation.third_body), *form, *reaction.row.get("falloff", ())
        groups[frozenset(sides[name]), kind].append(name)
    for names in groups.values():
        for name in names:
            one = reactions[name]
            twins = [
                n
                for n in names
                if n != name and _overlap(one, reactions[n], sides[name] == sides[n], gas)
            ]
            if one.marked_duplicate:
                if not twins:
                    yield Finding(False, f"reaction {name}: is marked `duplicate`, but has none")
                continue
            for twin in twins:
                first, second = sorted((name, twin), key=names.index)
                subject = f"reactions {first} and {second} ({reactions[first].row['equation']})"
                remedy = "mark both `duplicate: true` to add their rates"
                if one.equation.third_body == reactions[twin].equation.third_body:
                    yield Finding(True, f"{subject}: are the same; remove one, or {remedy}")
                    break
                if rule != "mark-duplicate":
                    fault = f"count one collider twice, also as M (`{_RULE}` is {rule})"
                    remedy = f"give it an efficiency of 0, or {remedy}"
                    yield Finding(rule != "warn", f"{subject}: {fault}; {remedy}")


def _sides(reaction: Converted) -> list[_Side]:
    """Scaled, since a multiple of an equation is the same reaction."""
    sides = reaction.equation.left, reaction.equation.right
    largest = max([*sides[0].values(), *sides[1].values()], default=1.0)
    return [frozenset([(n, _rounded(c / largest)) for n, c in side.items()]) for side in sides]


@functools.lru_cache(256)
def _rounded(number: float) -> str:
    return f"{number:.9g}"


def _overlap(one: Converted, other: Converted, same_way: bool, gas: Gas) -> bool:
    if not (same_way or one.equation.reversible or other.equation.reversible):
        return False
    return not one.equation.third_body or any(
        _collides(one, name) and _collides(other, name) for name in gas.atoms
    )


def _collides(reaction: Converted, name: str) -> bool:
    if reaction.equation.third_body != ANY_GAS:
        return name == reaction.equation.third_body
    return bool(reaction.row["efficiencies"].get(name, reaction.row["default_efficiency"]))
