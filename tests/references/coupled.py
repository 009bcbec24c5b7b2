"""Random scenarios of coupled blocks, and the same equations on the same cells for SciPy."""

import numpy as np
from scipy.integrate import solve_ivp

END, SPACING = 4.0, 0.5
FIELDS = "surface", "water", "sugar", "acid", "yeast", "algae"
_SIDES = "west", "east", "south", "north"
_INSTANT = 1e-8
"""A constant sink empties a cell within this time."""


def scenario(seed):
    random = np.random.default_rng(seed)
    nz, nx = [(1, 1), (1, 7), (5, 1), (3, 4), (2, 3)][seed % 5]

    def rate(low=-3, high=3):
        return float(10 ** random.uniform(low, high))

    def maybe(value):
        return value if random.random() < 0.7 else 0.0

    def field(size=1.0):
        return (size * random.random((nz, nx)) * (random.random((nz, nx)) < 0.8)).tolist()

    def velocity():
        return {axis: maybe(rate(-2, 0.7)) * random.choice([-1.0, 1.0]).item() for axis in "xz"}

    def boundary():
        kinds = ["closed", "open", "outflow", {"value": rate(-1, 0.5)}]
        walls = {side: kinds[random.integers(4)] for side in _SIDES}
        for pair in _SIDES[:2], _SIDES[2:]:
            walls |= dict.fromkeys(pair, "periodic") if random.random() < 0.25 else {}
        return walls

    def obstacles():
        return (1.0 * (random.random((nz, nx)) < 0.15 * (seed % 2))).tolist()

    uptake = {"max_growth": rate(-1, 0.5), "half_saturation": rate(-3, 0)}
    events = {
        "dose": {"when": "rem(t, 1.7) > 0.9", "set": {"algae": "algae + 0.2"}},
        "skim": {"when": "algae > 1.2", "set": {"algae": "algae / 2", "water": "water + 0.1"}},
    }
    return {
        "grid": {"nx": nx, "nz": nz, "spacing": SPACING},
        "processes": ["surface", "transfer", "pool", "consumers", "network"],
        "surface": {
            "initial": field(),
            "diffusion": maybe(rate(-3, 2)),
            "decay": maybe(rate()),
            "wind": velocity() | {"around_obstacles": False},
            "boundary": boundary(),
            "obstacles": obstacles(),
            "sources": {"rain": {"mask": field(), "rate": rate(-2, 1)}},
        },
        "transfer": {"from": "surface", "to": "pool.water", "rate": rate(), "mask": field()},
        "pool": {
            "boundary": ["closed", "periodic"][random.integers(2)],
            "resources": {
                name: {"potential": potential, "initial": field(2), "diffusion": maybe(rate(-3, 2))}
                for name, potential in {"water": 0, "sugar": 4, "acid": 1}.items()
            },
            "sources": {"feed": {"resource": "sugar", "rate": rate(-2, 1), "mask": field()}},
            "sinks": {
                "drain": {"resource": "water", "rate": rate(-3, 2), "proportional": True},
                "tap": {"resource": "acid", "rate": maybe(rate(-2, 1))},
            },
            "conversions": {"sour": {"from": "sugar", "to": "acid", "rate": rate()}},
        },
        "consumers": {
            "rows": {
                "yeast": {
                    "initial": field(0.3),
                    "eats": {"sugar": uptake},
                    "excretes": "acid",
                    "mortality": rate(-3, 0),
                    "remains": "water",
                    "motility": maybe(rate(-3, 0)),
                }
            }
        },
        "network": {
            "boundary": boundary(),
            "parameters": {
                "mu": rate(-1, 0.5),
                "k": rate(),
                "yeast": {"from": "consumers_biomass.yeast"},
            },
            "species": {
                "water": {"stock": "pool.water"},
                "algae": {"initial": field(), "diffusion": maybe(rate(-3, 1)), "drift": velocity()},
            },
            "reactions": {
                "grow": {
                    "equation": "water -> algae",
                    "rate": "mu*algae*min(water/(0.1+water), 0.6)",
                },
                "eaten": {"equation": "algae -> 0.5 water", "rate": "k * algae * yeast"},
            },
            "events": events if seed % 3 else {},
        },
    }


