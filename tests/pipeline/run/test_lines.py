"""A grid without `nz`."""

import signal
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
import yaml

import wardian
from wardian.pipeline.run.loop import Loop
from wardian.solvers import Grid
from wardian.solvers.medium import Medium, MediumConfig
from wardian.solvers.network import Network, NetworkConfig
from wardian.solvers.pool import Pool, PoolConfig
from wardian.solvers.surface import Surface, SurfaceConfig
from wardian.testing import check_process

REACH = {"nx": 20, "spacing": 0.25}


def _river(**changes):
    species = {"A": {"initial": 2.0, "diffusion": 0.1, "units": "g/m"}}
    return {
        "clock": {"unit": "d", "tick": 0.5, "end": 2},
        "grid": REACH,
        "processes": ["network"],
        "network": {"species": species, "reactions": {"loss": {"equation": "A ->", "rate": "A"}}},
    } | changes


def test_a_line_has_no_z_and_its_amounts_are_sums_times_the_spacing():
    result = wardian.run(_river(rtol=1e-8))
    assert "z" not in result.variables
    assert result.network_concentration.dims == ("tick", "species", "x")
    left = 2.0 * 5 * np.exp(-np.arange(5) / 2)
    np.testing.assert_allclose(result.network_amount[:, 0], left, rtol=1e-6)
    np.testing.assert_allclose(result.network_extent[:, 0], 10 - left, rtol=1e-6)
    assert result.network_amount.units == "g"


@pytest.mark.parametrize("stepping", ["adaptive", "fixed"])
@pytest.mark.parametrize("wall", ["open", {"value": 3.0}])
@pytest.mark.parametrize("block", ["surface", "network"])
def test_one_boundary_for_all_sides_reaches_only_the_ends_of_a_line(block, wall, stepping):
    def field(grid, boundary):
        spread = {"initial": 1.0, "diffusion": 0.1}
        keys = spread if block == "surface" else {"species": {"A": spread}}
        scenario = {"ticks": 3, "grid": grid, "processes": [block], "stepping": stepping}
        result = wardian.run(scenario | {block: keys | {"boundary": boundary}})
        return result[f"{block}_concentration"].values.ravel()

    ends = {"west": wall, "east": wall, "south": "closed", "north": "closed"}
    np.testing.assert_array_equal(field(REACH, wall), field(REACH | {"nz": 1}, ends))


X = (np.arange(20) + 0.5) / 4


def _surface(grid=REACH, ticks=0, **keys):
    return {"ticks": ticks, "grid": grid, "processes": ["surface"], "surface": keys}


def _start(initial):
    return wardian.run(_surface(initial=initial)).surface_concentration.values[0]


def _problems(scenario):
    with pytest.raises(wardian.InputError) as refusal:
        wardian.run(scenario)
    return {problem.key: problem.remedy for problem in refusal.value.problems}


def test_shapes_are_placed_by_x_alone():
    shapes = {
        "point": {"kind": "point", "at": 0.3, "value": 1},
        "box": {"kind": "box", "low": 1, "high": [2], "value": 2},
        "disc": {"kind": "disc", "at": 4, "radius": 0.125, "value": 4},
        "bell": {"kind": "gaussian", "at": 2.5, "sigma": 0.1, "value": 8},
    }
    expected = (X == 0.375) + 2 * (abs(X - 1.5) < 0.5) + 4 * (abs(X - 4) < 0.2)
    bell = 8 * np.exp(-((X - 2.5) ** 2) / 0.02)
    np.testing.assert_allclose(_start({"shapes": shapes}), expected + bell, rtol=1e-13)


def test_a_point_source_adds_its_rate_to_the_amount_and_a_probe_sees_it():
    scenario = _surface(ticks=4, sources={"pipe": {"at": 1.3, "rate": 3}})
    result = wardian.run(scenario | {"output": {"probes": {"here": {"at": 1.4}}}})
    np.testing.assert_allclose(result.surface_amount, 3.0 * np.arange(5))
    np.testing.assert_allclose(result.surface_concentration_probe[:, 0], 12.0 * np.arange(5))
    assert result.probe_x.item() == 1.375
    assert "probe_z" not in result


def _saved(name, write):
    write(name)
    return {"file": name}


