"""What the names in a network's expressions stand for."""

from collections.abc import Iterator, Mapping

from wardian.solvers.contract.notes import Notes
from wardian.solvers.numerics.expressions.graph import Graph, Node
from wardian.solvers.numerics.expressions.parser import ExpressionError, names_in, parse


class Scope:
    """Parses expressions into one graph. A faulty one is noted, and has a stand-in."""

    def __init__(self, graph: Graph, names: Mapping[str, Node], notes: Notes) -> None:
        self.graph, self.names, self._notes = graph, dict(names), notes
        self.numbers: dict[str, Node] = {}
        """By key, the inputs that stand for plain numbers."""
        self.named: dict[str, Node] = {}
        self.used: set[str] = set()
        self.faulty = graph.input("<faulty>")

    def expression(self, key: str, given: float | str) -> Node:
        if isinstance(given, str):
            node = self.parsed(key, given)
        else:
            node = self.numbers[key] = self.graph.input(key)
        self.named[key] = node
        return node

    def parsed(self, key: str, text: str) -> Node:
        try:
            return parse(self.graph, text, self._node_of, self.names)
        except ExpressionError as error:
            self._notes.problem(key, text, str(error))
            return self.faulty

    def define(self, definitions: Mapping[str, float | str]) -> dict[str, Node]:
        """Add these names, whatever order they use each other in."""
        self.names |= dict.fromkeys(definitions, self.faulty)
        for name in self._in_order(definitions):
            self.names[name] = self.expression(f"define.{name}", definitions[name])
        return {name: self.names[name] for name in sorted(definitions)}

    def _node_of(self, name: str) -> Node | None:
        self.used.add(name)
        return self.names.get(name)

    def _in_order(self, definitions: Mapping[str, float | str]) -> Iterator[str]:
        def used_by(name: str) -> Iterator[str]:
            text = definitions[name]
            used = names_in(text) if isinstance(text, str) else []
            return iter(sorted(other for other in used if other in definitions))

        done: set[str] = set()
        for root in sorted(definitions):
            path = {} if root in done else {root: used_by(root)}
            while path:
                name = next(reversed(path))
                used = next(path[name], None)
                if used is None:
                    path.popitem()
                    done.add(name)
                    yield name
                elif used in path:
                    cycle = [*list(path)[list(path).index(used) :], used]
                    shown = cycle if len(cycle) <= 12 else [*cycle[:6], "…", *cycle[-5:]]
                    remedy = f"depends on itself ({' → '.join(shown)}); break the cycle"
                    self._notes.problem(f"define.{used}", definitions[used], remedy)
                    path[name] = iter(())
                elif used not in done:
                    path[used] = used_by(used)
