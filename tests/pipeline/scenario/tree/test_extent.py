from pathlib import Path

import pytest

import wardian
from wardian.pipeline.scenario.tree.interpolation import resolved

PLAIN = "ticks: 1\ngrid: {nx: 1, nz: 1}\nprocesses: [surface]\n"


@pytest.mark.parametrize("join", [list, "".join])
def test_multiplying_references_are_refused_without_being_written_out(join):
    levels = {f"v{i + 1}": join([f"${{vars.v{i}}}"] * 10) for i in range(12)}
    with pytest.raises(wardian.InputError, match=r"10\^6 nodes or 10 MB"):
        resolved({"vars": {"v0": "x"} | levels})


@pytest.mark.parametrize(
    "override",
    [
        "vars.a=" + "[" * 3000 + "]" * 3000,
        "vars.a=" + "{a:" * 3000 + "1" + "}" * 3000,
        "vars.a=" + "sort(" * 3000 + "1" + ")" * 3000,
        "vars" + ".a" * 3000 + "=1",
        "hydra.run.dir='" + "${" * 3000 + "a" + "}" * 3000 + "'",
    ],
    ids=["list", "mapping", "function", "key", "reference"],
)
@pytest.mark.parametrize("flags", [[], ["-m"], ["--cfg", "job"]])
def test_a_deep_override_is_refused(command, override, flags):
    done = command(override, *flags)
    assert done.status == 2
    assert "limit of 64 levels" in done.err
    assert len(done.err) < 500


def test_brackets_in_quotes_are_no_levels():
    assert wardian.run("trail", ["ticks=0", f"name='{'[' * 100}'"]).title == "[" * 100


def test_a_mapping_that_holds_itself_is_refused():
    scenario = {}
    scenario["vars"] = scenario
    with pytest.raises(wardian.InputError, match="limit of 64 levels"):
        wardian.run(scenario)


def test_many_idle_vars_draw_few_warnings():
    with pytest.warns(wardian.WardianWarning) as caught:
        resolved({"ticks": "${vars.v0}", "vars": {f"v{i}": i for i in range(3000)}})
    assert len(caught) == 11
    assert "2989 more" in str(caught[-1].message)


def test_of_many_vars_hydra_gets_those_that_it_needs_and_the_result_all(command):
    Path("s.yaml").write_text(PLAIN + "vars:\n" + "".join(f"  v{i}: {i}\n" for i in range(300)))
    done = command("s.yaml", "hydra.run.dir=out/${vars.v271}")
    assert done.path == Path("out/271/result.nc")
    assert "v299: 299" in done.dataset.config
    assert "v299" not in Path("out/271/.hydra/config.yaml").read_text()
