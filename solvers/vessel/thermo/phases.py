"""The temperature and the phases that go with an internal energy.

Transitions at fixed temperatures are sorted. `passed` counts those that are complete: their mass is
all on the upper side, and that of the rest on the lower. Saturations follow them in the table.
"""

from typing import Any, NamedTuple

import numpy as np

from wardian.solvers.compiler.arrays import Array, Floats
from wardian.solvers.compiler.kernels import inlined, kernel, on_demand
from wardian.solvers.numerics.elementary import exp
from wardian.solvers.numerics.summation import REMAINDER, VALUE, accumulate
from wardian.solvers.vessel.config import COLDEST, HOTTEST
from wardian.solvers.vessel.thermo.polynomials import (
    GAS_CONSTANT,
    energy_and_capacity,
    gas_volume,
    update_energies,
    update_potentials,
)

NO_LINK = -1
# `melting` is the transition that feeds `origin`, and `boiling` a fixed one that `to` feeds.
TRANSITION = np.dtype(
    [(name, np.int64) for name in ("origin", "to", "melting", "boiling")]
    + [(name, np.float64) for name in ("temperature", "vapour_before")]
)
_MOST_ITERATIONS = 100
_PASSES_OVER_VAPOURS = 6
# There a liquid's polynomial says nothing, and would let steam condense in a flame.
_FAR_PAST_THE_FIT = 2.0


class Matter(NamedTuple):
    substances: Array
    pieces: Array
    transitions: Array
    fixed: int
    """How many of the transitions have a fixed temperature."""
    volume: float


@on_demand
def settle(matter: Matter, amounts: Floats, energy: float, guess: float) -> float:
    """Solve Σ n·u(T) = U, melting and boiling on the way. NaN if no temperature does."""
    transitions = matter.transitions
    passed = _sort_phases(matter, amounts, guess, guess)
    while passed > 0:
        below = transitions[passed - 1]
        complete, capacity = _energy_at(matter, amounts, below.temperature, passed)
        if energy >= complete - _slack(energy, capacity * below.temperature):
            break
        _transfer(amounts, below.to, below.origin, np.inf)
        passed -= 1

    while passed < matter.fixed:
        above = transitions[passed]
        unbegun, capacity = _energy_at(matter, amounts, above.temperature, passed)
        slack = _slack(energy, capacity * above.temperature)
        if energy <= unbegun + slack:
            break
        for saturation in transitions[matter.fixed :]:
            saturation.vapour_before = amounts[saturation.to, VALUE]
        moved = amounts[above.origin, VALUE]
        _transfer(amounts, above.origin, above.to, np.inf)
        passed += 1
        complete, _ = _energy_at(matter, amounts, above.temperature, passed)
        if energy < complete - slack:
            # On the plateau, the state lies on the line between its two ends.
            back = (complete - energy) / (complete - unbegun)
            for saturation in transitions[matter.fixed :]:
                excess = back * (amounts[saturation.to, VALUE] - saturation.vapour_before)
                _transfer(
                    amounts, saturation.to, _condensate(matter, amounts, saturation, passed), excess
                )
            _transfer(amounts, above.to, above.origin, back * moved)
            return float(above.temperature)
    return _solve_between(matter, amounts, energy, guess, passed)


@on_demand
def hold(matter: Matter, amounts: Floats, temperature: float, scratch: Floats) -> float:
    """Bring the phases to those of a set temperature, and return the latent heat that it takes."""
    if len(matter.transitions) == 0:
        return 0.0
    for index in range(len(amounts)):
        scratch[index] = amounts[index, VALUE]
    passed = _sort_phases(matter, amounts, temperature, np.nextafter(temperature, np.inf))
    _energy_at(matter, amounts, temperature, passed)
    latent = 0.0
    for index in range(len(amounts)):
        latent += (amounts[index, VALUE] - scratch[index]) * matter.substances[index].u
    return latent


@inlined
def progress(matter: Matter, amounts: Floats, transition: Any) -> tuple[bool, bool]:
    """Whether there is anything below the transition, and anything above it."""
    below, above = amounts[transition.origin, VALUE] > 0, amounts[transition.to, VALUE] > 0
    if transition.melting != NO_LINK:
        below |= amounts[matter.transitions[transition.melting].origin, VALUE] > 0
    if transition.boiling != NO_LINK:
        above |= amounts[matter.transitions[transition.boiling].to, VALUE] > 0
    return below, above


