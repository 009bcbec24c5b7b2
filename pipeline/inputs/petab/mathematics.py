"""PEtab's expressions, as trees that can be taken apart and spelt in the network's language.

The two differ in their functions, in `!`, `&&` and `||`, and in how comparisons chain.
"""

import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from wardian.solvers.numerics.expressions.parser import NUMBER
from wardian.solvers.values.errors import suggest

ID = r"[A-Za-z_][A-Za-z0-9_]*"
_TOKEN = re.compile(rf"{ID}|{NUMBER}|\*\*|[<>=!]=|&&|\|\||\S")
_DEEPEST = 60
_LITERALS = {"true": 1.0, "false": 0.0, "inf": math.inf}
_TRIGONOMETRIC = [f + h for f in ("sin", "cos", "tan", "cot", "sec", "csc") for h in ("", "h")]
# By name and number of arguments. Format 1 leaves the names to SymPy, which has `asin` too.
_FUNCTIONS = {
    **{(f, 1): f + "({0})" for f in ("exp", "sqrt", "log", "ln", "log10", "abs", *_TRIGONOMETRIC)},
    **{(arc + f, 1): f"a{f}({{0}})" for f in _TRIGONOMETRIC for arc in ("arc", "a")},
    ("log", 2): "(log({0}) / log({1}))",
    ("log2", 1): "(log({0}) / log(2))",
    ("pow", 2): "pow({0}, {1})",
    ("sign", 1): "piecewise(1, ({0}) > 0, -1, ({0}) < 0, 0)",
    ("floor", 1): "floor({0})",
    ("ceiling", 1): "ceil({0})",
}
_OF_ANY_NUMBER = ("min", "max", "piecewise")


class Symbol(NamedTuple):
    name: str


@dataclass(frozen=True)
class Call:
    template: str
    """Its text, with a place for each operand. It can stand beside any operator."""
    operands: tuple["Expression", ...]


@dataclass(frozen=True)
class Chain:
    """A sum or a product. Each operand has its operator, the first one too."""

    operators: tuple[str, ...]
    operands: tuple["Expression", ...]


Expression: TypeAlias = float | Symbol | Call | Chain


def parsed(text: str) -> Expression:
    """Raises `ValueError`."""
    return _Parser(text).whole()


def spelt(expression: Expression, is_operand: bool = False) -> str:
    match expression:
        case Symbol(name):
            return name
        case Call(template, operands):
            return template.format(*(spelt(each, True) for each in operands))
        case Chain(operators, operands):
            is_product = operators[0] in "*/"
            terms = (spelt(each, is_product or not _is_product(each)) for each in operands)
            text = " ".join(f"{sign} {term}" for sign, term in zip(operators, terms, strict=True))
            text = {"/": "1 / ", "-": "-"}.get(text[0], "") + text[2:]
            return f"({text})" if is_operand else text
    text = repr(expression).removesuffix(".0").replace("inf", "inf()")
    return f"({text})" if is_operand and text.startswith("-") else text


def _is_product(expression: Expression) -> bool:
    return isinstance(expression, Chain) and expression.operators[0] in "*/"


def symbols_in(expression: Expression) -> Iterator[str]:
    if isinstance(expression, Symbol):
        yield expression.name
    elif isinstance(expression, Call | Chain):
        for operand in expression.operands:
            yield from symbols_in(operand)


def substituted(expression: Expression, meaning: Callable[[str], Expression]) -> Expression:
    if isinstance(expression, Symbol):
        return meaning(expression.name)
    return _with_operands(expression, lambda operand: substituted(operand, meaning))


def with_parts_named(
    expression: Expression,
    must: Callable[[str], bool],
    may: Callable[[str], bool],
    name: Callable[[Expression], str],
) -> Expression:
    """Names the largest parts that hold a symbol which `must` go, and only ones that `may`."""

    def can_go(part: Expression) -> bool:
        return all(map(may, symbols_in(part)))

    if not any(map(must, symbols_in(expression))):
        return expression
    if can_go(expression):
        return Symbol(name(expression))
    if isinstance(expression, Chain):
        terms = list(zip(expression.operators, expression.operands, strict=True))
        going = [term for term in terms if can_go(term[1])]
        if len(going) > 1:
            joined = "*" if _is_product(expression) else "+", _chain(going)
            expression = _chain([joined, *(term for term in terms if not can_go(term[1]))])
    return _with_operands(expression, lambda part: with_parts_named(part, must, may, name))