@pytest.mark.parametrize(
    "given",
    [
        lambda: X.tolist(),
        lambda: X,
        lambda: _saved("column.csv", lambda name: np.savetxt(name, X, header="depth", comments="")),
        lambda: _saved("row.csv", lambda name: np.savetxt(name, [X], delimiter=",")),
        lambda: _saved("flat.npy", lambda name: np.save(name, X)),
        lambda: xr.DataArray(X),
        lambda: xr.DataArray(X[::-1], {"x": X[::-1]}),
        lambda: _saved(
            "core.nc",
            xr.Dataset(
                {"c": ("depth", X)}, {"depth": ("depth", 100 * X, {"units": "cm"})}
            ).to_netcdf,
        ),
        lambda: {"file": xr.DataArray([5.0, 2, 0], {"depth": [5.0, 2, 0]}), "regrid": "linear"},
    ],
)
def test_a_field_is_given_along_x_alone(given):
    np.testing.assert_allclose(_start(given()), X, rtol=1e-15)


def test_a_profile_reaches_half_a_gap_past_its_ends_and_keeps_its_gaps():
    core = xr.DataArray([1.0, np.nan, 3.0], {"depth": [1.0, 2.0, 3.0]})
    nearest = _start({"file": core, "regrid": "nearest", "missing": 9})
    np.testing.assert_array_equal(nearest, np.repeat([9, 1, 9, 3, 9], [2, 4, 4, 4, 6]))


@pytest.mark.parametrize(
    ("given", "remedy"),
    [
        (xr.DataArray(X, {"x": X + 1}), "add `regrid`"),
        (xr.DataArray(X[1:]), "the line needs nx = 20"),
        (xr.DataArray(np.ones((20, 2))), "name the one along the line x"),
        ({"file": xr.DataArray(X), "regrid": "linear"}, "has no coordinate"),
        ({"file": xr.DataArray([1, 2], {"x": [1, 1]}), "regrid": "linear"}, "all distinct"),
        ({"file": xr.DataArray([1, 2], {"x": [1, 2]}), "regrid": "linear"}, "has no data for 12"),
        ({"file": xr.DataArray(X, {"x": X}), "regrid": "sum"}, "give `linear` or `nearest`"),
    ],
)
def test_a_profile_that_does_not_fit_is_refused(given, remedy):
    (found,) = _problems(_surface(initial=given)).values()
    assert remedy in found


def test_a_field_in_time_runs_along_a_line():
    days = np.array(["2020-01-01", "2020-01-02", "2020-01-03"], "M8[ns]")
    rain = xr.DataArray(np.outer(X, [1, 2, 0]), {"reach": X, "time": days})
    scenario = _surface(ticks=2, sources={"rain": {"mask": rain, "rate": 1}})
    result = wardian.run(scenario | {"clock": {"start": "2020-01-01", "tick": "1 d", "unit": "d"}})
    np.testing.assert_allclose(result.surface_concentration[-1], 3 * X)


def test_whatever_names_z_on_a_line_is_refused_by_its_key():
    scenario = _surface(
        wind={"z": 1},
        boundary={"north": "open"},
        initial={"shapes": {"spot": {"kind": "point", "at": [1, 0], "value": 1}}},
    )
    problems = _problems(scenario)
    keys = "wind.z", "boundary.north", "initial.shapes.spot.at"
    assert problems.keys() == {f"surface.{key}" for key in keys}
    assert all("the grid is a line" in remedy for remedy in problems.values())
    drifting = _river(network={"species": {"A": {"drift": {"z": 1}}}})
    assert "network.species.A.drift.z" in _problems(drifting)
    probed = _river(output={"probes": {"p": {"at": [1, 0]}}})
    assert "give x alone" in _problems(probed)["output.probes.p.at"]


def test_x_alone_is_refused_on_a_plane():
    plane = REACH | {"nz": 1}
    assert (
        "give [x, z]"
        in _problems(_surface(plane, deposits={"d": {"at": 1}}))["surface.deposits.d.at"]
    )
    probed = _surface(plane) | {"output": {"probes": {"p": {"at": 1}}}}
    assert "give [x, z]" in _problems(probed)["output.probes.p.at"]


def test_what_needs_a_plane_is_refused():
    assert "lies on no map" in _problems(_surface(REACH | {"crs": "EPSG:32633"}))["grid"]
    assert "has no z" in _problems(_surface(REACH | {"origin": {"z": 1}}))["grid"]
    Path("map.asc").write_text("ncols 1\nnrows 1\nxllcorner 0\nyllcorner 0\ncellsize 1\n1\n")
    assert "is a map" in _problems(_surface(initial={"file": "map.asc"}))["surface.initial"]
    with pytest.raises(wardian.InputError, match="flora needs a plane"):
        wardian.run("valley", ["grid.nz=null", "grid.terrain=null"])


