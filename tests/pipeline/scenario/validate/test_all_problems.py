from pathlib import Path

import pytest

import wardian

PLAIN = {"ticks": 1, "grid": {"nx": 2, "nz": 1}, "processes": ["surface", "surface_2"]}
DECAY = {"species": {"u": {"change": "-k * u"}}, "parameters": {"k": 1}}
NETWORK = PLAIN | {"processes": ["network"], "network": DECAY}


def keys_refused(scenario, overrides):
    with pytest.raises(wardian.InputError) as caught:
        wardian.run(scenario, overrides)
    return sorted(problem.key for problem in caught.value.problems)


@pytest.mark.parametrize(
    "overrides",
    [
        "surface.decay=-1 surface.humidity=200",
        "surface.decay=-1 surface_2.humidity=200 surface_2.initial=[[1,2,3]]",
        "surface.decya=1 surface.wind.x=fast surface.supply=-1 surface.initial=[[1,-1]]",
        "surface.decay=${nowhere} surface.diffusion=-1 surface.humidity=200",
        "ticks=-1 grid.nx=0 surface.initial=-1 surface_2.humidity=200",
        "~surface.deposits.none surface.decay=-1 surface.humidity=200",
        "surface.deposits.well={amount:1} surface.humidity=200",
        "tikcs=3 surface.humidity=200",
        "ticks=-1 output.variables=[nothing] conservation.tolerance.nothing=1",
        "output.variables=[nothing] conservation.tolerance.nothing=1",
    ],
)
def test_every_bad_value_is_named_at_once(overrides):
    lines = overrides.split()
    assert keys_refused(PLAIN, lines) == sorted(x.lstrip("~").split("=")[0] for x in lines)


def test_a_missing_partner_hides_no_problem_found_before_it():
    pool = {"medium": "none", "resources": {"salt": {"initial": -1}}}
    keys = keys_refused(PLAIN | {"processes": ["pool"], "pool": pool}, [])
    assert keys == ["pool.medium", "pool.resources.salt.initial"]


@pytest.mark.parametrize(
    "scenario, bad, good",
    [
        (PLAIN, "grid.nx=0", ["surface.initial=[[1,2]]"]),
        (PLAIN, "surface.tick_duration=-1", ["surface.diffusion=1e9", "surface.wind.x=1e9"]),
        (PLAIN, "surface_2=3", ["output.variables=[surface_2_concentration]"]),
        (PLAIN, "vars.a=${nowhere}", ["surface.decay=${vars.a}", "grid.nx=${vars.a}"]),
        (NETWORK, "network.parameters.k=fast", ["network.species.u.initial=k"]),
        (NETWORK, "grid.nx=0", ["network.species.u.initial=[[1,2]]"]),
        ("crossfeeding", "pool.resources=3", []),
        ("terrarium", "grid=null", []),
    ],
)
def test_a_bad_value_is_not_blamed_on_good_ones(scenario, bad, good):
    assert set(keys_refused(scenario, [bad, *good])) == {bad.split("=")[0]}


def test_an_unknown_name_is_offered_only_names_that_can_be_typed():
    with pytest.raises(wardian.InputError, match=r"choose from k, t, u, x, z$"):
        wardian.run(NETWORK, ["network.species.u.change=nothing"])


@pytest.mark.parametrize("flags", [[], ["-m"]])
def test_the_command_line_names_all_and_makes_no_file(command, flags):
    done = command(*flags, "surface.decay=-1", "surface.humidity=200")
    assert done.status == 2
    assert "surface.decay = -1" in done.err
    assert "surface.humidity = 200.0: give a number from 0 to 100" in done.err
    assert not any(Path().iterdir())
