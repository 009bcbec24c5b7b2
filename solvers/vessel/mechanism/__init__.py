"""A Cantera YAML mechanism as a vessel's own rows. What is not supported is refused by name."""

from wardian.solvers.vessel.mechanism.convert import convert_mechanism
from wardian.solvers.vessel.mechanism.parsed import convert_parsed, with_linked_files

__all__ = ["convert_mechanism", "convert_parsed", "with_linked_files"]