def test_a_stopped_line_verifies_resumes_and_exports(command, monkeypatch):
    scenario = _surface(ticks=6, diffusion=0.01, initial=X.tolist(), boundary={"west": "open"})
    scenario["surface"]["deposits"] = {"walker": {"path": [1, 4], "speed": 0.3}}
    scenario["output"] = {
        "probes": {"p": {"at": 2}},
        "statistics": {"surface_concentration": "max"},
    }
    Path("line.yaml").write_text(yaml.safe_dump(scenario))
    whole = command("line.yaml", "hydra.run.dir=whole").dataset

    def one_tick(loop, most):
        loop.simulation.advance(1)
        if loop.simulation.tick == 3:
            signal.raise_signal(signal.SIGINT)

    with monkeypatch.context() as patch:
        patch.setattr(Loop, "_take_stride", one_tick)
        assert command("line.yaml", "hydra.run.dir=broken").status == 130
    xr.testing.assert_equal(command("resume", "broken").dataset, whole)
    assert command("verify", "broken").status == 0
    assert command("export", "whole", "surface_concentration", "-o", "c.csv").status == 0
    assert Path("c.csv").read_text().splitlines()[:2] == [
        "tick,x,surface_concentration",
        "0,0.125,0.125",
    ]
    assert (
        "lies on a line" in command("export", "whole", "surface_concentration", "-o", "c.tif").err
    )
    np.testing.assert_array_equal(
        _start({"file": "whole/result.nc", "variable": "surface_concentration"}),
        whole.surface_concentration[-1],
    )


def _mud(**changes):
    """Its steady profile is cosh(5 − x) / cosh 5."""
    species = {"O2": {"diffusion": 1, "change": "-k * O2"}}
    network = {"parameters": {"k": 1}, "species": species, "boundary": {"west": {"value": 1}}}
    steady = {"ticks": 0, "initial_state": "steady", "grid": REACH, "processes": ["network"]}
    return steady | {"network": network} | changes


def test_refining_a_line_cuts_x_alone():
    measures = {
        "amount": {"variable": "network_amount"},
        "stock": {"variable": "budget_stock"},
        "cell": {"variable": "network_concentration", "select": {"x": 1.1}},
    }
    scenario = _mud(study={"measures": measures})
    scenario["network"]["parameters"]["k"] = 20 * [1]
    refined = wardian.refine(scenario).sel(refined="spacing")
    in_cell = (np.sinh(4) - np.sinh(3.75)) / np.cosh(5) * 4
    limits = (refined.value.isel(level=0) - refined.error).sel(measure=list(measures))
    np.testing.assert_allclose(limits, [np.tanh(5), 4 * np.tanh(5), in_cell], rtol=1e-4)


def test_a_fit_selects_by_x():
    observed = wardian.run(_mud(), ["network.parameters.k=2"]).network_concentration[0, 0, 4].item()
    Path("o2.csv").write_text(f"tick,o2\n0,{observed!r}\n")
    data = {"file": "o2.csv", "column": "o2", "variable": "network_concentration", "sigma": 0.01}
    study = {"vary": {"k": {"key": "network.parameters.k", "low": 0.1, "high": 5}}, "starts": 1}
    fitted = wardian.fit(_mud(study=study | {"data": {"o2": data | {"select": {"x": 1.1}}}}))
    assert fitted.estimate.item() == pytest.approx(2, rel=1e-4)
    with pytest.raises(wardian.InputError, match=r"select\.z.*no such dimension"):
        wardian.fit(_mud(study=study | {"data": {"o2": data | {"select": {"z": 0}}}}))


def test_linked_blocks_do_on_a_line_what_they_do_on_a_strip():
    def scenario(grid):
        return {
            "ticks": 3,
            "grid": grid,
            "processes": ["surface", "medium", "pool", "transfer", "consumers"],
            "surface": {"initial": [X.tolist()], "diffusion": 0.01},
            "medium": {"permeability": [(X / 5).tolist()]},
            "pool": {"resources": {"food": {"diffusion": 0.01}}},
            "transfer": {"from": "surface", "to": "pool.food", "rate": 0.1},
            "consumers": {
                "rows": {"bug": {"eats": {"food": {"max_growth": 1, "half_saturation": 1}}}}
            },
        }

    line, strip = wardian.run(scenario(REACH)), wardian.run(scenario(REACH | {"nz": 1}))
    for name in "pool_concentration", "consumers_biomass", "medium_permeability":
        xr.testing.assert_equal(line[name], strip[name].isel(z=0, drop=True))


