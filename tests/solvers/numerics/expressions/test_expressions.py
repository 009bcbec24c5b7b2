import math
import random

import mpmath
import numpy as np
import pytest

from wardian.solvers.numerics.expressions.derivatives import jacobian
from wardian.solvers.numerics.expressions.functions import FUNCTIONS
from wardian.solvers.numerics.expressions.graph import INTEGRALS, Graph
from wardian.solvers.numerics.expressions.parser import (
    LONGEST_EXPRESSION,
    ExpressionError,
    names_in,
    parse,
)

OF_ONE_ARGUMENT = [
    name for name, f in FUNCTIONS.items() if f.fewest == f.most == 1 and name not in INTEGRALS
]
SIZES = [1e-12, 1e-3, 0.0999, 0.1001, 0.3, 0.499, 0.501, 0.9, 1.1, 1.99, 2.01, 7.3, 41.7, 160.5]


class Parsed:
    def __init__(self, text, names="xyn"):
        self.graph = Graph()
        self.inputs = {name: self.graph.input(name) for name in names}
        self.node = parse(self.graph, text, self.inputs.get, self.inputs)

    def values(self, nodes, point):
        numbers = {self.inputs[name]: self.graph.constant(point[name]) for name in point}
        return [self.graph.value_of(node) for node in self.graph.substituted(nodes, numbers)]

    def at(self, **point):
        return self.values([self.node], point)[0]

    def slope(self, by, **point):
        entries = jacobian(self.graph, [self.node], [self.inputs[by]])
        return sum(self.values([entry[2] for entry in entries], point))


def exact(name, x):
    value = getattr(mpmath, name)(mpmath.mpf(x))
    return value if isinstance(value, mpmath.mpf) else mpmath.nan


def random_text(chance, depth, operators, functions):
    """Brackets are rare, so that precedence decides the meaning."""
    if depth == 0:
        return chance.choice(["x", "y", "x", "y", "2.0", "3.", ".5", "1.5e0"])
    a, b, c = (random_text(chance, chance.randrange(depth), operators, functions) for _ in "abc")
    forms = [f"{a} {operator} {b}" for operator in operators] + [f"({a})", f"-{a}", f"+{a}"]
    return chance.choice(forms + [form.format(a, b, c) for form in functions])


def test_random_expressions_have_pythons_bits():
    chance = random.Random(1)
    operators = [*"+-*/+-*/<>", "<=", ">=", "==", "!="]
    functions = ["abs({})", "min({}, {}, {})", "max({}, {})", "where({}, {}, {})", "(not {})"]
    scope = {"where": lambda condition, a, b: a if condition else b}
    compared = 0
    for _ in range(1500):
        text = random_text(chance, 6, operators, functions)
        point = {"x": chance.uniform(-3, 3), "y": chance.choice([2.0, chance.random()])}
        try:
            expected = eval(text, scope | point)
        except ZeroDivisionError:
            continue
        assert Parsed(text).at(**point) == expected, text
        compared += 1
    assert compared > 1200


@pytest.mark.parametrize(
    "text",
    [
        *("-x^2", "2^-x", "2^x^2", "2^-x^2*3", "(-x)^3", "(-x)^-2", "(-x)^21", "(-x)^y", "x^0"),
        *("x^16", "x^0.5", "x**-1.5", "1 < x < y", "1 < x > y", "0 < 1 < x < y < 4", "not x > y"),
        *("x < y or x > y and x > 9", "not x < y or y > x", "x > 1 and 1 < y < 2", "x -\n\t-y"),
    ],
)
def test_powers_and_logic_bind_as_in_python(text):
    expected = eval(f"float({text.replace('^', '**')})", {"x": 1.7, "y": 3.0})
    assert Parsed(text).at(x=1.7, y=3.0) == pytest.approx(expected, rel=2e-15)


