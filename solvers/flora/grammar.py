"""Rewriting rules that give a plant its form."""

from collections import Counter
from typing import Annotated, Self

from pydantic import Field, model_validator

from wardian.solvers.values.schema import Config, Rows

MOST_GENERATIONS = 64
MOST_STROKES = 10**6
MOST_SYMBOLS = 10**7
_COMMANDS = "F+-[]"


class Grammar(Config):
    axiom: Annotated[str, Field(min_length=1)] = "F"
    """Generation 0. `F` is a stroke, `+` and `-` turn, and brackets save and restore."""
    rules: Rows[str]
    """What each letter becomes in the next generation. Only `F` draws."""

    @model_validator(mode="after")
    def _check_words(self) -> Self:
        for letter in self.rules:
            if not (len(letter) == 1 and letter.isascii() and letter.isalpha()):
                raise ValueError(f"the rule for '{letter}' must be for one letter from A to z")
        words = {"the axiom": self.axiom} | {f"the rule for {k}": w for k, w in self.rules.items()}
        for title, word in words.items():
            if unknown := set(word) - {" ", *_COMMANDS, *self.rules}:
                remedy = "use F + - [ ] and letters that have a rule"
                raise ValueError(f"{title} holds '{min(unknown)}'; {remedy}")
            depth = 0
            for place, symbol in enumerate(word, 1):
                depth += (symbol == "[") - (symbol == "]")
                if depth < 0:
                    raise ValueError(f"{title} is unbalanced: remove the ']' at character {place}")
            if depth:
                raise ValueError(f"{title} is unbalanced: close {depth} '[' with ']'")
        return self


BUILT_IN = {"fan": "F[+F][-F]F", "sprig": "F[+F]F[-F]F"}


def with_built_in(grammars: dict[str, Grammar]) -> dict[str, Grammar]:
    """All rule sets, in order of name."""
    built_in = {name: Grammar(rules={"F": word}) for name, word in BUILT_IN.items()}
    return dict(sorted((built_in | grammars).items()))


def stroke_counts(grammar: Grammar) -> list[int]:
    """The strokes of each generation that stays within the limits, found without rewriting."""
    becomes = {letter: Counter(word) for letter, word in grammar.rules.items()}
    symbols, strokes = Counter(grammar.axiom), list[int]()
    while len(strokes) <= MOST_GENERATIONS:
        if symbols["F"] > MOST_STROKES or symbols.total() > MOST_SYMBOLS:
            break
        strokes.append(symbols["F"])
        following: Counter[str] = Counter()
        for symbol, count in symbols.items():
            for successor, times in becomes.get(symbol, {symbol: 1}).items():
                following[successor] += count * times
        symbols = following
    return strokes


def rewritten(grammar: Grammar, generation: int) -> str:
    word, table = grammar.axiom, {ord(letter): rule for letter, rule in grammar.rules.items()}
    for _ in range(generation):
        word = word.translate(table)
    return word
