"""Chunks that are compressed here must be what the NetCDF library reads back."""

import zlib

import netCDF4
import numpy as np
import pytest

from wardian.pipeline.dataset import appending, hdf5_chunks, netcdf
from wardian.pipeline.dataset.appending import Appender
from wardian.pipeline.dataset.deflation import deflated

NOISE = np.random.default_rng(0).random((4, 48, 160))
FIELDS = {
    "noise": NOISE,
    "single precision": NOISE.astype(np.float32),
    "a patch in an empty field": np.pad(NOISE[:, :9, :50], [(0, 0), (20, 19), (30, 80)]),
    "mostly full": NOISE * (np.arange(160) > 30),
    "equal rows": np.tile(NOISE[:, :1], (1, 48, 1)),
    "equal snapshots": np.tile(NOISE[:1], (4, 1, 1)),
    "equal columns": np.tile(NOISE[..., :1], 160),
    "a pattern": np.tile(NOISE[..., :16], 10) * (np.arange(160) > 60),
    "one value": np.full_like(NOISE, 0.1),
    "few values": (NOISE * 5).astype(np.int8),
    "planes longer than a stored block": np.random.default_rng(2).random(70_000),
}


@pytest.mark.parametrize("field", FIELDS)
@pytest.mark.parametrize("level", [1, 6])
def test_a_chunk_is_hardly_larger_than_zlib_makes_it(field, level):
    chunk = FIELDS[field]
    shuffled = b"".join(chunk.tobytes()[byte :: chunk.itemsize] for byte in range(chunk.itemsize))
    ours = deflated(chunk, level)
    assert zlib.decompress(ours) == shuffled
    assert len(ours) < 1.1 * len(zlib.compress(shuffled, level))


@pytest.mark.parametrize("reachable", [True, False])
@pytest.mark.parametrize("chunk_bytes", [8 * 4 * 5 * 7, 8 * 2 * 7, 8 * 4])
def test_rows_come_back_however_they_fall_on_the_chunks(monkeypatch, chunk_bytes, reachable):
    monkeypatch.setattr(netcdf, "CHUNK_BYTES", chunk_bytes)
    monkeypatch.setattr(appending, "_SMALLEST_CHUNK", 0)
    if not reachable:
        monkeypatch.setattr(hdf5_chunks, "_library", lambda: None)
    encoded = []
    monkeypatch.setattr(appending, "deflated", lambda *a: encoded.append(a) or deflated(*a))
    rows = np.random.default_rng(1).random((23, 5, 7))
    with netCDF4.Dataset("other.nc", "w"), netCDF4.Dataset("r.nc", "w") as file:
        for name, size in {"tick": None, "z": 5, "x": 7}.items():
            file.createDimension(name, size)
        netcdf.create_variable(file, "field", ["tick", "z", "x"], rows, 1)
        file.sync()
        appender = Appender(file, threads=2)
        for first, last in (0, 4), (4, 5), (5, 6), (6, 17), (17, 17), (17, 20), (20, 23):
            appender.begin("field", first, rows[first:last])()
        appender.close()
    assert bool(encoded) == reachable
    with netCDF4.Dataset("r.nc") as file:
        np.testing.assert_array_equal(file["field"][:], rows)
