import json
from pathlib import Path

import pytest
from shipped import EXPERIMENTS

import wardian
from wardian.pipeline.scenario import starter
from wardian.pipeline.scenario.compose.composer import Composer
from wardian.pipeline.scenario.tree.interpolation import resolved


@pytest.mark.parametrize("experiment", EXPERIMENTS)
def test_a_new_scenario_is_the_experiment_under_its_own_name(experiment, monkeypatch):
    monkeypatch.setattr(starter, "scenario_schema", dict)
    path = starter.write_starter("mine", experiment)
    assert resolved(*Composer(path).composed([])) == (
        resolved(*Composer(experiment=experiment).composed([])) | {"name": "mine"}
    )


def test_it_runs_as_written_and_names_its_schema(command):
    path = command("new", "work/my pond.v2").path
    assert path == Path("work/my pond.v2.yaml")
    assert command(path).dataset.state_digest == wardian.run("predator_prey").state_digest
    text = path.read_text("utf-8")
    schema = text.splitlines()[0].removeprefix("# yaml-language-server: $schema=")
    assert "network" in json.loads((path.parent / schema).read_text("utf-8"))["properties"]
    assert "  # The time that a tick covers. Coupled blocks share it.\n  tick_duration:" in text


@pytest.mark.filterwarnings("default::wardian.WardianWarning")
def test_no_file_is_replaced(command):
    for name in ("mine.yaml", starter.SCHEMA_NAME):
        Path(name).write_text("precious")
    refused, other = command("new", "mine"), command("new", "other.yml")
    assert refused.status == 2 and "exists already" in refused.err
    assert other.status == 0 and "does not match" in other.err
    assert Path("mine.yaml").read_text() == Path(starter.SCHEMA_NAME).read_text() == "precious"


@pytest.mark.parametrize(
    ("words", "remedy"),
    [(["a", "--from", "ketle"], "kettle"), ([""], "a name"), (["folder/"], "a name")],
)
def test_bad_input_writes_nothing(command, words, remedy):
    done = command("new", *words)
    assert done.status == 2 and remedy in done.err
    assert not list(Path().iterdir())


def test_the_copy_finds_the_files_that_an_outside_experiment_names(monkeypatch):
    folder = Path("package/experiment").absolute()
    folder.mkdir(parents=True)
    (folder / "start.csv").write_text("1,2\n3,4\n")
    (folder / "theirs.yaml").write_text(
        "ticks: 0\ngrid: {nx: 2, nz: 2}\nprocesses: [surface]\n"
        "surface: {initial: {file: start.csv}}\n"
    )
    monkeypatch.setattr(starter, "Composer", lambda: Composer(folders=[folder.parent]))
    result = wardian.run(starter.write_starter("mine", "theirs"))
    assert result.surface_concentration.values.tolist() == [[[1, 2], [3, 4]]]
