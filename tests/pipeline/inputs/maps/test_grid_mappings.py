"""Each CF grid mapping against a PROJ string or an EPSG code that is written apart from it."""
# ruff: noqa: E501

import numpy as np
import pyproj
import pytest
import xarray as xr

from wardian import InputError
from wardian.pipeline.inputs.fields.static import read_field
from wardian.pipeline.inputs.maps.netcdf_rasters import oriented
from wardian.solvers import Grid
from wardian.solvers.values.fields import FieldFile

LON, MERIDIAN = "longitude_of_projection_origin", "longitude_of_central_meridian"
LAT, PARALLEL = "latitude_of_projection_origin", "standard_parallel"
SCALE, HEIGHT = "scale_factor_at_projection_origin", "perspective_point_height"
SPHERE, R = {"earth_radius": 6371229}, "+R=6371229"
AIRY = {"semi_major_axis": 6377563.396, "inverse_flattening": 299.3249646}
CENTRED, AT = {LON: 10, LAT: 48}, "+lon_0=10 +lat_0=48"
CONE = {MERIDIAN: 10, LAT: 48}
POLE = {"grid_north_pole_latitude": 39.25, "grid_north_pole_longitude": -162}
BRITISH = {MERIDIAN: -2, LAT: 49, "scale_factor_at_central_meridian": 0.9996012717}
SHIFT = [446.448, -125.157, 542.06, 0.15, 0.247, 0.842, -20.489]
TMERC = "tmerc +lon_0=-2 +lat_0=49 +k=0.9996012717 +ellps=airy"
PROJECTIONS = [
    ("albers_conical_equal_area", CONE | {PARALLEL: [43, 62]}, f"aea {AT} +lat_1=43 +lat_2=62"),
    ("albers_conical_equal_area", CONE | {PARALLEL: 55}, f"aea {AT} +lat_1=55 +lat_2=55"),
    ("azimuthal_equidistant", CENTRED, f"aeqd {AT}"),
    ("geostationary", {LON: 3, HEIGHT: 36e6, "sweep_angle_axis": "X"}, "geos +lon_0=3 +h=36e6 +sweep=x"),
    ("geostationary", {LON: 3, HEIGHT: 36e6, "fixed_angle_axis": "x"}, "geos +lon_0=3 +h=36e6 +sweep=y"),
    ("lambert_azimuthal_equal_area", CENTRED, f"laea {AT}"),
    ("lambert_conformal_conic", CONE | {PARALLEL: [43, 62]}, f"lcc {AT} +lat_1=43 +lat_2=62"),
    ("lambert_conformal_conic", CONE | {PARALLEL: [55]}, f"lcc {AT} +lat_1=55"),
    ("lambert_conformal_conic", {MERIDIAN: 10, PARALLEL: 48}, f"lcc {AT} +lat_1=48"),
    ("lambert_cylindrical_equal_area", {MERIDIAN: 10, PARALLEL: 30}, "cea +lon_0=10 +lat_ts=30"),
    ("lambert_cylindrical_equal_area", {MERIDIAN: 10, SCALE: 0.8} | SPHERE, f"cea +lon_0=10 +k=0.8 {R}"),
    ("lambert_cylindrical_equal_area", {MERIDIAN: 10, SCALE: 0.8}, "cea +lon_0=10 +k=0.8"),
    ("mercator", {LON: 10, PARALLEL: 40}, "merc +lon_0=10 +lat_ts=40"),
    ("mercator", {LON: 10, PARALLEL: 40, SCALE: 1}, "merc +lon_0=10 +lat_ts=40"),
    ("mercator", {LON: 10, PARALLEL: 0, SCALE: 0.9}, "merc +lon_0=10 +k=0.9"),
    ("oblique_mercator", CENTRED | {"azimuth_of_central_line": 35, SCALE: 0.99}, "omerc +lonc=10 +lat_0=48 +alpha=35 +k=0.99"),
    ("orthographic", CENTRED, f"ortho {AT}"),
    ("polar_stereographic", {LON: -45, LAT: 90, PARALLEL: 70}, "stere +lon_0=-45 +lat_0=90 +lat_ts=70"),
    ("polar_stereographic", {LON: 5, LAT: -90, PARALLEL: 70}, "stere +lon_0=5 +lat_0=-90 +lat_ts=-70"),
    ("polar_stereographic", {"straight_vertical_longitude_from_pole": 5, LAT: 90, SCALE: 0.994}, "stere +lon_0=5 +lat_0=90 +k=0.994"),
    ("sinusoidal", {LON: 20} | SPHERE, f"sinu +lon_0=20 {R}"),
    ("sinusoidal", {MERIDIAN: 20, "semi_major_axis": 6371229}, f"sinu +lon_0=20 {R}"),
    ("sinusoidal", {LON: 20, "semi_major_axis": 6371229, "inverse_flattening": 0}, f"sinu +lon_0=20 {R}"),
    ("sinusoidal", {LON: 20, "horizontal_datum_name": "WGS84"} | SPHERE, f"sinu +lon_0=20 {R}"),
    ("sinusoidal", {LON: 20, "longitude_of_prime_meridian": 2.5} | SPHERE, f"sinu +lon_0=22.5 {R}"),
    ("sinusoidal", {LON: 20, "semi_major_axis": 6.4e6, "semi_minor_axis": 6.3e6}, "sinu +lon_0=20 +a=6.4e6 +b=6.3e6"),
    ("sinusoidal", {LON: 20, "reference_ellipsoid_name": "Airy 1830"}, "sinu +lon_0=20 +ellps=airy"),
    ("stereographic", CENTRED | {SCALE: 0.99}, f"stere {AT} +k=0.99"),
    ("transverse_mercator", BRITISH | AIRY, TMERC),
    ("transverse_mercator", BRITISH | AIRY | {"towgs84": np.array(SHIFT)}, f"{TMERC} +towgs84={','.join(map(str, SHIFT))}"),
    ("vertical_perspective", CENTRED | {HEIGHT: 5e6} | SPHERE, f"nsper {AT} +h=5e6 {R}"),
]  # fmt: skip
TOWN = 1.5, 52.5


