"""MathML, as libSBML holds it, in postfix order and with the model's functions written out.

A formula is a list of numbers, ids and `[operation, how many operands]`, by MathML's names.
"""

import math
from collections.abc import Iterator, Mapping
from typing import Any, TypeAlias

Formula: TypeAlias = list[Any]

MOST_TERMS = 2_000_000
DEEPEST_CALL = 100
_LONGEST_INDEXED = 100
# The value that Level 3 defines, which is not the latest measured.
AVOGADRO = 6.02214179e23
DERIVATIVE = "http://en.wikipedia.org/wiki/Derivative"
"""What the annotation of a function that stands for `rateOf` gives as its definition."""

_CIRCULAR = ("sin", "cos", "tan", "sec", "csc", "cot")
_FUNCTIONS = (
    *("abs", "ceiling", "exp", "factorial", "floor", "ln", "log", "max", "min", "piecewise"),
    *("power", "quotient", "rem", "root"),
    *(f"{arc}{name}{h}" for arc in ("", "arc") for name in _CIRCULAR for h in ("", "h")),
)
_OPERATIONS = {
    **{name.upper(): name for name in ("plus", "minus", "times", "divide", "power")},
    **{f"FUNCTION_{name.upper()}": name for name in _FUNCTIONS},
    **{f"LOGICAL_{name.upper()}": name for name in ("and", "or", "xor", "not", "implies")},
    **{f"RELATIONAL_{name.upper()}": name for name in ("eq", "neq", "gt", "geq", "lt", "leq")},
    "FUNCTION_RATE_OF": "rateOf",
    "NAME_TIME": "time",
}
_CONSTANTS = {
    "CONSTANT_E": math.e,
    "CONSTANT_PI": math.pi,
    "CONSTANT_TRUE": 1.0,
    "CONSTANT_FALSE": 0.0,
    "NAME_AVOGADRO": AVOGADRO,
}


class Unreadable(Exception):
    """What is wrong with a model, or not supported, and what to do."""


class Formulas:
    def __init__(self, libsbml: Any, model: Any) -> None:
        self._libsbml = libsbml
        self._operations = {getattr(libsbml, f"AST_{k}"): v for k, v in _OPERATIONS.items()}
        self._constants = {getattr(libsbml, f"AST_{k}"): v for k, v in _CONSTANTS.items()}
        self._functions = {each.getId(): each for each in model.getListOfFunctionDefinitions()}
        self._calls: list[str] = []
        self._terms = 0

    def of(self, element: Any, names: Mapping[str, Formula] | None = None) -> Formula | None:
        """An element's formula, if it has one. `names` stand in for ids."""
        if element is None or not element.isSetMath():
            return None
        return self._postfix(element.getMath(), names or {}, element.getLine())

    def _postfix(self, root: Any, names: Mapping[str, Formula], line: int) -> Formula:
        parents_first, waiting = [], [root]
        while waiting:
            node = waiting.pop()
            count = node.getNumChildren()
            parents_first.append((node, count))
            waiting += _children(node, count)

        formula: Formula = []
        starts: list[int] = []
        for node, count in reversed(parents_first):
            bounds = [*starts[len(starts) - count :], len(formula)]
            starts[len(starts) - count :] = bounds[:1]
            kind = node.getType()
            if kind == self._libsbml.AST_NAME:
                terms = names.get(node.getName()) or [node.getName()]
            elif kind in self._operations:
                terms = [[self._operations[kind], count]]
            elif kind == self._libsbml.AST_FUNCTION:
                arguments = [formula[bounds[i] : bounds[i + 1]] for i in range(count)]
                del formula[bounds[0] :]
                terms = self._call(node.getName(), arguments, line)
            else:
                terms = [self._number(node, line)]
            formula += terms
            self._terms += len(terms)
            if self._terms > MOST_TERMS:
                raise Unreadable(f"has formulas of over {MOST_TERMS:,} terms; use a smaller model")
        return formula

    def _number(self, node: Any, line: int) -> float:
        kind = node.getType()
        if kind in self._constants:
            return self._constants[kind]
        if node.isNumber():
            return float(node.getValue())
        if kind == self._libsbml.AST_FUNCTION_DELAY:
            raise unsupported("the delay function", line)
        raise unsupported(f"the MathML '{node.getName() or 'lambda'}'", line)

    def _call(self, name: str, arguments: list[Formula], line: int) -> Formula:
        function = self._functions.get(name)
        if function is None or function.getBody() is None:
            raise Unreadable(f"calls the function '{name}' on line {line}; define it")
        if name in self._calls or len(self._calls) >= DEEPEST_CALL:
            raise Unreadable(
                f"has a function '{name}' that calls itself, or lies over {DEEPEST_CALL} calls "
                "deep; write it out"
            )
        own = [function.getArgument(i).getName() for i in range(function.getNumArguments())]
        if len(own) != len(arguments):
            raise Unreadable(
                f"gives the function '{name}' {len(arguments)} arguments on line {line}; "
                f"give it {len(own)}"
            )
        if function.getName() == DERIVATIVE and len(arguments) == 1:
            return [*arguments[0], ["rateOf", 1]]
        self._calls.append(name)
        body = self._postfix(function.getBody(), dict(zip(own, arguments, strict=True)), line)
        self._calls.pop()
        return body


def _children(node: Any, count: int) -> Iterator[Any]:
    """They are a linked list, so a long one is turned round once and read at its head."""
    if count <= _LONGEST_INDEXED:
        yield from map(node.getChild, range(count))
        return
    for _ in range(count):
        child = node.getChild(0)
        node.removeChild(0)
        node.addChild(child)
        yield child


def unsupported(feature: str, line: int) -> Unreadable:
    return Unreadable(
        f"uses {feature} on line {line}, which is not supported; rewrite the model without it"
    )
