"""Which states are followed however small they become."""

import pytest

from wardian.solvers.network import Network, NetworkConfig
from wardian.solvers.system.scales import can_regrow


def regrowing(changes, signed=False, **keys):
    species = {name: {"change": change, "signed": signed} for name, change in changes.items()}
    model = Network(NetworkConfig(species=species, **keys))._model
    pairs = zip(model.states, can_regrow(model), strict=True)
    return "".join(state.name for state, regrows in pairs if regrows)


@pytest.mark.parametrize("signed", [False, True])
@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"a": "-a", "b": "a - b"}, ""),
        ({"a": "a * (1 - a)", "b": "a"}, "a"),
        ({"a": "sin(t) * a"}, "a"),
        ({"a": "3 * b - a", "b": "a / (1 + c) - b", "c": "1 - c"}, "ab"),
        ({"a": "b", "b": "1 - a - b"}, ""),
    ],
)
def test_only_what_feeds_its_own_growth_regrows(changes, expected, signed):
    assert regrowing(changes, signed) == expected


def test_a_signed_state_that_crosses_zero_does_not():
    assert regrowing({"a": "a - b", "b": "a"}, signed=True) == ""


@pytest.mark.parametrize(("back", "expected"), [("b -> a", ""), ("b -> 2 a", "ab")])
def test_a_cycle_regrows_only_if_it_multiplies(back, expected):
    reactions = {"there": {"equation": "a -> b", "k": 1}, "back": {"equation": back, "k": 1}}
    assert regrowing({"a": None, "b": None}, reactions=reactions) == expected
