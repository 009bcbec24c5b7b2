"""For the authors of solvers: the checks that every shipped solver passes too."""

from wardian.solvers.contract.conformance import check_process

__all__ = ["check_process"]
