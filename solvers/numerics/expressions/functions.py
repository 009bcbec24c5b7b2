"""The functions that an expression may call, each built from the graph's primitives."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from wardian.solvers.numerics.expressions.graph import INTEGRALS, Graph, Node

_LARGEST_MULTIPLIED_POWER = 16
_LN_2 = 0.6931471805599453
_LOG10_E = 0.4342944819032518
_SINH_SERIES = [1 / math.factorial(n) for n in range(1, 17, 2)]
_TANH_SERIES = [1, -1 / 3, 2 / 15, -17 / 315, 62 / 2835, -1382 / 155925, 21844 / 6081075]

_Unary = Callable[[Graph, Node], Node]


class Function(NamedTuple):
    """`build(graph, *arguments)`, and how many arguments it takes."""

    build: Callable[..., Node]
    fewest: int = 1
    most: float = 1


def power(graph: Graph, base: Node, exponent: Node) -> Node:
    """base^exponent; a small whole exponent becomes products, which are much faster."""
    value = graph.value_of(exponent)
    if value == 0.5:
        return graph.apply("sqrt", base)
    if value is None or not (value.is_integer() and abs(value) <= _LARGEST_MULTIPLIED_POWER):
        return graph.apply("pow", base, exponent)
    product = graph.one
    for bit in f"{abs(int(value)):b}":
        product = graph.mul(product, product)
        product = graph.mul(product, base) if bit == "1" else product
    return product if value >= 0 else graph.div(graph.one, product)


def polynomial(graph: Graph, x: Node, coefficients: Sequence[float]) -> Node:
    """Σ coefficients[n]·x^n."""
    result = graph.constant(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        result = graph.add(graph.constant(coefficient), graph.mul(x, result))
    return result


def _below(graph: Graph, x: Node, limit: float) -> Node:
    return graph.apply("lt", x, graph.constant(limit))


def _times(graph: Graph, factor: float, x: Node) -> Node:
    return graph.mul(graph.constant(factor), x)


def _odd(of_size: _Unary) -> _Unary:
    """Extends a function of x ≥ 0 by f(−x) = −f(x)."""

    def build(graph: Graph, x: Node) -> Node:
        value = of_size(graph, graph.apply("abs", x))
        return graph.where(_below(graph, x, 0.0), graph.neg(value), value)

    return build


def _one_over(function: _Unary) -> _Unary:
    return lambda graph, x: graph.div(graph.one, function(graph, x))


def _of_one_over(function: _Unary) -> _Unary:
    return lambda graph, x: function(graph, graph.div(graph.one, x))


def _primitive(operation: str) -> Callable[..., Node]:
    return lambda graph, *arguments: graph.apply(operation, *arguments)


def _over_cells(operation: str) -> Function:
    """With x as an operand, nothing takes it for a constant."""
    return Function(lambda graph, e: graph.apply(operation, e, graph.input("<x>")))


def _number(value: float) -> Function:
    return Function(lambda graph: graph.constant(value), 0, 0)


def _repeated(operation: str, *start: float) -> Function:
    def build(graph: Graph, *arguments: Node) -> Node:
        operands = [*map(graph.constant, start), *arguments]
        return functools.reduce(functools.partial(graph.apply, operation), operands)

    return Function(build, 0 if start else 1, math.inf)


def _log10(graph: Graph, x: Node) -> Node:
    """The nearest power of ten is taken out first, so that log10(1000) is exactly 3."""
    rough = _times(graph, _LOG10_E, graph.apply("log", x))
    tens = graph.apply("floor", graph.add(rough, graph.constant(0.5)))
    tens = graph.apply("max", graph.apply("min", tens, graph.constant(308)), graph.constant(-307))
    rest = graph.div(x, graph.apply("pow", graph.constant(10), tens))
    return graph.add(tens, _times(graph, _LOG10_E, graph.apply("log", rest)))


def _log_of_one_plus(graph: Graph, x: Node) -> Node:
    """ln(1 + x), with what rounding drops from the sum put back."""
    rounded = graph.add(graph.one, x)
    dropped = graph.div(graph.sub(x, graph.sub(rounded, graph.one)), rounded)
    is_small = _below(graph, graph.apply("abs", x), 1.0)
    return graph.add(graph.apply("log", rounded), graph.where(is_small, dropped, graph.zero))


def _tan(graph: Graph, x: Node) -> Node:
    return graph.div(graph.apply("sin", x), graph.apply("cos", x))


def _asin(graph: Graph, x: Node) -> Node:
    cosine_squared = graph.mul(graph.sub(graph.one, x), graph.add(graph.one, x))
    return graph.apply("atan", graph.div(x, graph.apply("sqrt", cosine_squared)))


def _acos(graph: Graph, x: Node) -> Node:
    ratio = graph.div(graph.sub(graph.one, x), graph.add(graph.one, x))
    return _times(graph, 2.0, graph.apply("atan", graph.apply("sqrt", ratio)))


def _near_zero_by_series(
    graph: Graph, x: Node, limit: float, series: Sequence[float], elsewhere: Node
) -> Node:
    near = graph.mul(x, polynomial(graph, graph.mul(x, x), series))
    return graph.where(_below(graph, graph.apply("abs", x), limit), near, elsewhere)


def _sinh(graph: Graph, x: Node) -> Node:
    difference = graph.sub(graph.apply("exp", x), graph.apply("exp", graph.neg(x)))
    return _near_zero_by_series(graph, x, 0.5, _SINH_SERIES, _times(graph, 0.5, difference))


def _cosh(graph: Graph, x: Node) -> Node:
    return _times(graph, 0.5, graph.add(graph.apply("exp", x), graph.apply("exp", graph.neg(x))))


@_odd
def _tanh(graph: Graph, x: Node) -> Node:
    decay = graph.apply("exp", _times(graph, -2.0, x))
    ratio = graph.div(graph.sub(graph.one, decay), graph.add(graph.one, decay))
    return _near_zero_by_series(graph, x, 0.1, _TANH_SERIES, ratio)


def _or_log_of_twice(graph: Graph, x: Node, moderate: Node) -> Node:
    """Both asinh and acosh tend to ln 2x, which cannot overflow."""
    large = graph.add(graph.apply("log", x), graph.constant(_LN_2))
    return graph.where(_below(graph, x, 1e9), moderate, large)


@_odd
def _asinh(graph: Graph, x: Node) -> Node:
    square = graph.mul(x, x)
    hypotenuse = graph.apply("sqrt", graph.add(graph.one, square))
    excess = graph.add(x, graph.div(square, graph.add(graph.one, hypotenuse)))
    return _or_log_of_twice(graph, x, _log_of_one_plus(graph, excess))


def _acosh(graph: Graph, x: Node) -> Node:
    less, more = graph.sub(x, graph.one), graph.add(x, graph.one)
    excess = graph.add(less, graph.mul(graph.apply("sqrt", less), graph.apply("sqrt", more)))
    return _or_log_of_twice(graph, x, _log_of_one_plus(graph, excess))


@_odd
def _atanh(graph: Graph, x: Node) -> Node:
    excess = graph.div(graph.add(x, x), graph.sub(graph.one, x))
    return _times(graph, 0.5, _log_of_one_plus(graph, excess))


def _quotient(graph: Graph, a: Node, b: Node) -> Node:
    """a/b, rounded towards zero."""
    return _odd(_primitive("floor"))(graph, graph.div(a, b))


def _rem(graph: Graph, a: Node, b: Node) -> Node:
    return graph.sub(a, graph.mul(b, _quotient(graph, a, b)))


def _root(graph: Graph, degree: Node, x: Node) -> Node:
    """x^(1/degree); a negative x has a root of odd degree."""
    exponent = graph.div(graph.one, degree)
    parity = graph.apply("abs", _rem(graph, degree, graph.constant(2.0)))
    signed = _odd(lambda graph, size: power(graph, size, exponent))(graph, x)
    return graph.where(graph.apply("eq", parity, graph.one), signed, power(graph, x, exponent))


def _xor(graph: Graph, *arguments: Node) -> Node:
    result = graph.zero
    for argument in arguments:
        result = graph.apply("ne", result, graph.apply("ne", argument, graph.zero))
    return result


def _piecewise(graph: Graph, *arguments: Node) -> Node:
    """Value, condition, value, condition, …, and last the value otherwise, or else NaN."""
    result = arguments[-1] if len(arguments) % 2 else graph.constant(math.nan)
    for value, condition in reversed(list(zip(arguments[::2], arguments[1::2], strict=False))):
        result = graph.where(condition, value, result)
    return result


_OF_ONE_ARGUMENT: dict[str, _Unary] = {
    **{name: _primitive(name) for name in ("abs", "sqrt", "floor", "ceil", "exp", "log")},
    **{name: _primitive(name) for name in ("sin", "cos", "atan", "gamma")},
    "ln": _primitive("log"),
    "log10": _log10,
    "factorial": lambda graph, x: graph.apply("gamma", graph.add(x, graph.one)),
    "tan": _tan,
    "sec": _one_over(_primitive("cos")),
    "csc": _one_over(_primitive("sin")),
    "cot": _one_over(_tan),
    "asin": _asin,
    "acos": _acos,
    "asec": _of_one_over(_acos),
    "acsc": _of_one_over(_asin),
    "acot": _of_one_over(_primitive("atan")),
    "sinh": _sinh,
    "cosh": _cosh,
    "tanh": _tanh,
    "sech": _one_over(_cosh),
    "csch": _one_over(_sinh),
    "coth": _one_over(_tanh),
    "asinh": _asinh,
    "acosh": _acosh,
    "atanh": _atanh,
    "asech": _of_one_over(_acosh),
    "acsch": _of_one_over(_asinh),
    "acoth": _of_one_over(_atanh),
}

FUNCTIONS: dict[str, Function] = {
    **{name: Function(build) for name, build in _OF_ONE_ARGUMENT.items()},
    **{name: _over_cells(name) for name in INTEGRALS},
    "min": _repeated("min"),
    "max": _repeated("max"),
    "and": _repeated("and", 1.0),
    "or": _repeated("or", 0.0),
    "xor": Function(_xor, 0, math.inf),
    "implies": Function(lambda graph, a, b: graph.apply("or", graph.apply("not", a), b), 2, 2),
    "where": Function(Graph.where, 3, 3),
    "piecewise": Function(_piecewise, 1, math.inf),
    "pow": Function(power, 2, 2),
    "root": Function(_root, 2, 2),
    "quotient": Function(_quotient, 2, 2),
    "rem": Function(_rem, 2, 2),
    "pi": _number(math.pi),
    "inf": _number(math.inf),
    "nan": _number(math.nan),
}
