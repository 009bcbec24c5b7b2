"""Against scripts that stand in for Slurm's commands. They hold a queue, and run no job."""

import os
import re
from pathlib import Path

import pytest

from wardian.pipeline.jobs import slurm

COMMANDS = {
    "srun": "",
    "scontrol": "echo 'MaxArraySize            = 3'",
    "sbatch": """
        last=$(sed -n 's/.*--array=0-\\([0-9]*\\).*/\\1/p' "$1")
        if [ "${last:-0}" -ge 3 ]; then echo 'Invalid job array specification' >&2; exit 1; fi
        if [ "$(wc -l < queue)" -ge "${MOST_ARRAYS:-9}" ]; then echo 'Limit' >&2; exit 1; fi
        id=$((101 + $(ls accepted | wc -l)))
        cp "$1" accepted/$id; echo $id >> queue; echo "Submitted batch job $id"
    """,
    "squeue": """
        cat queue
        if [ -e ctrl_c ]; then rm ctrl_c; kill -INT $PPID; elif [ -z "$STUCK" ]; then : > queue; fi
    """,
    "scancel": 'echo "$@" >> cancelled; [ -n "$STUCK" ] || : > queue',
}
SLURM = "hydra/launcher=submitit_slurm"
SWEEP = "-m", "ticks=1", "vars.breeze=range(7)", "hydra.sweep.dir=s", SLURM


@pytest.fixture(autouse=True)
def _cluster(_in_scratch_folder, monkeypatch):
    for folder in "bin", "accepted":
        Path(folder).mkdir()
    Path("queue").touch()
    for name, script in COMMANDS.items():
        Path("bin", name).write_text(f"#!/bin/sh\n{script}\n")
        Path("bin", name).chmod(0o755)
    monkeypatch.setenv("PATH", str(Path("bin").absolute()), prepend=os.pathsep)
    monkeypatch.setattr(slurm, "_POLL_SECONDS", (0.01, 0.01))


def submitted(option):
    scripts = (path.read_text() for path in sorted(Path("accepted").iterdir()))
    return ["".join(re.findall(rf"#SBATCH --{option}=(.*)", script)) for script in scripts]


def test_a_sweep_past_the_array_size_goes_as_a_chain_of_arrays(command):
    done = command(*SWEEP, "hydra.launcher.array_parallelism=2")
    assert submitted("array") == ["0-2%2", "0-2%2", ""]
    assert submitted("dependency") == ["", "afterany:101", "afterany:102"]
    assert len(list(Path("s/.submitit").rglob("*_submitted.pkl"))) == 7
    assert done.status == 1
    assert "7 of 7 tasks did not come back" in done.err
    assert not Path("cancelled").exists()


def test_small_arrays_run_side_by_side_and_a_full_queue_is_waited_for(command, monkeypatch):
    monkeypatch.setenv("MOST_ARRAYS", "2")
    command(*SWEEP)
    assert submitted("dependency") == ["", "", ""]


def test_a_refusal_is_given_in_slurms_words(command, monkeypatch):
    monkeypatch.setenv("MOST_ARRAYS", "0")
    done = command(*SWEEP)
    assert done.status == 1
    assert "Limit" in done.err


STUDY = "refine", "ticks=1", "hydra.run.dir=s", "hydra.launcher.array_parallelism=2", SLURM


@pytest.mark.parametrize("words, ids", [(SWEEP, "103 102 101"), (STUDY, "101")])
def test_ctrl_c_cancels_the_jobs(command, words, ids):
    Path("ctrl_c").touch()
    done = command(*words)
    assert (done.status, Path("cancelled").read_text()) == (130, f"{ids}\n")
    assert "scancel" not in done.err


def test_jobs_that_outlast_their_cancelling_are_named(command, monkeypatch):
    Path("ctrl_c").touch()
    monkeypatch.setenv("STUCK", "1")
    monkeypatch.setattr(slurm, "_CANCEL_SECONDS", 0.05)
    assert "`scancel 101 102 103`" in command(*SWEEP).err
