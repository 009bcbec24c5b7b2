"""Seeded lone surfaces, and SciPy's solution of the same cells' equations."""

import numpy as np
from references.transport import _fluxes
from scipy.integrate import solve_ivp
from scipy.ndimage import binary_dilation

from wardian.solvers.transport.boundaries import Walls
from wardian.solvers.transport.faces import harmonic_faces, mean_faces

SIDES = "west", "east", "south", "north"
WALLS = {
    "outflow": 4 * ("outflow",),
    "open": 4 * ("open",),
    "closed": 4 * ("closed",),
    "periodic": 4 * ("periodic",),
    "dirichlet": ("dirichlet", "outflow", "closed", "open"),
}


def lone_surface(seed, shape=(28, 36), peclet=(0.2, 5)):
    """A config, without its tick, for a span of 1; and the cells near a point source or a jump.

    The Péclet number is for the strongest wind and the largest D.
    """
    rng, (z, x) = np.random.default_rng(seed), np.indices(shape)
    is_sharp = np.zeros(shape, bool)

    def between(low, high):
        return float(np.exp(rng.uniform(np.log(low), np.log(high))))

    def hill():
        row, column = rng.uniform(0.25, 0.75, 2) * shape
        return np.exp(-((z - row) ** 2 + (x - column) ** 2) / (2 * between(2.5, 6) ** 2))

    def uneven(value):
        phase = rng.uniform(0, 6)
        wave = np.sin(2 * np.pi * x / shape[1] + phase) * np.cos(2 * np.pi * z / shape[0])
        return value * (1 + 0.6 * wave) / 1.6 if rng.random() < 0.3 else value

    kind, speed, angle = rng.choice(list(WALLS)), between(2, 20), rng.uniform(-1.5, 1.5)
    config = {"diffusion": uneven(speed / between(*peclet)), "sources": {}}
    config["boundary"] = {
        side: {"value": 1} if wall == "dirichlet" else wall
        for side, wall in zip(SIDES, WALLS[kind], strict=True)
    }
    if rng.random() < 0.8:
        config["wind"] = {"x": uneven(speed * np.cos(angle)), "z": uneven(speed * np.sin(angle))}
    config["decay"] = uneven(between(0.1, 300)) if rng.random() < 0.7 else 0.0
    feed = rng.choice(["hill", "point", "area", "block", *["wall"] * 4 * (kind == "dirichlet")])
    strength = 3 + np.max(config["decay"])
    if feed == "hill":
        config["initial"] = hill()
    elif feed == "area":
        config["sources"]["rain"] = {"mask": hill(), "rate": strength}
    elif feed == "point":
        row, column = shape[0] // 2, shape[1] // 4
        config["sources"]["stack"] = {"at": [column + 0.5, row + 0.5], "rate": 10 * strength}
        is_sharp[row, column] = True
    elif feed == "block":
        config["initial"] = 1.0 * (abs(x - 12) < 5) * (abs(z - shape[0] // 2) < 6)
        is_sharp |= binary_dilation(config["initial"]) & binary_dilation(1 - config["initial"])
    if rng.random() < 0.25 and min(shape) > 1:
        config["obstacles"] = 1.0 * (abs(x - 22) < 2) * (abs(z - shape[0] // 2) < 3)
        is_sharp |= config["obstacles"] > 0
        config["wind"] = config.get("wind", {"x": 0, "z": 0}) | {"around_obstacles": False}
    is_sharp[[0, -1], 0] |= kind == "dirichlet"
    return config, binary_dilation(is_sharp, np.ones((5, 5)))


def by_lines(config, shape, times, rtol=1e-6):
    """The method of lines on cells of side 1, at these times."""
    sides = [config["boundary"][side] for side in SIDES]
    walls = Walls(*(wall if isinstance(wall, str) else "dirichlet" for wall in sides))
    held = [0 if isinstance(wall, str) else wall["value"] for wall in sides]
    free = np.broadcast_to(np.equal(config.get("obstacles", 0), 0), shape)
    wind = config.get("wind", {"x": 0, "z": 0})
    u, w = mean_faces(wind["x"], wind["z"], walls)
    along_x, along_z = harmonic_faces(config["diffusion"], walls)
    emitted = np.zeros(shape)
    for row in config["sources"].values():
        if "at" in row:
            emitted[int(row["at"][1]), int(row["at"][0])] += row["rate"]
        else:
            emitted += row["rate"] * row["mask"] * free
    # The fluxes of a vanishing substep, divided by its length.
    instant = 1e-12
    u, along_x, w, along_z = (instant * v for v in (u, along_x, *map(np.transpose, (w, along_z))))

    def change(_, cells):
        cells = cells.reshape(shape)
        x = _fluxes(cells, free, walls[:2], held[:2], u, along_x, True)
        z = _fluxes(cells.T, free.T, walls[2:], held[2:], w, along_z, True)
        moved = -(np.diff(x) + np.diff(z).T) / instant
        return (moved - config["decay"] * cells + emitted).ravel()

    start = np.broadcast_to(config.get("initial", 0.0), shape).ravel()
    solved = solve_ivp(change, (0, times[-1]), start, "RK23", times, rtol=rtol, atol=rtol / 100)
    return solved.y.T.reshape(-1, *shape)
