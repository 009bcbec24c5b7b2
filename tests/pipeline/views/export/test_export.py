import csv
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import netCDF4
import numpy as np
import pandas as pd
import pytest
import rasterio

import wardian
from wardian.pipeline.views.export import tidy_csv

NORTHWARDS = [[1, 2, 3], [4, 5, 6]]
STILL = {
    "ticks": 4,
    "clock": {"unit": "s", "start": "2024-02-28T12:00", "tick": "12 h"},
    "grid": {"nx": 3, "nz": 2, "spacing": 30, "origin": {"x": 5e5, "z": 5e6}, "crs": "EPSG:32633"},
    "processes": ["pool"],
    "pool": {
        "boundary": "closed",
        "resources": {
            "salt": {"initial": NORTHWARDS, "diffusion": 0},
            "sand": {"initial": 0, "diffusion": 0},
        },
        "sources": {"dust": {"resource": "sand", "rate": 1, "mask": 1}},
    },
    "output": {"every": 2, "probes": {"corner": {"at": [500075, 5000045]}}},
}
SAND_PER_TICK = 12 * 3600


@pytest.fixture
def export(command):
    wardian.run(STILL, output="run")
    return lambda *words: command("export", "run", *words)


def rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


@pytest.mark.parametrize("rows_at_once", [4, 1000])
def test_a_table_has_a_row_for_each_value(export, monkeypatch, rows_at_once):
    monkeypatch.setattr(tidy_csv, "_ROWS_AT_ONCE", rows_at_once)
    header, *table = rows(export("pool_concentration", "-o", "new/all.csv").path)
    assert header == ["tick", "time", "resource", "z", "x", "pool_concentration"]
    assert len(table) == 3 * 2 * 6
    assert table[14] == ["2", "2024-02-29 12:00:00", "salt", "5000015.0", "500075.0", "3.0"]
    assert float(table[-1][-1]) == 4 * SAND_PER_TICK


@pytest.mark.parametrize("when", ["--tick=3", "--time=36 h", "--date=2024-03-01T01:00+01:00"])
def test_a_probe_is_chosen_by_tick_duration_or_date(export, when):
    done = export("pool_concentration_probe", "-l", "salt", when, "-o", "probe.csv")
    assert pd.read_csv(done.path).to_dict("records") == [
        {
            "tick": 3,
            "time": "2024-03-01",
            "resource": "salt",
            "probe": "corner",
            "pool_concentration_probe": 6,
        }
    ]


def test_text_stays_text_and_numbers_keep_their_digits(command):
    misread = ["=1+1", "-x", "@a", "007", "1e5", "1-2", "SEPT2", "TRUE", "'a", "5%"]
    plain = ['a,"b"\rc', "é", "H2O", "2 min", "may", "E1"]
    resources = {name: {"initial": 0.1} for name in misread + plain}
    scenario = {"ticks": 0, "grid": {"nx": 1, "nz": 1}, "processes": ["pool"]}
    result = wardian.run(scenario | {"pool": {"resources": resources}}, output="run")
    path = command("export", "run", "pool_mass", "-o", "mass.csv").path
    assert path.read_bytes().startswith(b"\xef\xbb\xbf")
    assert {row[1] for row in rows(path)[1:]} == {*plain, *(f"'{name}" for name in misread)}
    assert [float(row[2]) for row in rows(path)[1:]] == result.pool_mass.values[0].tolist()


def test_a_geotiff_puts_each_value_in_its_place(export):
    with rasterio.open(export("pool_concentration", "-o", "map.tif").path) as raster:
        assert raster.crs.to_epsg() == 32633
        assert tuple(raster.bounds) == (500000, 5000000, 500090, 5000060)
        south_west, north_east = raster.sample([(500001, 5000001), (500089, 5000059)])
        assert (south_west[0], north_east[0], north_east[1]) == (1, 6, 4 * SAND_PER_TICK)
        assert "resource=sand" in raster.descriptions[1] and "tick=4" in raster.descriptions[1]
    again = STILL | {
        "grid": {"like": "map.tif"},
        "pool": {
            "boundary": "closed",
            "resources": {"salt": {"initial": {"file": "map.tif", "band": 1}}},
        },
    }
    assert wardian.run(again).pool_concentration.values[0, 0].tolist() == NORTHWARDS


