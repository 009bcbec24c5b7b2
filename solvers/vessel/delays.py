"""Whether a vessel has ignited, and when, from what its steps have seen."""

import functools
from typing import NamedTuple

import numpy as np

from wardian.solvers.compiler.arrays import Floats
from wardian.solvers.numerics.summation import VALUE, total
from wardian.solvers.vessel.config import VesselConfig
from wardian.solvers.vessel.equilibrium import equilibrium
from wardian.solvers.vessel.mechanism.tables import Tables
from wardian.solvers.vessel.stepping.ignition import IGNITING_RISE
from wardian.solvers.vessel.stepping.reactor import Reactor
from wardian.solvers.vessel.stepping.state import HEAT, MARKER
from wardian.solvers.vessel.thermo.polynomials import GAS_CONSTANT, update_energies

_MOST = 2 / 3
"""The share of the heat that must be out. Radicals of a dilute gas hold back the rest for long."""
_LEAST_RISE = 1e-4  # K
_LEAST_STAGE = 0.005
"""As a share of all the heat."""


class Delays(NamedTuple):
    """In s, or NaN."""

    main: float = np.nan
    first_stage: float = np.nan
    doubt: str = ""
    """Why a longer run may give one."""


class Ignition:
    def __init__(self, tables: Tables, reactor: Reactor, config: VesselConfig) -> None:
        self._tables, self._reactor, self._config = tables, reactor, config

    def delays(self, now: float) -> Delays:
        """`now` is in s."""
        config, seen = self._config, self._reactor.model.state.ignition
        heat, is_expected = seen[HEAT], bool(config.mechanism or config.ignition)
        if not (self._tables.chemistry.steps and now and heat["rise"] > -np.inf):
            return Delays()
        if not (is_expected or heat["time"] > 0):
            return Delays()
        rise, left, main = heat["highest_rise"], max(self._rise_left(), 0.0), heat["time"]
        # A peak is a first stage only once another has begun. Alone, it may be the ignition.
        is_first = _LEAST_STAGE * (rise + left) < heat["first_rise"] <= 0.5 * rise
        first = heat["first_time"] if is_first and heat["first_time"] < main else np.nan
        is_runaway = rise >= IGNITING_RISE or heat["running_away"]
        if left > _LEAST_RISE and rise < _MOST * (rise + left):
            share = f"{rise / (rise + left):.0%}"
            doubt = f"only {share} of the heat that the mixture can release is out by {now:g} s"
            return Delays(np.nan, float(first), doubt if is_expected or main >= now else "")
        if heat["first_rise"] > 0.5 * rise:
            main, is_runaway = heat["first_time"], True
        if config.ignition is not None:
            main = seen[MARKER]["time"] if seen[MARKER]["slope"] > 0 else 0.0
        elif not (is_runaway and rise > _LEAST_RISE and heat["slope"] > 0):
            return Delays()
        if main >= (1 - 1e-9) * now:
            return Delays(np.nan, float(first), f"its marker is still rising at {now:g} s")
        return Delays(float(main or np.nan), float(first))

    def _rise_left(self) -> float:
        """What reactions can still add to the temperature, in K. Infinite if that is unknown."""
        tables, reactor, holds = self._tables, self._reactor, self._config.hold == "pressure"
        moles, substances = reactor.model.state.amounts[:, VALUE].copy(), tables.matter.substances
        t = float(reactor.ledger["temperature"])
        if not moles.any():
            return 0.0
        if substances["gas"].all():
            held = {"holds_pressure": holds, "isothermal": self._config.isothermal}
            end = equilibrium(tables, moles, reactor.volume, t, atoms=self._atoms, **held)
            if end is None:
                return np.inf
            ends = [end.moles]
        else:
            ends = self._ends_of_reactions(moles)
        update_energies(substances, tables.matter.pieces, t)
        expansion = GAS_CONSTANT * holds
        heats = (total((moles - end) * (substances["u"] + expansion * t)) for end in ends)
        return max(heats, default=0.0) / total(moles * (substances["cv"] + expansion))

    def _ends_of_reactions(self, moles: Floats) -> list[Floats]:
        """What each one-way reaction would leave, on its own."""
        ends = []
        for step in self._tables.chemistry.steps:
            change = np.zeros(len(moles))
            for each in step.participants:
                change[self._tables.index[each.species.name]] += each.right - each.left
            if not step.reversible and (change < 0).any():
                ends.append(moles + change * (moles[change < 0] / -change[change < 0]).min())
        return ends

    @functools.cached_property
    def _atoms(self) -> Floats:
        """An element counts apart in each set of gases that reactions link."""
        index, sets = self._tables.index, {name: {name} for name in self._tables.index}
        for step in self._tables.chemistry.steps:
            names = [p.species.name for p in step.participants if p.left != p.right]
            if any(sets[name] is not sets[names[0]] for name in names):
                joined = set[str]().union(*(sets[name] for name in names))
                sets.update(dict.fromkeys(joined, joined))
        distinct = {id(each): each for each in sets.values()}.values()
        linked = sorted({tuple(name in each for name in index) for each in distinct})
        return np.vstack([self._tables.atoms * np.array(each) for each in linked])
