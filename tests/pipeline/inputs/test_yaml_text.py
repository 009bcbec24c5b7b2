import pytest
import yaml

import wardian
from wardian import InputError
from wardian.pipeline.inputs.text.yaml_text import parse_yaml


def parsed(text):
    return parse_yaml(text, "key", "source")


def test_scalars_follow_the_core_schema():
    assert parsed("[0x10, 0o17, 0x20000000000001]") == [16, 15, 2**53 + 1]
    assert parsed("[true, True, FALSE, Null, -.INF]") == [True, True, False, None, -float("inf")]
    words = ["tRuE", "nULL", ".iNf", "-.nan", "0X10", "-0x10", "0b1", "0o8"]
    assert parsed(f"[{', '.join(words)}]") == words


def test_a_hexadecimal_is_a_number_or_a_name_as_its_key_needs(tmp_path):
    path = tmp_path / "s.yaml"
    path.write_text("{name: 0x1F, ticks: 0x10, grid: {nx: 1, nz: 1}, processes: [surface]}")
    result = wardian.run(path)
    assert (result.tick[-1], parsed(result.config)["name"]) == (16, "0x1F")


@pytest.mark.parametrize("style", ["|", "|-", ">", ">+ # why"])
@pytest.mark.parametrize(
    "lines",
    [["\ta"], ["", "\ta", "b", "c"], ["\ta", "", "b"], ["\ta", " b"], ["\t", "b |", "\tc"]],
)
def test_a_block_of_text_may_start_with_a_tab(style, lines):
    block = "".join(f"    {line}\n" for line in lines)
    text = f"- note: {style}\n{block}  next: 1\n" * 2
    assert parsed(text) == yaml.load(text, yaml.SafeLoader)


@pytest.mark.parametrize("text", ["a: |\n\tb", "a:\n  b: |\n  \tc: 1"])
def test_a_tab_is_still_no_indent(text):
    with pytest.raises(InputError, match="found a tab"):
        parsed(text)
