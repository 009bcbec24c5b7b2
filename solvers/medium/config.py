"""The settings of a medium block."""

from wardian.solvers.values.fields import FieldSpec
from wardian.solvers.values.schema import Config, PositiveCount, Rows


class Change(Config):
    tick: PositiveCount
    """The tick that makes the change."""
    permeability: FieldSpec
    """The whole field from then on."""


class MediumConfig(Config):
    """A permeability for each cell, which may change at set ticks."""

    permeability: FieldSpec = 1.0
    """At tick 0. It multiplies diffusion, and 0 is a wall."""
    changes: Rows[Change] = {}
    """Changes by name."""
