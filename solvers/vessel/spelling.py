"""A scenario's names for a mechanism's species, such as the library's `Ar` for its `AR`."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, TypeVar

from wardian.solvers.chemistry.equation import parse_equation
from wardian.solvers.contract.inputs import Inputs
from wardian.solvers.values.errors import NO_VALUE
from wardian.solvers.vessel.config import Reaction, VesselConfig

_Value = TypeVar("_Value")


class Spelling:
    def __init__(self, aliases: Mapping[str, str], known: set[str], inputs: Inputs) -> None:
        self._aliases, self._inputs = aliases, inputs
        self.known = known
        """Every substance that has a row, in use or not."""

    def config(self, config: VesselConfig) -> VesselConfig:
        reactions = {
            name: row and self._reaction(f"reactions.{name}", row)
            for name, row in config.reactions.items()
        }
        transitions = {
            name: row.model_copy(update={"to": self.name(row.to)})
            for name, row in config.transitions.items()
        }
        charge = self.numbers("charge", config.charge)
        return config.model_copy(
            update={"charge": charge, "reactions": reactions, "transitions": transitions}
        )

    def numbers(self, key: str, given: Mapping[str, _Value]) -> dict[str, _Value]:
        for name in given:
            if self._aliases.get(name) in given:
                remedy = f"is the mechanism's {self.name(name)}, which is given too; keep one"
                self._inputs.problem(f"{key}.{name}", NO_VALUE, remedy)
        return {self.name(name): number for name, number in given.items()}

    def name(self, name: str) -> str:
        return self._aliases.get(name, name)

    def _reaction(self, key: str, row: Reaction) -> Reaction:
        changes: dict[str, Any] = {
            part: self.numbers(f"{key}.{part}", given)
            for part, given in (("orders", row.orders), ("efficiencies", row.efficiencies))
            if given
        }
        if row.colliders:
            changes["colliders"] = self.numbers(f"{key}.colliders", row.colliders)
        if isinstance(row.third_body, str):
            changes["third_body"] = self.name(row.third_body)
        # A faulty equation is reported where its row is built.
        with suppress(ValueError):
            written = parse_equation(row.equation or "")
            if (equation := written.renamed(self.name)) != written:
                changes["equation"] = str(equation)
        return row.model_copy(update=changes)