def projected(crs, *lonlat):
    return pyproj.Transformer.from_crs(4326, crs, always_xy=True).transform(*lonlat)


def around(x, y, mapping, units, step=1.0):
    """Nine cells about a point."""
    axes = {n: (n, c + step * np.arange(-1, 2), {"units": units}) for n, c in (("y", y), ("x", x))}
    coordinates = axes | {"crs": ((), 0, mapping)}
    return xr.DataArray(np.zeros((3, 3)), coordinates, ("y", "x"), "v", {"grid_mapping": "crs"})


def miss(array):
    """From the middle cell to the town, in metres or degrees."""
    place = oriented("k", array)[0]
    return np.hypot(*np.subtract(projected(place.crs, *TOWN), (place.x[1], place.y[1])))


@pytest.mark.parametrize(("name", "attributes", "proj"), PROJECTIONS)
def test_a_projection_lands_where_proj_has_it(name, attributes, proj):
    units, metres = ("rad", 36e6) if name == "geostationary" else ("km", 1000)
    ellipsoid = "" if any(word in proj for word in ("+R=", "+a=", "+ellps")) else "+ellps=WGS84"
    x, y = np.divide(projected(f"+proj={proj} {ellipsoid} +x_0=4e5 +y_0=-1e5", *TOWN), metres)
    false = {"false_easting": 4e5 / metres, "false_northing": -1e5 / metres}
    assert miss(around(x, y, {"grid_mapping_name": name} | attributes | false, units)) < 1e-3


@pytest.mark.parametrize(
    ("name", "attributes", "proj"),
    [
        ("latitude_longitude", {}, "longlat"),
        ("latitude_longitude", {"longitude_of_prime_meridian": 2.5}, "longlat +pm=2.5"),
        ("latitude_longitude", AIRY | {"towgs84": "375, -111, 431"}, "longlat +ellps=airy +towgs84=375,-111,431"),
        ("rotated_latitude_longitude", POLE, "ob_tran +o_proj=longlat +o_lat_p=39.25 +lon_0=18"),
        ("rotated_latitude_longitude", POLE | {"north_pole_grid_longitude": 7}, "ob_tran +o_proj=longlat +o_lat_p=39.25 +o_lon_p=7 +lon_0=18"),
    ],
)  # fmt: skip
def test_a_mapping_in_degrees_lands_where_proj_has_it(name, attributes, proj):
    x, y = projected(f"+proj={proj} +type=crs", *TOWN)
    assert miss(around(x, y, {"grid_mapping_name": name} | attributes, "degrees")) < 1e-8


