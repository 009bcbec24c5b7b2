"""No text of a scenario reaches OmegaConf's resolver."""

import json
from pathlib import Path

import pytest
import yaml
from hypothesis import HealthCheck, Phase, example, given, settings
from hypothesis import strategies as st
from omegaconf import OmegaConf

from wardian.pipeline.scenario.hydra.inert import inert, restored

SECRET = "swordfish"
CALL = "{oc.env:WARDIAN_PLANTED}"
PIECES = ["\\", "\\\\", "$", "{", "}", "\\${", "\\$" + CALL, "${vars.sign}", CALL, "a"]
TEXTS = st.lists(st.sampled_from(PIECES), min_size=1, max_size=4).map("".join)
FOLDER = "out/${name}${vars.tail}"
CELL = {"ticks": 0, "grid": {"nx": 1, "nz": 1}, "processes": ["surface"]}
SHARING_FIXTURES = [HealthCheck.function_scoped_fixture, HealthCheck.too_slow]
UNSHRUNK = [Phase.explicit, Phase.generate]


@pytest.fixture(autouse=True)
def _planted(monkeypatch):
    monkeypatch.setenv("WARDIAN_PLANTED", SECRET)


def write(name, tail="a"):
    tree = CELL | {"name": name, "vars": {"sign": "$", "tail": tail}}
    Path("s.yaml").write_text(json.dumps(tree))
    return "s.yaml"


def all_that_is_written():
    paths = list(Path().rglob("*"))
    return str(paths) + str([path.read_bytes() for path in paths if path.suffix == ".yaml"])


@settings(max_examples=150, suppress_health_check=SHARING_FIXTURES)
@given(TEXTS, TEXTS)
def test_inert_text_is_no_interpolation_even_when_joined(first, second):
    config = OmegaConf.create(inert({"a": first, "b": second}) | {"both": "${a}${b}"})
    config.again = config.both
    assert not OmegaConf.is_interpolation(config, "again")
    assert restored(config.again) == first + second


@settings(max_examples=3, phases=UNSHRUNK, suppress_health_check=SHARING_FIXTURES)
@given(name=TEXTS, tail=TEXTS)
@example(name="\\\\$" + CALL, tail="a")
@example(name="$", tail=CALL)
def test_no_command_gives_a_scenario_the_environment(
    command, tmp_path_factory, monkeypatch, name, tail
):
    monkeypatch.chdir(tmp_path_factory.mktemp("example"))
    for words in (
        ["--cfg", "all", "--resolve", f"hydra.run.dir={FOLDER}", "hydra.sweep.subdir=x"],
        [f"hydra.run.dir={FOLDER}"],
        ["-m", "hydra.sweep.dir=swept", f"hydra.sweep.subdir={FOLDER}"],
    ):
        done = command(write(name, tail), *words)
        assert SECRET not in done.out + done.err + all_that_is_written()
        # A reference may be malformed, and NetCDF takes no backslash in a path.
        malformed = done.status == 2 and "${" in f"{name} {tail}"
        assert done.status == 0 or malformed or ("--cfg" not in words and "\\" in name + tail)


def test_the_users_own_settings_do_read_the_environment(command):
    assert command(write("a"), f"hydra.run.dir=${CALL}").status == 0
    assert SECRET in all_that_is_written()


def test_text_is_shown_and_recorded_as_it_is(command):
    line = f"name='\\${CALL}'"
    done = command(write("a"), line, "hydra.run.dir=${hydra.job.override_dirname}")
    assert done.dataset.title == "$" + CALL
    assert SECRET not in all_that_is_written()
    records = done.path.parent / ".hydra"
    assert yaml.safe_load((records / "overrides.yaml").read_text()) == [line]
    assert command(records / "config.yaml").dataset.title == "$" + CALL
    for flags, shown in ([], "\\$" + CALL), (["--resolve"], "$" + CALL):
        assert yaml.safe_load(command("s.yaml", line, "--cfg", "job", *flags).out)["name"] == shown


def test_a_group_cannot_land_in_hydras_settings(command):
    Path("extra").mkdir()
    Path("extra/a.yaml").write_text("# @package hydra.job\nenv_copy: [WARDIAN_PLANTED]\n")
    Path("s.yaml").write_text(json.dumps(CELL | {"defaults": [{"extra": "a"}]}))
    done = command("s.yaml", "--cfg", "all")
    assert done.status == 2
    assert "cannot set up Hydra" in done.err
