"""Brings a scenario that was stored in format 1 or 2 up to date, with the meaning that it had.

Results and sweeps hold it with the defaults of their day filled in, and studies as it was written.
Spell the old defaults out here, since released files never change.
"""

import contextlib
import copy
import re
from collections.abc import Iterator
from typing import Any

from wardian.solvers.values.clock import Clock

_SIDES = "west", "east", "south", "north"
_WHOLE_REFERENCE = re.compile(r"\$\{\s*([^${}]+?)\s*\}")
_LONGEST_CHAIN = 64


def upgraded(stored: dict[str, Any]) -> dict[str, Any]:
    tree = copy.deepcopy(stored) | {"stepping": "fixed", "from_format": 2}
    if isinstance(clock := _followed(tree, tree.get("clock")), dict):
        clock.setdefault("unit", "s")
        # An offset in the start had no bearing on other dates.
        with contextlib.suppress(ValueError):
            if (own := Clock(start=_followed(tree, clock.get("start")))).start_offset:
                clock["start"] = own.start
    listed = _followed(tree, tree.get("processes"))
    for name in map(str, listed if isinstance(listed, list) else ()):
        if rewrite := _BY_SOLVER.get(name.partition("_")[0]):
            if tree.get(name) is None:
                tree[name] = {}
            if isinstance(block := _followed(tree, tree[name]), dict):
                rewrite(tree, block)
    return tree


def _surface(tree: dict[str, Any], block: dict[str, Any]) -> None:
    _transport(tree, block)
    if any(_followed(tree, block.get(key)) is None for key in ("diffusion", "decay")):
        block.setdefault("humidity", 50.0)
    elif block.get("humidity") == 50:
        block["humidity"] = None
    if isinstance(wind := _followed(tree, block.setdefault("wind", {})), dict):
        wind.setdefault("around_obstacles", False)
        if isinstance(downhill := _followed(tree, wind.get("downhill")), dict):
            downhill.setdefault("pits", "keep")
    for deposit in _rows(tree, block, "deposits"):
        deposit.setdefault("capacity", 5.0)


def _transport(tree: dict[str, Any], block: dict[str, Any]) -> None:
    block.setdefault("scheme", "upwind")
    walls = _followed(tree, block.setdefault("boundary", "closed"))
    if isinstance(walls, dict) and "value" not in walls:
        for side in _SIDES:
            walls.setdefault(side, "closed")


def _network(tree: dict[str, Any], block: dict[str, Any]) -> None:
    _transport(tree, block)
    block.setdefault("rtol", 1e-6)
    block.setdefault("atol", 1e-12)


def _pool(tree: dict[str, Any], block: dict[str, Any]) -> None:
    block.setdefault("boundary", "periodic")
    block.setdefault("medium", None)
    for resource in _rows(tree, block, "resources"):
        resource.setdefault("diffusion", 0.1)


def _vessel(tree: dict[str, Any], block: dict[str, Any]) -> None:
    mixture, flow, hold, volume = (
        _followed(tree, block.get(key)) for key in ("mixture", "flow", "hold", "volume")
    )
    block.setdefault("rtol", 1e-6)
    block.setdefault("atol", 1e-12)
    if not _followed(tree, block.get("isothermal")):
        block.setdefault("ignition", {"steepest": "temperature"})
    is_rigid = hold != "pressure" and not isinstance(volume, dict)
    if mixture is None and flow is None and is_rigid:
        block.setdefault("integrator", "auto")


_BY_SOLVER = {"surface": _surface, "network": _network, "pool": _pool, "vessel": _vessel}


def _rows(tree: dict[str, Any], block: dict[str, Any], key: str) -> Iterator[dict[str, Any]]:
    rows = _followed(tree, block.get(key))
    for row in rows.values() if isinstance(rows, dict) else ():
        if isinstance(row := _followed(tree, row), dict):
            yield row


def _followed(tree: dict[str, Any], value: Any) -> Any:
    """What a reference leads to, itself and no copy, so that a study still varies it there."""
    for _ in range(_LONGEST_CHAIN):
        if not (isinstance(value, str) and (match := _WHOLE_REFERENCE.fullmatch(value))):
            break
        target: Any = tree
        for step in match[1].split("."):
            if not (isinstance(target, dict) and step in target):
                return value
            target = target[step]
        value = target
    return value