def transport(field, diffusion, velocity, boundary, free=None):
    """The limited scheme, with the ghost cells that the manual describes."""
    change, free = np.zeros_like(field), np.ones(field.shape[-2:]) if free is None else free
    for cells, gains, passable, speed, sides in (
        (field, change, free, velocity["x"], _SIDES[:2]),
        (field.swapaxes(-1, -2), change.swapaxes(-1, -2), free.T, velocity["z"], _SIDES[2:]),
    ):
        walls, count = [boundary[side] for side in sides], cells.shape[-1]
        if not (speed or diffusion):
            continue
        index = np.arange(-2, count + 2) % count
        c, clear = cells[..., index], passable[:, index]
        conductance, sloped = np.ones((2, count + 1))
        for wall, ghosts, face in zip(walls, (slice(2), slice(-2, None)), (0, -1), strict=True):
            if wall != "periodic":
                is_held = isinstance(wall, dict)
                c[..., ghosts], clear[:, ghosts] = (
                    wall["value"] if is_held else 0.0,
                    wall != "closed",
                )
                conductance[face], sloped[face] = 2 if is_held else wall == "open", wall == "open"
        low, donor, high = (
            c[..., k:][..., : count + 1].copy() for k in (np.arange(3) + (speed <= 0))
        )
        # Upwind of a face, the line through a wall's value goes on to the next cell's centre.
        if speed > 0 and isinstance(walls[0], dict):
            low[..., 1] = 2 * low[..., 1] - donor[..., 1]
        if speed < 0 and isinstance(walls[1], dict):
            high[..., -2] = 2 * high[..., -2] - donor[..., -2]
        koren = (high - low) / 2 + np.sign(speed) * (high - 2 * donor + low) / 6
        slope = np.min(np.abs([2 * (donor - low), 2 * (high - donor), koren]), axis=0)
        slope *= np.sign(high - low) * (np.sign(donor - low) == np.sign(high - donor))
        slope *= sloped * (clear[:, :-3] if speed > 0 else clear[:, 3:])
        flux = speed * donor + abs(speed) * slope / 2
        flux += conductance * diffusion * (c[..., 1:-2] - c[..., 2:-1]) / SPACING
        gains -= np.diff(flux * clear[:, 1:-2] * clear[:, 2:-1]) / SPACING
    return change


def solution(given, times):
    """On (time, field, z, x)."""
    surface, pool, network = given["surface"], given["pool"], given["network"]
    row, resources = given["consumers"]["rows"]["yeast"], pool["resources"]
    uptake, algae_row, still = row["eats"]["sugar"], network["species"]["algae"], {"x": 0, "z": 0}
    pool_walls, free = dict.fromkeys(_SIDES, pool["boundary"]), 1 - np.array(surface["obstacles"])
    starts = [surface, *(resources[name] for name in FIELDS[1:4]), row, algae_row]
    state = np.array([each["initial"] for each in starts])
    shape = state.shape

    def of(row):
        return row["rate"] * np.array(row.get("mask", 1.0))

    def rates(_, flat):
        top, water, sugar, acid, yeast, algae = np.moveaxis(flat.reshape(-1, *shape), 1, 0)
        soaking, souring = of(given["transfer"]) * top, of(pool["conversions"]["sour"]) * sugar
        growth = uptake["max_growth"] * yeast * sugar / (uptake["half_saturation"] + abs(sugar))
        dying, numbers = row["mortality"] * yeast, network["parameters"]
        blooming = numbers["mu"] * algae * np.minimum(water / (0.1 + water), 0.6)
        eaten = numbers["k"] * algae * yeast
        local = [
            of(surface["sources"]["rain"]) * free - surface["decay"] * top - soaking,
            soaking + dying - of(pool["sinks"]["drain"]) * water - blooming + eaten / 2,
            of(pool["sources"]["feed"]) - souring - 2 * growth,
            souring + growth - np.minimum(of(pool["sinks"]["tap"]), acid / _INSTANT),
            growth - dying,
            blooming - eaten,
        ]
        moved = [
            transport(top, surface["diffusion"], surface["wind"], surface["boundary"], free),
            *(
                transport(field, resources[name]["diffusion"], still, pool_walls)
                for name, field in zip(FIELDS[1:4], (water, sugar, acid), strict=True)
            ),
            transport(yeast, row["motility"], still, pool_walls),
            transport(algae, algae_row["diffusion"], algae_row["drift"], network["boundary"]),
        ]
        return np.moveaxis(np.add(local, moved), 0, 1).reshape(flat.shape)

    def jacobian(_, flat):
        nudges = 1e-7 * np.abs(flat) + 1e-15
        return (rates(_, flat + np.diag(nudges)) - rates(_, flat)).T / nudges

    def skimmed(_, flat):
        return flat.reshape(shape)[-1].max() - 1.2

    skimmed.terminal, skimmed.direction = True, 1
    has_events, now, found = bool(network["events"]), 0.0, [state.copy()]
    doses = [0.9, 2.6] if has_events else []
    for stop in sorted([*times[1:], *doses]):
        while now < stop:
            settings = {"rtol": 1e-7, "atol": 1e-11, "events": skimmed if has_events else None}
            run = solve_ivp(rates, (now, stop), state.ravel(), "BDF", jac=jacobian, **settings)
            assert run.success, run.message
            now, state = run.t[-1], run.y[:, -1].reshape(shape).copy()
            state[-1] += 0.2 * (now == stop and stop in doses)
            is_over = (state[-1] > 1.2 - 1e-9) & has_events
            state[-1, is_over] /= 2
            state[1, is_over] += 0.1
        if stop in times:
            found.append(state.copy())
    return np.array(found)


def fields_of(result):
    """Likewise."""
    pool = result.pool_concentration.sel(resource=list(FIELDS[1:4])).values
    algae = result.network_concentration.sel(species=["algae"]).values
    top = result.surface_concentration.values[:, None]
    return np.concatenate([top, pool, result.consumers_biomass.values, algae], axis=1)


def on_ticks(given, ticks):
    """The scenario with a snapshot at each whole time."""
    clock = {"unit": "d", "tick": END / ticks, "end": END}
    return given | {"clock": clock, "output": {"every": round(ticks / END)}}
