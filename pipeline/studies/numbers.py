"""The numbers of a scenario by key: those that it spells, its defaults, and those of its files."""

import re
from collections.abc import Mapping
from typing import Any

from wardian.pipeline.scenario.compose.variants import Place, leaves
from wardian.pipeline.scenario.validate.validation import Scenario
from wardian.solvers.values.errors import NO_VALUE, bad_input, suggest


class Numbers:
    """`implied` holds what the blocks use where the scenario has nothing."""

    def __init__(self, scenario: Scenario, implied: Mapping[Place, float]) -> None:
        tree = scenario.settings.model_dump(mode="json", exclude={"study"})
        tree |= {name: block.model_dump(mode="json") for name, block in scenario.blocks.items()}
        spelt = dict(leaves(tree))
        self._values: dict[Place, Any] = spelt | {
            place: value for place, value in implied.items() if spelt.get(place) is None
        }
        self._places = {".".join(place): place for place in self._values}

    def place_of(self, key: str) -> Place:
        """A row's name may hold a dot."""
        return self._places.get(key) or tuple(key.split("."))

    def value_of(self, key: str) -> float:
        if key in self._places:
            if _is_number(value := self._values[self._places[key]]):
                return value  # type: ignore[no-any-return]
            if value is None:
                raise bad_input(key, NO_VALUE, "has no value; give it a number in the scenario")
            raise bad_input(key, value, "is no number; name a key that holds one")
        if below := [known for known in self._numeric() if known.startswith(f"{key}.")]:
            raise bad_input(key, NO_VALUE, f"is no single number; name one, such as {below[0]}")
        raise bad_input(key, NO_VALUE, f"is no number of the scenario; {self._nearest(key)}")

    def expand(self, key: str) -> dict[str, str]:
        """In order of name. Several `*` give names that are joined by `_`."""
        pattern = re.compile("(.+)".join(map(re.escape, key.split("*"))))
        matches = [
            match
            for known in self._numeric()
            if (match := pattern.fullmatch(known))
            and all(name in self._places[known] for name in match.groups())
        ]
        if not matches:
            raise bad_input(key, NO_VALUE, f"matches no number; {self._nearest(key)}")
        found = dict(sorted(("_".join(match.groups()), match[0]) for match in matches))
        if len(found) < len(matches):
            raise bad_input(key, NO_VALUE, "gives two rows one name; use a single *")
        return found

    def _numeric(self) -> list[str]:
        return [key for key, place in self._places.items() if _is_number(self._values[place])]

    def _nearest(self, key: str) -> str:
        """A suggestion for the first step that leads to no number."""
        places = [self._places[known] for known in self._numeric()]
        for depth, step in enumerate(key.split(".")):
            deeper = [place for place in places if len(place) > depth]
            if not deeper:
                return f"{'.'.join(places[0])} is a single number"
            if not (places := [place for place in deeper if step in ("*", place[depth])]):
                return suggest(step, dict.fromkeys(place[depth] for place in deeper))
        return f"name one, such as {'.'.join(places[0])}"


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)
