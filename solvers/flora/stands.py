"""The stands on the grid."""

from collections.abc import Mapping, Sequence
from typing import TypeAlias

import numpy as np

from wardian.solvers.compiler.arrays import Array, Floats, Ints
from wardian.solvers.flora.config import WIDEST
from wardian.solvers.flora.species import ROW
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
StandParts: TypeAlias = tuple[Array, Array, tuple[int, int], Floats, float]
BYTES_PER_STAND = 4 * STAND.itemsize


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

    def restore(self, state: Mapping[str, Array]) -> None:
        self._encoded_names = np.array(state["stand_names"], np.uint8)
        self.names = self._encoded_names.tobytes().decode().split("\0")[:-1]
        records = np.zeros(len(state["stand_mass"]), STAND)
        for name in STAND.names or ():
            records[name] = state[f"stand_{name}"]
        # The kernels check no index, so a damaged state must not reach them.
        bounds = {"x": self._grid.nx - 1, "z": self._grid.nz - 1, "root": WIDEST, "reach": WIDEST}
        for name, bound in bounds.items():
            if not np.all((records[name] >= 0) & (records[name] <= bound)):
                raise bad_input(f"state 'stand_{name}'", NO_VALUE, f"must be from 0 to {bound}")
        self.arrange(records)

    def arrange(self, records: Array) -> None:
        cells = records["z"].astype(np.int64) * self._grid.nx + records["x"]
        self.records = records[np.lexsort((records["label"], cells))]
        self.places = np.argsort(self.records["label"], kind="stable")[
            len(records) - len(self.names) :
        ]
        """Where each named stand is among the records."""
        self._first_in_cell = np.zeros(self._grid.cells + 1, np.int32)
        np.cumsum(np.bincount(cells, minlength=self._grid.cells), out=self._first_in_cell[1:])
        self._scratch = np.zeros((len(records), 2))
        self._widest_root = float(records["root"].max(initial=0))

    def parts(self) -> StandParts:
        """What the kernels need, as a plain tuple."""
        return self.records, self._first_in_cell, self._grid.shape, self._scratch, self._widest_root

    def _name(self, names: Sequence[str], records: Array) -> None:
        order = sorted(range(len(names)), key=names.__getitem__)
        self.names = [names[index] for index in order]
        self._encoded_names = np.array(bytearray("".join(f"{n}\0" for n in self.names), "utf-8"))
        records["label"][order] = np.arange(len(names))
        self.arrange(records)
