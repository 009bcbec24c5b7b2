"""Series from NetCDF files."""

import numpy as np

from wardian.pipeline.inputs.netcdf_variables import numbers, open_netcdf
from wardian.solvers.compiler.arrays import Array
from wardian.solvers.values.errors import bad_input
from wardian.solvers.values.grid import MOST_CELLS
from wardian.solvers.values.schema import LARGEST_INTEGER
from wardian.solvers.values.series import SeriesFile


def read_netcdf_series(key: str, source: SeriesFile) -> dict[str, Array]:
    with open_netcdf(key, source.file) as file:
        values = file.array(f"{key}.column", source.column, beside=["tick"])
        if values.ndim != 1 or "tick" not in values.coords or len(values) > MOST_CELLS:
            remedy = f"has the dimensions {values.dims}; a series needs one, with a variable `tick`"
            raise bad_input(f"{key}.column", source.column, remedy)
        ticks = numbers(key, source.file, values["tick"])
        if np.any(np.abs(ticks) > LARGEST_INTEGER) or np.any(ticks % 1):
            raise bad_input(key, source.file, "has a tick that is not a whole number; round it")
        return {"tick": ticks.astype(np.int64), "value": numbers(key, source.file, values)}
