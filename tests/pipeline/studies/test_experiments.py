"""Experiments read runs at any times, from and to steady states, for many sets of values."""

import numpy as np
import pytest

from wardian.pipeline.studies.experiments import Experiment, Experiments
from wardian.pipeline.studies.model import Model
from wardian.pipeline.studies.selection import selection_of

INF = np.inf


def turnover(**more):
    """dA/dt = supply − k·A, and B follows A. The supply doubles at t = 1."""
    network = {
        "species": {
            "A": {"initial": 5.0, "change": "supply * (1 + (t >= 1)) - k * A"},
            "B": {"initial": 7.0, "change": "A - B"},
        },
        "parameters": {"supply": 1.0, "k": 1.0},
        "rtol": 1e-8,
    }
    clock = {"tick": 0.5, "end": 2}
    return Model({"clock": clock, "processes": ["network"], "network": network, **more})


def reading(model, columns, ticks, names="AB", variable="network_concentration", **more):
    chosen = [selection_of(model, "data", variable, {"species": name}) for name in names]
    return Experiment(model, columns, chosen, [np.array(ticks, float)] * len(names), **more)


@pytest.mark.parametrize("more", [{}, {"grid": {"nx": 2, "nz": 1}}], ids=["box", "grid"])
def test_a_run_starts_from_one_steady_state_and_ends_in_another(more):
    model = turnover(**more)
    experiment = reading(
        model,
        {"network.parameters.k": 0},
        [INF, 0, 1.5],
        before=model.with_values({"network.parameters.supply": 3.0}),
        restarted=frozenset({"network.species.B.initial"}),
    )
    found = Experiments([experiment], 1).run(np.array([[2.0], [4.0]]))
    assert found.failures == ["", ""]
    for k, values in zip([2, 4], found.values / (2 if more else 1), strict=True):
        expected = [2 / k, 3 / k, (1 + 2 * np.exp(-0.75 * k)) / k, 2 / k, 7]
        assert values[:5] == pytest.approx(expected, rel=1e-6)
