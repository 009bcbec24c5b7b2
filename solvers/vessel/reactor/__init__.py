"""Gases on the integrator that chooses its own steps, from which the ticks are read."""

from wardian.solvers.vessel.reactor.engine import Feed as Feed
from wardian.solvers.vessel.reactor.engine import Reactor as Reactor
from wardian.solvers.vessel.reactor.engine import suits as suits
