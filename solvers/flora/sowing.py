"""The stands that a script plants between ticks, checked and made into records."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from wardian.solvers.compiler.arrays import Array, Floats, Ints
from wardian.solvers.compiler.kernels import kernel
from wardian.solvers.contract.inputs import Inputs, numbers
from wardian.solvers.flora.config import LARGEST, Stand
from wardian.solvers.flora.planting import fault_in_cell, note_faults, unknown_species
from wardian.solvers.flora.species import SpeciesTable
from wardian.solvers.flora.stands import Stands, sown
from wardian.solvers.numerics.summation import accumulate
from wardian.solvers.values.errors import bad_input
from wardian.solvers.values.grid import ground_mask
from wardian.solvers.values.schema import checked


class Sower:
    def __init__(self, table: SpeciesTable, stands: Stands, books: Array, inputs: Inputs) -> None:
        self._table, self._stands, self._books, self._inputs = table, stands, books, inputs
        self._kinds = {name: kind for kind, name in enumerate(table.names)}
        kinds = np.arange(len(table.names))
        self._seedlings = sown(table.rows, kinds, 0 * kinds, 0 * kinds)
        self._seedlings["alive"], self._seedlings["mass"] = 1, table.rows["seed"]
        self._is_soil = ground_mask(inputs.grid, "soil")

    def plant(
        self, name: str, species: str, cell: Sequence[int], mass: float | None, tick: int
    ) -> None:
        self._require_free("name", name)
        given = {"species": species, "cell": cell, "mass": mass}
        stand = checked(Stand, given, self._inputs.full_key(f"stands.{name}"))
        note_faults(name, stand, self._table, self._inputs)
        self._inputs.check()
        records = self._seedlings.take([self._kinds[stand.species]])
        record = records[0]
        (record["x"], record["z"]), record["born"] = stand.cell, tick
        if stand.mass is not None:
            record["mass"] = record["birth_mass"] = stand.mass
        self._add([name], records)

    def plant_many(
        self,
        names: Sequence[str],
        species: str | Sequence[str],
        cells: ArrayLike,
        masses: ArrayLike | None,
        tick: int,
    ) -> None:
        names = self._free_names(names)
        records = self._seedlings.take(self._kinds_of(species, len(names)))
        (records["x"], records["z"]), records["born"] = self._soil_cells(cells, len(names)), tick
        if masses is not None:
            records["mass"] = records["birth_mass"] = _grams(masses, len(names))
        self._add(names, records)

    def _add(self, names: Sequence[str], records: Array) -> None:
        self._stands.add(names, records)
        grams = records["mass"].copy()
        _add_each(self._books["germinated"], grams)
        _add_each(self._books["nutrient_germinated"], grams * records["hunger"])

    def _require_free(self, key: str, name: object) -> None:
        if not _is_name(name) or name in self._stands:
            raise bad_input(key, name, "give text that no other stand is called")

    def _free_names(self, given: Sequence[str]) -> list[str]:
        names: dict[str, None] = {}
        for index, name in enumerate(_as_list("names", given, "give a list of names")):
            self._require_free(f"names[{index}]", name)
            if name in names:
                raise bad_input(f"names[{index}]", name, "is repeated; name each stand once")
            names[name] = None
        return list(names)

    def _kinds_of(self, species: str | Sequence[str], count: int) -> Ints:
        remedy = f"give one species, or one for each of the {count} names"
        is_one = isinstance(species, str)
        given: list[Any] = [species] if is_one else _as_list("species", species, remedy)
        if not is_one and len(given) != count:
            raise bad_input("species", species, remedy)
        for index, name in enumerate(given):
            if not isinstance(name, str) or name not in self._kinds:
                key = "species" if is_one else f"species[{index}]"
                raise bad_input(key, name, unknown_species(str(name), self._table))
        return np.broadcast_to(np.array([self._kinds[name] for name in given], np.int64), count)

    def _soil_cells(self, given: ArrayLike, count: int) -> tuple[Ints, Ints]:
        cells, grid = numbers("cells", given), self._inputs.grid
        if cells.shape != (count, 2) and (count or cells.size):
            raise bad_input("cells", given, f"give an [x, z] for each of the {count} names")
        cells = cells.reshape(-1, 2)
        is_cell = (cells >= 0) & (cells < (grid.nx, grid.nz)) & (cells == np.floor(cells))
        x, z = np.where(is_cell, cells, 0).astype(np.int64).T
        for index in np.flatnonzero(~(is_cell.all(axis=1) & self._is_soil[z, x]))[:1]:
            cell = [int(part) if part.is_integer() else part for part in cells[index].tolist()]
            is_whole = all(isinstance(part, int) for part in cell)
            fault = fault_in_cell(grid, *cell) if is_whole else None
            raise bad_input(f"cells[{index}]", cell, fault or "give whole numbers")
        return x, z


def _is_name(name: object) -> bool:
    """A state holds the names in UTF-8, parted by null characters."""
    if not isinstance(name, str):
        return False
    return bool(name) and "\0" not in name and name.encode(errors="replace").decode() == name


def _as_list(key: str, given: Any, remedy: str) -> list[Any]:
    """Text is no list of names, and a set has no order to match the cells by."""
    if isinstance(given, str | set | frozenset) or not np.iterable(given):
        raise bad_input(key, given, remedy)
    return list(given)


def _grams(given: ArrayLike, count: int) -> Floats:
    grams = numbers("masses", given)
    if grams.shape not in ((), (count,)):
        raise bad_input("masses", given, f"give one mass, or one for each of the {count} names")
    for index in np.flatnonzero(~((grams > 0) & (grams <= LARGEST)))[:1]:
        key = f"masses[{index}]" if grams.ndim else "masses"
        raise bad_input(key, grams.flat[index], f"give a number above 0, up to {LARGEST:g}")
    return grams


@kernel
def _add_each(running: Floats, amounts: Floats) -> None:
    """One by one, so that planting many at once gives the bits of planting each."""
    for amount in amounts:
        accumulate(running, amount)
