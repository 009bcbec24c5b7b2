"""From an expression's text to a node of a graph. Precedence is Python's, with `^` for `**`.

The parser keeps its own stacks, so only the text's length limits how deeply brackets may nest.
"""

import itertools
import math
import re
from collections.abc import Callable, Collection
from typing import Self

from wardian.solvers.numerics.expressions.functions import FUNCTIONS, power
from wardian.solvers.numerics.expressions.graph import Graph, Node
from wardian.solvers.numerics.spelling import suggest

LONGEST_EXPRESSION = 1_000_000
TIME = "<time>"
"""The name that `time()` asks for, which no name in a text can shadow."""

NAME, NUMBER = r"[^\W\d]\w*", r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
LABELS = r"\[[^\[\]]*\]"
"""Those of an element, as in `S[0,child]`, which is one name."""

_TOKEN = re.compile(rf"{NAME}(?:{LABELS})?|{NUMBER}|\*\*|[<>=!]=|&&|\|\||\S")
_NAME_START = re.compile(r"[^\W\d]")
_NUMBER_START = re.compile(r"\.?[0-9]")
_END = ""
_SHOWN_AROUND = 40

_BRACKET, _OR, _AND, _NOT, _CHAIN, _COMPARISON, _SUM, _PRODUCT, _SIGN, _POWER = range(10)
_BINARY = {
    "or": (_OR, "or"),
    "and": (_AND, "and"),
    "<": (_COMPARISON, "lt"),
    "<=": (_COMPARISON, "le"),
    ">": (_COMPARISON, "gt"),
    ">=": (_COMPARISON, "ge"),
    "==": (_COMPARISON, "eq"),
    "!=": (_COMPARISON, "ne"),
    "+": (_SUM, "add"),
    "-": (_SUM, "sub"),
    "*": (_PRODUCT, "mul"),
    "/": (_PRODUCT, "div"),
    "^": (_POWER, "pow"),
    "**": (_POWER, "pow"),
}
_MIRRORED = {"gt": "lt", "ge": "le"}
_INSTEAD = {
    **dict.fromkeys(("&", "&&"), "and"),
    **dict.fromkeys(("|", "||"), "or"),
    **dict.fromkeys("!~", "not"),
    **dict.fromkeys("[{", "("),
    **dict.fromkeys("]}", ")"),
    **dict.fromkeys("−–", "-"),
    **dict.fromkeys("×·", "*"),
    **dict.fromkeys(("if", "?"), "where(condition, a, b)"),
    **{"=": "==", "≤": "<=", "≥": ">=", "≠": "!=", "÷": "/", "%": "rem(a, b)"},
}


class ExpressionError(ValueError):
    """A mistake in an expression. The message is one line, in which ▸ marks the place."""


class Rewritten(str):
    """A text that was made from the user's own, in which its mistakes are shown."""

    written: str
    origin: Callable[[int], int]
    """From a character's place in this text to its place in `written`."""

    def __new__(cls, text: str, written: str, origin: Callable[[int], int]) -> Self:
        self = super().__new__(cls, text)
        self.written, self.origin = written, origin
        return self

    def __reduce__(self) -> tuple[type[str], tuple[str]]:
        return str, (str(self),)


def marked(text: str, at: int, fault: str, remedy: str) -> ExpressionError:
    if isinstance(text, Rewritten):
        at, text = text.origin(at), text.written
    start, end = max(0, at - _SHOWN_AROUND), at + _SHOWN_AROUND
    shown = f"{'…' * (start > 0)}{text[start:at]}▸{text[at:end]}{'…' * (end < len(text))}"
    return ExpressionError(f"{fault} in `{' '.join(shown.split())}`; {remedy}")


def parse(
    graph: Graph, text: str, names: Callable[[str], Node | None], known: Collection[str]
) -> Node:
    """The text's node. `names` gives each name's node or None; `known` is for suggestions."""
    if len(text) > LONGEST_EXPRESSION:
        raise ExpressionError(
            f"has {len(text):,} characters, and the limit is {LONGEST_EXPRESSION:,}; "
            "split it into named parts"
        )
    return _Parser(graph, text, names, known).whole()


