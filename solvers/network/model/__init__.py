"""A network's equations, numbers and events, apart from any engine that steps them."""

from wardian.solvers.network.model.equations import (
    Event,
    Flux,
    NetworkModel,
    ReportedSpecies,
    StateVariable,
)

__all__ = ["Event", "Flux", "NetworkModel", "ReportedSpecies", "StateVariable"]
