"""Rows that run over indices, against SciPy, closed forms, and the same rows written out."""

import copy
import functools
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
import yaml
from references import epidemic
from scipy.integrate import solve_ivp
from scipy.stats import poisson

import wardian
from wardian import InputError, WardianWarning
from wardian.pipeline.scenario.compose.groups import SHIPPED
from wardian.pipeline.studies.refine.finer import FinerModel
from wardian.solvers.network import Network, NetworkConfig
from wardian.solvers.values.refinement import Refinement

EACH = {"p": "town", "a": "age"}
RATE = "beta * S[p,a] * sum(contact[a,b] * I[p,b] for b in age)"
SMALL = {
    "indices": {"age": ["child", "adult"], "town": 3},
    "parameters": {"contact": {"over": ["age", "age"], "values": [[8, 2], [3, 5]]}, "beta": 1e-4},
    "species": {
        "S": {"over": EACH, "initial": 1000},
        "I": {"over": EACH, "initial": [[1, 0], [0, 2], [0, 0]]},
    },
    "reactions": {"infect": {"over": EACH, "equation": "S[p,a] -> I[p,a]", "rate": RATE}},
}


def changed(changes, block=SMALL):
    block = copy.deepcopy(block)
    for key, value in changes.items():
        *path, last = key.split(".")
        row = functools.reduce(lambda rows, step: rows.setdefault(step, {}), path, block)
        row[last] = copy.deepcopy(value)
    return block


def scenario(block=SMALL, **settings):
    return {"ticks": 6, "processes": ["network"], "network": block, **settings}


def run(block=SMALL, **settings):
    return wardian.run(scenario(block, **settings))


def by_scipy(change, start, times):
    found = solve_ivp(change, (0, times[-1]), start, "DOP853", times, rtol=1e-11, atol=1e-16)
    return found.y.T


def infected_by_scipy(contact, start, times, beta=1e-4):
    def change(_, ill):
        ill = ill.reshape(np.shape(start))
        return (beta * (1000 + start - ill) * (ill @ np.transpose(contact))).ravel()

    return by_scipy(change, np.ravel(start), times)


def infected(result):
    return result.network_concentration.values[:, result.species_name == "I"]


def test_the_shipped_epidemic_agrees_with_scipy_from_under_30_lines():
    assert len((SHIPPED / "experiment/epidemic.yaml").read_text().splitlines()) < 30
    result = wardian.run("epidemic")
    exact = by_scipy(epidemic.change, epidemic.start(), np.arange(201.0))
    people = np.tile(epidemic.start().reshape(3, -1).sum(axis=0), 3)
    assert exact[-1, 160:320].min() > 50  # It has reached every age in every town.
    assert np.max(abs(result.network_concentration.values - exact) / people) < 1e-6
    assert result.conservation_status == "passed"


def test_a_contact_matrix_of_16_ages_in_10_towns_agrees_with_scipy():
    random = np.random.default_rng(0)
    contact, start = random.uniform(0, 1, (16, 16)), random.uniform(0, 5, (10, 16))
    changes = {
        "indices": {"age": [f"{5 * n}-{5 * n + 4}" for n in range(16)], "town": 10},
        "parameters.contact.values": contact.tolist(),
        "species.I.initial": start.tolist(),
    }
    exact = infected_by_scipy(contact, start, np.arange(21.0))
    assert np.max(abs(infected(run(changed(changes), ticks=20)) - exact)) < 1e-6 * exact.max()


def test_labels_follow_the_indices_and_results_group_by_them():
    extra = {
        "indices.town": 11,
        "species.I.initial": "town_of[p] + p",
        "parameters.town_of": {"over": "town", "values": 0.5},
        "species.virus": {},
        "define.ill": {"over": {"a": "age"}, "value": "sum(I[p,a] for p in town)"},
    }
    result = run(changed(extra))
    assert result.species.values[:3].tolist() == ["I[0,child]", "I[0,adult]", "I[1,child]"]
    assert result.species.values[-2:].tolist() == ["S[10,adult]", "virus"]
    ill = result.network_amount.where(result.species_name == "I", drop=True)
    assert ill[0].groupby("town").sum().values.tolist() == [2 * p + 1 for p in range(11)]
    by_age = ill.groupby("age").sum().sel(age=result.quantity_age.values)
    np.testing.assert_allclose(by_age, result.network_value, rtol=1e-14)
    assert (result.age.values[-1], np.isnan(result.town.values[-1])) == ("", True)
    caught = result.network_extent[-1].groupby("reaction_age").sum().sel(reaction_age="adult")
    assert float(caught) == pytest.approx(float(by_age[-1, 1] - by_age[0, 1]))