def names_in(text: str) -> list[str]:
    """The names that `parse` may ask for, each once, in order. Mistakes are left to `parse`."""
    found: dict[str, None] = {}
    after_value = False
    for token, following in itertools.pairwise([*_TOKEN.findall(text[:LONGEST_EXPRESSION]), _END]):
        if not _NAME_START.match(token):
            after_value = token == ")" or bool(_NUMBER_START.match(token))
        elif (after_value and token in _BINARY) or _is_negation(token, following):
            after_value = False
        elif following != "(":
            found[token], after_value = None, True
        elif token == "time":
            found[TIME] = None
    return list(found)


def _is_negation(token: str, following: str) -> bool:
    """Whether this is the operator `not`. Where no value can follow, it is a name."""
    return token == "not" and (
        following in ("-", "+") or (following not in _BINARY and following not in (")", ",", _END))
    )


class _Parser:
    """Dijkstra's shunting yard: an operator waits until one that binds less tightly arrives."""

    def __init__(
        self, graph: Graph, text: str, names: Callable[[str], Node | None], known: Collection[str]
    ) -> None:
        self._graph, self._text, self._names, self._known = graph, text, names, known
        self._tokens: list[str] = [*_TOKEN.findall(text), _END]
        self._values: list[Node] = []
        self._waiting: list[tuple[int, str]] = [(_BRACKET, "")]
        # For each open bracket: its place, whether it is a call's, and the values before it.
        self._brackets: list[tuple[int, bool, int]] = []

    def whole(self) -> Node:
        tokens, waiting, place = self._tokens, self._waiting, 0
        while True:
            place = self._read_value(place)
            while tokens[place] == ")":
                self._close(place)
                place += 1
            token = tokens[place]
            if operator := _BINARY.get(token):
                if operator[0] == _COMPARISON:
                    self._continue_chain()
                elif operator[0] <= waiting[-1][0] and operator[0] != _POWER:
                    self._apply_down_to(operator[0])
                waiting.append(operator)
            elif token == "," and self._brackets and self._brackets[-1][1]:
                self._apply_down_to(_OR)
            elif token == _END and not self._brackets:
                self._apply_down_to(_OR)
                return self._values[0]
            else:
                raise self._not_an_operator(place)
            place += 1

    def _read_value(self, place: int) -> int:
        """Reads signs and opening brackets up to a number or name, and gives the next place."""
        tokens = self._tokens
        while True:
            token = tokens[place]
            if _NAME_START.match(token):
                if token == "not" and self._negates(place):
                    self._waiting.append((_NOT, "not"))
                elif tokens[place + 1] != "(":
                    self._values.append(self._named(token, place))
                    return place + 1
                else:
                    place += 1
                    self._open(place, is_call=True)
                    if tokens[place + 1] == ")":
                        return place + 1
            elif token == "(":
                self._open(place, is_call=False)
            elif _NUMBER_START.match(token):
                if (number := float(token)) == math.inf:
                    raise self._error(place, "a number is too large", "the largest is 1.79e308")
                self._values.append(self._graph.constant(number))
                return place + 1
            elif token == "-":
                self._waiting.append((_SIGN, "neg"))
            elif token != "+":
                raise self._not_a_value(place)
            place += 1

    def _negates(self, place: int) -> bool:
        following = self._tokens[place + 1]
        if following in ("-", "+"):
            return self._names("not") is None
        return _is_negation("not", following)

    def _named(self, name: str, place: int) -> Node:
        node = self._names(name)
        if node is not None:
            return node
        if name == "pi":
            return self._graph.constant(math.pi)
        if name in _BINARY or name == "not":
            raise self._error(place, f"'{name}' lacks a value", "add a number or a name")
        if name in FUNCTIONS:
            raise self._error(place, f"'{name}' is a function", f"write {name}(…)")
        if (bracket := name.find("[")) > 0:
            remedy = "write (" if name[:bracket] in FUNCTIONS else "write (, or add `indices`"
            raise self._error(place, "'[' has no meaning", remedy, bracket)
        remedy = suggest(name, [known.partition("[")[0] for known in self._known if known != TIME])
        raise self._error(place, f"unknown name '{name[:_SHOWN_AROUND]}'", remedy)

    def _open(self, place: int, is_call: bool) -> None:
        name = self._tokens[place - 1]
        if is_call and name not in FUNCTIONS and name != "time":
            remedy = "to multiply, write * before the bracket"
            if name not in self._known:
                remedy = "write rem(a, b)" if name in ("mod", "fmod") else suggest(name, FUNCTIONS)
            raise self._error(place - 1, f"unknown function '{name[:_SHOWN_AROUND]}'", remedy)
        self._brackets.append((place, is_call, len(self._values)))
        self._waiting.append((_BRACKET, ""))

    def _close(self, place: int) -> None:
        if not self._brackets:
            raise self._error(place, "a bracket was never opened", "remove it, or add (")
        self._apply_down_to(_OR)
        self._waiting.pop()
        opened, is_call, first = self._brackets.pop()
        if is_call:
            self._values[first:] = [self._called(opened - 1, self._values[first:])]

    def _called(self, place: int, arguments: list[Node]) -> Node:
        name = self._tokens[place]
        if name == "time":
            time = None if arguments else self._names(TIME)
            if time is None:
                raise self._error(place, "time is not available in this form", "write t")
            return time
        build, fewest, most = FUNCTIONS[name]
        if not fewest <= len(arguments) <= most:
            wanted = f"{fewest}" if fewest == most else f"at least {fewest}"
            fault = f"{name} has {len(arguments)} argument{'s' * (len(arguments) != 1)}"
            raise self._error(place, fault, f"give it {wanted}")
        return build(self._graph, *arguments)

    def _continue_chain(self) -> None:
        """Turns `a < b < c` into `a < b and b < c`."""
        self._apply_down_to(_SUM)
        if self._waiting[-1][0] == _COMPARISON:
            middle = self._values[-1]
            self._apply_down_to(_COMPARISON)
            self._waiting.append((_CHAIN, "and"))
            self._values.append(middle)

    def _apply_down_to(self, precedence: int) -> None:
        graph, values, waiting = self._graph, self._values, self._waiting
        while waiting[-1][0] >= precedence:
            operation, last = waiting.pop()[1], values.pop()
            if operation == "neg":
                values.append(graph.neg(last))
            elif operation == "not":
                values.append(graph.apply("not", last))
            elif operation == "pow":
                values[-1] = power(graph, values[-1], last)
            elif operation in _MIRRORED:
                values[-1] = graph.apply(_MIRRORED[operation], last, values[-1])
            else:
                values[-1] = graph.apply(operation, values[-1], last)

    def _not_a_value(self, place: int) -> ExpressionError:
        token = self._tokens[place]
        if len(self._tokens) == 1:
            return ExpressionError("is empty; write a number or an expression")
        if token in _BINARY or token in (")", ",", _END):
            return self._error(place, "a value is missing", "add a number or a name")
        return self._foreign(place)

    def _not_an_operator(self, place: int) -> ExpressionError:
        token = self._tokens[place]
        if token == _END:
            return self._error(self._brackets[-1][0], "a bracket is never closed", "add )")
        if token == ",":
            return self._error(place, "a comma is outside a function", "write decimals as 1.5")
        if token not in _INSTEAD and (
            token == "(" or token[-1].isalnum() or _NAME_START.match(token)
        ):
            return self._error(place, "an operator is missing", "to multiply, write *")
        return self._foreign(place)

    def _foreign(self, place: int) -> ExpressionError:
        token = self._tokens[place]
        remedy = f"write {_INSTEAD[token]}" if token in _INSTEAD else "remove it"
        return self._error(place, f"{token[:_SHOWN_AROUND]!r} has no meaning", remedy)

    def _error(self, place: int, fault: str, remedy: str, within: int = 0) -> ExpressionError:
        text = self._text
        token = next(itertools.islice(_TOKEN.finditer(text), place, None), None)
        return marked(text, token.start() + within if token else len(text), fault, remedy)
