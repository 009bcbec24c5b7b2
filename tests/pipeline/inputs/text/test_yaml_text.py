import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

import wardian
from wardian import InputError
from wardian.pipeline.inputs.text.yaml_text import format_yaml, parse_yaml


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


_DATA = st.recursive(
    st.floats(allow_nan=False) | st.integers() | st.text() | st.booleans() | st.none(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=8,
)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(_DATA)
def test_what_is_written_means_the_same_in_yaml_1_1_and_1_2(data):
    tree = {"numbers": [1e22, 1e-7, 1.5e300], "NO": ["on", "1e3", "~", ""], "data": data}
    text = format_yaml(tree)
    assert parsed(text) == yaml.safe_load(text) == tree


def test_equal_values_keep_their_own_spelling():
    assert (
        format_yaml([0.0, -0.0, 0, False, 1, 1.0, True]) == "[0.0, -0.0, 0, false, 1, 1.0, true]\n"
    )


def test_a_block_of_text_that_starts_with_a_tab_needs_its_indent_stated():
    with pytest.raises(InputError, match=r"line 2, column 3: found a tab.*`\|2`"):
        parsed("note: |\n  \ta\n")
    assert parsed("note: |2\n  \ta\n") == {"note": "\ta\n"}


@pytest.mark.parametrize("text", ["a: |\n\tb", "a:\n  b: |\n  \tc: 1"])
def test_a_tab_is_still_no_indent(text):
    with pytest.raises(InputError, match="found a tab"):
        parsed(text)
