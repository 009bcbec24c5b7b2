import numpy as np
import pytest
from references.pool import face_conductances, substep

from wardian.solvers.transport.diffusion import InPlaceDiffusion


@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (2, 1), (200, 11)])
def test_float64_agrees_with_plain_numpy_and_gives_the_same_bits_on_any_threads(shape):
    random = np.random.default_rng(0)
    start = random.random(shape)
    east, north = (f.astype(np.float32) for f in face_conductances(random.random(shape)))
    expected = start
    for _ in range(3 * 7):
        expected = substep(expected, 0.2 * east.astype(float), 0.2 * north.astype(float))

    def ending(threads):
        values = start[None].copy()
        diffusion = InPlaceDiffusion(values, None, threads)
        diffusion.prepare(east, north, np.array([0.2]), np.array([7]))
        diffusion.run(3)
        return values[0]

    np.testing.assert_allclose(ending(1), expected, rtol=1e-13)
    np.testing.assert_array_equal(ending(3), ending(1))
