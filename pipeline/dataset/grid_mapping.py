"""The CF grid mapping, by which GDAL and QGIS put a result where it belongs."""

from dataclasses import replace

import numpy as np

from wardian.pipeline.dataset.contents import Contents
from wardian.pipeline.inputs.maps.projections import mapping_of_crs
from wardian.solvers.contract.process import Variable
from wardian.solvers.values.grid import Grid

GRID_MAPPING = "crs"


def with_grid_mapping(contents: Contents, grid: Grid | None) -> Contents:
    if grid is None or grid.crs is None or "x" not in contents.coordinates:
        return contents
    mapping = Variable(
        (),
        "1",
        "map projection of x and z",
        lambda: np.int32(0),
        attributes=mapping_of_crs(grid.crs),
    )
    history = {name: _mapped(variable) for name, variable in contents.history.items()}
    closing = {name: _mapped(variable) for name, variable in contents.closing.items()}
    return replace(contents, history=history, closing=closing | {GRID_MAPPING: mapping})


def _mapped(variable: Variable) -> Variable:
    if not {"z", "x"} <= set(variable.dimensions):
        return variable
    return replace(variable, attributes={**variable.attributes, "grid_mapping": GRID_MAPPING})
