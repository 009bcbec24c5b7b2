"""Small SBML models against their closed forms."""

import pickle
import re
import sys

import numpy as np
import pytest
from sbml_files import compartment, event, math, model, parameter, reaction, sets, species

import wardian
from wardian.pipeline.cli.application import main
from wardian.pipeline.studies.experiments import Experiment, Experiments
from wardian.pipeline.studies.selection import selection_of
from wardian.pipeline.studies.trial import trial
from wardian.solvers import Grid
from wardian.solvers.network import Network, NetworkConfig

T = np.arange(5.0)


@pytest.fixture
def run(tmp_path):
    def run(text, output=None, **rows):
        (tmp_path / "model.xml").write_bytes(text.encode())
        network = {"sbml": str(tmp_path / "model.xml"), "rtol": 1e-9, **rows}
        return wardian.run(
            {"ticks": 4, "processes": ["network"], "network": network}, output=output
        )

    return run


def close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=1e-6, atol=0)


def concentration(result, name):
    return result.network_concentration.sel(species=name)


def value(result, name):
    return result.network_value.sel(quantity=name)


@pytest.mark.parametrize("size", [2, 1e-18])
def test_a_reaction_moves_amounts_in_a_compartment_of_any_size(run, size):
    result = run(model(Compartments=compartment(size)))
    left = 3 * np.exp(-T / 2)
    close(concentration(result, "A"), left)
    close(result.network_amount.sel(species="B"), 2 * size * (3 - left))
    close(result.network_extent.sel(reaction="R"), size * (3 - left))
    close(value(result, "R"), size * left / 2)


@pytest.mark.parametrize("size", [2, 1e-18])
def test_a_growing_compartment_dilutes_and_rate_of_knows_it(run, size):
    result = run(
        model(
            Compartments=compartment(size, "false"),
            Species=species("A") + species("B", boundary="true"),
            Parameters=parameter("k", 0.5) + parameter("slope", 0, "false"),
            Rules=sets("rateRule", "cell", "cell / 4")
            + sets("assignmentRule", "slope", "rateOf(A)"),
        )
    )
    close(concentration(result, "A"), 3 * np.exp(-0.75 * T))
    close(concentration(result, "B"), 3 * np.exp(-0.25 * T))
    close(value(result, "slope"), -0.75 * 3 * np.exp(-0.75 * T))


def test_functions_local_parameters_and_initial_assignments_keep_their_scopes(run):
    text = model(
        FunctionDefinitions=f'<functionDefinition id="f">{math("lambda(A, k, A / k)")}'
        "</functionDefinition>",
        InitialAssignments=sets("initialAssignment", "A", "10 * k"),
        Reactions=reaction("cell * f(k, 4) * A", '<localParameter id="k" value="1"/>'),
    )
    close(concentration(run(text), "A"), 5 * np.exp(-T / 4))
    patched = run(text, parameters={"k": 2, "R_k": 3})
    close(concentration(patched, "A"), 20 * np.exp(-0.75 * T))
    close(concentration(run(text, species={"A": {"initial": 7}}), "A"), 7 * np.exp(-T / 4))


def test_a_varying_stoichiometry_and_a_conversion_factor_scale_the_product(run):
    text = model(
        Species=species("A", boundary="true")
        + species("B", 'initialAmount="0" conversionFactor="k"'),
        Reactions=reaction("1", product='id="n" constant="false"'),
        Rules=sets("assignmentRule", "n", "2 * time"),
    )
    close(run(text).network_amount.sel(species="B"), T**2 / 2)


def test_an_event_that_resizes_a_compartment_keeps_amounts(run):
    text = model(
        Compartments=compartment(2, "false"),
        Reactions="",
        Species=species("A") + species("B") + species("C"),
        Rules=sets("rateRule", "C", "0"),
        Events=event("time >= 1", cell="4") + event("time >= 1", B="5"),
    )
    result = run(text)
    close(concentration(result, "A"), [3, 1.5, 1.5, 1.5, 1.5])
    close(concentration(result, "B"), [3, 5, 5, 5, 5])
    close(concentration(result, "C"), [3, 1.5, 1.5, 1.5, 1.5])