@pytest.mark.parametrize("name", OF_ONE_ARGUMENT)
def test_each_function_and_its_slope_match_high_precision(name):
    parsed = Parsed(f"{name}(x)")
    name = {"abs": "fabs"}.get(name, name)
    tolerance = 1e-13 if name in ("gamma", "factorial") else 4e-15
    for x in [*SIZES, *(-size for size in SIZES)]:
        with mpmath.workprec(200):
            truth = float(exact(name, x))
            slope = float((exact(name, x + mpmath.mpf(1e-30)) - exact(name, x)) / 1e-30)
        assert parsed.at(x=x) == pytest.approx(truth, rel=tolerance, abs=0, nan_ok=True), x
        if not math.isnan(truth):
            assert parsed.slope("x", x=x) == pytest.approx(slope, rel=1e-10, abs=1e-14), x


@pytest.mark.parametrize(
    "text, expected",
    {
        "factorial(20)": math.factorial(20),
        "factorial(0) + factorial(171)": math.inf,
        "gamma(-2)": math.nan,
        "log10(0)": -math.inf,
        "tanh(1e4) + tanh(-inf()) + tanh(0)": 0,
        "asin(1) + acos(-1) + acos(1) + atan(inf())": 2 * math.pi,
        "atanh(-1)": -math.inf,
        "(-8)^(1/3)": math.nan,
        "root(3, -8) + root(2, 9)": 1,
        "root(2, -9)": math.nan,
        "10 * quotient(-7, 2) + rem(-7, 2)": -31,
        "xor(1, 2, 3) + 2 * xor(1, 1) + 4 * implies(0, 0) + 8 * implies(1, 0)": 5,
        "and() + 2 * or() + 4 * and(3) + 8 * or(0, 5)": 13,
        "piecewise(1, 0, 2, 1, 3, 1, 4) + piecewise(1, 0, 10)": 12,
        "piecewise(1, 0)": math.nan,
        "where(1, 2, 0/0)": 2,
        "min(nan(), 1)": math.nan,
        "max(1, nan())": math.nan,
        "-1/0": -math.inf,
        "1/-0": -math.inf,
    }.items(),
)
def test_special_values(text, expected):
    np.testing.assert_equal(Parsed(text).at(), float(expected))


def test_log10_is_exact_at_powers_of_ten():
    parsed = Parsed("log10(x)")
    assert [parsed.at(x=float(f"1e{n}")) for n in range(-30, 31)] == list(range(-30, 31))


def test_the_callers_names_may_be_anything():
    text = "pi + sin(sin) * and - not + or / pi() + (not(and) or α_1) + time + time()"
    point = {"pi": 3, "sin": 0, "and": 5, "not": 7, "or": 0, "α_1": 1, "time": 20, "<time>": 100}
    assert Parsed(text, point).at(**point) == 117
    assert names_in("a*exp(-b) + 1e5 and not c or time() - a") == ["a", "b", "c", "<time>"]


@pytest.mark.parametrize(
    "text, message",
    {
        "2 * algea + 1": "unknown name 'algea' in `2 * ▸algea + 1`; did you mean 'algae'?",
        "sqr(algae)": "unknown function 'sqr' in `▸sqr(algae)`; did you mean 'sqrt'?",
        "mod(algae, 2)": "write rem(a, b)",
        "algae(1 - algae)": "to multiply, write * before the bracket",
        "2 algae": "an operator is missing in `2 ▸algae`",
        "exp(1 + (2)": "never closed in `exp▸(1 + (2)`",
        "1)": "never opened",
        "1 +": "a value is missing in `1 +▸`",
        "min(1,)": "a value is missing",
        "0,5": "write decimals as 1.5",
        "where(1, 2)": "where has 2 arguments in `▸where(1, 2)`; give it 3",
        "algae = 1": "write ==",
        "1 − algae": "write -",
        "1 if algae else 2": "write where(condition, a, b)",
        "algae.real": "'.' has no meaning",
        "exp": "write exp(…)",
        "1e999": "too large",
        " ": "is empty",
    }.items(),
)
def test_a_mistake_is_shown_in_place_with_a_remedy(text, message):
    with pytest.raises(ExpressionError) as refusal:
        Parsed(text, ["algae"])
    assert message in str(refusal.value)


