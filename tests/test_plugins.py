import re
import zipfile
from pathlib import Path

import pytest

PAGE = (Path(__file__).parent.parent / "docs/plugins.md").read_text("utf-8")


def test_the_manuals_solver_installs_and_runs_from_a_scenario(python, monkeypatch, tmp_path):
    Path("package").mkdir()
    for name, language in ("barrel.py", "python"), ("pyproject.toml", "toml"):
        Path("package", name).write_text(re.search(f"```{language}\n(.*?)```", PAGE, re.S)[1])
    with monkeypatch.context() as patch:
        patch.chdir("package")
        built = python("-c", "from setuptools.build_meta import build_wheel; build_wheel('..')")
    assert built.status == 0, built.err
    with zipfile.ZipFile(next(Path().glob("*.whl"))) as wheel:
        wheel.extractall("site")

    def wardian(*words):
        return python("-m", "wardian", *words, PYTHONPATH=str(tmp_path / "site"))

    Path("rain.yaml").write_text("ticks: 50\nprocesses: [barrel_east]\nbarrel_east: {rain: 2}")
    done = wardian("rain.yaml", "barrel_east.drain=0.2")
    assert done.dataset.barrel_east_level[-1] == pytest.approx(10 * (1 - 0.8**50))
    assert done.dataset.conservation_barrel_east_water_rained == 100
    assert "did you mean 'drain'" in wardian("rain.yaml", "barrel_east.drian=0.2").err
    assert [wardian(action, done.path).status for action in ("verify", "report", "plot")] == [0] * 3
    without = python("-m", "wardian", "verify", done.path)
    assert (without.status, "not named after a solver" in without.err) == (2, True)
