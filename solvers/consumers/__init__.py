"""Microbes as biomass fields that live on a pool."""

from wardian.solvers.consumers.config import ConsumersConfig
from wardian.solvers.consumers.process import Consumers

__all__ = ["Consumers", "ConsumersConfig"]
