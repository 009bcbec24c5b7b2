import numpy as np
import pytest

import wardian
from wardian.solvers.compiler import linking

GRID = {"grid": {"nx": 9, "nz": 2}}


@pytest.mark.parametrize(("place", "integrator"), [({}, "auto"), (GRID, "auto"), (GRID, "euler")])
def test_another_number_in_an_equation_compiles_nothing(place, integrator, monkeypatch):
    species = {"A": {"initial": 10, "change": "-${vars.k}*A"}}
    network = {"tick_duration": 0.1, "integrator": integrator, "species": species}
    if place:
        network |= {"boundary": "closed", "scheme": "upwind"}
    model = wardian.Model(
        {"ticks": 1, "vars": {"k": 0.3}, "processes": ["network"], "network": network, **place}
    )
    first = model.run().state_digest
    monkeypatch.delattr(linking, "_engine")
    for k in 0.21, 0.37:
        left = 10 * (1 - 0.1 * k if integrator == "euler" else np.exp(-0.1 * k))
        np.testing.assert_allclose(model.run({"vars.k": k}).network_concentration[-1], left, 1e-6)
    assert model.run().state_digest == first
