"""Names and units, as a figure prints them."""

import xarray as xr

from wardian.solvers.values.errors import visible

NOTHING_POSITIVE = "linear: no value above zero"


def as_text(text: object) -> str:
    """Users' text, which matplotlib must not read as mathematics, nor write raw into an SVG."""
    return visible(text).replace("$", r"\$")


def axis_label(variable: xr.DataArray) -> str:
    name, units = variable.attrs.get("long_name", variable.name), variable.attrs.get("units", "1")
    return as_text(name if units == "1" else f"{name} ({units.replace('Julian_year', 'year')})")
