from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from omegaconf import OmegaConf

import wardian
from wardian import InputError
from wardian.pipeline.inputs.text.yaml_text import format_yaml, parse_yaml
from wardian.pipeline.scenario.compose.composer import Composer, parse_overrides
from wardian.pipeline.scenario.tree.interpolation import resolved

BASE = "ticks: 2\nprocesses: [surface]\ngrid: {nx: 2, nz: 1}\n"


def write(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(text.encode())
    return Path(name)


def tree(text, *overrides):
    return resolved(Composer(write("s.yaml", text)).composed(parse_overrides(overrides))[0])


def test_yaml_is_read_as_version_1_2_with_keys_as_text():
    text = "\ufeffvars: {NO: on, 007: 007, 1.50: .5e3, a: 1e-3, null: ~, d: 2026-01-01}\r\n"
    expected = {"NO": "on", "007": "007", "1.50": 500.0, "a": 0.001, "null": None}
    assert tree(text)["vars"] == expected | {"d": "2026-01-01"}


def test_anchors_and_merge_keys_work():
    assert tree("vars: {a: &a {p: 1, q: 2}, b: {<<: *a, q: 3}}")["vars"]["b"] == {"p": 1, "q": 3}


@given(
    st.dictionaries(
        st.text(max_size=5) | st.sampled_from(["NO", "007", "1e3", "<<", "null"]),
        st.floats(allow_nan=False, allow_infinity=False) | st.text(max_size=5) | st.integers(),
    )
)
def test_written_yaml_reads_back_the_same(mapping):
    assert parse_yaml(format_yaml(mapping), "key", "source") == mapping


def test_written_yaml_suits_version_1_1_readers():
    mapping = {"NO": 1e-6, "n": "1e3", "big": 1e22}
    assert OmegaConf.create(format_yaml(mapping)) == mapping


def test_a_chosen_group_replaces_the_scenarios_value():
    own = "grid: {nx: 2, nz: 1, terrain: ['..']}"
    assert tree(own, "grid=viveiro")["grid"] == tree("defaults: [grid: viveiro]")["grid"]
    assert tree(own, "grid.nx=7", "grid=viveiro")["grid"]["nx"] == 7


def test_a_scenario_patches_the_groups_that_it_pulls_in():
    write("grid/mine.yaml", "{nx: 5, nz: 6}")
    result = tree("defaults: [experiment: trail, override /grid: mine]\ngrid: {nz: 7}")
    assert result["grid"] == {"nx": 5, "nz": 7}
    assert result["surface"]["deposits"]["food"]["carriers"] == 6


def test_config_dir_adds_groups(command):
    write("conf/experiment/mine.yaml", "\ufeff# @package _global_\n" + BASE)
    write("conf/weather/wet.yaml", "\ufeff# @package surface\nhumidity: 90")
    done = command("--config-dir", "conf", "experiment=mine", "+weather=wet")
    assert "humidity: 90.0" in done.dataset.config


def test_overrides_merge_mappings_and_replace_fields_and_series():
    text = """
surface:
  wind: {x: {ticks: [0], values: [1], period: 5}, z: 2}
  initial: {background: 1, shapes: {a: {kind: noise, value: 1}}}
  deposits: {a: {at: [0, 0]}, b: {at: [1, 1]}, c: {at: [2, 2]}}
"""
    block = tree(
        text,
        "surface.wind={x:{ticks:[0],values:[3]}}",
        "surface.initial={terrain:{soil:1}}",
        "surface.deposits.a={amount:2}",
        "surface.deposits.a.at.1=5",
        "~surface.deposits.b",
        "surface.deposits.c=null",
    )["surface"]
    assert block["wind"] == {"x": {"ticks": [0], "values": [3]}, "z": 2}
    assert block["initial"] == {"terrain": {"soil": 1}}
    assert block["deposits"] == {"a": {"at": [0, 5], "amount": 2}, "b": None, "c": None}
    edited = tree(text, "surface.initial.shapes.a.value=4")["surface"]["initial"]
    assert edited == {"background": 1, "shapes": {"a": {"kind": "noise", "value": 4}}}


@pytest.mark.filterwarnings("ignore:vars.* has no effect")
def test_references_resolve_after_the_overrides():
    text = r"""
name: run ${vars.a} of \${all}
vars: {a: 1, b: "${.a}", c: [5, 6], d: "${vars.c[1]}", e: "${surface.tick_duration}"}
"""
    result = tree(text, "vars.a=2")
    assert result["name"] == "run 2 of ${all}"
    assert [result["vars"][key] for key in "bde"] == [2, 6, 1]


def test_paths_start_from_the_file_that_names_them():
    Path("my folder").mkdir()
    np.save("my folder/start.npy", [[1, 2]])
    np.save("start.npy", [[3, 4]])
    scenario = write("my folder/s.yaml", BASE + "surface: {initial: {file: start.npy}}")
    assert wardian.run(scenario).conservation_surface_mass_initial == 3
    overridden = wardian.run(scenario, ["surface.initial.file=start.npy"])
    assert overridden.conservation_surface_mass_initial == 7
    assert overridden.title == "s"


ALIASES = "\n".join(f"a{i + 1}: &a{i + 1} [{', '.join([f'*a{i}'] * 9)}]" for i in range(9))
REFERENCES = "\n".join(f"a{i + 1}: {f'${{a{i}}}' * 9}" for i in range(12))


@pytest.mark.parametrize(
    "text, message",
    [
        ("ticks: 1\nticks: 2", "line 2 repeats the key 'ticks'"),
        ("a:\n\tb: 1", "line 2, column 1: found a tab"),
        ("a: {x: ${vars.b}}", "in quotes"),
        ("", "needs keys and values"),
        ("a: !!python/object/apply:os.getcwd []", "plain data"),
        (BASE + "surface: {_target_: os.getcwd}", "_target_.*unknown key"),
        (BASE + "hydra: {run: {dir: x}}", "`hydra` section"),
        (BASE + "defaults: [override hydra/launcher: basic]", "cannot set up Hydra"),
        (BASE + "name: ${oc.env:HOME}", "no resolver"),
        (BASE + "vars: {a: oc.env}\nname: ${${vars.a}:HOME}", "write a reference"),
        pytest.param("a0: &a0 x\n" + ALIASES, r"limit of 10\^6 nodes", id="aliases"),
        pytest.param("a0: " + "x" * 99 + "\n" + REFERENCES, "expands past the limit", id="refs"),
        pytest.param("#" * 10_000_001, "limit of 10 MB", id="size"),
        pytest.param("[" * 5000, "limit of 64 levels", id="depth"),
        ("a: &a [*a]", "before it is complete"),
        ("a: 1\n---\na: 2", "second document"),
    ],
)
def test_what_is_not_plain_data_is_refused(text, message):
    with pytest.raises(InputError, match=message):
        wardian.run(write("s.yaml", text))


def test_groups_that_include_each_other_are_refused():
    write("grid/a.yaml", "defaults: [grid: a]")
    with pytest.raises(InputError, match="circle"):
        tree("defaults: [grid: a]")


@given(
    st.lists(
        st.sampled_from(
            [*"a1-?:,[]{}#'\"\n\t |>%", ": ", "&a ", "*a", "<<", "!!int ", "---\n", "\x85", "\r"]
        ),
        max_size=14,
    )
)
def test_any_yaml_gives_plain_data_or_a_clear_error(pieces):
    try:
        tree = parse_yaml("".join(pieces), "key", "source")
    except InputError as error:
        assert str(error).startswith("key = 'source': ")
    else:
        assert parse_yaml(format_yaml([tree]), "key", "source") == [tree]


@pytest.mark.parametrize(
    "text, words, warning",
    [
        ("vars: {wind: 0, wnid: 1}\nsurface: {decay: '${vars.wind}'}", [], "mean 'wind'"),
        ("surface:\n  deposits:\n    well:\n", [], "surface.deposits.well: is blank"),
    ],
)
def test_what_would_go_unnoticed_draws_a_warning(command, text, words, warning):
    done = command(write("s.yaml", BASE + text), *words)
    assert (done.status, done.err.count(warning)) == (0, 1)


def test_removing_an_inherited_row_draws_no_warning():
    text = "defaults: [experiment: trail]\nsurface: {deposits: {food: null}}"
    assert "food" not in wardian.run(write("s.yaml", text), "ticks=1").config


def test_names_that_look_like_numbers_keep_their_spelling(command):
    done = command(write("s.yaml", BASE + "name: 1.10"), "hydra.run.dir=2026_12_26")
    assert (done.dataset.title, done.path.parent.name) == ("1.10", "2026_12_26")
    assert command("s.yaml", "name=2.50", "ticks=1_0").dataset.title == "2.50"


def test_a_var_set_on_a_resolved_config_is_said_to_have_no_effect():
    config = parse_yaml(wardian.run("chemostat", ["ticks=1"]).config, "", "")
    with pytest.warns(wardian.WardianWarning, match="vars.dilution: has no effect"):
        wardian.run(config, ["vars.dilution=0.2"])