def test_a_datum_by_name_and_a_unit_of_feet():
    mapping = {"grid_mapping_name": "transverse_mercator", "horizontal_datum_name": "OSGB_1936"}
    mapping |= BRITISH | {"false_easting": 4e5 / 0.3048, "false_northing": -1e5 / 0.3048}
    assert miss(around(*np.divide(projected(27700, *TOWN), 0.3048), mapping, "ft")) < 1e-3


@pytest.mark.parametrize("code", [2056, 2154, 2227, 3035, 3413, 3857, 27572, 27700, 28992])
@pytest.mark.filterwarnings("ignore:.*lost in conversion")
def test_wkt_beside_its_own_parameters_is_used(code):
    assert miss(around(*projected(code, *TOWN), pyproj.CRS(code).to_cf(), "")) < 1e-3


@pytest.mark.parametrize(
    ("name", "attributes", "message"),
    [
        ("healpix", {}, "'healpix' is none of"),
        ("orthographic", {LON: 3}, f"lacks '{LAT}'"),
        ("orthographic", CENTRED | {SCALE: 0.9}, "takes no scale factor"),
        ("mercator", {LON: 3}, f"lacks '{PARALLEL}'"),
        ("mercator", {LON: 3, PARALLEL: 60, SCALE: 0.9}, "disagree"),
        ("polar_stereographic", CENTRED | {SCALE: 1}, "must be 90 or -90"),
        ("geostationary", {LON: 0, HEIGHT: 36e6}, "sweep_angle_axis"),
        ("sinusoidal", {LON: 0, "semi_minor_axis": 6.3e6} | AIRY, "do not give one ellipsoid"),
        ("sinusoidal", {LON: 0, "horizontal_datum_name": "Xyzzy"}, "Xyzzy"),
        ("latitude_longitude", {}, "but a grid mapping in degrees"),
        ("transverse_mercator", pyproj.CRS(32633).to_cf() | {MERIDIAN: 9}, "15.0 in its WKT"),
    ],
)
def test_a_mapping_that_cannot_be_followed_is_refused(name, attributes, message):
    with pytest.raises(InputError, match=message):
        oriented("k", around(0, 0, {"grid_mapping_name": name} | attributes, "m"))


def eastings_at_the_town(grid_mapping, meridian=10):
    """Of a map on a cone that also has longitudes, and holds its own x from the town."""
    cone = f"+proj=lcc {AT} +lat_1=48 {R}"
    mapping = {"grid_mapping_name": "lambert_conformal_conic", MERIDIAN: meridian, PARALLEL: 48}
    array = around(*projected(cone, *TOWN), mapping | SPHERE, "m", 2000)
    lon, lat = pyproj.Proj(cone)(*np.meshgrid(array.x, array.y), inverse=True)
    array = array.copy(data=np.tile([-2000.0, 0, 2000], (3, 1))).assign_coords(
        lon=(array.dims, lon),
        lat=(array.dims, lat),
        wgs=((), 0, {"grid_mapping_name": "latitude_longitude"}),
    )
    array.attrs = {"grid_mapping": grid_mapping} if grid_mapping else {}
    array.to_netcdf("map.nc")
    x, z = projected(32631, *TOWN)
    grid = Grid(nx=1, nz=1, spacing=2, origin={"x": x - 1, "z": z - 1}, crs="EPSG:32631")
    return read_field("k", FieldFile(file="map.nc", regrid="linear"), grid, None).item()


@pytest.mark.parametrize(
    "named", ["crs", "wgs: lat lon crs: x y", "crs:x y wgs:lat lon", "wgs", ""]
)
def test_each_coordinate_has_its_own_mapping_and_longitudes_do_without_one(named):
    assert abs(eastings_at_the_town(named)) < 1e-3


def test_a_mapping_that_the_longitudes_contradict_is_refused():
    with pytest.raises(InputError, match="cells from where lon and lat put it"):
        eastings_at_the_town("crs", meridian=10.1)