def test_a_second_network_has_coordinates_of_its_own():
    result = run(processes=["network", "network_b"], network_b=SMALL)
    assert result.network_b_age.dims == result.network_b_species_name.dims == ("network_b_species",)
    assert result.network_b_age.values.tolist() == result.age.values.tolist()


def test_a_chain_gives_poissons_distribution_and_its_last_step_is_left_out():
    chain = {
        "indices": {"stage": 12},
        "species": {"X": {"over": {"i": "stage"}, "initial": "i == 0"}},
        "reactions": {"step": {"over": {"i": "stage"}, "equation": "X[i] -> X[i + 1]", "k": 0.7}},
    }
    result = run(chain)
    assert result.reaction.values.tolist() == [f"step[{i}]" for i in range(11)]
    exact = [*poisson.pmf(range(11), 4.2), poisson.sf(10, 4.2)]
    np.testing.assert_allclose(result.network_concentration[-1], exact, atol=1e-6)


def test_coagulation_follows_smoluchowskis_solution():
    merging = {"equation": "C[i] + C[j] -> C[i + j + 1]", "k": 0.5}
    block = {
        "indices": {"size": 24},
        "tick_duration": 0.1,
        "species": {"C": {"over": {"i": "size"}, "initial": "i == 0"}},
        "reactions": {"merge": {"over": {"i": "size", "j": "size"}, **merging}},
    }
    exact = 0.3 ** np.arange(24) / 1.3 ** np.arange(2, 26)
    np.testing.assert_allclose(run(block).network_concentration[-1], exact, atol=1e-6)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("w[rem(i + 1, 3)]", [20, 300, 1]),
        ("w[2 - i] * i", [0, 20, 2]),
        ("where(i > 0, w[i - 1], -1)", [-1, 1, 20]),
        ("sum(w[j + 1] for j in n)", [320, 320, 320]),
        ("sum(w[j] for j in n if j < i)", [0, 1, 21]),
        ("2^sum(1 for j in n for k in n if j + k == i)", [2, 4, 8]),
        ("sum(sum(w[k] for k in n if k <= j) for j in n if j != i)", [342, 322, 22]),
        ("-i^2 + share['75+'] + share[New York] + share[i0]", [7, 6, 3]),
    ],
)
def test_subscripts_and_sums_mean_what_they_do_in_python(text, expected):
    block = {
        "indices": {"n": 3, "kind": ["75+", "New York", "i0"]},
        "species": {"A": {}},
        "parameters": {
            "w": {"over": "n", "values": [1, 20, 300]},
            "share": {"over": "kind", "values": [1, 2, 4]},
        },
        "define": {"v": {"over": {"i": "n"}, "value": text}},
    }
    assert Network(NetworkConfig(**block)).read("value").tolist() == expected


def test_on_a_grid_the_bits_are_those_of_the_rows_written_out():
    moving = {"diffusion": 0.3, "drift": {"x": 0.2}}
    indexed = {
        "indices": {"n": 2},
        "parameters": {"k": {"over": "n", "values": [0.1, 0.4]}},
        "species": {
            "C": {"over": "n", "initial": "(n + 1) * x", "change": "-k[n] * C[n]", **moving},
            "C[1]": {"diffusion": 0},
        },
        "reactions": {"r": {"over": "n", "equation": "C[n] -> C[n + 1]", "k": "k[n]"}},
    }
    plain = {
        "parameters": {"k0": 0.1, "k1": 0.4},
        "species": {
            "C0": {"initial": "x", "change": "-k0 * C0", **moving},
            "C1": {"initial": "2 * x", "change": "-k1 * C1", "drift": {"x": 0.2}},
        },
        "reactions": {"r": {"equation": "C0 -> C1", "k": "k0"}},
    }
    ours, theirs = (run(block, grid={"nx": 5, "nz": 3}) for block in (indexed, plain))
    np.testing.assert_array_equal(ours.network_concentration, theirs.network_concentration)
    again = wardian.run(yaml.safe_load(ours.config))
    xr.testing.assert_equal(again.network_concentration, ours.network_concentration)


