"""PEtab's expressions keep their values in the network's language."""

import math

import pytest

import wardian
from wardian.pipeline.inputs.petab.mathematics import parsed, spelt, with_parts_named

A, B = 2.0, 3.0
VALUES = {
    "-a^2": -4,
    "(-a)^2": 4,
    "a^b^a": 512,
    "a**-b": 1 / 8,
    "a - (b - a) - -b": 4,
    "a / (b * a) / b * 2": 2 / 9,
    "a * -(a + b)": -10,
    "log(a + 6, a) + log2(16) + log10(1e3) + ln(exp(a)) + log(exp(1))": 13,
    "!a + 1": 1,
    "!0 * 5": 5,
    "true || true && false": 0,
    "b > a > 1": 0,
    "1 + true + (a == 2) + (a != 2)": 3,
    "a && b": 1,
    "sign(a - b) + 10 * sign(b) + 100 * sign(0)": 9,
    "piecewise(1, a > b, 2, a <= 2, 3) + piecewise(10, 0, 20)": 22,
    "min(a, inf) + max(-inf, b) + abs(a - b) + pow(a, b) + sqrt(9)": 17,
    "arcsec(a) + arccot(b) + arccsch(a)": math.acos(1 / A) + math.atan(1 / B) + math.asinh(1 / A),
    "coth(a) + csc(b) + .5E1": 1 / math.tanh(A) + 1 / math.sin(B) + 5,
    " + ".join(["a"] * 2000): 4000,
}


def values_of(texts):
    define = {f"d{index:02}": text for index, text in enumerate(texts)}
    network = {"species": {"s": {"change": 1}}, "parameters": {"a": A, "b": B}, "define": define}
    result = wardian.run({"ticks": 0, "processes": ["network"], "network": network})
    return result.network_value.sel(quantity=list(define)).values[0].tolist()


def test_operators_and_functions_follow_the_format():
    assert values_of(spelt(parsed(text)) for text in VALUES) == pytest.approx([*VALUES.values()])


def test_naming_the_parts_keeps_the_value():
    texts = ["b - a - 2 * a", "b / a / a * 3", "1 / b / a - a + b", "exp(a + a) / b^a", *VALUES]

    def written_out(text):
        is_a = "a".__eq__
        return spelt(with_parts_named(parsed(text), is_a, is_a, lambda part: f"({spelt(part)})"))

    assert values_of(map(written_out, texts[:4])) == pytest.approx(values_of(texts[:4]))
    assert values_of(map(written_out, VALUES)) == pytest.approx([*VALUES.values()])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a b", "'b' out of place"),
        ("(a", "ends too soon"),
        ("sine(a)", "unknown function 'sine'"),
        ("piecewise(1, a)", "gives piecewise 2 arguments"),
        ("${vars.a}", "out of place"),
        ("(" * 5000 + "a" + ")" * 5000, "nests past"),
        ("a" + " < a" * 5000, "nests past"),
    ],
    ids=range(7),
)
def test_a_mistake_is_named(text, message):
    with pytest.raises(ValueError, match=message):
        parsed(text)