def test_any_text_gives_a_value_or_a_short_refusal():
    chance = random.Random(2)
    pieces = [*"xyxy12+-*/^(),()<=. e\n\0'²٣é_[", "**", "not ", " and ", " or ", "min(", "time("]
    pieces += ["where(", "gamma(", "piecewise(", "1e308", "nan()"]
    accepted = 0
    for _ in range(8000):
        text = "".join(chance.choices(pieces, k=chance.randrange(1, 8)))
        names = names_in(text)
        try:
            parsed = Parsed(text)
        except ExpressionError as refusal:
            assert len(str(refusal)) < 250 and "\n" not in str(refusal)
            continue
        assert isinstance(parsed.at(**dict.fromkeys(names, 0.5)), float), text
        accepted += 1
    assert accepted > 200


def test_only_length_limits_nesting():
    parsed = Parsed("(1 + " * 5000 + "x" + ")" * 5000)
    assert (parsed.at(x=1), parsed.slope("x", x=1)) == (5001, 1)
    with pytest.raises(ExpressionError, match="the limit is 1,000,000"):
        Parsed("x" * (LONGEST_EXPRESSION + 1))


def test_random_slopes_match_differences():
    chance = random.Random(3)
    functions = ["sin({})", "exp(cos({}))", "sqrt(1 + ({})^2)", "min({}, {})", "max({}, {})"]
    functions += ["where(x < y, {}, {})", "(2 + sin({}))^cos({})", "abs({})", "({})/(x*x + y*y)"]
    for _ in range(400):
        parsed = Parsed(text := random_text(chance, 6, "+-*", functions))
        x, y = chance.uniform(0.5, 2), chance.uniform(0.5, 2)
        difference = (parsed.at(x=x + 1e-6, y=y) - parsed.at(x=x - 1e-6, y=y)) / 2e-6
        assert parsed.slope("x", x=x, y=y) == pytest.approx(difference, rel=1e-6, abs=1e-7), text


@pytest.mark.parametrize(
    "text, n, slope",
    [
        *[("x^n", n, slope) for n, slope in [(0, 0), (1, 1), (2, 0), (2.5, 0)]],
        *[("x^n / (y^n + x^n)", n, slope) for n, slope in [(1, 0.5), (1.5, 0), (4, 0)]],
        ("1 / (1 + (y/x)^n)", 2, 0),
        ("1 / (1 + (y/x)^2) + x", 0, 1),
        ("sqrt(x) * 0 + x", 0, 1),
        ("sqrt(x) * n + x", 0, 1),
        ("x * sqrt(x) - x", 0, -1),
        ("n^(x + 1) + x", 0, 1),
        ("exp(-1/x) + x", 0, 1),
        ("1 / (1 + exp(n - x)) + x", 1000, 1),
        ("1 / (1 + x/n + y/n) + x", 0, 1),
        ("where(x > 0, x * log(x), 3 * x)", 0, 3),
        ("max(log(x), x)", 0, 1),
    ],
)
def test_a_slope_at_zero_is_finite_where_the_true_one_is(text, n, slope):
    assert Parsed(text).slope("x", x=0, y=2, n=n) == slope


def test_a_jacobian_is_sparse_and_costs_only_its_size():
    graph = Graph()
    inputs = [graph.input(f"x{n}") for n in range(500)]
    product, links = graph.one, [inputs[0]]
    for node in inputs:
        product = graph.mul(product, node)
        links.append(graph.apply("sin", links[-1]))
    before = len(graph)
    entries = jacobian(graph, [product, graph.apply("floor", product), *links], inputs)
    expected = [(0, column) for column in range(500)] + [(row, 0) for row in range(2, 503)]
    assert [entry[:2] for entry in entries] == expected
    assert len(graph) - before < 3 * len(entries)
