import unicodedata
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from shipped import VALLEY_SPECIES

import wardian
from wardian import InputError
from wardian.solvers.flora.lsystem import LSystem, draw, stroke_counts
from wardian.solvers.values.schema import checked

FERN = {"name": "fern", **VALLEY_SPECIES["herb"], "catch": 0.2}
HEADER, FERN_LINE = ",".join(FERN), ",".join(map(str, FERN.values()))


def test_a_fifth_kind_and_a_new_grammar_need_no_code():
    Path("species.csv").write_text(f"{HEADER}\n{FERN_LINE}\n")
    result = wardian.run(
        "solitary",
        [
            "flora.species_file=species.csv",
            "flora.grammars.frond={axiom:X,rules:{X:'F[+X][-X]',F:FF}}",
            "flora.species.fern={grammar:frond,upkeep:0.04}",
            "flora.stands.plant.species=fern",
        ],
    ).isel(tick=-1, stand=0)
    assert result.flora_mass == pytest.approx(12 * 0.2 / 0.04)
    # X → F[+X][-X] → FF[+F[+X][-X]][-F[+X][-X]]
    assert (result.flora_generation, result.flora_segments) == (2, 4)


def test_changing_a_row_moves_its_own_drawing_digest_alone():
    before = wardian.run("valley", ["ticks=0"])
    after = wardian.run("valley", ["ticks=0", "flora.species.herb.part=8.001"])
    moved = before.flora_drawing_digest != after.flora_drawing_digest
    assert moved.species[moved].values.tolist() == ["herb"]
    assert before.flora_frame_digest != after.flora_frame_digest


def test_a_huge_drawing_is_scaled_down():
    result = wardian.run("valley", ["ticks=0", "flora.species.tree.seg=1e9"])
    assert result.sizes["pixel_row"] == 512


def test_stands_from_a_file_are_named_by_what_they_are():
    lines = ["herb,4,1,,2,", "herb,4,1,,,", "moss,3,1,007,,5", "tree,5,1,,,"]
    results = []
    for order in (lines, lines[::-1]):
        Path("stands.csv").write_text("\n".join(["species,x,z,name,mass,born", *order]))
        results.append(wardian.run("solitary", ["flora.stands_file=stands.csv", "ticks=9"]))
    first = results[0]
    assert first.stand.values.tolist() == ["007", "herb_4_1", "herb_4_1_2", "plant", "tree_5_1"]
    assert first.flora_mass[0].values.tolist() == [0, 1, 2, 0.5, 2]
    assert first.state_digest == results[1].state_digest


def test_scattering_follows_the_density_and_keeps_each_species_pattern():
    def stands(*overrides):
        return set(wardian.run("forest", ["ticks=0", *overrides]).stand.values)

    forest = stands()
    mosses = {name for name in forest if name.startswith("moss")}
    assert abs(len(mosses) - 0.08 * 192 * 128) < 4 * np.sqrt(len(mosses))
    assert stands("~flora.scatter.density.moss") == forest - mosses
    assert len(stands("flora.scatter.random_seed=1") & forest) < 0.1 * len(forest)
    everywhere = wardian.run("solitary", ["ticks=0", "flora.scatter.density.moss=1"])
    assert everywhere.flora_species_count.sel(species="moss") == 50


def test_a_block_without_stands_runs():
    assert wardian.run("solitary", ["flora.stands={}", "~species"]).sizes["stand"] == 0


