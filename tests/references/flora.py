"""A tick of flora in plain Python, with a request per stand and cell. It shares no code."""

import functools
from collections import defaultdict


@functools.cache
def disc(radius):
    reach = range(-int(radius), int(radius) + 1)
    return [(dx, dz) for dz in reach for dx in reach if dx * dx + dz * dz <= radius * radius]


def covered(stand, trait):
    return [(stand["x"] + dx, stand["z"] + dz) for dx, dz in disc(stand[trait])]


def grow(stands, soil, daylight):
    """Change the stands (dicts of traits, x, z, mass) and `soil[resource][x, z]`, before refill."""
    crowns = defaultdict(list)
    for stand in stands:
        passed = max(0, 1 - stand["mass"] * stand["leafy"] / len(disc(stand["reach"])))
        for cell in covered(stand, "reach"):
            crowns[cell].append((stand["mass"] * stand["tall"], passed))
    for stand in stands:
        stand["lit"] = daylight
        for height, passed in crowns[stand["x"], stand["z"]]:
            if height > stand["mass"] * stand["tall"]:
                stand["lit"] *= passed

    needs = {"water": "thirst", "nutrient": "hunger"}
    grants = {name: _grants(stands, soil[name], need) for name, need in needs.items()}
    for index, stand in enumerate(stands):
        got = {name: sum(grants[name][index].values()) for name in needs}
        allowed = [got[name] / stand[need] for name, need in needs.items() if stand[need]]
        wanted = stand["lit"] * stand["catch"]
        caught = min([wanted, *(amount for amount in allowed if amount < wanted * (1 - 1e-12))])
        for name, need in needs.items():
            for cell, grant in grants[name][index].items():
                soil[name][cell] -= grant * caught * stand[need] / got[name] if grant else 0
        stand["mass"] += caught - stand["upkeep"] * stand["mass"]


def refill(cells, amount, capacity):
    for cell, held in cells.items():
        cells[cell] = min(capacity, held + amount)


def _grants(stands, cells, need):
    requests, asked = [], defaultdict(float)
    for stand in stands:
        held = {cell: cells[cell] for cell in covered(stand, "root") if cells.get(cell, 0) > 0}
        available = sum(held.values())
        wanted = min(stand["lit"] * stand["catch"] * stand[need], available)
        requests.append({cell: wanted * amount / available for cell, amount in held.items()})
        for cell, amount in requests[-1].items():
            asked[cell] += amount
    return [
        {c: a if asked[c] <= cells[c] else cells[c] * a / asked[c] for c, a in request.items()}
        for request in requests
    ]
