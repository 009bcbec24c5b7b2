"""What writing a result costs, beside the NetCDF library's own compression."""

import tempfile
from pathlib import Path
from unittest import mock

import wardian
from benchmarks.timing import Result, best_seconds
from wardian.pipeline.cli.launch import prepare
from wardian.pipeline.dataset import appending
from wardian.pipeline.scenario.compose.composer import Composer


def _filled(cells):
    """The plume, spread over most of a square grid."""
    return f"grid.nx={cells}", f"grid.nz={cells}", "surface.diffusion=0.2"


def writing_a_plume():
    for title, overrides, target, rounds in (
        ("`plume`", (), "≥ 4", 5),
        ("256² plume", _filled(256), "≥ 3", 2),
        ("1024² plume", _filled(1024), "", 1),
    ):
        yield from _beside_the_library(title, overrides, target, rounds)


def _beside_the_library(title, overrides, target, rounds):
    sizes = {}
    runs = [prepare(Composer(), ["experiment=plume", *overrides]) for _ in range(2 * rounds + 2)]

    def written(name):
        with tempfile.TemporaryDirectory() as folder:
            outcome = runs.pop().execute(Path(folder, "result.nc"))
            assert outcome.status == "complete"
            sizes[name] = outcome.path.stat().st_size

    def by_library():
        with mock.patch.object(appending, "direct_chunk_writer", lambda _: None):
            written("library")

    seconds = best_seconds({"ours": lambda: written("ours"), "library": by_library}, rounds)
    against = "netCDF4 compressing"
    detail = f"{seconds['ours']:.3f} against {seconds['library']:.3f} s"
    speed = seconds["library"] / seconds["ours"]
    yield Result(f"speed of the run loop, {title}", against, speed, target, detail)
    detail = f"{sizes['ours'] / 1e6:.2f} against {sizes['library'] / 1e6:.2f} MB"
    size = sizes["ours"] / sizes["library"]
    yield Result(f"size of the file, {title}", against, size, "≤ 1.1", detail)


def writing_against_memory():
    def in_file(*overrides):
        with tempfile.TemporaryDirectory() as folder:
            wardian.run("plume", overrides, folder).close()

    seconds = best_seconds(
        {
            "compressed": in_file,
            "an uncompressed file": lambda: in_file("output.compression=0"),
            "no file": lambda: wardian.run("plume"),
        }
    )
    ours = seconds.pop("compressed")
    for (name, theirs), target in zip(seconds.items(), ("≤ 1.5", ""), strict=True):
        detail = f"{ours:.3f} against {theirs:.3f} s"
        yield Result("time of `wardian.run`, `plume`", name, ours / theirs, target, detail)


BENCHMARKS = [writing_a_plume, writing_against_memory]
