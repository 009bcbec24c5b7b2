"""The view of a transfer, whose effect shows in the panels of its two ends."""

from collections.abc import Iterator

from wardian.pipeline.views import plain
from wardian.pipeline.views.block import Block
from wardian.pipeline.views.panels import Panel

tables, outcomes = plain.tables, plain.outcomes


def panels(block: Block) -> Iterator[Panel]:
    return iter(())
