"""The transport engine when its wind keeps changing, beside the closed box."""

import functools

import numpy as np

from benchmarks import peers, surface
from benchmarks.timing import best_seconds
from wardian.solvers.transport.boundaries import Walls
from wardian.solvers.transport.engine import FieldTransport
from wardian.solvers.transport.faces import Faces, mean_faces

DIFFUSION = Faces(surface.DIFFUSION, surface.DIFFUSION)
OPEN = Walls(*4 * ["open"])


def _eddies(size):
    z, x = np.indices((size, size)) * 6 / size
    return mean_faces(0.2 * np.sin(z + x), 0.2 * np.cos(z - x), OPEN)


def a_new_wind_every_substep(size=1024, ticks=96):
    eddies = _eddies(size)

    def anew(engine):
        for _ in range(ticks):
            engine.prepare(eddies, DIFFUSION, surface.DECAY, 1.0)
            engine.run(1)

    runs = {
        scheme: functools.partial(
            anew, FieldTransport(surface.start_field(size), None, OPEN, scheme, 1.0, 1)
        )
        for scheme in ("upwind", "limited")
    }
    box = functools.partial(surface.build(size, 1).advance, ticks)
    seconds = best_seconds({"box": box, **runs}, rounds=3)
    for scheme in runs:
        work = f"{scheme}, a new wind every substep, {size}²"
        pair = {"ours": seconds[scheme], "theirs": seconds["box"]}
        yield peers._rates(work, "the closed box", pair, ticks * size**2, "")


BENCHMARKS = [a_new_wind_every_substep]
