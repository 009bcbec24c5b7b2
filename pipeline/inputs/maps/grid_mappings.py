"""The CRS of a CF grid mapping (CF Appendix F).

`pyproj.CRS.from_cf` builds it. What that would misread, drop or guess is corrected here first.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from wardian.pipeline.inputs.maps.projections import mapping_of_crs, offline_pyproj
from wardian.solvers.values.errors import NO_VALUE, bad_input

_MERIDIAN, _LONGITUDE = "longitude_of_central_meridian", "longitude_of_projection_origin"
_POLAR_LONGITUDE = "straight_vertical_longitude_from_pole"
_LATITUDE, _PARALLEL = "latitude_of_projection_origin", "standard_parallel"
_SCALE, _MERIDIAN_SCALE = "scale_factor_at_projection_origin", "scale_factor_at_central_meridian"
_HEIGHT, _AZIMUTH = "perspective_point_height", "azimuth_of_central_line"
_FALSE = "false_easting", "false_northing"
_SYNONYMS = (_LONGITUDE, _MERIDIAN, _POLAR_LONGITUDE), (_SCALE, _MERIDIAN_SCALE)
# Each in the spelling that pyproj reads.
_REQUIRED = {
    "albers_conical_equal_area": (_MERIDIAN, _LATITUDE, _PARALLEL),
    "azimuthal_equidistant": (_LONGITUDE, _LATITUDE),
    "geostationary": (_LONGITUDE, _HEIGHT),
    "lambert_azimuthal_equal_area": (_LONGITUDE, _LATITUDE),
    "lambert_conformal_conic": (_MERIDIAN, _LATITUDE, _PARALLEL),
    "lambert_cylindrical_equal_area": (_MERIDIAN,),
    "latitude_longitude": (),
    "mercator": (_LONGITUDE,),
    "oblique_mercator": (_LONGITUDE, _LATITUDE, _AZIMUTH, _SCALE),
    "orthographic": (_LONGITUDE, _LATITUDE),
    "polar_stereographic": (_POLAR_LONGITUDE,),
    "rotated_latitude_longitude": ("grid_north_pole_latitude", "grid_north_pole_longitude"),
    "sinusoidal": (_LONGITUDE,),
    "stereographic": (_LONGITUDE, _LATITUDE, _SCALE),
    "transverse_mercator": (_MERIDIAN, _LATITUDE, _MERIDIAN_SCALE),
    "vertical_perspective": (_LONGITUDE, _LATITUDE, _HEIGHT),
}
_BY_PARALLEL_OR_SCALE = ("lambert_cylindrical_equal_area", "mercator", "polar_stereographic")
_PARAMETERS = {*_FALSE, "north_pole_grid_longitude"}.union(*_REQUIRED.values(), *_SYNONYMS)
_FIGURE = ("earth_radius", "semi_major_axis", "semi_minor_axis", "inverse_flattening")
_PRIME = "longitude_of_prime_meridian"
_NUMBERS = {*_PARAMETERS, *_FIGURE, _PRIME, "towgs84"}
_DATUM_WKT = 'GEOGCS["",DATUM["{}",SPHEROID["",6378137,298]],PRIMEM["",0],UNIT["degree",0.01745]]'
_NAMELESS = ("", "unknown", "undefined")


def crs_of_mapping(key: str, attributes: Mapping[Any, Any], unit: float) -> str:
    """As WKT. `unit` is the metres in a unit of the file's x, which false eastings share."""
    pyproj = offline_pyproj(key)
    try:
        given = {name: _plain(name, value) for name, value in attributes.items()}
        if wkt := given.get("crs_wkt") or given.get("spatial_ref"):
            crs = pyproj.CRS(wkt)
            _check_against_wkt(given, crs, unit)
        else:
            crs = _from_parameters(pyproj, given, unit)
        return str(crs.to_wkt())
    except (pyproj.exceptions.CRSError, KeyError, TypeError, ValueError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        remedy = f"has a grid mapping that cannot be read ({cause}); fix it, or give its `crs_wkt`"
        raise bad_input(key, NO_VALUE, remedy) from None


def _plain(name: str, value: Any) -> Any:
    if name not in _NUMBERS:
        return value.strip() if isinstance(value, str) else value
    parts = value.replace(",", " ").split() if isinstance(value, str) else np.ravel(value)
    numbers = [float(part) for part in parts]
    return numbers[0] if len(numbers) == 1 else numbers


def _from_parameters(pyproj: Any, given: dict[str, Any], unit: float) -> Any:
    if (kind := given["grid_mapping_name"]) not in _REQUIRED:
        raise ValueError(f"'{kind}' is none of {', '.join(_REQUIRED)}")
    earth = _earth(pyproj, given)
    cf = earth | _projection(kind, given)
    cf |= {name: given.get(name, 0) * unit for name in _FALSE}
    if kind == "lambert_cylindrical_equal_area" and _SCALE in cf:
        # pyproj would find this parallel on WGS 84, whatever the ellipsoid.
        figure, scale = pyproj.CRS.from_cf(earth).ellipsoid, cf.pop(_SCALE)
        e2 = 1 - (figure.semi_minor_metre / figure.semi_major_metre) ** 2
        cf[_PARALLEL] = math.degrees(math.asin(math.sqrt((1 - scale**2) / (1 - e2 * scale**2))))
    crs = pyproj.CRS.from_cf(cf)
    if kind == "oblique_mercator":
        # CF refers to PROJ's omerc, which has north up at the origin. pyproj turns the map.
        tree = crs.to_json_dict()
        for parameter in tree["conversion"]["parameters"]:
            if parameter["name"] == "Angle from Rectified to Skew Grid":
                parameter["value"] = cf[_AZIMUTH]
        crs = pyproj.CRS.from_json_dict(tree)
    if "towgs84" not in given:
        return crs
    # pyproj would drop the shift from a CRS in degrees.
    shifts = pyproj.crs.coordinate_operation.ToWGS84Transformation
    return pyproj.crs.BoundCRS(crs, "WGS 84", shifts(pyproj.CRS.from_cf(earth), *given["towgs84"]))


def _projection(kind: str, given: dict[str, Any]) -> dict[str, Any]:
    cf = {name: given[name] for name in given.keys() & {*_PARAMETERS, "projected_crs_name"}}
    for names in _SYNONYMS:
        if stated := [cf[name] for name in names if name in cf]:
            cf = dict.fromkeys(names, stated[0]) | cf
    if kind in ("albers_conical_equal_area", "lambert_conformal_conic"):
        # Of one parallel, pyproj takes the equator for the second, or drops the origin.
        if isinstance(parallel := cf[_PARALLEL], float):
            origin = cf.setdefault(_LATITUDE, parallel)
            if origin != parallel or kind.startswith("albers"):
                cf[_PARALLEL] = [parallel, parallel]
    elif kind == "geostationary":
        fixed = {"x": "y", "y": "x"}.get(str(given.get("fixed_angle_axis")).lower())
        cf["sweep_angle_axis"] = sweep = str(given.get("sweep_angle_axis", fixed)).lower()
        if sweep not in ("x", "y") or fixed not in (None, sweep):
            raise ValueError("sweep_angle_axis must be x or y, and fixed_angle_axis the other")
        if cf.get(_LATITUDE):
            raise ValueError(f"{_LATITUDE} must be 0 for a geostationary satellite")
    if lacking := [name for name in _REQUIRED[kind] if name not in cf]:
        raise KeyError(lacking[0])
    if kind in _BY_PARALLEL_OR_SCALE:
        _keep_parallel_or_scale(cf, kind == "polar_stereographic")
    elif cf.get(_SCALE, 1) != 1 and not {_SCALE, _MERIDIAN_SCALE} & {*_REQUIRED[kind]}:
        raise ValueError(f"{kind} takes no scale factor")
    return cf | {"grid_mapping_name": kind}


def _keep_parallel_or_scale(cf: dict[str, Any], is_polar: bool) -> None:
    if is_polar and abs(cf.get(_LATITUDE, 90)) != 90:
        raise ValueError(f"{_LATITUDE} must be 90 or -90")
    if _PARALLEL not in cf:
        if _SCALE not in cf:
            raise KeyError(_PARALLEL)
        return
    angle = math.radians(cf[_PARALLEL])
    implied = (1 + abs(math.sin(angle))) / 2 if is_polar else math.cos(angle)
    if is_polar:
        # pyproj takes the pole from the sign of the parallel.
        cf.setdefault(_LATITUDE, math.copysign(90, angle))
        cf[_PARALLEL] = math.copysign(cf[_PARALLEL], cf[_LATITUDE])
    if implied == 1 and _SCALE in cf:
        del cf[_PARALLEL]
    elif (scale := cf.pop(_SCALE, 1)) != 1 and not math.isclose(scale, implied, rel_tol=5e-3):
        raise ValueError(f"{_PARALLEL} and {_SCALE} disagree")


def _earth(pyproj: Any, given: dict[str, Any]) -> dict[str, Any]:
    """The attributes that give the datum. Numbers come before names."""
    figure = {name: given[name] for name in (*_FIGURE, _PRIME) if given.get(name)}
    if figure.keys() & {*_FIGURE} == {"semi_major_axis"}:
        figure["earth_radius"] = figure.pop("semi_major_axis")
    names = {
        f"{part}_name": given[f"{part}_name"]
        for part in ("reference_ellipsoid", "prime_meridian", "geographic_crs", "horizontal_datum")
        if given.get(f"{part}_name", "").lower() not in _NAMELESS
    }
    if "horizontal_datum_name" in names:
        # CF spells a datum with underscores, which PROJ knows only within WKT.
        wkt = _DATUM_WKT.format(names["horizontal_datum_name"].replace('"', ""))
        names["horizontal_datum_name"] = pyproj.CRS(wkt).datum.name
    plain: dict[str, Any] = {"grid_mapping_name": "latitude_longitude"}
    if not figure.keys() & {*_FIGURE}:
        # pyproj takes WGS 84 for a datum that it does not know.
        if "horizontal_datum_name" in names and "reference_ellipsoid_name" not in names:
            pyproj.crs.Datum.from_name(names["horizontal_datum_name"])
        return plain | names | figure
    if _PRIME not in figure and "prime_meridian_name" not in names:
        # pyproj takes a third of a second to look Greenwich up.
        plain |= {_PRIME: 0.0, "prime_meridian_name": "Greenwich"}
    for cf in (plain | names | figure, plain | figure):
        built = pyproj.CRS.from_cf(cf).to_cf()
        built["earth_radius"] = built["semi_minor_axis"]
        if all(math.isclose(built[name], value, rel_tol=1e-6) for name, value in figure.items()):
            return cf
    raise ValueError(f"{' and '.join(figure)} do not give one ellipsoid")


def _check_against_wkt(given: dict[str, Any], crs: Any, unit: float) -> None:
    """CF 5.6.1: what is stated both ways must agree."""
    own = mapping_of_crs(crs.to_wkt())
    if own.get("grid_mapping_name", "") != given.get("grid_mapping_name"):
        return
    # Writers differ on the unit of an angle if the WKT's is no degree.
    if crs.geodetic_crs.axis_info[0].unit_name.lower() != "degree":
        return
    metres = crs.axis_info[0].unit_conversion_factor
    for name in sorted(given.keys() & own.keys() & {*_PARAMETERS, "semi_major_axis"}):
        ours, theirs = np.unique(given[name]), np.unique(own[name])
        if "longitude" in name:
            ours = ours - 360 * np.round((ours - theirs) / 360)
        factors = (1, unit / metres, 1 / metres) if name in _FALSE else (1,)
        if not any(np.allclose(ours * factor, theirs, 1e-5, 1e-4) for factor in factors):
            raise ValueError(f"{name} is {given[name]}, but {own[name]} in its WKT")
