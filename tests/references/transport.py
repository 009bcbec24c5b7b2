"""Transport by faces in plain NumPy, for a wind that needs no tracing."""

import numpy as np

CONDUCTANCE = {"closed": 0, "outflow": 0, "open": 1, "periodic": 1, "dirichlet": 2}


def _padded(cells, walls, values):
    if walls[0] == "periodic":
        return np.pad(cells, ((0, 0), (2, 2)), "wrap")
    return np.pad(cells, ((0, 0), (2, 2)), constant_values=values)


def _fluxes(field, free, walls, held, drift, spread, is_limited):
    """Through the faces of the last axis."""
    beyond = [value * (wall == "dirichlet") for wall, value in zip(walls, held, strict=True)]
    cells, free = (
        _padded(field, walls, beyond),
        _padded(free, walls, [w != "closed" for w in walls]),
    )
    left, right = cells[:, 1:-2], cells[:, 2:-1]
    conductance, sloped = np.ones((2, left.shape[1]))
    conductance[[0, -1]] = [CONDUCTANCE[wall] for wall in walls]
    sloped[[0, -1]] = [is_limited and wall in ("open", "periodic") for wall in walls]
    steps = np.diff(cells) * (free[:, 1:] & free[:, :-1])
    a, b = steps[:, :-1], steps[:, 1:]
    slopes = np.minimum(2 * np.minimum(abs(a), abs(b)), abs(a + b) / 2) * np.sign(a) * (a * b > 0)
    reach = (1 - abs(drift)) / 2 * sloped * is_limited
    carried = np.where(drift > 0, left + reach * slopes[:, :-1], right - reach * slopes[:, 1:])
    flux = drift * carried + spread * conductance * (left - right)
    return flux * (free[:, 1:-2] & free[:, 2:-1])


def substep(field, free, walls, held, drifts, spreads, survival, scheme):
    def gain(cells, drifts, spreads):
        is_limited = scheme == "limited"
        x = _fluxes(cells, free, walls[:2], held[:2], drifts[0], spreads[0], is_limited)
        along_z = np.transpose(drifts[1]), np.transpose(spreads[1])
        z = _fluxes(cells.T, free.T, walls[2:], held[2:], *along_z, is_limited)
        return -np.diff(x) - np.diff(z).T

    if scheme == "upwind":
        return survival * (field + gain(field, drifts, spreads))
    field = field + gain(field, (drifts[0], 0), (0, 0))
    field = field + gain(field, (0, drifts[1]), (0, 0))
    once = field + gain(field, (0, 0), spreads)
    return survival * (field + once + gain(once, (0, 0), spreads)) / 2
