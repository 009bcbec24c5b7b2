"""The view of a surface."""

from collections.abc import Iterator

from wardian.pipeline.views.block import Block
from wardian.pipeline.views.blocks import plain
from wardian.pipeline.views.drawing.panels import FieldMap, Lines, Panel


def panels(block: Block) -> Iterator[Panel]:
    if block.has("concentration"):
        field = block.data.concentration
        # A square-root scale shows the faint edge of a plume beside its source.
        yield FieldMap(field, block.name, "magma", gamma=0.5)
        yield Lines(plain.summed_over_cells(field), f"{block.name}, summed over cells")


def outcomes(block: Block) -> list[str]:
    return ["concentration"]
