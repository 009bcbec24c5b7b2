"""How a solver, which opens no file, asks for what a file holds."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol, TypeAlias

from wardian.solvers.compiler.arrays import Array, Floats
from wardian.solvers.values.clock import Clock
from wardian.solvers.values.conversions import InUnits, Linear
from wardian.solvers.values.fields import FieldFile
from wardian.solvers.values.grid import Grid
from wardian.solvers.values.series import SeriesFile
from wardian.solvers.values.tables import TableFile
from wardian.solvers.values.varying import Frames, VaryingFile

Conversion: TypeAlias = Callable[[str], Linear]
"""From the units that it is given to the solver's own, or else `ValueError`."""


@dataclass(frozen=True)
class Column:
    """A column of a table. Where an optional one is blank or absent, it reads as NaN or ''."""

    name: str
    kind: Literal["text", "expression", "number", "integer"] = "number"
    """An expression is text too, but the decimal mark of a number in its place is checked."""
    required: bool = True
    convert: Conversion | None = None
    """For the units that the table states below its header."""
    keeps_units: bool = False
    """Whether they are left to `stated_units` instead. With neither, they are refused."""
    among_others: bool = False
    """Of the first, which holds labels: its header may be blank, and other columns are ignored."""

    @property
    def is_text(self) -> bool:
        return self.kind in ("text", "expression")


def in_units_of(units: str) -> Conversion:
    return lambda stated: InUnits(units).conversion(stated, None)


def units_entry(column: str) -> str:
    return f"units of {column}"


def stated_units(table: Mapping[str, Array], column: str) -> str:
    """Those of a column that `keeps_units`, or ''."""
    return str(table.get(units_entry(column), [""])[0])


class Reader(Protocol):
    """Reads the file that config names under `key`, or raises `InputError`."""

    def field(
        self, key: str, source: FieldFile, grid: Grid, convert: Conversion | None = None
    ) -> Floats:
        """An array of the grid's shape, which the caller may keep and change."""

    def frames(
        self,
        key: str,
        source: VaryingFile,
        grid: Grid,
        clock: Clock | None,
        convert: Conversion | None,
    ) -> Frames | None:
        """A field in time. There is none if the file holds a field that does not change."""

    def units(self, key: str, found: str = "") -> str:
        """The units in which a field was read. The result keeps those that were just `found`."""

    def turning(self, key: str, sources: Mapping[str, FieldFile], grid: Grid) -> Floats:
        """The share of each of a wind's components along each of the grid's axes.

        It is indexed (axis, component, z, x), or else is the 2 by 2 identity.
        """

    def series(
        self, key: str, source: SeriesFile, clock: Clock | None = None
    ) -> Mapping[str, Array]:
        """`tick`, or `time` in ticks since the start; `value`, NaN if blank; perhaps `units`.

        With `time` it may have `span`, the first step's start and the last one's end, and `years`,
        if it repeats after so many calendar years.
        """

    def table(self, key: str, source: TableFile, columns: Sequence[Column]) -> Mapping[str, Array]:
        """An array for each column, and `line`: where in the file each row stands."""

    def linked_document(
        self,
        key: str,
        file: str,
        convert: Callable[[Any, Callable[[str], Any], str | None], dict[str, Any]],
        part: str | None,
    ) -> dict[str, Any]:
        """As `document`. `convert` also gets a function that opens other YAML files, and `part`."""

    def document(self, key: str, file: str, convert: Callable[[Any], Any]) -> Any:
        """The plain data that `convert` makes of a YAML file. That is what a result stores."""

    def memo(self, key: str) -> dict[Any, Any]:
        """For what a solver works out from the contents under `key`, for as long as they last."""

    def sbml(self, key: str, file: str) -> str:
        """The parts of an SBML model as JSON, with formulas in postfix order."""