def test_a_saved_game_keeps_what_an_elements_row_leaves_alone():
    species = {"A": {"over": "n", "initial": [1, 2], "fixed": True}, "A[1]": {"initial": 5}}
    decay = {"over": "n", "equation": "A[n] ->", "k": 1}
    block = NetworkConfig(indices={"n": 2}, species=species, reactions={"decay": decay})
    wardian.save("game.wardian", Network(block))
    network = wardian.load("game.wardian")
    network.advance(3)
    assert network.read("concentration").tolist() == [1, 5]


def test_refining_keeps_lists_by_index_and_what_an_elements_row_leaves_alone():
    row = {"over": ["n", "n"], "initial": [[1, 2], [3, 4]], "drift": {"x": 0.1}}
    block = {"indices": {"n": 2}, "species": {"A": row, "A[1,0]": {"initial": 5}}}
    model = wardian.Model(scenario(block, grid={"nx": 2, "nz": 2}))
    network = FinerModel(model, Refinement(cells=2, grid=model.scenario.settings.grid))
    network = network.simulation_with({}).processes["network"]
    assert network.read("amount").tolist() == [4, 8, 20, 16]
    network.advance(1)
    np.testing.assert_allclose(network.read("amount") / [4, 8, 20, 16], 0.95, rtol=1e-3)


def test_events_run_over_indices():
    dose = {"over": {"i": "n"}, "when": "t > i + 0.5", "set": {"A[i]": "A[i] + i + 1"}}
    block = {"indices": {"n": 3}, "species": {"A": {"over": "n"}}, "events": {"dose": dose}}
    found = run(block).network_concentration.values[:4].tolist()
    assert found == [[0, 0, 0], [1, 0, 0], [1, 2, 0], [1, 2, 3]]


def test_a_steady_state_of_tanks_in_series():
    block = {
        "indices": {"i": 5},
        "species": {"C": {"over": "i", "change": "where(i == 0, 1, C[i - 1]) - 1.5 * C[i]"}},
    }
    found = run(block, initial_state="steady").network_concentration[0]
    np.testing.assert_allclose(found, 1.5 ** -np.arange(1.0, 6), rtol=1e-8)


def test_the_row_of_one_element_may_make_it_a_series():
    block = {
        "indices": {"n": ["a", "b"]},
        "parameters": {
            "feed": {"over": "n", "values": "24 /d"},
            "feed[b]": {"ticks": [0, 4], "values": [2, 0]},
        },
        "species": {"A": {"over": "n", "change": "feed[n]"}, "A[ 'a' ]": {"initial": 10}},
    }
    found = run(block, clock={"unit": "h", "tick": 1}).network_concentration[-1]
    np.testing.assert_allclose(found, [16, 6])


@pytest.mark.parametrize(
    ("table", "keys"),
    [
        ("age,adult,child\nadult,5,3\nchild,2,8\n", {}),
        (",child,adult\nchild,8,2\nadult,3,5\n", {}),
        ("age,age_2,value\nchild,child,8\nadult,child,3\nchild,adult,2\n", {"default": 5}),
        (
            "to;by;n;source\nchild;child;8;x\nadult;child;3,0;x\nchild;adult;2;\nadult;adult;5;\n",
            {"over": {"to": "age", "by": "age"}, "column": "n"},
        ),
    ],
)
def test_labels_and_values_come_from_tables(table, keys):
    Path("contact.csv").write_text(table)
    Path("ages.csv").write_text("group,people\nchild,3\nadult,4\nchild,5\n")
    from_files = {
        "indices.age": {"file": "ages.csv", "column": "group"},
        "parameters.contact": {"over": ["age", "age"], "file": "contact.csv", **keys},
    }
    xr.testing.assert_equal(run(changed(from_files)).network_amount, run().network_amount)


