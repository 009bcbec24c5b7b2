"""The settings of a medium block."""

from typing import Self

from wardian.solvers.values.fields import FieldSpec
from wardian.solvers.values.refinement import Refinement
from wardian.solvers.values.schema import Config, PositiveCount, Rows


class Change(Config):
    tick: PositiveCount
    """The tick that makes the change."""
    permeability: FieldSpec
    """The whole field from then on."""

    def refined(self, by: Refinement) -> Self:
        return self.model_copy(update={"tick": by.first_part_of(self.tick)})


class MediumConfig(Config):
    """A permeability for each cell, which may change at set ticks."""

    permeability: FieldSpec = 1.0
    """At tick 0. It multiplies diffusion, and 0 is a wall."""
    changes: Rows[Change] = {}
    """Changes by name."""

    def refined(self, by: Refinement) -> Self:
        """It has no rates, and so needs no length of tick."""
        return self
