"""The stands on the grid, kept in order of cell and then of label without sorting them anew."""

import bisect
import functools
import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from wardian.solvers.compiler.arrays import Array, Floats, Ints
from wardian.solvers.compiler.kernels import inlined, kernel, pack
from wardian.solvers.contract.state import State
from wardian.solvers.flora.config import WIDEST
from wardian.solvers.flora.discs import Rows, Walks, walks_on
from wardian.solvers.flora.lsystem import MOST_GENERATIONS
from wardian.solvers.flora.species import ROW, SpeciesTable
from wardian.solvers.values.errors import NO_VALUE, bad_input
from wardian.solvers.values.grid import Grid

LIMITS = ("none", "light", "water", "nutrient")
NONE, LIGHT, WATER, NUTRIENT = range(4)
LEDGER_LINE = ("caught", "grown", "limit")

# A stand carries its own copy of its row. `label` is its place among the names. `mass` is 0 until
# it is born with `birth_mass`. `passed` is the share of light that its crown last let through.
STAND = np.dtype(
    [(name, np.int32) for name in ("x", "z", "species", "label", "alive", "limit")]
    + [(name, np.int64) for name in ("born", "seeded_year")]
    + [(name, np.float64) for name in ("birth_mass", "mass", "lit", "passed", "water_in_reach")]
    + [(name, np.float64) for name in ("caught", "grown")]
    + ROW.descr
)
BYTES_PER_STAND = 4 * STAND.itemsize
_BYTES = np.dtype((np.void, STAND.itemsize))  # NumPy copies a record field by field.
PORTION = np.dtype([("water", np.float64), ("nutrient", np.float64)])
_CANOPY = np.dtype([(name, np.float64) for name in ("tallest", "shortest", "shade")])
BYTES_PER_CELL = _CANOPY.itemsize + 3 * PORTION.itemsize
_TERMS = np.dtype(
    [(name, np.float64) for name in ("caught", "upkeep", "water", "nutrient", "littered")]
    + [("is_born", np.int64)]
)

UNNAMED = -1
"""The label of a stand that grew from another's seed."""
_GONE = -2


class Plot(NamedTuple):
    """The stands as kernels take them."""

    stands: Array
    first_in_cell: Array
    """For each flat cell, where its stands begin; one more entry gives the end."""
    nx: int
    nz: int
    widest: int
    """No root or crown reaches more rows than this from its stand."""
    walks: Walks
    heights: Floats
    """Scratch for light: the heights in each cell, tallest first."""
    shade: Floats
    """Scratch for light: the share of it that reaches each of those heights."""
    canopy: Array
    """Scratch for light by flat cell: the tallest, its shade, and the shortest living below it."""
    shares: Array
    """Scratch for roots, in the memory of the heights: each stand's shares of the soil."""
    terms: Array
    """Scratch for the ledger: what each stand adds to it."""


@inlined
def stands_near(plot: Plot, rows: Rows, margin: int) -> tuple[int, int]:
    """The range of the stands that are in some rows, or within a margin of them."""
    south, north = max(rows[0] - margin, 0), min(rows[1] + margin, plot.nz)
    return plot.first_in_cell[south * plot.nx], plot.first_in_cell[north * plot.nx]


def sown(rows: Array, species: Ints, x: Ints, z: Ints) -> Array:
    """Stands of their rows' seed mass that are not yet born."""
    stands = np.zeros(len(species), STAND)
    for trait in ROW.names or ():
        stands[trait] = rows[trait][species]
    stands["species"], stands["x"], stands["z"] = species, x, z
    stands["birth_mass"], stands["passed"], stands["seeded_year"] = stands["seed"], 1.0, -1
    return stands


