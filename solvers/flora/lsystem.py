"""L-systems, which give a plant its form, and the turtle that draws a generation of one."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np
from pydantic import Field, model_validator

from wardian.solvers.compiler.arrays import Array, Floats, digest, read_only
from wardian.solvers.compiler.kernels import kernel
from wardian.solvers.numerics.elementary import cos, sin
from wardian.solvers.values.schema import Config, Rows

MOST_GENERATIONS = 64
MOST_STROKES = 10**6
MOST_SYMBOLS = 10**7
_COMMANDS = "F+-[]"

MOST_PIXELS_ACROSS = 512
_POINT = np.dtype([("x", np.float64), ("y", np.float64)])
_LINE = np.dtype([("start", _POINT), ("end", _POINT)])
_TURTLE = np.dtype([*_POINT.descr, ("turns", np.float64)])
_STROKE, _LEFT, _RIGHT, _SAVE, _RESTORE = b"F+-[]"


class LSystem(Config):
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


def with_built_in(lsystems: dict[str, LSystem]) -> dict[str, LSystem]:
    """All L-systems, in order of name."""
    built_in = {name: LSystem(rules={"F": word}) for name, word in BUILT_IN.items()}
    return dict(sorted((built_in | lsystems).items()))


def stroke_counts(lsystem: LSystem) -> list[int]:
    """The strokes of each generation that stays within the limits, found without rewriting."""
    becomes = {letter: Counter(word) for letter, word in lsystem.rules.items()}
    symbols, strokes = Counter(lsystem.axiom), list[int]()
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


def _rewritten(lsystem: LSystem, generation: int) -> str:
    word, table = lsystem.axiom, {ord(letter): rule for letter, rule in lsystem.rules.items()}
    for _ in range(generation):
        word = word.translate(table)
    return word


@dataclass(frozen=True)
class Drawing:
    strokes: Floats
    """(stroke, end, axis): x and height in pixels, with the foot at 0, 0."""
    width: float
    height: float
    pixels: Array
    """1 where there is ink, with row 0 at the bottom. Past 512 pixels across it is scaled down."""
    digest: str
    """SHA-256 of the strokes, which shows a change too small to move a pixel."""


def draw(lsystem: LSystem, generation: int, part: float, seg: float) -> Drawing:
    word = _rewritten(lsystem, generation)
    strokes = np.zeros((word.count("F"), 2, 2))
    saved = np.zeros(word.count("["), _TURTLE)
    _walk(np.frombuffer(word.encode(), np.uint8), float(part), float(seg), _lines(strokes), saved)
    low = strokes.min(axis=(0, 1), initial=0)
    size = strokes.max(axis=(0, 1), initial=0) - low
    scale = min(1.0, (MOST_PIXELS_ACROSS - 1) / max(size.max(), 1.0))
    columns, rows = (size * scale + 0.5).astype(np.int64) + 1
    pixels = np.zeros((rows, columns), np.uint8)
    _ink(_lines((strokes - low) * scale), pixels)
    width, height = size.tolist()
    return Drawing(read_only(strokes), width, height, read_only(pixels), digest({"": strokes}))


def frame(drawings: Sequence[Drawing]) -> Array:
    """The drawings' pixels on (drawing, row, column), standing in the middle of equal panes."""
    rows, columns = (max((d.pixels.shape[axis] for d in drawings), default=1) for axis in (0, 1))
    panes = np.zeros((len(drawings), rows, columns), np.uint8)
    for pane, drawing in zip(panes, drawings, strict=True):
        high, wide = drawing.pixels.shape
        pane[:high, (columns - wide) // 2 :][:, :wide] = drawing.pixels
    return panes


def frame_digest(drawings: Sequence[Drawing]) -> str:
    return digest({"": np.array([drawing.digest for drawing in drawings], "S64")})


def _lines(strokes: Floats) -> Array:
    return strokes.reshape(-1).view(_LINE)


@kernel
def _walk(word: Array, part: float, seg: float, lines: Array, saved: Array) -> None:
    """The turtle starts upward. Its heading is a count of turns, so no error builds up in it."""
    x, y, turns = 0.0, 0.0, 0.0
    drawn, depth = 0, 0
    for symbol in word:
        if symbol == _STROKE:
            angle = 2 * np.pi * (np.fmod(turns, part) / part)
            line = lines[drawn]
            line.start.x, line.start.y = x, y
            x, y = x - seg * sin(angle), y + seg * cos(angle)
            line.end.x, line.end.y = x, y
            drawn += 1
        elif symbol == _LEFT:
            turns += 1
        elif symbol == _RIGHT:
            turns -= 1
        elif symbol == _SAVE:
            saved[depth].x, saved[depth].y, saved[depth].turns = x, y, turns
            depth += 1
        elif symbol == _RESTORE:
            depth -= 1
            x, y, turns = saved[depth].x, saved[depth].y, saved[depth].turns


@kernel
def _ink(lines: Array, pixels: Array) -> None:
    for line in lines:
        dx, dy = line.end.x - line.start.x, line.end.y - line.start.y
        steps = int(max(abs(dx), abs(dy))) + 1
        for step in range(steps + 1):
            row = int(line.start.y + dy * step / steps + 0.5)
            column = int(line.start.x + dx * step / steps + 0.5)
            pixels[min(row, pixels.shape[0] - 1), min(column, pixels.shape[1] - 1)] = 1