def _chain(terms: list[tuple[str, Expression]]) -> Chain:
    return Chain(*zip(*terms, strict=True))


def _with_operands(
    expression: Expression, change: Callable[[Expression], Expression]
) -> Expression:
    match expression:
        case Call(template, operands):
            return Call(template, tuple(map(change, operands)))
        case Chain(operators, operands):
            return Chain(operators, tuple(map(change, operands)))
    return expression


class _Parser:
    """Recursive descent, with a method for each level of precedence."""

    def __init__(self, text: str) -> None:
        self._tokens, self._place, self._depth = [*_TOKEN.findall(text), ""], 0, 0

    def whole(self) -> Expression:
        expression = self._logic()
        self._expect("")
        return expression

    def _take(self, *wanted: str) -> str | None:
        if (token := self._tokens[self._place]) not in wanted:
            return None
        self._place += 1
        return token

    def _expect(self, wanted: str) -> None:
        if self._take(wanted) is None:
            raise self._unexpected()

    def _unexpected(self) -> ValueError:
        token = self._tokens[self._place]
        return ValueError(f"has '{token}' out of place" if token else "ends too soon")

    def _deeper(self) -> None:
        self._depth += 1
        if self._depth > _DEEPEST:
            raise ValueError(f"nests past the limit of {_DEEPEST} levels")

    def _left_to_right(self, operand: Callable[[], Expression], *operators: str) -> Expression:
        left, depth = operand(), self._depth
        while operator := self._take(*operators):
            self._deeper()
            word = {"&&": "and", "||": "or"}.get(operator, operator)
            left = Call(f"({{0}} {word} {{1}})", (left, operand()))
        self._depth = depth
        return left

    def _logic(self) -> Expression:
        return self._left_to_right(self._comparison, "&&", "||")

    def _comparison(self) -> Expression:
        return self._left_to_right(self._sum, "<", "<=", ">", ">=", "==", "!=")

    def _chained(self, operand: Callable[[], Expression], *operators: str) -> Expression:
        terms = [(operators[0], operand())]
        while operator := self._take(*operators):
            terms.append((operator, operand()))
        return _chain(terms) if len(terms) > 1 else terms[0][1]

    def _sum(self) -> Expression:
        return self._chained(self._product, "+", "-")

    def _product(self) -> Expression:
        return self._chained(self._unary, "*", "/")

    def _unary(self) -> Expression:
        self._deeper()
        sign = self._take("+", "-", "!")
        value = self._unary() if sign else self._power()
        self._depth -= 1
        if sign == "-":
            return -value if isinstance(value, float) else Chain(("-",), (value,))
        return Call("(not {0})", (value,)) if sign == "!" else value

    def _power(self) -> Expression:
        base = self._atom()
        return Call("pow({0}, {1})", (base, self._unary())) if self._take("^", "**") else base

    def _atom(self) -> Expression:
        token = self._tokens[self._place]
        if self._take("("):
            inside = self._logic()
            self._expect(")")
            return inside
        if not re.fullmatch(f"{ID}|{NUMBER}", token):
            raise self._unexpected()
        self._place += 1
        if not re.fullmatch(ID, token):
            return float(token)
        if not self._take("("):
            return _LITERALS.get(token.lower(), Symbol(token))
        arguments = [self._logic()]
        while self._take(","):
            arguments.append(self._logic())
        self._expect(")")
        return Call(_template(token.lower(), len(arguments)), tuple(arguments))


def _template(function: str, count: int) -> str:
    if (function, count) in _FUNCTIONS:
        return _FUNCTIONS[function, count]
    if function in _OF_ANY_NUMBER and (function != "piecewise" or count % 2):
        return f"{function}({', '.join(['{}'] * count)})"
    known = [*_OF_ANY_NUMBER, *(name for name, _ in _FUNCTIONS)]
    if function in known:
        raise ValueError(f"gives {function} {count} argument{'s' * (count != 1)}")
    raise ValueError(f"has the unknown function '{function}' ({suggest(function, known)})")
