"""Finds the view of a block, shipped or from an installed package."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import EntryPoint
from typing import Any

from wardian.pipeline.scenario.registry import SHIPPED_SOLVERS, declared, load, solver_of
from wardian.pipeline.views.block import Block, Table
from wardian.pipeline.views.blocks import plain
from wardian.pipeline.views.drawing.panels import FieldMap, Lines, Panel
from wardian.solvers.values.errors import InputError, WardianWarning, bad_input

ENTRY_POINT_GROUP = "wardian.views"
_SHIPPED = {
    name: EntryPoint(name, f"wardian.pipeline.views.blocks.{name}", ENTRY_POINT_GROUP)
    for name in ("surface", "flora", "vessel", "pool", "transfer", "network")
}


@dataclass(frozen=True)
class View:
    """A block with the module that shows it. What the module lacks is done as in `plain`."""

    block: Block
    module: object = plain
    plugin: EntryPoint | None = None

    def tables(self) -> list[Table]:
        return self._gather("tables")

    def panels(self) -> list[Panel]:
        # A map stays what it is, since maps are animated.
        return [
            panel if isinstance(panel, FieldMap) else self._blamed()(panel)
            for panel in self._gather("panels")
        ]

    def panels_of(self, name: str) -> list[Panel]:
        """The maps and lines that show one variable."""
        return [
            panel
            for panel in self._gather("panels")
            if (isinstance(panel, FieldMap) and panel.field.name == name)
            or (isinstance(panel, Lines) and panel.variable.name == name)
        ]

    def outcomes(self) -> list[str]:
        return [name for name in self._gather("outcomes") if self.block.has(name)]

    @contextmanager
    def _blamed(self) -> Iterator[None]:
        """Names a plug-in for its own fault, which would otherwise pass for a damaged file."""
        try:
            yield
        except Exception as error:
            if self.plugin is None:
                raise
            remedy = f"this view failed ({type(error).__name__}: {error}); fix its package"
            raise bad_input(self.block.name, self.plugin.value, remedy) from error

    def _gather(self, part: str) -> list[Any]:
        with self._blamed():
            return list(getattr(self.module, part, getattr(plain, part))(self.block))


def view_of(block: Block) -> View:
    """A result names only its blocks. Which module shows one is up to what is installed."""
    solver = solver_of(block.name) or ""
    if solver in _SHIPPED:
        return View(block, load(_SHIPPED[solver]))
    plugin = declared(ENTRY_POINT_GROUP).get(solver)
    if plugin is None or solver in SHIPPED_SOLVERS:
        return View(block)
    try:
        return View(block, load(plugin), plugin)
    except InputError as error:
        warnings.warn(f"{error}. Until then its view is plain.", WardianWarning, stacklevel=2)
        return View(block)