@inlined
def _slack(energy: float, thermal: float) -> float:
    """Rounding must not start a transition."""
    return 1e-13 * (abs(energy) + thermal)


@inlined
def _sort_phases(
    matter: Matter, amounts: Floats, complete_below: float, unbegun_from: float
) -> int:
    passed = 0
    for transition in matter.transitions[: matter.fixed]:
        if transition.temperature < complete_below:
            _transfer(amounts, transition.origin, transition.to, np.inf)
            passed += 1
    for index in range(matter.fixed - 1, passed - 1, -1):
        transition = matter.transitions[index]
        if transition.temperature >= unbegun_from:
            _transfer(amounts, transition.to, transition.origin, np.inf)
    return passed


@inlined
def _solve_between(
    matter: Matter, amounts: Floats, energy: float, guess: float, passed: int
) -> float:
    """Newton's method, kept between the neighbouring transitions by bisection."""
    low = matter.transitions[passed - 1].temperature if passed else COLDEST
    high = matter.transitions[passed].temperature if passed < matter.fixed else HOTTEST
    # After a step this small, a smooth U(T) is met to rounding. Saturation has kinks.
    tolerance = 1e-12 if len(matter.transitions) else 1e-8
    temperature = min(max(guess, low), high)
    for _ in range(_MOST_ITERATIONS):
        found, capacity = _energy_at(matter, amounts, temperature, passed)
        low, high = (temperature, high) if found < energy else (low, temperature)
        better = temperature + (energy - found) / capacity
        if abs(better - temperature) <= tolerance * temperature:
            # Vapours have been brought to this temperature, so it must stand.
            if len(matter.transitions) > matter.fixed:
                return temperature
            return min(max(better, low), high)
        if high - low <= 1e-13 * high:
            return temperature if low > COLDEST and high < HOTTEST else np.nan
        temperature = better if low < better < high else 0.5 * (low + high)
    return np.nan


@kernel
def _energy_at(
    matter: Matter, amounts: Floats, temperature: float, passed: int
) -> tuple[float, float]:
    """U and dU/dT, with each saturated vapour at p°·exp(−(g_gas − g_condensed)/RT)."""
    substances, saturations = matter.substances, matter.transitions[matter.fixed :]
    if len(saturations) == 0:
        update_energies(substances, matter.pieces, temperature)
        return energy_and_capacity(substances, amounts)
    update_potentials(substances, matter.pieces, temperature)
    latent_capacity = 0.0
    # Two vapours affect each other slightly, through the room that their liquids leave.
    passes = _PASSES_OVER_VAPOURS if len(saturations) > 1 else 1
    for _ in range(passes):
        latent_capacity = 0.0
        for saturation in saturations:
            index = _condensate(matter, amounts, saturation, passed)
            condensed, gas = substances[index], substances[saturation.to]
            concentration = exp(condensed.mu - gas.mu)
            room = gas_volume(substances, amounts, matter.volume)
            lacking = concentration * room - amounts[saturation.to, VALUE]
            swelling = concentration * condensed.molar_volume
            can_condense = swelling < 1.0 and temperature < _FAR_PAST_THE_FIT * condensed.high
            lacking = lacking / (1.0 - swelling) if can_condense else np.inf
            if lacking < amounts[index, VALUE]:
                latent = (gas.u - condensed.u) / temperature
                latent_capacity += concentration * room * latent * latent / GAS_CONSTANT
            _transfer(amounts, index, saturation.to, lacking)
    energy, capacity = energy_and_capacity(substances, amounts)
    return energy, capacity + latent_capacity


@inlined
def _condensate(matter: Matter, amounts: Floats, saturation: Any, passed: int) -> int:
    """Below the melting point, the vapour stands over the solid."""
    if saturation.melting >= passed and amounts[saturation.origin, VALUE] == 0:
        return int(matter.transitions[saturation.melting].origin)
    return int(saturation.origin)


@kernel
def _transfer(amounts: Floats, origin: int, to: int, moles: float) -> None:
    """Move moles either way, or all that there is with its remainder."""
    if moles < 0 and moles < amounts[origin, VALUE]:
        origin, to, moles = to, origin, -moles
    if moles >= amounts[origin, VALUE]:
        accumulate(amounts[to], amounts[origin, VALUE])
        accumulate(amounts[to], amounts[origin, REMAINDER])
        amounts[origin, VALUE] = amounts[origin, REMAINDER] = 0.0
    else:
        accumulate(amounts[to], moles)
        accumulate(amounts[origin], -moles)
