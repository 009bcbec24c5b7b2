"""Takes apart the states of format 1, which ran each solver's totals together in one array.

A later state passes unchanged. Spell the names out here, since released files never change.
"""

import math
from collections.abc import Mapping

import numpy as np

from wardian.solvers.compiler.arrays import Array
from wardian.solvers.contract.state import REVISION, State

_Parts = Mapping[str, tuple[int, ...]]
"""Shapes, in order. If they start with −1, an array has the first of each, then the second, …"""


def _each(names: str, *shape: int) -> dict[str, tuple[int, ...]]:
    return dict.fromkeys(names.split(), shape)


def surface_state(state: State) -> State:
    if REVISION in state:
        return state
    totals = _each("initial expected deposited decayed escaped supplied transferred", 2)
    # A closed box had only the first four.
    ledger = np.pad(state["ledger"], ((0, len(totals) - len(state["ledger"])), (0, 0)))
    named = _with_accounts(_split({**state, "ledger": ledger}, "ledger", totals))
    # Unlike a minus sign, this makes no −0.
    return named | {n: 0.0 - named[n] for n in named if n.startswith("withdrawn_by_")}


def pool_state(state: State) -> State:
    if REVISION in state:
        return state
    totals = _each("sourced sunk supplied withdrawn returned made spent work heat", -1, 2)
    return _with_accounts(_split(state, "ledger", {"potential": (-1,)} | totals))


def flora_state(state: State) -> State:
    if REVISION in state:
        return state
    totals = _each("germinated caught upkeep litter nutrient_germinated nutrient_littered", 2)
    totals |= _each("water_drawn water_refilled nutrient_drawn nutrient_refilled", 2)
    later = ("harvested", "removed", "nutrient_harvested", "nutrient_removed")
    return _split(state, "ledger", totals) | dict.fromkeys(later, np.zeros(2))


def vessel_state(state: State) -> State:
    # A rack's rows have no stamps.
    if "books" not in state:
        return state
    books = _each("energy heat reaction_heat", 2)
    books |= _each("temperature substeps mass_drift next_step")
    books |= _each("scaled_ticks implicit_ticks element_correction")
    named = _split(state, "extents", {"extents": (-1, 2), "running": (-1,)})
    named = _split(named, "events", _each("event_tick event_kind event_subject", -1))
    return _split(named, "books", books)


def _with_accounts(state: dict[str, Array]) -> dict[str, Array]:
    for name in [name for name in state if name.startswith("traded_")]:
        visitor, both = name.removeprefix("traded_"), state.pop(name).reshape(2, -1, 2)
        state[f"withdrawn_by_{visitor}"], state[f"returned_by_{visitor}"] = both
    return state


def _split(state: State, name: str, parts: _Parts) -> dict[str, Array]:
    """Raises `KeyError` or `ValueError` if the state has no such array."""
    named = dict(state)
    ends = np.cumsum([abs(math.prod(shape)) for shape in parts.values()])
    columns = np.split(np.reshape(named.pop(name), (-1, ends[-1])), ends[:-1], axis=1)
    return named | {n: c.reshape(parts[n]) for n, c in zip(parts, columns, strict=True)}
