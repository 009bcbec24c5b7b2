"""The view of a transfer, whose effect shows in the panels of its two ends."""

from collections.abc import Iterator

from wardian.pipeline.views.block import Block
from wardian.pipeline.views.drawing.panels import Panel


def panels(block: Block) -> Iterator[Panel]:
    return iter(())
