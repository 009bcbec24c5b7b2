"""A Cantera YAML mechanism as a vessel's own rows. What is not supported is refused by name."""

from wardian.solvers.vessel.mechanism.convert import convert_mechanism

__all__ = ["convert_mechanism"]
