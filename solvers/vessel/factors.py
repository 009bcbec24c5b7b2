"""Other factors for reactions whose tables are already made."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from wardian.solvers.values.errors import bad_input
from wardian.solvers.vessel.reactions import Step
from wardian.solvers.vessel.tables import Tables


class Factors:
    """Of the reactions that `names` lists. The first of the tables has them all."""

    def __init__(self, names: Sequence[str], *all_tables: Tables) -> None:
        self._names = names
        self._places = [
            (tables, {step.name: place for place, step in enumerate(tables.chemistry.steps)})
            for tables in all_tables
        ]
        self._steps = {step.name: step for step in all_tables[0].chemistry.steps}
        self._factors = [self._steps[name].factor for name in names]

    def keep_the_order(self) -> bool:
        """A factor decides the place of a reaction only among those that are otherwise alike."""
        counts = Counter(map(_likeness, self._steps.values()))
        return all(counts[_likeness(self._steps[name])] == 1 for name in self._names)

    def change_to(self, factors: Sequence[float]) -> None:
        for name, old, new in zip(self._names, self._factors, factors, strict=True):
            if new == old:
                continue
            # Whether a reaction can run at all bears on the checks of a build.
            if not (old > 0 and new > 0):
                raise bad_input(f"reactions.{name}.factor", new, "needs the vessel built anew")
            step = replace(self._steps[name], factor=new)
            for tables, places in self._places:
                if name in places:
                    tables.change_factor(places[name], step)
        self._factors = list(factors)


def _likeness(step: Step) -> object:
    return step.rate, tuple([(p.species.name, p.left, p.right) for p in step.participants])
