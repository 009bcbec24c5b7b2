"""For the authors of solvers: what a view is given, and the tables and panels that it gives."""

from wardian.pipeline.views.block import Block, Table
from wardian.pipeline.views.drawing.panels import FieldMap, Lines, Panel

__all__ = ["Block", "FieldMap", "Lines", "Panel", "Table"]
