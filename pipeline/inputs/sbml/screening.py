"""A first pass over an SBML file's XML, which writes out again only what bears on the mathematics.

libSBML then sees one encoding, one spelling of numbers, and no package but `comp`, whichever it
was built with. Each element stays on its line.
"""

import codecs
import functools
import math
import re
from html import escape
from typing import NamedTuple
from xml.parsers import expat

from wardian.pipeline.inputs.sbml.mathml import DERIVATIVE, Unreadable, unsupported

DEEPEST_ELEMENT = 1000
MOST_OPERANDS = 10_000
"""Of an operation and those that it lies in. libSBML nests a sum one level for each term."""
_OPERATIONS = ("apply", "piecewise", "piece", "otherwise", "lambda")

_MATHML = "http://www.w3.org/1998/Math/MathML"
_LEVEL_3 = "http://www.sbml.org/sbml/level3/version{}/core"
_COMP = "http://www.sbml.org/sbml/level3/version1/comp/version1"
_PACKAGE = re.compile(r"http://www\.sbml\.org/sbml/(?:level3/version\d+|symbols)/(\w+)/")
_PROSE = ("notes", "annotation", "annotation-xml", "message")
_FLUX_BALANCE = ("listOfObjectives", "listOfFluxBounds", "lowerFluxBound", "upperFluxBound")

_SIGNATURES = {
    **dict.fromkeys([codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE], "utf-32"),
    **dict.fromkeys([codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE], "utf-16"),
    codecs.BOM_UTF8: "utf-8-sig",
    b"<\0": "utf-16-le",
    b"\0<": "utf-16-be",
}
# A declaration that can be read as ASCII is not in UTF-16, whatever it says.
_DECLARED = re.compile(rb"""\s*<\?xml\s[^>]*?encoding\s*=\s*["'](?!(?i:utf-?16))([\w.:-]+)""", re.A)

_INTEGER, _DECIMAL = r"[-+]?\d+(?:\.0*)?", r"[-+]?(?:\d+(?:\.\d*)?|\.\d+)"
_REAL = rf"({_DECIMAL})(?:[eE]([-+]?\d{{1,9}}))?"
_NUMBERS = {
    "real": (re.compile(_REAL, re.A), "1.5"),
    "integer": (re.compile(f"({_INTEGER})()", re.A), "15"),
    "e-notation": (re.compile(rf"{_REAL}\s*<sep/>\s*([-+]?\d{{1,9}})", re.A), "1.5<sep/>3"),
    "rational": (re.compile(rf"({_INTEGER})\s*<sep/>\s*({_INTEGER})", re.A), "3<sep/>2"),
}


class Screened(NamedTuple):
    text: str
    sources: tuple[tuple[str, int], ...]
    """Each file that the package `comp` names, and the line that does."""


@functools.lru_cache(maxsize=2)
def screened(source: bytes) -> Screened:
    """Refuses what libSBML would misread, fetch, or overflow its stack on."""
    return _Pass().over(_as_utf_8(source).lstrip())


def _as_utf_8(source: bytes) -> bytes:
    declared = match[1].decode() if (match := _DECLARED.match(source)) else "UTF-8"
    encoding = next((name for s, name in _SIGNATURES.items() if source.startswith(s)), declared)
    try:
        return source.decode(encoding).encode()
    except LookupError:
        raise Unreadable(f"declares the unknown encoding '{encoding}'; save it as UTF-8") from None
    except UnicodeError as error:
        place = f" (byte {error.start})" if isinstance(error, UnicodeDecodeError) else ""
        raise Unreadable(
            f"is not {encoding}{place}; save it as UTF-8, or declare the encoding that it has"
        ) from None


class _Open:
    """An element whose end is still to come."""

    __slots__ = ("children", "namespace", "place", "tag", "within")

    def __init__(self, tag: str, namespace: str, place: int) -> None:
        self.tag, self.namespace, self.place = tag, namespace, place
        self.children = self.within = 0
        """`within` is the most operands in one of its children."""