def test_a_sweep_has_a_band_for_each_job_at_its_own_end(command):
    Path("still.yaml").write_text(json.dumps(STILL))
    command("-m", "still.yaml", "ticks=2,4", "pool.sources.dust.rate=1,0.5", "hydra.sweep.dir=s")
    words = "export", "s", "pool_concentration", "-l", "sand"
    with rasterio.open(command(*words, "-o", "s.tif").path) as raster:
        assert raster.crs.to_epsg() == 32633
        assert tuple(raster.bounds) == (500000, 5000000, 500090, 5000060)
        assert (raster.read()[:, 0, 0] / SAND_PER_TICK).tolist() == [2, 1, 4, 2]
    chosen = command(*words, "-l", "pool.sources.dust.rate=0.50", "--tick=4", "-o", "s.csv")
    by_job = pd.read_csv(chosen.path).groupby("ticks").pool_concentration.max()
    np.testing.assert_array_equal(by_job, [np.nan, 2 * SAND_PER_TICK])


def test_a_file_is_replaced_only_when_asked_and_only_by_a_whole_one(export):
    for name in ("old.csv", "old.tif"):
        Path(name).write_text("precious")
    assert "--overwrite" in export("pool_mass", "-o", "old.csv").err
    assert "not on the grid" in export("pool_mass", "-o", "old.tif", "--overwrite").err
    assert Path("old.csv").read_text() == Path("old.tif").read_text() == "precious"
    assert rows(export("pool_mass", "-o", "old.csv", "--overwrite").path)[0][0] == "tick"


def test_bad_input_names_the_remedy_and_writes_nothing(export):
    for words, remedy in [
        (["pool_mas"], "pool_mass"),
        (["pool_mass", "-l", "slat"], "salt"),
        (["pool_mass", "--tick=7"], "the nearest is 4"),
        (["pool_mass", "--time=2024-02-29T11:00"], "the nearest is 2024-02-29 12:00"),
        (["pool_mass", "--time=noon"], "give a duration"),
        (["probe_x", "--tick=0"], "has no ticks"),
        (["pool_mass", "-o", "out.xlsx"], ".csv"),
    ]:
        done = export("-o", "out.csv", *words)
        assert done.status == 2 and remedy in done.err, done.err
    assert [path.name for path in Path().iterdir()] == ["run"]


@pytest.mark.filterwarnings("default::wardian.WardianWarning")
def test_a_failed_audit_is_not_passed_over(export):
    with netCDF4.Dataset("run/result.nc", "a") as file:
        file.conservation_status = "failed"
    assert "its audit failed" in export("pool_mass", "-o", "mass.csv").err


@pytest.mark.parametrize("crs", ["{url}", "/vsicurl/{url}", "crs.wkt", "ESRI::crs.wkt"])
def test_a_crs_that_is_no_wkt_is_neither_fetched_nor_opened(export, command, crs):
    class Mock(BaseHTTPRequestHandler):
        def handle(self):
            connections.append(self.client_address)

    connections = []
    with HTTPServer(("127.0.0.1", 0), Mock) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        with netCDF4.Dataset("run/result.nc", "a") as file:
            Path("crs.wkt").write_text(file["crs"].crs_wkt)
            file["crs"].crs_wkt = crs.format(url=f"http://127.0.0.1:{server.server_port}/crs")
        refused = export("pool_concentration", "-o", "a.tif")
        others = [
            export("pool_concentration", "-o", "a.csv"),
            command("plot", "run", "-v", "pool_concentration", "--dpi=20"),
            command("report", "run"),
            command("merge", "."),
        ]
        merged = command("export", "sweep.nc", "pool_concentration", "-o", "a.tif")
        server.shutdown()
    assert not connections
    assert [done.status for done in (refused, merged, *others)] == [2, 2, 0, 0, 0, 0]
    assert "is not WKT" in refused.err and not Path("a.tif").exists()
