"""A first pass over an SBML file's XML, before libSBML sees it."""

import re
from xml.parsers import expat

from wardian.pipeline.inputs.sbml.mathml import Unreadable, unsupported

DEEPEST_ELEMENT = 1000
MOST_OPERANDS = 10_000
"""Of an operation and those that it lies in. libSBML nests a sum one level for each term."""
_OPERATIONS = ("apply", "piecewise", "piece", "otherwise", "lambda")
_PACKAGE = re.compile(r"http://www\.sbml\.org/sbml/level3/version\d+/(\w+)/")
_PACKAGES_WITHOUT_MATHEMATICS = ("layout", "render", "groups")
_PROSE = re.compile(r"http://www\.sbml\.org/sbml/\S* (notes|annotation)")


def bare_xml(text: str) -> str:
    """The text without its notes and annotations, and with every line in its place.

    They have no mathematical meaning, and would take most of libSBML's time. Packages are refused
    here, whether or not libSBML knows them, and so is nesting that would overflow its stack.
    """
    return _Pass(text.encode()).bare()


class _Pass:
    def __init__(self, source: bytes) -> None:
        self._source = source
        self._parser = expat.ParserCreate("UTF-8", " ")
        self._depth = self._depth_of_prose = self._kept_from = 0
        self._left_out_from: int | None = None
        self._ordinary: set[str] = set()
        self._kept: list[bytes] = []
        # For each open element: its children so far, and the most operands within one of them.
        self._operands = [[0, 0]]

    def bare(self) -> str:
        parser = self._parser
        parser.StartElementHandler, parser.EndElementHandler = self._enter, self._leave
        parser.EntityDeclHandler = self._declare_entity
        parser.StartDoctypeDeclHandler = self._declare_type
        try:
            parser.Parse(self._source, True)
        except expat.ExpatError as error:
            raise Unreadable(f"is not well-formed XML ({error}); fix it") from None
        text = b"".join([*self._kept, self._source[self._kept_from :]]).decode()
        # libSBML insists on a declaration in its own words, and adds a line if there is none.
        return '<?xml version="1.0" encoding="UTF-8"?>' + re.sub(r"\A<\?xml .*?\?>", "", text)

    def _enter(self, name: str, attributes: dict[str, str]) -> None:
        self._depth += 1
        if self._depth_of_prose:
            return
        self._keep_again()
        self._operands.append([0, 0])
        if name in self._ordinary and not attributes and self._depth <= DEEPEST_ELEMENT:
            return
        if self._depth == 1 and (root := name.rpartition(" ")[2]) != "sbml":
            raise Unreadable(f"starts with <{root}>, not <sbml>; name an SBML file")
        if self._depth > DEEPEST_ELEMENT:
            raise Unreadable(f"nests over {DEEPEST_ELEMENT} elements; split its deepest formula")
        if _PROSE.fullmatch(name):
            self._depth_of_prose, self._left_out_from = self._depth, self._parser.CurrentByteIndex
        else:
            self._ordinary.add(name)
        for each in (name, *attributes):
            if " " in each:
                self._check_package(each, attributes.get(each))

    def _check_package(self, name: str, value: str | None) -> None:
        package = _PACKAGE.match(name)
        if name.endswith(" required"):
            is_refused = value in ("true", "1")
        else:
            is_refused = package is not None and package[1] not in _PACKAGES_WITHOUT_MATHEMATICS
        if is_refused:
            label = package[1] if package else name.partition(" ")[0]
            raise unsupported(f"the package '{label}'", self._parser.CurrentLineNumber)

    def _leave(self, name: str) -> None:
        if not self._depth_of_prose:
            self._keep_again()
            self._count_operands(name)
        elif self._depth == self._depth_of_prose:
            self._depth_of_prose = 0
            self._operands.pop()
        self._depth -= 1

    def _count_operands(self, name: str) -> None:
        (children, within), parent = self._operands.pop(), self._operands[-1]
        if name.endswith(_OPERATIONS):
            within += children
        parent[:] = parent[0] + 1, max(parent[1], within)
        if within > MOST_OPERANDS:
            raise Unreadable(
                f"has a formula with over {MOST_OPERANDS:,} operands in a row, which ends on line "
                f"{self._parser.CurrentLineNumber}; split it among several assignment rules"
            )

    def _keep_again(self) -> None:
        """What is left out ends at the next tag."""
        if start := self._left_out_from:
            end = self._parser.CurrentByteIndex
            lines = b"\n" * self._source.count(b"\n", start, end)
            self._kept += [self._source[self._kept_from : start], lines]
            self._kept_from, self._left_out_from = end, None

    def _declare_type(self, _: str, address: str | None, *__: object) -> None:
        if address is not None:
            raise unsupported("an external DTD", self._parser.CurrentLineNumber)

    def _declare_entity(self, *_: object) -> None:
        raise unsupported("an XML entity", self._parser.CurrentLineNumber)
