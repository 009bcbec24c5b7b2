"""Each shipped experiment ends where it did in the release that wrote format 2.

`released_endings.json` has, for each final state, its sum, a sum with weights that tell the
places apart, and its largest value. Never write it anew.
"""

import json
from pathlib import Path

import numpy as np
import pytest

import wardian

ENDINGS = json.loads((Path(__file__).parent / "released_endings.json").read_text())
AS_RELEASED = {
    "plume": ["surface={scheme:upwind,boundary:closed,deposits:{chimney:{capacity:5}}}"],
    # That release split a network's reactions from its transport, so it ran this one with none.
    "grazer": ["network.species.snails.diffusion=0", "network.rtol=1e-6", "ticks=300"],
}
REPLACED = {"runoff": Path(__file__).parent / "released_runoff.yaml"}
# Float32 and the integrators' default `rtol` both allow 1e-6. The rest may differ by rounding.
LOOSE_BLOCKS = "pool", "vessel", "network"


@pytest.mark.parametrize("experiment", ENDINGS)
def test_it_ends_where_it_did(experiment):
    overrides = "output.every=1000000", "stepping=fixed"
    result = wardian.run(
        REPLACED.get(experiment, experiment), [*overrides, *AS_RELEASED.get(experiment, [])]
    )
    tolerance = 1e-6 if any(block in result.processes for block in LOOSE_BLOCKS) else 1e-9
    for name, released in ENDINGS[experiment].items():
        values = result[name][-1].values.astype(float).ravel()
        found = values.sum(), values @ np.cos(np.arange(values.size)), values.max()
        np.testing.assert_allclose(
            found, released, atol=tolerance * released[0], rtol=0, err_msg=name
        )
