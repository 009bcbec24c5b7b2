import itertools

import numpy as np
from references import flora as reference
from shipped import VALLEY_SPECIES

from benchmarks.timing import Result, best_seconds
from wardian.solvers import Grid
from wardian.solvers.flora import Flora, FloraConfig


def build(stands, size):
    density = dict.fromkeys(VALLEY_SPECIES, stands / size**2 / 4)
    config = FloraConfig(species=VALLEY_SPECIES, scatter={"density": density})
    return Flora(config, Grid(nx=size, nz=size))


def flora_against_python():
    flora = build(100_000, 1024)
    columns = (
        flora.read(name).tolist() for name in ("stand_species", "stand_x", "stand_z", "mass")
    )
    stands = [
        VALLEY_SPECIES[s] | {"x": x, "z": z, "mass": m} for s, x, z, m in zip(*columns, strict=True)
    ]
    cells = list(itertools.product(range(1024), repeat=2))
    soil = {"water": dict.fromkeys(cells, 4.0), "nutrient": dict.fromkeys(cells, 0.68)}

    def plain():
        reference.grow(stands, soil, 12.0)
        reference.refill(soil["water"], 0.6, 4.0)
        reference.refill(soil["nutrient"], 0.15, 0.68)

    # Compared after one tick. Later, rounding decides which of two equals shades the other.
    flora.advance()
    plain()
    np.testing.assert_allclose(flora.read("mass"), [stand["mass"] for stand in stands], rtol=1e-10)
    seconds = best_seconds({"ours": flora.advance, "python": plain}, rounds=2)
    ours, theirs = (seconds[name] / len(stands) * 1e6 for name in ("ours", "python"))
    detail = f"{ours:.2f} against {theirs:.0f} µs a stand"
    yield Result("flora, 100,000 stands on 1024²", "plain Python", theirs / ours, "≥ 30", detail)


def flora_scaling():
    worlds = {10_000: build(10_000, 324), 100_000: build(100_000, 1024), 10**6: build(10**6, 3238)}
    seconds = best_seconds({n: lambda flora=flora: flora.advance(5) for n, flora in worlds.items()})
    for small, large in itertools.pairwise(worlds):
        detail = f"{seconds[large] * 200:.1f} against {seconds[small] * 200:.1f} ms a tick"
        work, ratio = f"flora, time for {large:,} stands", seconds[large] / seconds[small]
        yield Result(work, "a tenth of the stands and area", ratio, "≤ 12", detail)


BENCHMARKS = [flora_against_python, flora_scaling]