@pytest.mark.parametrize(("at_start", "first"), [("true", 3), ("false", 6)])
def test_a_trigger_fires_at_the_start_only_if_it_was_false_before(run, at_start, first):
    result = run(model(Events=event("A > 0", at_start=at_start, A="2 * A")))
    close(concentration(result, "A"), first * np.exp(-T / 2))


def test_mathml_has_its_own_meanings(run):
    expected = {
        "log(2, 8)": 3,
        "log10(100) + ln(exponentiale)": 3,
        "root(3, 27) - sqrt(4)": 1,
        "lt(1, 2, 3) + gt(3, 1, 2) + geq(2, 2, 1)": 2,
        "piecewise(1, false, 2, xor(true, true, true), 3)": 2,
        "plus() + times() - -1": 2,
        "arccot(1) + arcsinh(0)": np.pi / 4,
        "factorial(4) + ceil(-1.5) + rem(7, 4) + quotient(7, 2)": 29,
        "avogadro / 1e23": 6.02214179,
    }
    names = {f"p{index}": formula for index, formula in enumerate(expected)}
    text = model(
        Species="",
        Reactions="",
        Parameters="".join(parameter(name, 0, "false") for name in names),
        Rules="".join(sets("assignmentRule", *each) for each in names.items()),
    )
    close(value(run(text), list(names))[-1], list(expected.values()))


def test_a_long_chain_of_rules_may_come_in_any_order(run):
    text = model(
        Parameters=parameter("k", 0.5)
        + "".join(parameter(f"p{i}", 0, "false") for i in range(600)),
        Rules="".join(sets("assignmentRule", f"p{i}", f"p{i + 1}") for i in range(599)),
    )
    close(value(run(text, parameters={"p599": 7}), "p0"), 7)


def test_level_2_has_defaults_and_formulas_for_stoichiometry(run):
    text = f"""\ufeff<sbml xmlns="http://www.sbml.org/sbml/level2/version4" level="2" version="4">
    <model><listOfCompartments><compartment id="cell" size="2"/></listOfCompartments>
    <listOfSpecies><species id="time" compartment="cell" initialAmount="2"/></listOfSpecies>
    <listOfReactions><reaction id="R"><listOfProducts><speciesReference species="time">
    <stoichiometryMath>{math("3 * cell")}</stoichiometryMath></speciesReference></listOfProducts>
    <kineticLaw>{math("k")}<listOfParameters><parameter id="k" value="5"/></listOfParameters>
    </kineticLaw></reaction></listOfReactions></model></sbml>"""
    close(concentration(run(text.replace("\n", "\r\n")), "time"), 1 + 15 * T)


def test_rows_replace_a_rate_and_add_outputs_and_events(run):
    result = run(
        model(),
        reactions={"R": {"rate": 0}},
        define={"twice": "2 * A + t"},
        events={"dose": {"when": "t >= 2", "set": {"A": "A + k"}}},
    )
    close(value(result, "twice"), [6, 7, 9, 10, 11])


def test_a_series_may_drive_a_parameter_unless_a_start_is_worked_out_from_it(run):
    stopping = {"k": {"ticks": [1, 3], "values": [0.5, 0]}}
    close(concentration(run(model(), parameters=stopping), "A"), 3 * np.exp(-np.minimum(T, 2) / 2))
    text = model(InitialAssignments=sets("initialAssignment", "cell", "k"))
    with pytest.raises(wardian.InputError, match="k: decides how 'cell' starts"):
        run(text, parameters=stopping)


def test_a_reaction_without_a_kinetic_law_draws_a_warning(run):
    text = re.sub("<kineticLaw>.*</kineticLaw>", "", model(), flags=re.S)
    with pytest.warns(wardian.WardianWarning, match="reactions.R.rate: is taken as 0"):
        close(concentration(run(text), "A"), 3)


def test_tiny_amounts_need_no_atol(run):
    text = model(Species="".join(species(n, 'initialAmount="1e-18"', "true") for n in "AB"))
    close(run(text).network_amount.sel(species="A"), 1e-18 * np.exp(-T))


