"""Reports the problems that only building finds together with those that validation found."""

from collections.abc import Iterator
from contextlib import contextmanager

from wardian.pipeline.run.loop import Run
from wardian.pipeline.scenario.validate.remainder import remainder_of
from wardian.pipeline.scenario.validate.validation import BadValues, Scenario
from wardian.solvers.contract.notes import unwarned
from wardian.solvers.values.errors import MOST_PROBLEMS_SHOWN, InputError, Problem


@contextmanager
def all_problems() -> Iterator[None]:
    """Around composing a scenario that is to be run."""
    try:
        yield
    except BadValues as error:
        raise InputError(*error.problems, *_found_by_building(error)) from None


def _found_by_building(error: BadValues) -> list[Problem]:
    if len(error.problems) >= MOST_PROBLEMS_SHOWN:
        return []
    if rest := remainder_of(error.tree, error.problems):
        try:
            with unwarned():
                Run(Scenario(rest.settings, rest.blocks))
        except InputError as later:
            return list(filter(rest.stands, later.problems[:MOST_PROBLEMS_SHOWN]))
    return []