@pytest.mark.parametrize(
    "override, message",
    [
        (
            "flora.stands.plant.species=scrb",
            "species = 'scrb': no such species; did you mean 'scrub'",
        ),
        ("flora.scatter.density.tre=0.1", "did you mean 'tree'"),
        ("flora.scatter.density.tree=2", "from 0 to 1"),
        ("~species", "species=valley"),
        ("~flora.species.mos", "did you mean 'moss'"),
        ("flora.species.tre.catch=0.1", "lacks grammar, part.*did you mean 'tree'"),
        ("flora.species.tree.grammar=sprog", "no such grammar; did you mean 'sprig'"),
        ("flora.stands.plant.cell=[12,1]", "off the grid; give x from 0 to 11"),
        ("flora.stands.plant.cell=[0,1]", r"cell = \[0, 1\]: is rock"),
        ("flora.stands.plant.cell=[3,3]", "is water"),
        ("flora.species.tree.upkeep=0", "upkeep = 0: give a number above 0"),
        ("flora.species.tree.catch=1.5", "catch = 1.5: give a number of at most 1"),
        ("flora.grammars.g.rules.F='F[+F'", "unbalanced: close 1"),
        ("flora.grammars.g.rules.F='F]F['", "unbalanced: remove the ']' at character 2"),
        ("flora.grammars.g.rules.F=Ff", "holds 'f'"),
        ("flora.species.tree.max_generation=9", r"10\^6 strokes.*in generation 9"),
        ("flora.rain=-1", "flora.rain = -1.0: give a number from 0"),
    ],
)
def test_bad_input_is_named(override, message):
    with pytest.raises(InputError, match=message):
        wardian.run("solitary", [override])


@pytest.mark.parametrize(
    "key, text, message",
    [
        ("species", f"{HEADER}\n{FERN_LINE}\n{FERN_LINE}", "line 3, column 'name' repeats 'fern'"),
        (
            "species",
            "name,catch\nfern,7",
            "line 2, column 'catch' holds 7.0; give a number of at most 1",
        ),
        ("species", "name,grammar\nfern,fan", "line 2, column 'part' is blank or absent"),
        ("stands", "species,x,z\nmos,1,1", "line 2, column 'species'.*did you mean 'moss'"),
        ("stands", "species,x,z\nmoss,1,-1", "line 2, column 'z'.*off the grid"),
        ("stands", "species,x,z,name\nmoss,1,1,plant", "repeats the stand 'plant'"),
        ("stands", "species,x,z,mass\nmoss,1,1,0", "column 'mass' holds 0"),
    ],
)
def test_a_bad_table_gives_line_and_column(key, text, message):
    Path("table.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        wardian.run("solitary", [f"flora.{key}_file=table.csv"])


words = st.text("FFX+-[[]] f", max_size=8)


@given(
    words,
    st.dictionaries(st.sampled_from(["F", "X", "+", "FX"]), words, max_size=2),
    st.integers(0, 4),
)
def test_any_grammar_draws_the_strokes_that_it_counts_or_is_refused(axiom, rules, generation):
    try:
        grammar = checked(LSystem, {"axiom": axiom, "rules": rules}, "grammar")
    except InputError as error:
        assert str(error).startswith("grammar")
    else:
        drawing = draw(grammar, generation, 7, 2)
        assert len(drawing.strokes) == stroke_counts(grammar)[generation]
        assert drawing.pixels.any() == bool(len(drawing.strokes))


@pytest.mark.parametrize(
    "save",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: unicodedata.normalize("NFD", text),
        lambda text: text.replace(",", ";").replace(".", ","),
        lambda text: "Prado, 2026\n\n" + text.replace(",", "\t").replace("\n", "\n\n"),
        lambda text: (
            text.partition("\n")[0].title().replace("_", " ") + "\n" + text.partition("\n")[2]
        ),
    ],
)
def test_tables_as_people_save_them(save):
    tables = {
        "species": f"{HEADER}\n{FERN_LINE.replace('fern', 'fétuque')}\n",
        "stands": "species,x,z,mass\nfétuque,2,1,1.5\n",
    }
    digests = []
    for form in (str, save):
        for key, text in tables.items():
            Path(f"mis {key}.csv").write_bytes(form(text).encode())
        digests.append(
            wardian.run(
                "solitary", ["ticks=5", *(f"flora.{key}_file='mis {key}.csv'" for key in tables)]
            ).state_digest
        )
    assert digests[0] == digests[1]
