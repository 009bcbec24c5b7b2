import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import hypothesis
import pytest
import xarray as xr

from wardian.pipeline.cli import main

hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=60
)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@dataclass
class Finished:
    status: int
    out: str
    err: str

    @property
    def path(self):
        return Path(self.out.splitlines()[-1])

    @property
    def dataset(self):
        return xr.load_dataset(self.path)


@pytest.fixture
def command(capsys):
    """Runs the command line in this process."""

    def run(*words):
        status = main([str(word) for word in words])
        return Finished(status, *capsys.readouterr())

    return run


@pytest.fixture
def python():
    """Runs a new interpreter, with more environment variables."""

    def run(*words, **environment):
        done = subprocess.run(
            [sys.executable, *map(str, words)],
            env=os.environ | environment,
            capture_output=True,
            text=True,
            timeout=400,
        )
        return Finished(done.returncode, done.stdout, done.stderr)

    return run
