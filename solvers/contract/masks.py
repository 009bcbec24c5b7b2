"""The masks that multiply a rate in each cell."""

from wardian.solvers.contract.inputs import Inputs
from wardian.solvers.numerics.float32 import LARGEST_FLOAT32
from wardian.solvers.values.varying import Static, Varying, VaryingSpec


def read_mask(inputs: Inputs, key: str, spec: VaryingSpec) -> Varying:
    """A plain number is `Static`, so that nothing is worked out again at each tick."""
    if isinstance(spec, int | float):
        return Static(inputs.field(key, spec, high=LARGEST_FLOAT32))
    return inputs.varying(key, spec, 0, LARGEST_FLOAT32)
