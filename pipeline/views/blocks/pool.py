"""The view of a pool."""

from collections.abc import Iterator

from wardian.pipeline.views.block import Block, Table
from wardian.pipeline.views.blocks import plain
from wardian.pipeline.views.drawing.panels import Lines, Panel


def tables(block: Block) -> Iterator[Table]:
    names = "mass", "potential", "sourced", "sunk", "supplied", "withdrawn", "returned"
    yield from block.table("inventory", "resource", {name: name for name in names})
    for kind in ("source", "sink"):
        yield from block.table(
            f"{kind}s", kind, {"rate": f"{kind}_rate", "budget left": f"{kind}_remaining"}
        )


def panels(block: Block) -> Iterator[Panel]:
    if block.has("concentration"):
        yield from plain.maps(block.data.concentration, block.name)
    if block.has("mass"):
        yield Lines(block.data.mass, f"{block.name} inventory")


def outcomes(block: Block) -> list[str]:
    return ["mass"]