def test_a_constraint_stops_the_run_when_it_ceases_to_hold(run):
    run(model(Constraints=f"<constraint>{math('A > 0.1')}</constraint>"))
    text = model(Constraints=f"<constraint>{math('A > 1')}</constraint>")
    with pytest.raises(wardian.RunFailed, match=r"constraint on line \d+.*t = 2\.197"):
        run(text)
    text = model(Constraints=f"<constraint>{math('time < 2')}</constraint>", Reactions="")
    with pytest.raises(wardian.RunFailed, match=r"constraint on line \d+.*t = 2"):
        run(text, integrator="euler")


def test_a_result_verifies_without_the_file_or_libsbml(run, tmp_path, monkeypatch):
    run(model(), output=tmp_path / "result.nc", parameters={"k": 2}).close()
    monkeypatch.setitem(sys.modules, "libsbml", None)
    with pytest.raises(wardian.InputError, match=re.escape("pip install 'wardian[sbml]'")):
        run(model())
    (tmp_path / "model.xml").unlink()
    assert main(["verify", str(tmp_path / "result.nc")]) == 0


QUAL = 'xmlns:qual="http://www.sbml.org/sbml/level3/version1/qual/version1" qual:required="true"'
CHANGING = parameter("k", 0.5, "false")
BAD_MODELS = {
    "an algebraic rule on line": model(Rules=f"<algebraicRule>{math('A - 1')}</algebraicRule>"),
    "the delay function": model(Reactions=reaction("delay(A, 1)")),
    "the fast reaction 'R'": model(Reactions=reaction(local='<localParameter id="k" value="1"/>'))
    .replace('version2/core" level="3" version="2"', 'version1/core" level="3" version="1"')
    .replace("reversible=", 'fast="true" reversible='),
    "the package 'qual' on line": model()
    .replace("<sbml ", f"<sbml {QUAL} ")
    .replace("</model>", "<qual:listOfTransitions/></model>"),
    "the malformed number '1,5'": model().replace("<ci> k </ci>", "<cn>1,5</cn>"),
    "the malformed number '1 2'": model().replace("<ci> k </ci>", "<cn>1 2</cn>"),
    "the unknown encoding 'elvish'": model().replace('"UTF-8"', '"elvish"'),
    "not well-formed": model()[:-20],
    "not <sbml>": "<html/>",
    "fix line 4": model().replace('size="2"', 'size="big"'),
    "nests over 1000": model().replace("<ci> k </ci>", "<apply><abs/>" * 1000 + "</apply>" * 1000),
    "starts 'A' from inf": model().replace('Concentration="3"', 'Concentration="INF"'),
    "uses 'q'": model(Reactions=reaction("q")),
    "calls the function 'g'": model(Reactions=reaction("g(A)")),
    "the id 'A' again": model(Parameters=parameter("A", 1)),
    "k → R → k": model(Parameters=CHANGING, Rules=sets("assignmentRule", "k", "R")),
    "changes the constant 'k'": model(Rules=sets("rateRule", "k", "1")),
    "boundaryCondition": model(Rules=sets("rateRule", "A", "1")),
    "parameters.k: has no value": model().replace('value="0.5"', ""),
}


@pytest.mark.parametrize("message", BAD_MODELS)
def test_what_cannot_be_run_is_refused_by_name(run, message):
    with pytest.raises(wardian.InputError, match=re.escape(message)):
        run(BAD_MODELS[message])


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ({"parameters": {"cel": 1}}, "network.parameters.cel: .*did you mean 'cell'"),
        ({"parameters": {"A": 1}}, "species.A.initial"),
        ({"parameters": {"k": 1}}, "network.parameters.k: is set by a rule"),
        ({"species": {"C": {"initial": 1}}}, "network.species.C: is not in the SBML model"),
        ({"species": {"A": {"change": 1}}}, "network.species.A.change: cannot be used"),
        ({"define": {"d": "A +"}}, "network.define.d"),
        ({"define": {"k": "1"}}, "network.define.k: is an id of the model"),
        ({"define": {"cell": "2"}, "parameters": {"cell": 1}}, "given as parameters.cell too"),
    ],
)
def test_a_row_that_patches_nothing_is_refused(run, rows, message):
    with pytest.raises(wardian.InputError, match=message):
        run(model(Parameters=CHANGING, Rules=sets("assignmentRule", "k", "1")), **rows)


