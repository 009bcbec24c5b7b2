"""A network's rows: those from tables, and those that are refused."""

from pathlib import Path

import pytest
import xarray as xr

import wardian
from wardian.solvers.network import Network, NetworkConfig

TYPED = {
    "species": {
        "NO": {"initial": 0.5, "contains": {"N": 1, "O": 1}},
        "N2O2": {"initial": "start", "contains": {"N": 2, "O": 2}},
        "sun": {"initial": 1, "fixed": True},
    },
    "parameters": {"start": 0.25},
    "reactions": {
        "pairing": {"equation": "2 NO <-> N2O2", "k": 1.5, "k_reverse": "start"},
        "loss": {"equation": "N2O2 -> sun", "rate": "min(sun, N2O2)", "open": True},
    },
}
TABLES = {
    "species": "name|initial|contains|fixed\nNO|0.5|N=1 O=1|\nN2O2|start|N: 2 O: 2|\nsun|1||TRUE\n",
    "parameters": "name|value|notes\nstart|0.25|a guess\n",
    "reactions": "name|equation|k|k_reverse|rate|open\npairing|2 NO <-> N2O2|1.5|start||\n"
    'loss|N2O2 -> sun|||"min(sun, N2O2)"|yes\n',
}
FROM_FILES = {name: {"file": f"{name}.csv"} for name in TABLES}


def run(block, *overrides):
    return wardian.run({"ticks": 2, "processes": ["network"], "network": block}, list(overrides))


def save(tables, spell=lambda text: text.replace("|", ",")):
    for name, text in tables.items():
        Path(f"{name}.csv").write_bytes(spell(text).encode())


def as_a_german_spreadsheet(text):
    return "\ufeffMy model\r\n" + text.replace("|", ";").replace(".", ",").replace("\n", "\r\n")


@pytest.mark.parametrize("spell", [lambda text: text.replace("|", ","), as_a_german_spreadsheet])
def test_tables_give_what_typed_rows_give(spell):
    save(TABLES, spell)
    xr.testing.assert_equal(run(FROM_FILES).network_amount, run(TYPED).network_amount)


def test_an_override_patches_a_row_of_a_table():
    save(TABLES)
    changes = "network.parameters.start=2", "network.reactions.pairing.k=3"
    patched = run(FROM_FILES, *changes).network_amount
    xr.testing.assert_equal(patched, run(TYPED, *changes).network_amount)
    assert patched.sel(species="N2O2")[0] == 2


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("name|initial\nNO|1\nNO|2\n", "line 3, column 'name' repeats 'NO' from line 2"),
        ("name|fixed\nNO|perhaps\n", "line 2, column 'fixed' holds 'perhaps'; give true or false"),
        ("name|contains\nNO|N and O\n", "line 2, column 'contains'.*such as N=1"),
        ('name|initial\nNO|"1,000"\n', "line 2, column 'initial'.*decimal or part thousands"),
    ],
)
def test_a_fault_in_a_table_is_named_by_line(rows, message):
    save(TABLES | {"species": rows})
    with pytest.raises(wardian.InputError, match=message):
        run(FROM_FILES)


def test_every_problem_is_reported_at_once():
    config = NetworkConfig(
        species={
            "prey": {"initial": "2 * fox", "change": "birth * pery", "diffusion": 1},
            "fox": {"initial": [[1.0]]},
            "Ca2+": {},
        },
        parameters={"birth": 1, "fox": 2},
        define={"a": "b + 1", "b": "2 * a", "c": "x"},
        reactions={
            "no_arrow": {"equation": "prey = fox", "k": 1},
            "stranger": {"equation": "prey -> foxx", "k": 1},
            "no_plus": {"equation": "prey fox -> fox", "k": 1},
            "minus": {"equation": "prey - fox ->", "k": 1},
            "both": {"equation": "prey ->", "k": 1, "rate": 1},
            "neither": {"equation": "prey ->"},
            "back": {"equation": "prey <-> fox", "k": 1},
        },
        events={"cull": {"when": "t == 3", "set": {"birth": 0}}},
    )
    expected = {
        "species.prey.initial": "depends on the species fox",
        "species.prey.change": "▸pery`; did you mean 'prey'?",
        "species.prey.diffusion": "needs a grid",
        "species.fox.initial": "is a field",
        "species.Ca2+": "letters, digits and _",
        "parameters.fox": "is in `species` too",
        "define.a": "a → b → a",
        "define.c": "unknown name 'x'",
        "reactions.no_arrow.equation": "needs one arrow",
        "reactions.stranger.equation": "did you mean 'fox'?",
        "reactions.no_plus.equation": "put + between species",
        "reactions.minus.equation": "has the term 'prey - fox'",
        "reactions.both": "keep one",
        "reactions.neither": "has no speed",
        "reactions.back": "add `k_reverse`",
        "events.cull.set.birth": "move it from `parameters` to `species`",
    }
    for _ in range(2):  # A faulty model must not be kept.
        with pytest.raises(wardian.InputError) as refusal:
            Network(config)
        found = {p.key.removeprefix("network."): p.remedy for p in refusal.value.problems}
        assert found.keys() == expected.keys()
        assert all(expected[key] in found[key] for key in expected), found


def splitting(share, start=1):
    return NetworkConfig(
        species={"A": {"initial": start, "contains": {"C": 6}}, "B": {"contains": {"C": 3}}},
        parameters={"share": share},
        reactions={"split": {"equation": "A -> share B", "k": 1}},
    )


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (splitting(1.5), r"split\.equation = 'A -> share B': loses 1\.5 of C.*`open: true`"),
        (splitting({"ticks": [0, 1], "values": [2, 3]}), r"parameters\.share: .*cannot vary"),
        (splitting(2, "log(share - 2)"), r"species\.A\.initial.*is not finite"),
    ],
)
def test_numbers_are_checked_though_the_model_is_reused(config, message):
    Network(splitting(2))
    with pytest.raises(wardian.InputError, match=message):
        Network(config)


def test_a_long_chain_of_definitions_needs_no_recursion():
    chain = {f"d{link}": f"d{link + 1} + 1" for link in range(1500)} | {"d1500": "A"}
    process = Network(NetworkConfig(species={"A": {"initial": 1}}, define=chain))
    assert process.read("value")[process.labels()["quantity"].index("d0")] == 1501


def test_an_expression_among_the_parameters_is_sent_to_define():
    with pytest.raises(wardian.InputError, match=r"parameters\.b = '2 \* a'.*goes in `define`"):
        run({"species": {"A": {}}, "parameters": {"a": 1, "b": "2 * a"}})


def test_a_likely_slip_draws_a_warning():
    with pytest.warns(
        wardian.WardianWarning, match="rte: no equation uses it; did you mean 'rate'"
    ):
        run({"species": {"A": {"change": "rate"}}, "parameters": {"rate": 1, "rte": 2}})
    with pytest.warns(wardian.WardianWarning, match=r"species\.NO: starts at -1"):
        run(TYPED, "network.species.NO.initial=-1", "ticks=0")


def test_an_output_that_is_no_number_is_named():
    with pytest.raises(wardian.RunFailed, match=r"define\.root at t = 2\) is NaN"):
        run({"species": {"A": {}}, "define": {"age": "t", "root": "sqrt(1.5 - t)"}})


def test_a_parameter_with_a_unit_needs_a_clock():
    network = {"parameters": {"k": "0.5 /year"}, "species": {"a": {}}}
    with pytest.raises(wardian.InputError, match=r"parameters\.k = .*add a clock"):
        wardian.run({"ticks": 1, "processes": ["network"], "network": network})
