"""Random vessels whose rates have kinks: solids, orders of 0 and fractions, up to very fast."""

import random

from vessels import isomer, reaction

_GASES = {"A": 1, "B": 1, "C": 1, "D": 2, "E": 2}
_SOLIDS = {"S": 1, "T": 2}
_SIZES = _GASES | _SOLIDS


def harsh_vessel(seed):
    """The heats are small enough for every temperature to stay within the fits."""
    draw = random.Random(seed)
    sizes = _SIZES if draw.random() < 0.6 else _GASES
    substances = {}
    for name, size in sizes.items():
        solid = {"phase": "solid", "molar_volume": 1e-5} if name in _SOLIDS else {}
        heat, entropy = draw.uniform(-400, 400), draw.uniform(-8, 8)
        substances[name] = isomer(heat, entropy, f"N{2 * size}", **solid)
    charged = draw.sample(list(sizes), draw.randint(2, 4))
    return {
        "substances": substances,
        "reactions": {f"r{n}": _reaction(draw, sizes) for n in range(draw.randint(1, 6))},
        "charge": {name: 10 ** draw.uniform(-6, 0) for name in charged},
        "temperature": draw.uniform(1200, 1800),
        "isothermal": draw.random() < 0.3,
        "tick_seconds": 10 ** draw.uniform(-3, 1),
        "integrator": draw.choice(["auto", "implicit"]),
        "metastable": True,
    }


def _reaction(draw, sizes):
    while True:
        names = draw.sample(list(sizes), draw.randint(2, 4))
        cut = draw.randint(1, len(names) - 1)
        left, right = names[:cut], names[cut:]
        share = sum(map(sizes.get, left)) / sum(map(sizes.get, right))
        if share in (0.5, 1, 2):
            break
    arrow, more = draw.choice(["=>", "<=>"]), {}
    if arrow == "=>":
        more["orders"] = {n: draw.choice([0, 0, 0.25, 0.5, 1, 1.5]) for n in left if n in _GASES}
    if _SOLIDS.keys() & names:
        more["surface"] = 10 ** draw.uniform(-2, 2)
    equation = f"{' + '.join(left)} {arrow} {' + '.join(f'{share:g} {n}' for n in right)}"
    return reaction(equation, 10 ** draw.uniform(-2, 10), 0, draw.uniform(0, 5e4), **more)
