"""The ticks at whose end a row of a scenario acts."""

from typing import Self

from pydantic import model_validator

from wardian.solvers.values.refinement import Refinement
from wardian.solvers.values.schema import Config, PositiveCount


class Schedule(Config):
    start: PositiveCount = 1
    """The first tick at whose end it happens."""
    stop: PositiveCount | None = None
    """The last tick at which it may; null for no end."""
    every: PositiveCount = 1
    """Ticks from one time to the next."""

    @model_validator(mode="after")
    def _check_order(self) -> Self:
        if self.stop is not None and self.stop < self.start:
            raise ValueError(f"stop ({self.stop}) comes before start ({self.start}); raise it")
        return self

    def next_from(self, tick: int) -> int | None:
        """The first of its ticks that is not before this one."""
        due = max(self.start, tick + (self.start - tick) % self.every)
        return due if self.stop is None or due <= self.stop else None

    def refined(self, by: Refinement) -> Self:
        ticks = {"start": self.start, "stop": self.stop, "every": self.every}
        return self.model_copy(update={key: n and n * by.ticks for key, n in ticks.items()})
