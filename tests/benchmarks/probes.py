import functools
import tempfile
from pathlib import Path

import numpy as np

import wardian
from benchmarks.timing import Result, best_seconds, peak_megabytes

PROBES = {f"p{i}": {"at": [20 + 23 * i, 240 - 22 * i]} for i in range(10)}
STATISTICS = {"surface_concentration": ["mean", "max", "min"]}
SURFACES = {"closed box": {"boundary": "closed"}, "open walls": {"boundary": "open"}}


def _run(surface, output, to_file=False):
    scenario = {
        "ticks": 4000,
        "threads": 1,
        "stepping": "fixed",
        "grid": {"nx": 256, "nz": 256},
        "processes": ["surface"],
        "surface": {
            "diffusion": 0.1,
            "humidity": 50,
            "wind": {"x": 0.1},
            "initial": 1.0,
            "scheme": "upwind",
        }
        | surface,
        "output": {"every": 2000, **output},
    }
    with (
        tempfile.TemporaryDirectory() as folder,
        wardian.run(scenario, output=folder if to_file else None) as result,
    ):
        return result.load()


def ten_probes():
    for name, surface in SURFACES.items():
        probed = _run(surface, {"probes": PROBES})
        last = probed.surface_concentration[-1].sel(x=probed.probe_x, z=probed.probe_z)
        np.testing.assert_array_equal(probed.surface_concentration_probe[-1], last)
        for place, to_file in ("in memory", False), ("to a file", True):
            run = functools.partial(_run, surface, to_file=to_file)
            seconds = best_seconds(
                {
                    "with": functools.partial(run, {"probes": PROBES}),
                    "without": functools.partial(run, {}),
                }
            )
            yield _result(f"ten probes, 256², {name}, {place}", seconds, "≤ 1.1")


def three_statistics():
    seconds = best_seconds(
        {"with": lambda: _run({}, {"statistics": STATISTICS}), "without": lambda: _run({}, {})}, 2
    )
    yield _result("mean, max and min, 256², closed box", seconds, "")


def probe_memory():
    peaks = []
    # The first run may compile, and is not counted.
    for ticks in (1, 300_000, 3_000_000):
        with tempfile.TemporaryDirectory() as folder:
            scenario = Path(folder, "probed.yaml")
            probes = {name: {"at": [i, i]} for i, name in enumerate(PROBES)}
            scenario.write_text(
                f"ticks: {ticks}\ngrid: {{nx: 10, nz: 10}}\nprocesses: [surface]\n"
                f"stepping: fixed\nsurface: {{initial: 1}}\noutput: {{probes: {probes}}}\n"
            )
            peaks.append(peak_megabytes(scenario, f"hydra.run.dir={folder}/run"))
    detail = f"{peaks[2]:.0f} against {peaks[1]:.0f} MB"
    yield Result("peak memory, probes of 3·10⁶ ticks", "3·10⁵", peaks[2] / peaks[1], "≈ 1", detail)


def _result(work, seconds, target):
    detail = f"{seconds['with']:.3f} against {seconds['without']:.3f} s"
    return Result(work, "none", seconds["with"] / seconds["without"], target, detail)


BENCHMARKS = [ten_probes, three_statistics, probe_memory]