@pytest.mark.parametrize(
    ("table", "fault"),
    [
        ("age,child,adult\nchild,8,2\nadult,3,\n", "has no value for contact[adult,adult]"),
        ("age,child,adult\nchild,8,2\nadutl,3,5\n", "line 3, column 'age': age has no label"),
        ("age,child,adult\nchild,8,2\nchild,3,5\n", "line 3 repeats contact[child,child] of line"),
        ("age,kid,grown\nchild,8,2\nadult,3,5\n", "has no values; give it the columns"),
    ],
)
def test_a_table_that_does_not_fit_its_indices_is_refused(table, fault):
    Path("contact.csv").write_text(table)
    with pytest.raises(InputError) as caught:
        run(changed({"parameters.contact": {"over": ["age", "age"], "file": "contact.csv"}}))
    [problem] = caught.value.problems
    assert problem.key == "network.parameters.contact.file"
    assert fault in problem.remedy


def test_a_file_that_has_changed_is_read_again():
    block = changed({"parameters.contact": {"over": ["age", "age"], "file": "contact.csv"}})
    for first in (1, 8):
        Path("contact.csv").write_text(f"age,child,adult\nchild,{first},2\nadult,3,5\n")
        assert run(block).network_amount.equals(run().network_amount) == (first == 8)


def test_a_field_that_elements_share_follows_a_models_values():
    np.save("start.npy", np.ones((2, 2)))
    species = {"A": {"over": "n", "initial": {"file": "start.npy", "scale": 1}}}
    model = wardian.Model(
        scenario({"indices": {"n": 2}, "species": species}, grid={"nx": 2, "nz": 2})
    )
    scaled = model.run({"network.species.A.initial.scale": 3.0})
    assert (scaled.network_concentration == 3).all()


IN_THE_RATE = {
    "S[p,b]": "age has no label 'b' in `S[p,▸b]`",
    "S[p,chlid]": "did you mean 'child'?",
    "S[a,p]": "'a' runs over age, but S needs town here in `S[▸a,p]`",
    "S[p]": "'S' has 1 subscript in `S▸[p]`",
    "S[p,]": "a subscript is missing in `S[p,▸]`",
    "2 * S": "'S' lacks its subscripts in `2 * ▸S`",
    "S[3,a]": "town has no '3' in `S[▸3,a]`; it runs from 0 to 2",
    "S[2 + 1,a]": "the subscript comes to 3, but town runs from 0 to 2 in `S[▸2 + 1,a]`",
    "S[p / 2,a]": "the subscript comes to 0.5 in `S[▸p / 2,a]`",
    "S[p + beta,a]": "unknown name 'beta' in `S[p + ▸beta,a]`",
    "S[p,a + 1]": "age has labels, which cannot be counted with in `S[p,▸a + 1]`",
    "S[p,a": "a bracket is never closed in `S▸[p,a`",
    "beta[p]": "'beta' has no indices in `beta▸[p]`",
    "Q[p]": "unknown name 'Q' in `▸Q[p]`",
    "S[p,a] * a": "'a' is a label of age, and no number in `S[p,a] * ▸a`",
    "sum(I[p,b] for b in ages)": "unknown index 'ages' in `sum(I[p,b] for b in ▸ages)`",
    "sum(I[p,a] for a in age)": "'a' is a subscript already in `sum(I[p,a] for ▸a in age)`",
    "sum(I[p,a])": "a sum names no index in `▸sum(I[p,a])`",
    "sum(1 for b age)": "this is no loop over an index in `sum(1 ▸for b age)`",
    "sum(t for t in town)": "'t' runs over town, but means something else too in `sum(▸t for",
    "sum(I[p,b] * bta for b in age)": "unknown name 'bta' in `sum(I[p,b] * ▸bta for b in age)`",
    "sum(I[p,b] + for b in age)": "a value is missing in `sum(I[p,b] + ▸for b in age)`",
    "S[p,a] I[p,a]": "an operator is missing in `S[p,a] ▸I[p,a]`",
    "2p": "an operator is missing in `2▸p`",
}


