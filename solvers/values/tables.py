"""How a scenario names a table."""

from typing import Annotated, Literal, TypeAlias

from pydantic import Discriminator

from wardian.solvers.values.schema import Config, FileName, Name, Whole, form, keys_of


class Tabular(Config):
    sheet: Name | None = None
    """The sheet of a workbook. It may be left out if only one has the columns."""
    decimal: Literal["point", "comma"] | None = None
    """A table's decimal mark, where its numbers do not show it."""


class TableFile(Tabular):
    file: FileName
    """A table, as text or as a workbook."""


TableSpec: TypeAlias = Annotated[
    Annotated[FileName, form("name")] | Annotated[TableFile, form("file")],
    Discriminator(lambda value: "<file>" if keys_of(value) else "<name>"),
    Whole("table"),
]


def table_file(spec: str | TableFile) -> TableFile:
    return TableFile.model_construct(file=spec) if isinstance(spec, str) else spec
