import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from references import flora as reference
from shipped import VALLEY_SPECIES, processes_of

import wardian
from wardian import InputError, RunFailed
from wardian.solvers import Grid
from wardian.solvers.compiler.arrays import digest
from wardian.solvers.flora import Flora, FloraConfig

GRID = Grid(nx=6, nz=4, terrain=["......", "..~...", ".....#", "......"])
SOIL = [(x, z) for z in range(4) for x in range(6) if GRID.terrain[z][x] == "."]


def amounts(high):
    return st.just(0.0) | st.floats(1e-3, high)


rows = st.fixed_dictionaries(
    {"thirst": amounts(3), "hunger": amounts(1), "root": amounts(8), "reach": amounts(8)}
    | {"leafy": amounts(0.1), "tall": amounts(0.1), "upkeep": st.floats(1e-3, 1)}
).map(lambda traits: VALLEY_SPECIES["herb"] | traits)
stands = st.fixed_dictionaries(
    {
        "species": st.sampled_from(["odd", *VALLEY_SPECIES]),
        "cell": st.sampled_from(SOIL[:3]) | st.sampled_from(SOIL),
        "mass": st.sampled_from([1.0, 50.0]) | st.floats(0.01, 900),
    }
)
configs = st.fixed_dictionaries(
    {
        "species": rows.map(lambda row: VALLEY_SPECIES | {"odd": row}),
        "stands": st.lists(stands, max_size=30).map(
            lambda listed: {f"s{index:02}": stand for index, stand in enumerate(listed)}
        ),
        "daylight": amounts(100),
        "rain": amounts(1),
        "feed": amounts(0.2),
    }
)


@given(configs)
def test_each_tick_matches_the_reference_and_overdraws_no_cell(config):
    flora = Flora(FloraConfig(**config), GRID)
    for _ in range(6):
        before = {name: flora.read(name).copy() for name in ("water", "nutrient")}
        soil = {name: {(x, z): field[z, x] for x, z in SOIL} for name, field in before.items()}
        plain = [
            config["species"][stand["species"]]
            | dict(zip("xz", stand["cell"], strict=True))
            | {"mass": mass}
            for stand, mass in zip(config["stands"].values(), flora.read("mass"), strict=True)
        ]
        flora.advance()
        reference.grow(plain, soil, config["daylight"])
        for name in ("mass", "lit"):
            assert flora.read(name) == pytest.approx([s[name] for s in plain], rel=1e-10, abs=1e-10)
        for name, amount, capacity in (
            ("water", config["rain"], 4),
            ("nutrient", config["feed"], 0.68),
        ):
            reference.refill(soil[name], amount, capacity)
            after = {(x, z): flora.read(name)[z, x] for x, z in SOIL}
            assert after == pytest.approx(soil[name], abs=1e-10)
            # An overdrawn cell would hold less than its refill.
            assert min(after.values()) >= min(amount, capacity)
        assert all(budget.error < 1e-12 for budget in flora.budgets().values())


@given(configs, st.randoms())
def test_shuffling_stands_and_species_changes_no_bit(config, random):
    def final(config):
        flora = Flora(FloraConfig(**config), GRID)
        flora.advance(20)
        return digest(flora.state())

    shuffled = {
        key: dict(random.sample(list(config[key].items()), len(config[key])))
        for key in ("stands", "species")
    }
    assert final(config | shuffled) == final(config)


def test_a_crowded_cell_ranks_its_stands():
    masses = np.random.default_rng(0).integers(1, 40, 300).astype(float)
    herbs = {
        f"{i:03}": {"species": "herb", "cell": [0, 0], "mass": m} for i, m in enumerate(masses)
    }
    flora = Flora(FloraConfig(species=VALLEY_SPECIES, stands=herbs), GRID)
    expected = [12 * np.prod(1 - masses[masses > mass] * 0.05 / 9) for mass in masses]
    assert flora.read("lit") == pytest.approx(expected, rel=1e-12)


def test_a_stand_born_later_first_grows_in_the_next_tick():
    result = wardian.run("solitary", ["flora.stands.plant.born=2", "ticks=3"]).sel(stand="plant")
    assert result.flora_mass.values == pytest.approx([0, 0, 0.5, 1.936])
    assert result.flora_limit.values.tolist() == [0, 0, 0, 1]
    assert result.flora_segments.values.tolist() == [0, 0, 1, 1]
    assert result.conservation_flora_biomass_germinated == 0.5


def test_planting_between_ticks_equals_a_birth_in_config():
    config = "flora.stands.late={species:tree,cell:[5,1],born:7}"
    planned, planted = (processes_of("solitary", *more)["flora"] for more in ([config], []))
    planned.advance(30)
    planted.advance(7)
    planted.plant("late", "tree", [5, 1])
    planted.advance(23)
    restored = processes_of("solitary")["flora"]
    restored.restore(planted.state())
    assert len({digest(each.arrays()) for each in (planned, planted, restored)}) == 1
    assert restored.labels()["stand"] == ["late", "plant"]


def test_changing_a_stand_changes_neither_its_row_nor_its_siblings():
    flora = Flora(FloraConfig(species=VALLEY_SPECIES), Grid(nx=30, nz=5))
    flora.plant("changed", "herb", [2, 2])
    flora.plant("sibling", "herb", [12, 2])
    flora.change_stand("changed", catch=0.1, grammar="fan")
    flora.plant("younger", "herb", [22, 2])
    flora.advance(2000)
    assert flora.read("mass") == pytest.approx([24, 72, 72])
    assert [len(flora.drawing(name).strokes) for name in ("changed", "sibling")] == [4, 25]
    assert flora.read("row_catch")[flora.labels()["species"].index("herb")] == 0.3


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda flora: flora.plant("plant", "moss", [1, 1]), "no other stand"),
        (lambda flora: flora.plant("b", "mos", [1, 1]), "did you mean 'moss'"),
        (lambda flora: flora.plant("b", "moss", [0, 0]), "is rock"),
        (lambda flora: flora.plant("b", "moss", [1, 1], mass=np.nan), "finite"),
        (lambda flora: flora.change_stand("plant", cach=1), "did you mean 'catch'"),
        (lambda flora: flora.change_stand("plant", catch=0.5, grammar="fen"), "mean 'fan'"),
        (lambda flora: flora.drawing("plan"), "did you mean 'plant'"),
    ],
)
def test_a_bad_call_changes_nothing(call, message):
    flora = processes_of("solitary")["flora"]
    before = digest(flora.state())
    with pytest.raises(InputError, match=message):
        call(flora)
    assert digest(flora.state()) == before


@pytest.mark.parametrize(
    "array, budget", [("stand_mass", "biomass"), ("water", "water"), ("nutrient", "nutrient")]
)
def test_a_planted_leak_fails_the_run(plant_leak, array, budget):
    plant_leak(Flora, array, 1e-7)
    with pytest.raises(RunFailed, match=f"^flora broke the budget flora_{budget} [^;]*$"):
        wardian.run("valley")