def test_rows_may_use_new_parameters(run):
    result = run(
        model(),
        parameters={"half": 1.5, "dose": 5, "gain": 2},
        species={"A": {"initial": "dose"}},
        define={"k": "log(2) / half", "signal": "gain * A"},
    )
    close(value(result, "signal"), 10 * 0.5 ** (T / 1.5))


def test_the_model_s_time_may_start_elsewhere(run):
    result = run(
        model(
            InitialAssignments=sets("initialAssignment", "A", "time"), Reactions=reaction("time")
        ),
        parameters={"time": 50},
        species={"A": {"signed": True}},
        define={"elapsed": "t", "own": "time()"},
    )
    close(concentration(result, "A"), 50 - (50 * T + T**2 / 2) / 2)
    close(value(result, "own") - value(result, "elapsed"), 50)


def test_the_model_s_events_see_what_an_intervention_did(run):
    doubling = event("time >= 2", B="2 * A")
    never = event("time >= 2 && A < 5", B="-1")
    rows = {"events": {"dose": {"when": "at(2)", "set": {"A": "A + 7", "cell": 8}}}}
    result = run(model(Reactions=reaction("0"), Events=doubling + never), **rows)
    close(concentration(result, "A"), [3, 3, 10, 10, 10])
    close(concentration(result, "B"), [0, 0, 20, 20, 20])


@pytest.fixture
def loaded(tmp_path, monkeypatch):
    """What `load_sbml` gives, once neither the file nor libsbml is there any more."""
    (file := tmp_path / "model.xml").write_bytes(model().encode())
    data = wardian.load_sbml(file)
    file.unlink()
    monkeypatch.setitem(sys.modules, "libsbml", None)
    return data


def test_a_saved_game_holds_the_model(loaded):
    network = Network(NetworkConfig(sbml=loaded, parameters={"k": 0.25}, rtol=1e-9))
    network.advance(1)
    wardian.save("slot", network)
    twin = wardian.load("slot")
    for each in network, twin:
        each.advance(3)
    assert twin.read("concentration").tobytes() == network.read("concentration").tobytes()
    assert twin.read("concentration")[0] == pytest.approx(3 / np.e, rel=1e-7)


def test_a_scenario_takes_a_loaded_model_and_its_result_verifies(loaded):
    network = {"sbml": loaded, "rtol": 1e-9}
    result = wardian.run({"ticks": 4, "processes": ["network"], "network": network}, output="run")
    close(concentration(result, "A"), 3 * np.exp(-0.5 * T))
    assert main(["verify", "run"]) == 0


def test_a_loaded_model_that_was_edited_is_refused(loaded):
    for edited in loaded | {"model": "{}"}, {"file": "model.xml"}:
        with pytest.raises(ValueError, match="load_sbml returned, unchanged"):
            NetworkConfig(sbml=edited)


def test_a_script_that_names_a_file_is_told_to_load_it():
    with pytest.raises(wardian.InputError, match=r"pass wardian\.load_sbml"):
        Network(NetworkConfig(sbml="model.xml"))
    with pytest.raises(wardian.InputError, match=r"absent\.xml"):
        wardian.load_sbml("absent.xml")


def scripted(folder, grid=None):
    """The rate constant is k = 2 half, by a rule, and half = base / 2, from the start."""
    numbers = "".join(parameter(name, 0.5) for name in ("base", "half"))
    text = model(
        Parameters=numbers + parameter("k", 9, "false") + parameter("age", 0, "false"),
        InitialAssignments=sets("initialAssignment", "half", "base / 2"),
        Rules=sets("assignmentRule", "k", "2 * half") + sets("rateRule", "age", "1"),
    )
    (folder / "model.xml").write_bytes(text.encode())
    return Network(NetworkConfig(sbml=wardian.load_sbml(folder / "model.xml"), rtol=1e-9), grid)


@pytest.mark.parametrize("grid", [None, Grid(nx=2, nz=1)], ids=["box", "grid"])
def test_rules_and_initial_assignments_follow_a_parameter_that_is_set(tmp_path, grid):
    network = scripted(tmp_path, grid)
    network.advance(2)
    network.set_parameter("base", 0.1)
    network = pickle.loads(pickle.dumps(network))
    network.advance(3)
    close(network.read("concentration")[0], 3 * np.exp(-2 * 0.5 - 3 * 0.1))
    if grid:
        close(network.sample("B", [1, 0.5]), 6 * -np.expm1(-1.3))


