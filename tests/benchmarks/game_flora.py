"""Planting between frames, against sorting all stands again for each, as the first release did."""

import itertools

import numpy as np
from shipped import VALLEY_SPECIES

from benchmarks.timing import Result, best_seconds
from wardian.solvers import Grid
from wardian.solvers.flora import Flora, FloraConfig
from wardian.solvers.flora.config import Stand
from wardian.solvers.flora.planting import listed
from wardian.solvers.flora.stands import Stands
from wardian.solvers.numerics.summation import accumulate

SORTING = "sorting for each"


class Sorting(Flora):
    def plant(self, name, species, cell):
        stands = self._stands
        record = listed(
            {name: Stand(species=species, cell=cell, born=self.tick)}, self._table, self.inputs
        )
        record["alive"], record["mass"] = 1, record["birth_mass"]
        Stands._name(stands, [*stands.names, name], np.concatenate([stands.named(), record]))
        accumulate(self._books["germinated"], record["mass"].item())


class Game:
    """A stand on about every fifth cell."""

    def __init__(self, solver, stands):
        self.size, self.numbers = round((5 * stands) ** 0.5), itertools.count()
        config = FloraConfig(
            species=VALLEY_SPECIES, scatter={"density": dict.fromkeys(VALLEY_SPECIES, 0.05)}
        )
        self.flora = solver(config, Grid(nx=self.size, nz=self.size))

    def cell(self, number):
        return [number * 37 % self.size, number * 101 % self.size]

    def plant(self, count, advance=False):
        for number in itertools.islice(self.numbers, count):
            self.flora.plant(f"new{number}", "herb", self.cell(number))
            if advance:
                self.flora.advance()

    def plant_many(self, count):
        numbers = list(itertools.islice(self.numbers, count))
        self.flora.plant_many([f"new{n}" for n in numbers], "herb", list(map(self.cell, numbers)))


def game_flora_plant():
    for stands, calls in (5000, 10), (100_000, 1):
        ours, old = Game(Flora, stands), Game(Sorting, stands)
        seconds = best_seconds(
            {"ours": lambda g=ours: g.plant(100), "old": lambda g=old, n=calls: g.plant(n)}
        )
        each, before = seconds["ours"] / 100, seconds["old"] / calls
        detail = f"{each * 1e6:.0f} µs against {before * 1e3:.1f} ms"
        yield Result(f"`plant` among {stands:,} stands", SORTING, before / each, "50 µs", detail)


def game_flora_frame():
    ours, old, idle = Game(Flora, 5000), Game(Sorting, 5000), Game(Flora, 5000)
    frames = {
        "ours": lambda: ours.plant(1, advance=True),
        "old": lambda: old.plant(1, advance=True),
        "idle": idle.flora.advance,
    }
    ms = {name: seconds * 1e3 for name, seconds in best_seconds(frames, rounds=60).items()}
    assert ours.flora.attributes() == old.flora.attributes()
    detail = f"{ms['ours']:.2f} against {ms['old']:.2f} ms; the tick alone {ms['idle']:.2f} ms"
    yield Result("`plant` and a tick, 5,000 stands", SORTING, ms["old"] / ms["ours"], "", detail)


def game_flora_many():
    many, each = Game(Flora, 5000), Game(Flora, 5000)
    seconds = best_seconds(
        {
            "many": lambda: (many.plant_many(1000), many.flora.labels()),
            "each": lambda: (each.plant(1000), each.flora.labels()),
        }
    )
    assert many.flora.attributes() == each.flora.attributes()
    detail = f"{seconds['many'] * 1e3:.1f} against {seconds['each'] * 1e3:.1f} ms"
    ratio = seconds["each"] / seconds["many"]
    yield Result("`plant_many` of 1,000, put in order", "`plant` for each", ratio, "", detail)


BENCHMARKS = [game_flora_plant, game_flora_frame, game_flora_many]
