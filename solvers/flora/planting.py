"""The stands that config asks for: listed, from a CSV, or scattered."""

from collections.abc import Mapping

import numpy as np

from wardian.solvers.compiler.arrays import Array
from wardian.solvers.contract.inputs import Inputs
from wardian.solvers.contract.reader import Column
from wardian.solvers.flora.config import LARGEST, FloraConfig, Scatter, Stand
from wardian.solvers.flora.species import SpeciesTable
from wardian.solvers.flora.stands import BYTES_PER_STAND, STAND, Stands, sown
from wardian.solvers.numerics.randomness import branch, counter_of
from wardian.solvers.values.errors import suggest
from wardian.solvers.values.grid import GROUND, Grid, ground_mask
from wardian.solvers.values.schema import LARGEST_INTEGER, by_name
from wardian.solvers.values.shapes import add_noise

_MOST_PROBLEMS = 20
_COLUMNS = (
    Column("species", "text"),
    Column("x", "integer"),
    Column("z", "integer"),
    Column("name", "text", required=False),
    Column("mass", required=False),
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
        note_faults(name, stand, table, inputs)
    rows = [stand for stand in stands.values() if stand.species in index]
    x, z = np.array([stand.cell for stand in rows], np.int64).reshape(-1, 2).T
    records = sown(table.rows, np.array([index[stand.species] for stand in rows], np.int64), x, z)
    records["born"] = [stand.born for stand in rows]
    masses = np.array([stand.mass or 0.0 for stand in rows])
    records["birth_mass"] = np.where(masses > 0, masses, records["seed"])
    return records


def note_faults(name: str, stand: Stand, table: SpeciesTable, inputs: Inputs) -> None:
    if stand.species not in table.names:
        remedy = unknown_species(stand.species, table)
        inputs.problem(f"stands.{name}.species", stand.species, remedy)
    if fault := fault_in_cell(inputs.grid, *stand.cell):
        inputs.problem(f"stands.{name}.cell", list(stand.cell), fault)


def _from_file(
    file: str, taken: list[str], table: SpeciesTable, inputs: Inputs
) -> tuple[list[str], Array]:
    columns = inputs.table("stands_file", file, _COLUMNS)
    index = {name: place for place, name in enumerate(table.names)}
    seen, problems = set(taken), 0
    cells = (columns[name].tolist() for name in ("line", *(column.name for column in _COLUMNS)))
    for line, species, x, z, name, mass, born in zip(*cells, strict=True):
        faults = {}
        if species not in index:
            faults["species"] = f"holds '{species}': {unknown_species(species, table)}"
        if fault := fault_in_cell(inputs.grid, x, z):
            faults["x" if 0 <= z < inputs.grid.nz else "z"] = (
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
            inputs.problem("scatter.density", species, unknown_species(species, table))
            continue
        draws = np.zeros(inputs.grid.shape)
        add_noise(draws, 1.0, branch(scatter.random_seed, counter_of(species)))
        chosen = (draws < inputs.field(key, density, high=1)) & ground_mask(inputs.grid, "soil")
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


def unknown_species(species: str, table: SpeciesTable) -> str:
    if not table.names:
        return "no species is defined; add rows, or the shipped ones with species=valley"
    return f"no such species; {suggest(species, table.names)}"


def fault_in_cell(grid: Grid, x: int, z: int) -> str | None:
    if not (0 <= x < grid.nx and 0 <= z < grid.nz):
        return f"is off the grid; give x from 0 to {grid.nx - 1} and z from 0 to {grid.nz - 1}"
    if grid.terrain is not None and grid.terrain[z][x] != GROUND["soil"]:
        ground = "rock" if grid.terrain[z][x] == GROUND["rock"] else "water"
        return f"is {ground}; choose a soil cell ('.' in grid.terrain)"
    return None