class Stands:
    """`records` are ordered by cell, so that neighbours are near in memory, and then by name.

    Stands that come and go are only noted. One pass puts them all in order when that is needed.
    """

    def __init__(self, grid: Grid, names: Sequence[str], records: Array) -> None:
        self._grid = grid
        self._first_in_cell = np.zeros(grid.cells + 1, np.int32)
        self._walks, self._canopy = walks_on(grid.nx), np.zeros(grid.cells, _CANOPY)
        self._nursery = np.zeros(0, STAND)
        self._in_nursery: int
        self._widest: float
        self._name(names, records)

    @property
    def records(self) -> Array:
        self._catch_up()
        return self._records

    @property
    def names(self) -> list[str]:
        self._catch_up()
        return self._names

    @property
    def places(self) -> Ints:
        """Where each named stand is among the records."""
        self._catch_up()
        return self._places

    @property
    def plot(self) -> Plot:
        self._catch_up()
        return self._plot

    def __contains__(self, name: object) -> bool:
        return name in self._arrivals or self._label(name) is not None

    def find(self, name: str) -> Any:
        """A stand's live record, or None. It holds until stands next come or go."""
        if name in self._arrivals:
            return self._nursery[self._arrivals[name]]
        label = self._label(name)
        return None if label is None else self._records[self._places[label]]

    def add(self, names: Sequence[str], records: Array) -> None:
        start, end = self._in_nursery, self._in_nursery + len(names)
        self._nursery, self._in_nursery = _with_room(self._nursery, start, end), end
        self._nursery.view(_BYTES)[start:end] = records.view(_BYTES)
        self._arrivals.update(zip(names, range(start, end), strict=True))

    def drop(self, name: str) -> None:
        if (label := self._label(name)) is None:
            del self._arrivals[name]
        else:
            self._departures.add(label)

    def allow_for_radius(self, radius: float) -> None:
        """Call it when a stand's root or reach has changed."""
        self._widest = max(self._widest, radius)
        vars(self).pop("_plot", None)

    def named(self, field: str | None = None) -> Array:
        """A copy of the records, or of one field, in order of name."""
        return np.asarray((self.records if field is None else self.records[field])[self.places])

    def arrays(self) -> dict[str, Array]:
        fields = {f"stand_{name}": self.records[name] for name in STAND.names or ()}
        return {"stand_names": self._encoded_names, **fields}

    def make_room_for(self, state: State, table: SpeciesTable) -> None:
        """Take the stands of a saved state. Kernels check no index, so refuse a damaged one."""
        records = np.zeros(len(state["stand_mass"]), STAND)
        for name in STAND.names or ():
            column = state[f"stand_{name}"]
            if len(column) != len(records):
                raise _damaged(name, f"needs {len(records)} entries, as 'stand_mass' has")
            records[name] = column
        bounds = {
            "x": self._grid.nx - 1,
            "z": self._grid.rows - 1,
            "root": WIDEST,
            "reach": WIDEST,
            "species": len(table.names) - 1,
            "grammar": len(table.lsystem_names) - 1,
            "max_generation": MOST_GENERATIONS,
        }
        for name, bound in bounds.items():
            if not np.all((records[name] >= 0) & (records[name] <= bound)):
                raise _damaged(name, f"must be from 0 to {bound}")
        if np.any(np.diff(self._cells(records)) < 0):
            raise _damaged("x", "must list the stands in order of their cells")
        encoded_names = np.array(state["stand_names"], np.uint8)
        names = encoded_names.tobytes().decode(errors="replace").split("\0")[:-1]
        labels = np.sort(records["label"][records["label"] != UNNAMED])
        if not np.array_equal(labels, np.arange(len(names))):
            raise _damaged("label", f"must give each of the {len(names)} names to one stand")
        self._names, self._encoded_names = names, encoded_names
        self._index(records, len(records))

    def renew(self, kept: Array, seedlings: Array) -> None:
        """Keep the records that a mask chooses, and add stands that have no names."""
        parts = self.records.view(_BYTES)[kept], seedlings.view(_BYTES)
        self._arrange(np.concatenate(parts).view(STAND))

    def _arrange(self, records: Array) -> None:
        self._index(self._in_order(records), len(records))

    @functools.cached_property
    def _encoded_names(self) -> Array:
        return np.array(bytearray("\0".join([*self._names, ""]), "utf-8"), np.uint8)

    @functools.cached_property
    def _plot(self) -> Plot:
        scratch = np.zeros((2, len(self._records)))
        heights, shade = scratch
        parts = Plot(
            stands=self._records,
            first_in_cell=self._first_in_cell,
            nx=self._grid.nx,
            nz=self._grid.rows,
            widest=int(self._widest) + 1,
            walks=self._walks,
            heights=heights,
            shade=shade,
            canopy=self._canopy,
            shares=scratch.reshape(-1).view(PORTION),
            terms=np.empty(len(self._records), _TERMS),
        )
        return pack(parts)

    def _label(self, name: Any) -> int | None:
        """Of a stand that is among the ordered records, and has not been dropped."""
        label = bisect.bisect_left(self._names, name)
        is_there = self._names[label : label + 1] == [name] and label not in self._departures
        return label if is_there else None

    def _catch_up(self) -> None:
        if not (self._in_nursery or self._departures):
            return
        stays = np.ones(len(self._names), bool)
        stays[list(self._departures)] = False
        old = self._names
        if self._departures:
            old = list(itertools.compress(old, stays.tobytes()))
        new = sorted(self._arrivals)
        self._names, labels = _interleaved(old, new)
        vars(self).pop("_encoded_names", None)
        is_old = np.ones(len(self._names), bool)
        is_old[labels] = False
        new_labels = np.full(len(stays), _GONE, np.int64)
        new_labels[stays] = np.flatnonzero(is_old)
        arrivals = self._nursery.take(np.array([self._arrivals[name] for name in new], np.int64))
        arrivals["label"] = labels
        used = len(self._records)
        room = _with_room(self._room, used, used + len(new))
        self._index(room, _merge(room, used, new_labels, self._in_order(arrivals)))

    def _index(self, room: Array, used: int) -> None:
        self._room, self._records = room, room[:used]
        self._arrivals: dict[str, int] = {}
        """By name, the place in the nursery."""
        self._departures: set[int] = set()
        self._in_nursery = 0
        self._places = np.zeros(len(self._names), np.int64)
        self._widest = _survey(self._records, self._grid.nx, self._places, self._first_in_cell)
        vars(self).pop("_plot", None)

    def _in_order(self, records: Array) -> Array:
        return records.take(np.lexsort((records["label"], self._cells(records))))

    def _cells(self, records: Array) -> Ints:
        return np.asarray(records["z"].astype(np.int64) * self._grid.nx + records["x"])

    def _name(self, names: Sequence[str], records: Array) -> None:
        order = sorted(range(len(names)), key=names.__getitem__)
        self._names = [names[index] for index in order]
        records["label"][order] = np.arange(len(names))
        self._arrange(records)