@pytest.mark.parametrize("text", IN_THE_RATE)
def test_a_bad_expression_is_refused_once_as_it_was_written(text):
    with pytest.raises(InputError) as caught:
        Network(NetworkConfig(**changed({"reactions.infect.rate": text})))
    [problem] = caught.value.problems
    assert (problem.key, problem.value) == ("network.reactions.infect.rate", text)
    assert IN_THE_RATE[text] in problem.remedy


@pytest.mark.parametrize(
    ("key", "value", "refused", "fault"),
    [
        ("indices.age", ["child", "child"], "", "repeats 'child'"),
        ("indices.age", ["a,b", "c"], "", "'a,b' cannot be a label"),
        ("indices.age", [], "", "at least one label"),
        ("indices.town", 0, "", "at least 1"),
        ("indices.town", 10**12, "", "limit of 100,000 elements"),
        ("indices.time", 2, "", "rename it"),
        ("species.S.over", ["twon"], "", "did you mean 'town'?"),
        ("species.I.over", 3, "", "give indices"),
        ("species.I.initial", [[1, 0], [0], [0, 0]], "species.I.initial.1", "a list of 2"),
        ("species.I.initial", [1, 2, 3], "species.I.initial.0", "one entry for each age"),
        ("species.I.initial", "S[p,a]", "", "depends on the species"),
        ("species.I.initial", "1 / p", "", "is not finite"),
        ("species.I.change", "I[p + 1,a]", "", "comes to 3, but town runs from 0 to 2 in `I[▸p"),
        ("species.I.diffusion", 1, "", "needs a grid"),
        ("species.S[3,child]", {"initial": 1}, "", "is no element of S"),
        ("species.S[0,child]", {"change": "bta"}, "species.S[0,child].change", "`▸bta`"),
        ("parameters.S", 1, "species.S", "is in `parameters` too"),
        ("parameters.contact.values", [[1, 2]], "", "a list of 2"),
        ("parameters.contact.values", [[1, 2], [3, "x"]], "", "give a number"),
        ("parameters.contact.values", None, "parameters.contact", "either `values` or `file`"),
        ("reactions.infect.equation", "S[p,a] -> J[p,a]", "", "`S[p,a] -> ▸J[p,a]`"),
        ("reactions.infect.equation", "S[p,a] -> J", "", "'J' is no species"),
        ("reactions.infect.k", 1, "reactions.infect", "keep one"),
        ("species.big", {"over": ["town"] * 8 + ["age"]}, "species.big.over", "limit of 8"),
    ],
)
def test_a_bad_row_is_refused_once_by_its_own_key(key, value, refused, fault):
    with pytest.raises(InputError) as caught:
        run(changed({key: value}))
    [problem] = caught.value.problems
    assert problem.key == f"network.{refused or key}"
    assert fault in problem.remedy


@pytest.mark.parametrize(
    ("row", "fault"),
    [
        ({"over": ["n"] * 4, "value": 1}, "1,000,000,000,000 elements"),
        ("sum(1 for i in n for j in n for k in n for m in n)", "limit of 5,000,000"),
    ],
)
def test_what_would_expand_too_far_is_refused_before_it_is_written_out(row, fault):
    with pytest.raises(InputError, match=f"network.define.v: expands to .*{fault}"):
        run({"indices": {"n": 1000}, "species": {"A": {}}, "define": {"v": row}})


def test_elements_that_go_wrong_alike_give_one_warning():
    with pytest.warns(WardianWarning, match=r"species\.S\[0,child\]: starts at -1") as caught:
        Network(NetworkConfig(**changed({"species.S.initial": -1})))
    assert len(caught) == 1


def test_a_script_sets_a_whole_parameter_or_one_element():
    network, start = Network(NetworkConfig(**SMALL)), np.array([[1.0, 0], [0, 2], [0, 0]])
    network.set_parameter("contact", [[1, 2], [3, 4]])
    network.set_parameter("contact[child,adult]", 9)
    with pytest.raises(InputError, match=r"contact = .*is over age, age; give one number, or"):
        network.set_parameter("contact", [1, 2])
    with pytest.raises(InputError, match="finite"):
        network.set_parameter("contact", [[0, 0], [0, np.nan]])
    network = copy.deepcopy(network)
    network.advance(6)
    exact = infected_by_scipy([[1, 9], [3, 4]], start, [0, 6])[-1]
    np.testing.assert_allclose(network.read("concentration")[:6], exact, rtol=1e-5)


