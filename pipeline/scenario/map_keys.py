"""Keys that stand for others, and that `placing.py` replaces before the models see them."""

from typing import Annotated

from pydantic import BeforeValidator

from wardian.solvers.values.schema import Config, FileName, Position, Whole


class MapFile(Config):
    file: FileName
    variable: str | None = None


def _as_mapping(value: object) -> object:
    return {"file": value} if isinstance(value, str) else value


class GridLike(Config):
    like: Annotated[
        MapFile | None, BeforeValidator(_as_mapping, json_schema_input_type=str), Whole("map")
    ] = None
    """A GeoTIFF, ESRI ASCII or NetCDF file, or `{file, variable}`, that gives the other keys."""


class LonLat(Config):
    lonlat: Position | None = None
    """Degrees east and north (WGS 84), in place of `at`. The grid needs a CRS."""