def _interleaved(old: list[str], new: list[str]) -> tuple[list[str], list[int]]:
    """Two sorted lists as one, and where the new names are in it."""
    names: list[str] = []
    places, start = [], 0
    for name in new:
        end = bisect.bisect_left(old, name, start)
        names += old[start:end]
        places.append(len(names))
        names.append(name)
        start = end
    names += old[start:]
    return names, places


def _damaged(field: str, remedy: str) -> Exception:
    return bad_input(f"state 'stand_{field}'", NO_VALUE, remedy)


def _with_room(records: Array, used: int, needed: int) -> Array:
    """`records`, or a longer array that starts alike. The spare room makes growing rare."""
    if needed <= len(records):
        return records
    longer = np.zeros(needed + needed // 4 + 16, records.dtype)
    longer[:used] = records[:used]
    return longer


@kernel
def _merge(records: Array, used: int, new_labels: Ints, arrivals: Array) -> int:
    """Relabel the first `used`, drop those that are `GONE`, and merge ordered arrivals in.

    There must be room for them. Returns how many records are then in use.
    """
    kept = 0
    for index in range(used):
        stand = records[index]
        if stand.label != UNNAMED:
            stand.label = new_labels[stand.label]
        if stand.label != _GONE:
            if kept < index:
                records[kept] = stand
            kept += 1
    unmoved = kept
    for index in range(len(arrivals) - 1, -1, -1):
        while unmoved > 0 and _precedes(arrivals[index], records[unmoved - 1]):
            records[unmoved + index] = records[unmoved - 1]
            unmoved -= 1
        records[unmoved + index] = arrivals[index]
    return kept + len(arrivals)


@kernel
def _survey(records: Array, nx: int, places: Ints, first_in_cell: Array) -> float:
    """Fill in where each label is and where each flat cell begins. Returns the widest disc."""
    widest, cell = 0.0, 0
    for index in range(len(records)):
        stand = records[index]
        if stand.label != UNNAMED:
            places[stand.label] = index
        widest = max(widest, stand.root, stand.reach)
        while cell <= stand.z * nx + stand.x:
            first_in_cell[cell] = index
            cell += 1
    for empty in range(cell, len(first_in_cell)):
        first_in_cell[empty] = len(records)
    return widest


@inlined
def _precedes(one: Any, other: Any) -> bool:
    if one.z != other.z:
        return bool(one.z < other.z)
    return bool(one.x < other.x if one.x != other.x else one.label < other.label)