@pytest.mark.parametrize(
    ("element", "start"),
    [("contact.values.1.0", "I.initial.1.1"), ("contact[adult,child]", "I[1,adult].initial")],
)
def test_a_fit_finds_an_element_and_a_start(element, start):
    exact = infected_by_scipy([[8, 2], [4.5, 5]], np.array([[1.0, 0], [0, 7], [0, 0]]), range(7))
    columns = {"tick": range(7), "one": exact[:, 0], "adults": exact[:, 1::2].sum(axis=1)}
    pd.DataFrame(columns).to_csv("seen.csv", index=False)
    seen = {"file": "seen.csv", "variable": "network_concentration"}
    study = {
        "vary": {
            "mixing": {"key": f"network.parameters.{element}", "low": 1, "high": 10},
            "start": {"key": f"network.species.{start}", "low": 1, "high": 10},
        },
        "data": {
            "one": seen | {"column": "one", "select": {"species": "I[0,child]"}},
            "adults": seen | {"column": "adults", "select": {"species_name": "I", "age": "adult"}},
        },
        "starts": 1,
    }
    found = wardian.fit(scenario(study=study)).estimate
    np.testing.assert_allclose(found.sel(parameter=["mixing", "start"]), [4.5, 7], rtol=1e-4)


def test_a_result_verifies_resumes_and_exports_without_its_tables(command):
    Path("contact.csv").write_text("age,child,adult\nchild,8,2\nadult,3,5\n")
    block = changed({"parameters.contact": {"over": ["age", "age"], "file": "contact.csv"}})
    Path("mine.yaml").write_text(yaml.safe_dump(scenario(block), sort_keys=False))
    assert command("mine.yaml", "hydra.run.dir=out").status == 0
    Path("contact.csv").unlink()
    assert command("verify", "out").status == 0
    longer = command("resume", "out", "ticks=9")
    assert longer.status == 0, longer.err
    xr.testing.assert_equal(longer.dataset.network_amount, run(ticks=9).network_amount)
    words = "network_amount", "-l", "I", "-l", "adult", "-o", "ill.csv"
    assert command("export", "out", *words).status == 0
    table = pd.read_csv("ill.csv")
    assert table[table.tick == 0].set_index("town").network_amount.to_dict() == {0: 0, 1: 2, 2: 0}


@pytest.mark.parametrize("age", ["adult", "age=adult"])
def test_a_label_selects_along_a_counted_index(age):
    result = run(ticks=3)
    (axes,) = wardian.plot(result, "network_amount", label=["I", "town=1", age]).axes
    (line,) = axes.lines
    np.testing.assert_array_equal(line.get_ydata(), result.network_amount.sel(species="I[1,adult]"))
    with pytest.raises(wardian.InputError, match="is no label"):
        wardian.plot(result, "network_amount", label="town=3")


def test_a_sweep_over_a_count_groups_by_index_within_each_job(command):
    block = changed({"species.I.initial": "p + 1"})
    Path("mine.yaml").write_text(yaml.safe_dump(scenario(block), sort_keys=False))
    swept = command("-m", "mine.yaml", "network.indices.town=1,3").dataset
    assert swept.town.dims == swept.age.dims == swept.species_name.dims == ("species",)
    start = swept.network_amount.isel(tick=0).where(swept.species_name == "I")
    by_town = start.groupby("town").sum().transpose(..., "town")
    assert by_town.values.tolist() == [[2, 0, 0], [2, 4, 6]]


def test_many_elements_are_drawn_as_sums_and_along_each_index():
    result = run(changed({"indices.town": 12, "species.I.initial": "p"}))
    panels = {axes.get_title(): axes.lines for axes in wardian.plot(result).axes}
    totals = panels["network concentration, summed over indices"]
    assert [line.get_ydata()[0] for line in totals] == [132, 24000]
    by_town = panels["network concentration: I, summed over age"]
    assert [line.get_ydata()[0] for line in by_town] == [2 * p for p in range(12)]
    assert len({tuple(line.get_color()) for line in by_town}) == 12
