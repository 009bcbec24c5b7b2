"""A harsh vessel's equations as the manual states them, for SciPy to integrate."""

import numpy as np
from scipy.integrate import solve_ivp

R, VOLUME, STANDARD = 8.31446261815324, 1e-3, 1e5


def final_moles(config, seconds, most_evaluations=np.inf):
    """By name, or None if SciPy gives up. Kinks are rounded off within 1e-12 of all moles."""
    names, rows = list(config["substances"]), config["substances"].values()
    enthalpy, entropy = np.array([row["nasa7"][0]["coefficients"][5:] for row in rows]).T
    room_taken = np.array([row.get("molar_volume", 0.0) for row in rows])
    gas = room_taken == 0
    start = np.array([config["charge"].get(name, 0.0) for name in names])
    capacity, formation = R * (3.5 - gas), R * enthalpy - STANDARD * room_taken
    energy = start @ (capacity * config["temperature"] + formation)
    evaluations = [0]
    reactions = [(row, *_sides(row["equation"], names)) for row in config["reactions"].values()]

    def law(moles, room, side, orders):
        trace = 1e-12 * moles.sum()
        shown = np.where(moles < trace, moles / trace * trace**orders, np.abs(moles) ** orders)
        shown = np.where(orders < 1, shown, np.sign(moles) * np.abs(moles) ** orders)
        return np.prod((shown / room**orders)[gas & (side > 0)])

    def change(_, moles):
        evaluations[0] += 1
        if evaluations[0] > most_evaluations:
            raise TimeoutError
        t = (energy - moles @ formation) / (moles @ capacity)
        t = config["temperature"] if config["isothermal"] else t
        potential = 3.5 + enthalpy / t - 3.5 * np.log(t) - entropy + gas * np.log(R * t / STANDARD)
        room, total = VOLUME - moles @ room_taken, np.zeros(len(names))
        for row, left, right in reactions:
            orders = np.array(
                [row.get("orders", {}).get(*pair) for pair in zip(names, left, strict=True)]
            )
            net = law(moles, room, left, orders)
            if reversible := "<=>" in row["equation"]:
                net -= law(moles, room, right, right) * np.exp((right - left) @ potential)
            consumed, made = (right, left) if reversible and net < 0 else (left, right)
            solids = [moles[~gas & (side > 0)] for side in (consumed, made)]
            size = next((row["surface"] * held.min() for held in solids if len(held)), room)
            total += (
                (right - left) * net * size * row["rate"]["A"] * np.exp(-row["rate"]["Ea"] / R / t)
            )
        return total

    try:
        found = solve_ivp(change, (0, seconds), start, "LSODA", rtol=1e-9, atol=1e-17 * start.sum())
    except TimeoutError:
        return None
    return (
        dict(zip(names, found.y[:, -1], strict=True))
        if found.success and np.isfinite(found.y).all()
        else None
    )


def _sides(equation, names):
    for side in equation.replace("<=>", "=>").split("=>"):
        terms = (["1", *term.split()][-2:] for term in side.split("+"))
        counts = {name: float(count) for count, name in terms}
        yield np.array([counts.get(name, 0.0) for name in names])