class _Pass:
    def __init__(self) -> None:
        self._parser = expat.ParserCreate("UTF-8", " ")
        # libSBML insists on a declaration, and adds a line if there is none.
        self._written, self._line = ['<?xml version="1.0" encoding="UTF-8"?>'], 1
        self._open = [_Open("", "", 0)]
        self._left_out = 0
        """How many of the open elements are."""
        self._core = ""
        self._required: dict[str, bool] = {}
        self._is_composed = False
        self._sources: list[tuple[str, int]] = []
        self._text: list[str] = []
        self._number_type = ""

    def over(self, source: bytes) -> Screened:
        parser = self._parser
        parser.StartElementHandler, parser.EndElementHandler = self._enter, self._leave
        parser.EntityDeclHandler = self._declare_entity
        parser.StartDoctypeDeclHandler = self._declare_type
        try:
            parser.Parse(source, True)
        except expat.ExpatError as error:
            raise Unreadable(f"is not well-formed XML ({error}); fix it") from None
        text = "".join(self._written)
        if self._is_composed:
            text = text.replace("<sbml ", f'<sbml xmlns:comp="{_COMP}" comp:required="true" ', 1)
        return Screened(text, tuple(self._sources))

    def _enter(self, name: str, attributes: dict[str, str]) -> None:
        if len(self._open) + self._left_out > DEEPEST_ELEMENT:
            raise Unreadable(f"nests over {DEEPEST_ELEMENT} elements; split its deepest formula")
        parent = self._open[-1]
        if self._left_out:
            self._left_out += 1
            if parent.tag == "functionDefinition" and attributes.get("definition") == DERIVATIVE:
                self._name_derivative(parent)
            return
        namespace, _, tag = name.rpartition(" ")
        line = self._parser.CurrentLineNumber
        if parent.tag == "cn":
            self._text.append(f"<{tag}/>")
            self._left_out = 1
            return
        if not parent.tag:
            self._begin(namespace, tag, attributes)
        is_own = namespace in (self._core, _MATHML)
        if tag in _PROSE if is_own else self._has_no_effect(namespace, tag):
            self._left_out = 1
            return
        if namespace == _COMP:
            tag, namespace = f"comp:{tag}", parent.namespace
        kept = self._kept(tag, attributes) if attributes else {}
        if namespace != parent.namespace:
            # Version 2 holds all of Version 1 but fast reactions, so files of both can be composed.
            kept["xmlns"] = _LEVEL_3.format(2) if namespace == _LEVEL_3.format(1) else namespace
        if tag in ("cn", "ci"):
            self._parser.CharacterDataHandler = self._text.append
            self._number_type = attributes.get("type", "real")
        listed = "".join(f' {key}="{escape(value)}"' for key, value in kept.items())
        self._open.append(_Open(tag, namespace, len(self._written)))
        self._written.append("\n" * (line - self._line) + f"<{tag}{listed}>")
        self._line = line

    def _begin(self, namespace: str, tag: str, attributes: dict[str, str]) -> None:
        if tag != "sbml":
            raise Unreadable(f"starts with <{tag}>, not <sbml>; name an SBML file")
        self._core = namespace
        for key in [key for key in attributes if key.endswith(" required")]:
            self._required[key.partition(" ")[0]] = attributes.pop(key).strip() in ("true", "1")
        if namespace == _LEVEL_3.format(1) and attributes.get("version") == "1":
            attributes["version"] = "2"

    def _has_no_effect(self, namespace: str, name: str) -> bool:
        """Of an element or attribute outside the core. A package that has an effect is refused."""
        if namespace == _COMP:
            self._is_composed = True
            return False
        package = match[1] if (match := _PACKAGE.match(namespace)) else namespace
        if package in ("layout", "render", "groups", "distrib"):
            return True  # The draws of `distrib` are csymbols; its elements only describe.
        if package == "fbc":
            has_effect = name in _FLUX_BALANCE
        else:
            has_effect = self._required.get(namespace, match is not None)
        if has_effect:
            raise unsupported(f"the package '{package}'", self._parser.CurrentLineNumber)
        return match is not None or namespace in self._required

    def _kept(self, tag: str, attributes: dict[str, str]) -> dict[str, str]:
        line, kept = self._parser.CurrentLineNumber, {}
        for key, value in attributes.items():
            namespace, _, name = key.rpartition(" ")
            if not namespace:
                kept[name] = value
            elif namespace != self._core and not self._has_no_effect(namespace, name):
                kept |= {f"comp:{name}": value} if namespace == _COMP else {}
        for name in "name", "sboTerm":
            kept.pop(name, None)
        if tag == "cn":
            if kept.get("base", "10").strip() != "10":
                raise unsupported(f"a number in base {kept['base']}", line)
            return {}
        if tag == "reaction" and kept.get("fast", "").strip() in ("true", "1"):
            raise unsupported(f"the fast reaction '{kept.get('id')}'", line)
        if tag == "reaction" and kept.get("fast", "").strip() in ("false", "0"):
            del kept["fast"]
        if tag == "csymbol" and (package := _PACKAGE.match(kept.get("definitionURL", ""))):
            raise unsupported(f"the package '{package[1]}'", line)
        if tag == "comp:externalModelDefinition":
            self._sources.append((kept.get("comp:source", kept.get("source", "")), line))
        return kept

    def _name_derivative(self, function: _Open) -> None:
        """Before SBML had `rateOf`, an annotation said that a function stands for it."""
        self._written[function.place] = self._written[function.place][:-1]
        self._written[function.place] += f' name="{DERIVATIVE}">'

    def _leave(self, _: str) -> None:
        if self._left_out:
            self._left_out -= 1
            return
        element, parent = self._open.pop(), self._open[-1]
        if element.tag in ("cn", "ci"):
            text = "".join(self._text).strip()
            self._text.clear()
            self._parser.CharacterDataHandler = None
            self._written.append(self._number(text) if element.tag == "cn" else escape(text))
        elif element.tag == "csymbol":
            self._written.append("symbol")  # Its `definitionURL` gives its meaning.
        elif element.tag in _OPERATIONS:
            element.within += element.children
            if element.within > MOST_OPERANDS:
                raise Unreadable(
                    f"has a formula with over {MOST_OPERANDS:,} operands in a row, which ends on "
                    f"line {self._parser.CurrentLineNumber}; split it among several assignment "
                    "rules"
                )
        parent.children += 1
        parent.within = max(parent.within, element.within)
        self._written.append(f"</{element.tag}>")

    def _number(self, text: str) -> str:
        """libSBML would stop at a comma, and round twice in multiplying by a power of ten."""
        if self._number_type not in _NUMBERS:
            raise unsupported(f"a number of the type '{self._number_type}'", self._line)
        pattern, example = _NUMBERS[self._number_type]
        if match := pattern.fullmatch(text):
            first, *others = match.groups()
            if self._number_type != "rational":
                number = float(f"{first}e{sum(int(each or 0) for each in others)}")
            else:
                number = float(first) / (float(others[0]) or math.nan)
            if math.isfinite(number):
                return repr(number)
        raise Unreadable(
            f"has the malformed number '{text[:40]}' in a <cn> on line {self._line}; write a "
            f"finite one, such as {example}"
        )

    def _declare_type(self, _: str, address: str | None, *__: object) -> None:
        if address is not None:
            raise unsupported("an external DTD", self._parser.CurrentLineNumber)

    def _declare_entity(self, *_: object) -> None:
        raise unsupported("an XML entity", self._parser.CurrentLineNumber)
