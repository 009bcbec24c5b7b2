import json
from pathlib import Path
from xml.etree import ElementTree

import pytest

NAME = "a\x1b[2J\x07\x08\r\x9b\u202e\uffffz"
SPELT = r"a\x1b[2J\x07\x08\r\x9b\u202e\uffffz"
RAW = set(NAME) - set(SPELT)


def write_scenario(**more):
    scenario = {"name": NAME, "ticks": 1, "grid": {"nx": 2, "nz": 2}, "processes": ["pool"]}
    scenario["pool"] = {"resources": {NAME: {"initial": 1}}}
    Path("s.yaml").write_text(json.dumps(scenario | more))


@pytest.mark.parametrize("words", [[], ["-m", "ticks=1,2"]])
def test_names_are_spelt_out_in_plots_and_on_the_terminal(command, words):
    write_scenario()
    ran = command("s.yaml", *words)
    report, plot = command("report", ran.path), command("plot", ran.path, "-o", "p.svg")
    for done in ran, report, plot:
        assert done.status == 0
        assert not RAW & set(done.out + done.err)
    assert SPELT in report.out
    ElementTree.parse("p.svg")
    assert SPELT in Path("p.svg").read_text()


@pytest.mark.parametrize(
    "words", [["s.yaml"], [NAME], [f"{NAME}=1"], ["report", NAME], [f"experiment='{NAME}'"]]
)
def test_a_refusal_spells_out_the_name(command, words):
    write_scenario(**{NAME: 1})
    done = command(*words)
    assert done.status == 2
    assert SPELT in done.err
    assert not RAW & set(done.err)


def test_an_unknown_flag_is_spelt_out(command, capsys):
    with pytest.raises(SystemExit, match="2"):
        command(f"--{NAME}")
    assert SPELT in capsys.readouterr().err