@pytest.mark.parametrize(
    ("name", "reason"),
    [("k", "a formula"), ("half", "a formula"), ("age", "a rule"), ("cell", "compartment's size")],
)
def test_what_the_model_itself_decides_cannot_be_set(tmp_path, name, reason):
    with pytest.raises(wardian.InputError, match=reason):
        scripted(tmp_path).set_parameter(name, 1)


def test_slopes_pass_through_initial_assignments_and_a_resized_compartment(tmp_path, monkeypatch):
    text = model(
        Compartments=compartment(2, "false"),
        InitialAssignments=sets("initialAssignment", "A", "10 * k"),
        Events=event("time >= 3 * k", cell="4 * k", B="A"),
    )
    (tmp_path / "model.xml").write_bytes(text.encode())
    network = {"sbml": str(tmp_path / "model.xml"), "rtol": 1e-10}
    own = wardian.Model({"ticks": 4, "processes": ["network"], "network": network})
    columns = {"network.parameters.k": 0, "network.species.B.initial": 1}
    chosen = [selection_of(own, "", "network_concentration", {"species": n}) for n in "AB"]
    experiments = Experiments([Experiment(own, columns, chosen, [T * 1.0] * 2)], 2)
    sets_of_values = [0.6, 1.0] + 1e-4 * np.array([[0, 0], [1, 0], [0, 1], [-1, 0], [0, -1]])
    found = experiments.run(sets_of_values, slopes=True)
    assert found.runs == 5
    expected = (found.values[1:3] - found.values[3:]).T / 2e-4
    np.testing.assert_allclose(found.slopes[0], expected, rtol=1e-5, atol=1e-6)

    trial(own, dict(zip(columns, [0.3, 2.0], strict=True)), chosen)
    monkeypatch.setattr(own, "simulation_with", None)
    restarted = trial(own, dict(zip(columns, [0.6, 1.0], strict=True)), chosen)
    assert np.ravel(restarted.series).tolist() == found.values[0].tolist()


def composed(source):
    comp = "http://www.sbml.org/sbml/level3/version1/comp/version1"
    return f"""<sbml xmlns="http://www.sbml.org/sbml/level3/version1/core" level="3" version="1"
    xmlns:comp="{comp}" comp:required="true"><model id="whole"><comp:listOfSubmodels>
    <comp:submodel comp:id="part" comp:modelRef="decay"/></comp:listOfSubmodels></model>
    <comp:listOfExternalModelDefinitions>
    <comp:externalModelDefinition comp:id="decay" comp:source="{source}"/>
    </comp:listOfExternalModelDefinitions></sbml>"""


def test_a_composed_model_reads_its_part_from_the_file_beside_it(run, tmp_path):
    (tmp_path / "part.xml").write_text(model())
    close(concentration(run(composed("part.xml")), "part__A"), 3 * np.exp(-T / 2))


@pytest.mark.parametrize("source", ["../part.xml", "/part.xml", "https://example.invalid/part.xml"])
def test_a_part_from_elsewhere_is_refused(run, source):
    with pytest.raises(wardian.InputError, match="beside"):
        run(composed(source))


@pytest.mark.parametrize("encoding", ["ISO-8859-1", "UTF-16"])
def test_a_declared_encoding_is_honoured(tmp_path, encoding):
    body = model()[model().index("<sbml") :].replace("<model", '<model name="µ"')
    declared = f'<?xml version="1.0"\nencoding="{encoding}"?>{body}'
    (tmp_path / "m.xml").write_bytes(declared.encode(encoding))
    result = wardian.run({"ticks": 4, "processes": ["network"], "network": {"sbml": "m.xml"}})
    np.testing.assert_allclose(concentration(result, "A"), 3 * np.exp(-T / 2), rtol=1e-5)


def test_a_number_with_a_decimal_comma_is_refused(run):
    with pytest.raises(wardian.InputError, match="1,5"):
        run(model(Reactions=reaction("1.5 * A").replace("1.5", "1,5")))