def test_a_script_reads_and_writes_a_line_without_z():
    grid = Grid(**REACH)
    pool = Pool(PoolConfig(resources={"food": {"initial": X}}), grid)
    assert pool.allocate([0, 19], {"food": 1}).tolist() == [[0.125, 1]]
    assert pool.read("concentration")[0, [0, 19]].tolist() == [0, 3.875]
    with pytest.raises(wardian.InputError, match="each an x on the line"):
        pool.allocate([[0, 0]], {"food": 1})
    medium = Medium(MediumConfig(), grid)
    medium.set_permeability(X)
    np.testing.assert_array_equal(medium.read("permeability"), X)
    config = SurfaceConfig(diffusion=0.01, sources={"pipe": {"at": 1.3, "rate": 3}})
    check_process(lambda: Surface(config, grid))
    with pytest.raises(wardian.InputError, match="is along z"):
        Surface(config, grid).set_series("wind.z", 1)


def test_a_script_gives_positions_and_fields_by_x_alone():
    surface = Surface(SurfaceConfig(initial=3 * X), Grid(**REACH))
    np.testing.assert_allclose(surface.sample([1, 2.2]), [3, 6.6])
    np.testing.assert_allclose(surface.gradient([1, 2.2]), [3, 3])
    assert surface.deposit([0.1, 4.9], 1).tolist() == [1, 1]
    assert surface.withdraw(0.1, 9).tolist() == [1.375]
    surface.set_obstacles(X > 4)
    assert surface.read("concentration")[[0, 15, 16]].tolist() == [0, 11.625, 0]
    assert "numerical_diffusion_z" not in surface.variables()
    with pytest.raises(wardian.InputError, match="give a flat list of x"):
        surface.sample([[1, 0]])
    config = NetworkConfig(parameters={"k": 0 * X}, species={"A": {"change": "k"}})
    network = Network(config, Grid(**REACH))
    network.set_parameter("k", X)
    network.advance()
    np.testing.assert_allclose(network.sample("A", [1, 2]), [1, 2])


def test_a_log_of_deposits_needs_no_z():
    Path("drops.csv").write_text("tick,x,amount\n1,0.3,2\n")
    field = wardian.run(
        _surface(ticks=1, deposits={"log": {"file": "drops.csv"}})
    ).surface_concentration
    np.testing.assert_array_equal(field[-1], 2 * (X == 0.375))


@pytest.mark.parametrize(
    ("network", "key"),
    [
        ({"species": {"A": {"initial": "x + z"}}}, "species.A.initial"),
        ({"species": {"A": {"change": "a"}}, "define": {"a": "b", "b": "z"}}, "define.b"),
    ],
)
def test_z_in_an_expression_is_refused(network, key):
    assert "uses z" in _problems(_river(network=network))[f"network.{key}"]


def test_a_message_names_a_cell_by_x_alone():
    assert _problems(_surface(initial=X - 1))["surface.initial"].endswith("(at cell x = 0)")
    assert (
        "has 19 values; the line needs nx = 20"
        in _problems(_surface(initial=X[1:]))["surface.initial"]
    )


def test_a_line_is_drawn_as_profiles_and_as_position_against_time():
    result = wardian.run(_surface(ticks=10, initial=X, decay=0.1))
    profiles, against_time = wardian.plot(result, "surface_concentration").axes
    drawn = [line.get_ydata() for line in profiles.lines]
    np.testing.assert_allclose(drawn, np.outer(np.exp(-0.2 * np.arange(6)), X), rtol=1e-3)
    assert profiles.get_legend().get_texts()[-1].get_text() == "tick 10"
    np.testing.assert_array_equal(
        against_time.collections[0].get_array(), result.surface_concentration.T
    )
    (one,) = wardian.plot(result, "surface_concentration", tick=3).axes[0].lines
    np.testing.assert_array_equal(one.get_ydata(), result.surface_concentration[3])


def test_a_hydrograph_has_the_largest_flows_in_or_out():
    drifting = {f"S{n}": {"initial": n, "drift": {"x": 1}} for n in range(12)}
    result = wardian.run(_river(network={"species": drifting}))
    (axes,) = wardian.plot(result, "network_boundary_flow").axes
    assert sorted(line.get_ydata()[0] for line in axes.lines) == list(range(-11, -1))
    assert "S11, east" in [text.get_text() for text in axes.get_legend().get_texts()]
    assert not wardian.plot(result, "network_boundary_flow", label="S0").axes[0].lines


def test_a_sweep_on_a_line_draws_a_profile_for_each_job(command):
    Path("line.yaml").write_text(yaml.safe_dump(_surface(ticks=1, initial=X.tolist())))
    command("-m", "line.yaml", "surface.decay=0,1", "hydra.sweep.dir=sweep")
    profiles, summed, _ = wardian.plot("sweep").axes
    drawn = [line.get_ydata() for line in profiles.lines]
    np.testing.assert_allclose(drawn, [X, X / np.e], rtol=1e-3)
    np.testing.assert_allclose(summed.lines[0].get_ydata(), [50, 50 / np.e], rtol=1e-3)
