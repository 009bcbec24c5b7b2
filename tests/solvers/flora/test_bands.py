"""On a grid wide enough for whole discs, with one thread and with several."""

import itertools

import numpy as np
import pytest
from references import flora as reference
from shipped import VALLEY_SPECIES, processes_of

from wardian.solvers import Context, Grid
from wardian.solvers.compiler.arrays import digest
from wardian.solvers.flora import Flora, FloraConfig

GRID = Grid(nx=23, nz=31)
# Just within the table of small discs, and just past it.
SPECIES = VALLEY_SPECIES | {"giant": VALLEY_SPECIES["tree"] | {"root": 8.0, "reach": 8.1}}


def crowd():
    random = np.random.default_rng(0)
    return {
        f"s{index:03}": {
            "species": str(random.choice([*SPECIES])),
            "cell": [int(random.integers(GRID.nx)), int(random.integers(GRID.nz))],
            "mass": float(random.uniform(1, 200)),
        }
        for index in range(400)
    }


@pytest.mark.parametrize("threads", [1, 3])
def test_whole_and_cut_discs_match_the_reference(threads):
    stands = crowd()
    flora = Flora(FloraConfig(species=SPECIES, stands=stands), GRID, Context(threads=threads))
    plain = [
        SPECIES[s["species"]] | {"x": s["cell"][0], "z": s["cell"][1], "mass": s["mass"]}
        for s in stands.values()
    ]
    # A crown that outgrows every root must still reach into other bands.
    flora.change_stand("s000", reach=20)
    plain[0]["reach"] = 20
    cells = list(itertools.product(range(GRID.nx), range(GRID.nz)))
    soil = {"water": dict.fromkeys(cells, 4.0), "nutrient": dict.fromkeys(cells, 0.68)}
    for _ in range(2):
        flora.advance()
        reference.grow(plain, soil, 12.0)
        reference.refill(soil["water"], 0.6, 4.0)
        reference.refill(soil["nutrient"], 0.15, 0.68)
        for name in ("mass", "lit"):
            assert flora.read(name) == pytest.approx([s[name] for s in plain], rel=1e-10)


def test_threads_change_no_bit_in_its_own_soil():
    def final(threads):
        stands = crowd()
        stands["s001"]["born"] = 3
        config = FloraConfig(species=SPECIES, stands=stands, life_cycle={"year": 4, "wither": 60})
        flora = Flora(config, GRID, Context(threads=threads))
        flora.advance(10)
        return digest(flora.state())

    assert final(1) == final(2) == final(40)


def test_threads_change_no_bit_in_a_pool():
    def final(threads):
        blocks = processes_of("terrarium", f"threads={threads}", "flora.life_cycle.year=5")
        for _, block in itertools.product(range(12), blocks.values()):
            block.advance()
        return [digest(block.state()) for block in blocks.values()]

    assert final(1) == final(3)
