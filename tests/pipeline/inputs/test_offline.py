"""No file opens a connection. Each names a mock server, which must see none."""

import json
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import netCDF4
import numpy as np
import pyproj
import pytest
import rasterio

import wardian
from wardian.pipeline.inputs.maps.gdal_rasters import gdal_driver, gdal_raster

# In a process of its own, since a library may connect while it holds the GIL.
SERVER = """
import socket, sys
server = socket.create_server(("127.0.0.1", 0))
print(server.getsockname()[1], flush=True)
while True:
    connection, _ = server.accept()
    with open(sys.argv[1], "a") as log:
        log.write("connected\\n")
    connection.recv(65536)
    connection.sendall(b"HTTP/1.0 404 Not Found\\r\\nContent-Length: 0\\r\\n\\r\\n")
    connection.close()
"""
VALUES = np.arange(1.0, 13).reshape(3, 4)
VRT = """<VRTDataset rasterXSize="4" rasterYSize="3">
<Metadata><MDI key="INTERNAL_MASK_FLAGS_1">2</MDI></Metadata>
<VRTRasterBand dataType="Byte" band="1"><SimpleSource>
<SourceFilename>/vsicurl/{url}/a.tif</SourceFilename><SourceBand>1</SourceBand>
</SimpleSource></VRTRasterBand></VRTDataset>"""
SURFACE = {"diffusion": 0, "decay": 0, "scheme": "upwind", "boundary": "closed"}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    log = tmp_path_factory.mktemp("server") / "log"
    with subprocess.Popen([sys.executable, "-c", SERVER, log], stdout=subprocess.PIPE) as process:
        yield f"http://127.0.0.1:{int(process.stdout.readline())}", log
        process.kill()


@pytest.fixture
def url(server, monkeypatch, request):
    address, log = server
    log.write_text("")
    for name in "no_proxy", "NO_PROXY":
        monkeypatch.setenv(name, "127.0.0.1")
    # GDAL remembers what was not found.
    yield f"{address}/{abs(hash(request.node.name))}"
    assert not log.read_text()


def write_map(name="map.tif", driver="GTiff", **options):
    place = {"crs": "EPSG:32633", "transform": rasterio.Affine(10, 0, 5e5, 0, -10, 5e6)}
    dataset = rasterio.open(name, "w", driver, 4, 3, 1, dtype="float64", **place | options)
    dataset.write(VALUES, 1)
    return dataset


def read_raster(key, name, band=None):
    raster = gdal_raster(key, name, gdal_driver(key, name), band, lambda counts: counts)
    values = raster.read(tuple(slice(0, size) for size in raster.placement.shape))
    return SimpleNamespace(placement=raster.placement, values=values)


def values_of(name):
    return read_raster("map", name).values[::-1]


def test_the_mock_sees_what_gdal_would_do_by_itself(url, server):
    write_map().close()
    Path("map.tif.msk").write_text(VRT.format(url=url))
    with rasterio.open("map.tif") as dataset, pytest.raises(rasterio.errors.RasterioError):
        dataset.read(1, masked=True)
    assert server[1].read_text()
    server[1].write_text("")


@pytest.mark.parametrize(("name", "driver"), [("map.tif", "GTiff"), ("map.asc", "AAIGrid")])
def test_a_sidecar_is_never_opened_as_a_dataset_of_any_format(name, driver, url):
    write_map(name, driver).close()
    for sidecar in f"{name}.ovr", f"{name}.OVR", f"{name}.aux", "map.aux":
        Path(sidecar).write_text("EHFA_HEADER_TAG" * ("aux" in sidecar) + VRT.format(url=url))
    assert np.array_equal(values_of(name), VALUES)
    Path(f"{name}.msk").write_text(VRT.format(url=url))
    with pytest.raises(wardian.InputError, match=r"msk.*cannot be read as GeoTIFF"):
        values_of(name)


@pytest.mark.parametrize("internal", [True, False])
def test_a_true_mask_still_hides_cells(internal):
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=internal), write_map() as dataset:
        dataset.write_mask(VALUES != 2)
    assert Path("map.tif.msk").exists() != internal
    np.testing.assert_equal(values_of("map.tif"), np.where(VALUES == 2, np.nan, VALUES))


def test_plain_sidecars_still_place_a_map():
    write_map(PROFILE="BASELINE", TFW="YES", nodata=2).close()
    raster = read_raster("map", "map.tif")
    assert (raster.placement.crs, raster.placement.x[0]) == ("EPSG:32633", 500_005)
    assert np.isnan(raster.values).sum() == 1
    write_map("R&D's é.asc", "AAIGrid").close()
    assert "33N" in read_raster("map", "R&D's é.asc").placement.crs


