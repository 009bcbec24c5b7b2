"""The contracts in `pyproject.toml` hold, and each of them can fail."""

import re
import shutil
from pathlib import Path

import pytest

import wardian

ROOT = Path(__file__).parent.parent
LINT = """
from importlinter.cli import lint_imports
raise SystemExit(lint_imports(config_filename={!r}, no_cache=True))
""".format(str(ROOT / "pyproject.toml"))

FAULTS = {
    "The solvers' layers": ("solvers/values", "import wardian.solvers.pool.config"),
    "The pipeline's layers": ("pipeline/sweep", "import wardian.pipeline.cli.terminal"),
    "No cycles": ("pipeline/dataset", "import wardian.pipeline.dataset.folder"),
    "Solvers stand alone": ("solvers/flora", "import xarray"),
    "Only the compiler uses numba": ("solvers/vessel", "from numba import njit"),
}


def users_of_hydras_internals(package):
    """import-linter sees an outside package only as a whole."""
    internal = re.compile(r"hydra\._internal|from hydra import .*_internal")
    paths = (path for path in package.rglob("*.py") if internal.search(path.read_text("utf-8")))
    return {path.relative_to(package).as_posix() for path in paths}


@pytest.fixture
def package():
    """A copy in the working folder, where the linter looks first."""
    ignore = shutil.ignore_patterns("__pycache__")
    return shutil.copytree(Path(wardian.__file__).parent, Path("wardian"), ignore=ignore)


def test_the_layers_hold(package, python):
    done = python("-c", LINT)
    assert done.status == 0, done.out + done.err
    assert f"{len(FAULTS)} kept" in done.out


def test_each_contract_catches_an_import_that_breaks_it(package, python):
    for folder, line in FAULTS.values():
        (package / folder / "planted.py").write_text(line)
    with (package / "pipeline/dataset/folder.py").open("a") as file:
        file.write("import wardian.pipeline.dataset.planted\n")
    done = python("-c", LINT, COLUMNS="200")
    assert [name for name in FAULTS if f"{name} BROKEN" not in done.out] == []


def test_one_file_uses_hydras_internals(package):
    assert users_of_hydras_internals(package) == {"pipeline/scenario/hydra/adapter.py"}
    (package / "planted.py").write_text("from hydra._internal.hydra import Hydra")
    assert "planted.py" in users_of_hydras_internals(package)


def test_a_run_from_python_without_overrides_imports_no_hydra(python):
    script = """
import sys, wardian
wardian.run("dimer")
print(sorted({"hydra", "omegaconf"} & set(sys.modules)))
"""
    assert python("-c", script).out == "[]\n"
