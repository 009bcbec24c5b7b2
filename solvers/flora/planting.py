"""New stands, checked and made into records: listed, from a CSV, scattered, or from a script."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from wardian.solvers.compiler.arrays import Array, Floats, Ints
from wardian.solvers.compiler.kernels import kernel
from wardian.solvers.contract.inputs import Inputs, numbers
from wardian.solvers.contract.reader import Column, in_units_of
from wardian.solvers.flora.config import LARGEST, FloraConfig, Scatter, Stand
from wardian.solvers.flora.species import SpeciesTable
from wardian.solvers.flora.stands import BYTES_PER_STAND, STAND, Stands, sown
from wardian.solvers.numerics.randomness import branch, counter_of
from wardian.solvers.numerics.summation import accumulate
from wardian.solvers.values.conversions import Share
from wardian.solvers.values.errors import bad_input, suggest
from wardian.solvers.values.grid import GROUND, Grid, ground_mask
from wardian.solvers.values.schema import LARGEST_INTEGER, by_name, checked
from wardian.solvers.values.shapes import add_noise
from wardian.solvers.values.tables import TableFile

_MOST_PROBLEMS = 20
_COLUMNS = (
    Column("species", "text"),
    Column("x", "integer"),
    Column("z", "integer"),
    Column("name", "text", required=False),
    Column("mass", required=False, convert=in_units_of("g")),
    Column("born", "integer", required=False),
)


def plant_all(config: FloraConfig, table: SpeciesTable, inputs: Inputs) -> Stands:
    names, parts = list(config.stands), [listed(config.stands, table, inputs)]
    if config.stands_file is not None:
        more_names, records = _from_file(config.stands_file, names, table, inputs)
        names += more_names
        parts.append(records)
    parts += _scattered(config.scatter, table, inputs)
    inputs.check()
    records = np.concatenate(parts)
    names += [""] * (len(records) - len(names))
    _name_the_nameless(names, records, table)
    return Stands(inputs.grid, names, records)


def listed(stands: Mapping[str, Stand], table: SpeciesTable, inputs: Inputs) -> Array:
    """Records in the order of `stands`. Raises nothing: problems are noted in `inputs`."""
    index = {name: place for place, name in enumerate(table.names)}
    for name, stand in stands.items():
        _note_faults(name, stand, table, inputs)
    rows = [stand for stand in stands.values() if stand.species in index]
    x, z = np.array([stand.cell for stand in rows], np.int64).reshape(-1, 2).T
    records = sown(table.rows, np.array([index[stand.species] for stand in rows], np.int64), x, z)
    records["born"] = [stand.born for stand in rows]
    masses = np.array([stand.mass or 0.0 for stand in rows])
    records["birth_mass"] = np.where(masses > 0, masses, records["seed"])
    return records


def _note_faults(name: str, stand: Stand, table: SpeciesTable, inputs: Inputs) -> None:
    if stand.species not in table.names:
        remedy = _unknown_species(stand.species, table)
        inputs.problem(f"stands.{name}.species", stand.species, remedy)
    if fault := _fault_in_cell(inputs.grid, *stand.cell):
        inputs.problem(f"stands.{name}.cell", list(stand.cell), fault)


def _from_file(
    file: str | TableFile, taken: list[str], table: SpeciesTable, inputs: Inputs
) -> tuple[list[str], Array]:
    columns = inputs.table("stands_file", file, _COLUMNS)
    index = {name: place for place, name in enumerate(table.names)}
    seen, problems = set(taken), 0
    cells = (columns[name].tolist() for name in ("line", *(column.name for column in _COLUMNS)))
    for line, species, x, z, name, mass, born in zip(*cells, strict=True):
        faults = {}
        if species not in index:
            faults["species"] = f"holds '{species}': {_unknown_species(species, table)}"
        if fault := _fault_in_cell(inputs.grid, x, z):
            faults["x" if 0 <= z < inputs.grid.rows else "z"] = (
                f"gives the cell {[x, z]}, which {fault}"
            )
        if name and name in seen:
            faults["name"] = f"repeats the stand '{name}'; rename or remove one"
        if mass <= 0 or mass > LARGEST:
            faults["mass"] = f"holds {mass:g}; give a number above 0, up to {LARGEST:g}"
        if born < 0 or born > LARGEST_INTEGER:
            faults["born"] = f"holds {born:g}; give a tick of at least 0"
        seen.add(name)
        for column, fault in faults.items():
            inputs.cell_problem("stands_file", file, line, column, fault)
        problems += len(faults)
        if problems >= _MOST_PROBLEMS:
            break
    if problems:
        return [], np.zeros(0, STAND)
    kinds = np.array([index[name] for name in columns["species"]], np.int64)
    records = sown(table.rows, kinds, columns["x"], columns["z"])
    records["born"] = np.nan_to_num(columns["born"])
    records["birth_mass"] = np.where(np.isnan(columns["mass"]), records["seed"], columns["mass"])
    return columns["name"].tolist(), records


def _scattered(scatter: Scatter, table: SpeciesTable, inputs: Inputs) -> list[Array]:
    parts, count = [], 0
    for species, density in by_name(scatter.density):
        key = f"scatter.density.{species}"
        if species not in table.names:
            inputs.problem("scatter.density", species, _unknown_species(species, table))
            continue
        draws = np.zeros(inputs.grid.shape)
        add_noise(draws, 1.0, branch(scatter.random_seed, counter_of(species)))
        chances = inputs.field(key, density, high=1, dimension=Share("chance"))
        chosen = (draws < chances) & ground_mask(inputs.grid, "soil")
        count += int(chosen.sum())
        inputs.reserve(count * BYTES_PER_STAND)
        z, x = np.nonzero(chosen)
        parts.append(sown(table.rows, np.full(len(x), table.names.index(species)), x, z))
    return parts


def _name_the_nameless(names: list[str], records: Array, table: SpeciesTable) -> None:
    """A name comes from what the stand is, `herb_4_1`, and never from where it is listed."""
    taken = set(names)
    copies: dict[str, int] = {}
    species, x, z = (records[field].tolist() for field in ("species", "x", "z"))
    order = np.lexsort((records["birth_mass"], records["born"], records["species"]))
    for index in order.tolist():
        if not names[index]:
            name = stem = f"{table.names[species[index]]}_{x[index]}_{z[index]}"
            while name in taken:
                copies[stem] = copies.get(stem, 1) + 1
                name = f"{stem}_{copies[stem]}"
            names[index] = name
            taken.add(name)


def _unknown_species(species: str, table: SpeciesTable) -> str:
    if not table.names:
        return "no species is defined; add rows, or the shipped ones with species=valley"
    return f"no such species; {suggest(species, table.names)}"


def _fault_in_cell(grid: Grid, x: int, z: int) -> str | None:
    if not (0 <= x < grid.nx and 0 <= z < grid.rows):
        return f"is off the grid; give x from 0 to {grid.nx - 1} and z from 0 to {grid.rows - 1}"
    if grid.terrain is not None and grid.terrain[z][x] != GROUND["soil"]:
        ground = "rock" if grid.terrain[z][x] == GROUND["rock"] else "water"
        return f"is {ground}; choose a soil cell ('.' in grid.terrain)"
    return None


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
        _note_faults(name, stand, self._table, self._inputs)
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
                raise bad_input(key, name, _unknown_species(str(name), self._table))
        return np.broadcast_to(np.array([self._kinds[name] for name in given], np.int64), count)

    def _soil_cells(self, given: ArrayLike, count: int) -> tuple[Ints, Ints]:
        cells, grid = numbers("cells", given), self._inputs.grid
        if cells.shape != (count, 2) and (count or cells.size):
            raise bad_input("cells", given, f"give an [x, z] for each of the {count} names")
        cells = cells.reshape(-1, 2)
        is_cell = (cells >= 0) & (cells < (grid.nx, grid.rows)) & (cells == np.floor(cells))
        x, z = np.where(is_cell, cells, 0).astype(np.int64).T
        for index in np.flatnonzero(~(is_cell.all(axis=1) & self._is_soil[z, x]))[:1]:
            cell = [int(part) if part.is_integer() else part for part in cells[index].tolist()]
            is_whole = all(isinstance(part, int) for part in cell)
            fault = _fault_in_cell(grid, *cell) if is_whole else None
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
