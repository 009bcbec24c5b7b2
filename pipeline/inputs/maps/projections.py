"""Coordinate reference systems, which the rest of the pipeline holds as text."""

import functools
import importlib
import math
import warnings
from collections.abc import Mapping
from typing import Any

from wardian.solvers.values.errors import NO_VALUE, bad_input

LONLAT = "EPSG:4326"


def geo_library(key: str, name: str) -> Any:
    """`pyproj`, `rasterio` or one of their modules."""
    try:
        return importlib.import_module(name)
    except ImportError:
        remedy = f"needs {name.partition('.')[0]}; install it with: pip install 'wardian[geo]'"
        raise bad_input(key, NO_VALUE, remedy) from None


def offline_pyproj(key: str) -> Any:
    """A CRS may name a grid by its URL, which PROJ would fetch if PROJ_NETWORK is set."""
    pyproj = geo_library(key, "pyproj")
    pyproj.network.set_network_enabled(False)
    return pyproj


def parsed_crs(key: str, text: str) -> Any:
    """The horizontal part, as a `pyproj.CRS`."""
    pyproj = offline_pyproj(key)
    try:
        return pyproj.CRS(text).to_2d()
    except pyproj.exceptions.CRSError:
        remedy = "is no known CRS; give a code such as EPSG:32633, WKT or a PROJ string"
        raise bad_input(key, text, remedy) from None


def crs_text(crs: Any) -> str:
    """Its code if it has one, and otherwise its WKT."""
    code = crs.to_authority(min_confidence=100) if "id" in crs.to_json_dict() else None
    return ":".join(code) if code else str(crs.to_wkt())


def in_metres(key: str, text: str) -> tuple[str, float]:
    """The same projection with its axes in metres, and the metres in a unit of the given one.

    A CRS in degrees stays as it is.
    """
    crs = parsed_crs(key, text)
    metres = 1.0 if crs.is_geographic else crs.axis_info[0].unit_conversion_factor
    if metres == 1:
        return crs_text(crs), 1.0
    tree = crs.to_json_dict()
    projected = tree.get("source_crs", tree)
    projected.pop("id", None)
    projected["name"] += ", in metres"
    for axis in projected["coordinate_system"]["axis"]:
        axis["unit"] = "metre"
    return str(type(crs).from_json_dict(tree).to_wkt()), metres


def transformer(key: str, source: str, target: str) -> Any:
    """A `pyproj.Transformer` that takes and gives east before north."""
    pyproj = offline_pyproj(key)
    crs = parsed_crs(key, source), parsed_crs(key, target)
    try:
        return pyproj.Transformer.from_crs(*crs, always_xy=True)
    except pyproj.exceptions.ProjError:
        remedy = f"nothing leads from the CRS '{crs[0].name}' to '{crs[1].name}'; use another"
        raise bad_input(key, NO_VALUE, remedy) from None


@functools.lru_cache(maxsize=8)
def mapping_of_crs(text: str) -> Mapping[str, Any]:
    """The attributes of a CF grid mapping."""
    with warnings.catch_warnings():
        # What CF's parameters cannot say is still in `crs_wkt`.
        warnings.filterwarnings("ignore", ".*lost in conversion to CF")
        mapping = dict(parsed_crs("grid.crs", text).to_cf())
    if mapping.get("grid_mapping_name") == "polar_stereographic" and "standard_parallel" in mapping:
        # CF requires the pole, which pyproj leaves to the sign of the parallel.
        mapping["latitude_of_projection_origin"] = math.copysign(90, mapping["standard_parallel"])
    return mapping
