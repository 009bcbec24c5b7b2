"""A box's outputs at every tick, for probes and statistics, without stopping at each."""

from collections.abc import Mapping

import numpy as np

from wardian.solvers.contract.process import Refusal
from wardian.solvers.contract.samples import Samples
from wardian.solvers.network.engine import Sampling
from wardian.solvers.network.outputs import Outputs
from wardian.solvers.network.parameters import Parameters

SAMPLED = ("concentration", "amount", "value")
_NUMBERS_AT_ONCE = 1 << 20


def take_sampled(
    engine: Sampling,
    outputs: Outputs,
    parameters: Parameters,
    samples: Mapping[str, Samples],
    ticks: range,
) -> Refusal | None:
    first, most = ticks.start, _NUMBERS_AT_ONCE // (len(outputs.readouts.slots.of_node)) + 1
    while first < ticks.stop:
        count = min(ticks.stop - first, most, parameters.steady_for(first))
        refusal, states = engine.take_sampled(first, count)
        taken = count if refusal is None else refusal.tick - first
        for name, wanted in samples.items() if taken else ():
            elements, rows = wanted.of_ticks(first, taken)
            rows[...] = np.take(outputs.over_ticks(name, first, states[:taken]), elements, axis=1)
        if refusal:
            return refusal
        first += count
    return None
