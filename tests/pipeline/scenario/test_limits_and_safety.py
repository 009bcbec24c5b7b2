import resource
import subprocess
import sys
from pathlib import Path

import netCDF4
import numpy as np
import pytest

CAP = 4 * 10**9
HUGE = "grid.nx=16384", "grid.nz=16384"


@pytest.mark.parametrize(
    "words, limit",
    [
        (["grid.nx=16385", "grid.nz=16384"], "2^28"),
        (HUGE, "free memory"),
        (["experiment=forest", *HUGE], "free memory"),
        (["experiment=crossfeeding", *HUGE], "free memory"),
        (
            ["experiment=forest", "grid.nx=2500", "grid.nz=2500", "flora.scatter.density.herb=1"],
            "free memory",
        ),
        (["surface.diffusion=1e7"], "10^7"),
        (["experiment=patches", "pool.tick_duration=1e9"], "10^7"),
        (["experiment=valley", "flora.species.tree.max_generation=64"], "10^6 strokes"),
        (["large.yaml"], "10 MB"),
        (["aliases.yaml"], "10^6 nodes"),
        (["ticks=1e14", "output.every=1"], "free disk"),
    ],
)
def test_each_limit_is_refused_within_4_gb(words, limit):
    Path("large.yaml").write_text("#" * 10_000_001)
    Path("aliases.yaml").write_text(
        "a0: &a0 x\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}]\n" for i in range(40))
    )
    done = subprocess.run(
        [sys.executable, "-m", "wardian", *words],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (CAP, CAP)),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 2, done.stderr
    assert limit in done.stderr
    assert not Path("outputs").exists()


@pytest.mark.parametrize(
    "old, new",
    [
        ("name: trail", 'name: "${oc.env:WARDIAN_SECRET}"'),
        ("name: trail", "name: !!python/object/apply:os.mkdir [ran]"),
        ("name: trail", "name: trail\nhydra: {callbacks: {x: {_target_: os.mkdir, path: ran}}}"),
        ("name: trail", "name: trail\ndefaults: [hydra/launcher: basic]"),
        ("initial: 0.0", "initial: {file: secret.csv}"),
    ],
)
def test_a_dataset_runs_no_code_and_reads_nothing_else(command, monkeypatch, old, new):
    monkeypatch.setenv("WARDIAN_SECRET", "hunter2")
    Path("secret.csv").write_text("1,2\nhunter2,3")
    path = command("ticks=2", "hydra.run.dir=jobs/0").path
    with netCDF4.Dataset(path, "a") as file:
        assert old in file.config
        file.config = file.config.replace(old, new)
    for words in (
        ["verify", path],
        ["report", path],
        ["plot", path],
        ["merge", "jobs"],
        ["resume", path, "ticks=3"],
    ):
        done = command(*words)
        assert "hunter2" not in done.out + done.err
    assert not Path("ran").exists()
    assert not any(b"hunter2" in file.read_bytes() for file in Path("jobs").rglob("*.nc"))


def test_a_state_that_points_off_the_grid_reaches_no_kernel(command):
    path = command("experiment=valley", "ticks=2", "output.every=1").path
    with netCDF4.Dataset(path, "a") as file:
        file["restart/flora__stand_x"][:] = np.full(4, 10**8)
    resumed = command("resume", path, "ticks=4")
    assert "starts again from tick 0" in resumed.err
    assert (
        resumed.dataset.state_digest == command("experiment=valley", "ticks=4").dataset.state_digest
    )


def test_a_name_cannot_steer_the_terminal(command):
    Path("s.yaml").write_text('name: "\\e[2Jgone"\ndefaults: [experiment: trail]\nticks: 1')
    done = command("s.yaml")
    assert "\x1b" not in done.out + command("report", done.path).out
    assert done.dataset.title == "\x1b[2Jgone"