@pytest.mark.parametrize("prefix", ["", "/vsicurl/"])
@pytest.mark.parametrize("in_sidecar", [True, False])
def test_overviews_are_not_fetched(prefix, in_sidecar, url):
    with write_map() as dataset:
        if not in_sidecar:
            dataset.update_tags(ns="OVERVIEWS", OVERVIEW_FILE=f"{prefix}{url}/a.tif")
    if in_sidecar:
        item = f'<MDI key="OVERVIEW_FILE">{prefix}{url}/a.tif</MDI>'
        text = f'<PAMDataset><Metadata domain="OVERVIEWS">{item}</Metadata></PAMDataset>'
        Path("map.tif.aux.xml").write_text(text)
    with pytest.raises(wardian.InputError, match="OVERVIEW_FILE"):
        values_of("map.tif")


@pytest.mark.parametrize("prefix", ["", "/vsicurl/"])
def test_a_sidecars_crs_is_not_fetched(prefix, url):
    write_map("map.asc", "AAIGrid").close()
    Path("map.prj").write_text(f"{prefix}{url}/crs")
    Path("map.asc.aux.xml").write_text(f"<PAMDataset><SRS>{prefix}{url}/crs</SRS></PAMDataset>")
    with pytest.raises(wardian.InputError, match="yields no CRS"):
        values_of("map.asc")
    Path("map.prj").unlink()
    assert np.array_equal(values_of("map.asc"), VALUES)


def on_a_grid(crs, **surface):
    grid = {"nx": 4, "nz": 3, "origin": {"x": 5e5, "z": 5e6}, "crs": crs}
    return {"ticks": 1, "grid": grid, "processes": ["surface"], "surface": SURFACE | surface}


@pytest.mark.filterwarnings("ignore:.*init=:FutureWarning")
def test_a_crs_is_not_fetched_nor_are_its_grids(url, monkeypatch):
    monkeypatch.setenv("PROJ_NETWORK_ENDPOINT", url)
    for crs in url, f"+init={url}:1", f"+proj=utm +zone=33 +ellps=bessel +nadgrids={url}/a.tif":
        pyproj.network.set_network_enabled(True)
        with pytest.raises(wardian.InputError, match=r"grid\.crs"):
            wardian.run(on_a_grid(crs))


@pytest.mark.parametrize(
    "form", ["{}/a.nc", "{}/a.nc#mode=bytes", "[log]{}/a", "/vsicurl/{}/a.tif"]
)
def test_a_url_is_no_file(form, url, command):
    name = form.format(url)
    with pytest.raises(wardian.InputError, match="no such file"):
        wardian.run(on_a_grid(None, initial={"file": name}))
    for load in wardian.load_sbml, wardian.load_mechanism, wardian.load, wardian.plot:
        with pytest.raises(wardian.InputError):
            load(name)
    assert command("verify", name).status == 2


@pytest.mark.parametrize("tagged", [True, False])
def test_a_studys_plan_cannot_name_a_server(tagged, url, command):
    Path("feed.csv").write_text("tick,feed\n0,1\n2,1\n")
    network = {
        "species": {"A": {"initial": 1, "change": "feed - k*A"}},
        "parameters": {"k": 1, "feed": {"file": "feed.csv", "column": "feed"}},
    }
    study = {
        "vary": {"k": {"key": "network.parameters.k", "low": 0.5, "high": 1}},
        "measures": {"left": {"variable": "network_concentration"}},
        "samples": 2,
    }
    scenario = {"ticks": 2, "processes": ["network"], "network": network, "study": study}
    wardian.sample(scenario, output="study.nc")
    with netCDF4.Dataset("study.nc", "a") as file:
        plan, name = json.loads(file.study_plan), f"{url}/a.nc"
        feed = plan["scenario"]["network"]["parameters"]["feed"]
        feed["file"] = ["text", name, 0] if tagged else name
        file.study_plan = json.dumps(plan)
    refused = command("verify", "study.nc")
    assert refused.status == 2
    assert "no such file" in refused.err


def test_a_sweeps_plan_cannot_name_a_server(url, command):
    Path("feed.csv").write_text("tick,feed\n0,1\n2,1\n")
    Path("s.yaml").write_text("""
ticks: 2
processes: [network]
network:
  species: {A: {initial: 1, change: feed}}
  parameters: {feed: {file: feed.csv, column: feed}}
""")
    assert command("-m", "s.yaml", "ticks=1,2", "hydra.sweep.dir=out").status == 0
    plan = json.loads(Path("out/.sweep/1.json").read_text())
    plan["config"] = plan["config"].replace("<file 1>", f"'{url}/a.nc'")
    Path("out/.sweep/1.json").write_text(json.dumps(plan))
    Path("out/1/result.nc").unlink()
    assert command("resume", "out").dataset["status"].values.tolist() == ["complete", "failed"]


@pytest.mark.parametrize("head", ['SYSTEM "{}/a.dtd"', '[<!ENTITY % a SYSTEM "{}/a.dtd"> %a;]'])
def test_xml_names_nothing_outside_itself(head, url):
    Path("m.xml").write_text(f"<!DOCTYPE sbml {head.format(url)}><sbml/>")
    with pytest.raises(wardian.InputError, match="not supported"):
        wardian.load_sbml("m.xml")
