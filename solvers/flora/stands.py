"""The stands on the grid."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from wardian.solvers.compiler.arrays import Array, Floats, Ints
from wardian.solvers.compiler.kernels import pack
from wardian.solvers.contract.state import State
from wardian.solvers.flora.config import WIDEST
from wardian.solvers.flora.grammar import MOST_GENERATIONS
from wardian.solvers.flora.species import ROW, SpeciesTable
from wardian.solvers.values.errors import NO_VALUE, bad_input
from wardian.solvers.values.grid import Grid

LIMITS = ("none", "light", "water", "nutrient")
NONE, LIGHT, WATER, NUTRIENT = range(4)
UNNAMED = -1
"""The label of a stand that grew from another's seed."""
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
_SHARES = np.dtype([("water", np.float64), ("nutrient", np.float64)])


class Plot(NamedTuple):
    """The stands as kernels take them."""

    stands: Array
    first_in_cell: Array
    """For each flat cell, where its stands begin; one more entry gives the end."""
    nx: int
    nz: int
    widest_root: float
    heights: Floats
    """Scratch for light: the heights in each cell, tallest first."""
    shade: Floats
    """Scratch for light: the share of it that reaches each of those heights."""
    shares: Array
    """Scratch for roots, in the same memory: the shares of the soil that each stand asks for."""


def sown(rows: Array, species: Ints, x: Ints, z: Ints) -> Array:
    """Stands of their rows' seed mass that are not yet born."""
    stands = np.zeros(len(species), STAND)
    for trait in ROW.names or ():
        stands[trait] = rows[trait][species]
    stands["species"], stands["x"], stands["z"] = species, x, z
    stands["birth_mass"], stands["passed"], stands["seeded_year"] = stands["seed"], 1.0, -1
    return stands


class Stands:
    """`records` are ordered by cell, so that neighbours are near in memory, and then by name."""

    def __init__(self, grid: Grid, names: Sequence[str], records: Array) -> None:
        self._grid = grid
        self._name(names, records)

    def add(self, name: str, record: Array) -> None:
        seedlings = self.records[self.records["label"] == UNNAMED]
        self._name([*self.names, name], np.concatenate([self.named(), record, seedlings]))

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
            "z": self._grid.nz - 1,
            "root": WIDEST,
            "reach": WIDEST,
            "species": len(table.names) - 1,
            "grammar": len(table.grammar_names) - 1,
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
        self._encoded_names, self.names = encoded_names, names
        self._index(records)

    def arrange(self, records: Array) -> None:
        self._index(records[np.lexsort((records["label"], self._cells(records)))])

    @functools.cached_property
    def plot(self) -> Plot:
        grid, records = self._grid, self.records
        first_in_cell = np.zeros(grid.cells + 1, np.int32)
        np.cumsum(np.bincount(self._cells(records), minlength=grid.cells), out=first_in_cell[1:])
        scratch = np.zeros((2, len(records)))
        heights, shade = scratch
        parts = Plot(
            stands=records,
            first_in_cell=first_in_cell,
            nx=grid.nx,
            nz=grid.nz,
            widest_root=float(records["root"].max(initial=0)),
            heights=heights,
            shade=shade,
            shares=scratch.reshape(-1).view(_SHARES),
        )
        return pack(parts)

    def _index(self, records: Array) -> None:
        self.records, seedlings = records, len(records) - len(self.names)
        self.places = np.argsort(records["label"], kind="stable")[seedlings:]
        """Where each named stand is among the records."""
        vars(self).pop("plot", None)

    def _cells(self, records: Array) -> Ints:
        return np.asarray(records["z"].astype(np.int64) * self._grid.nx + records["x"])

    def _name(self, names: Sequence[str], records: Array) -> None:
        order = sorted(range(len(names)), key=names.__getitem__)
        self.names = [names[index] for index in order]
        self._encoded_names = np.array(bytearray("".join(f"{n}\0" for n in self.names), "utf-8"))
        records["label"][order] = np.arange(len(names))
        self.arrange(records)


def _damaged(field: str, remedy: str) -> Exception:
    return bad_input(f"state 'stand_{field}'", NO_VALUE, remedy)
