"""What reactive transport refuses and books, and how it goes through the pipeline."""

import copy
import math
import re

import numpy as np
import pytest
import xarray as xr
import yaml

import wardian
from wardian.solvers.network import Network, NetworkConfig
from wardian.solvers.system import stencil
from wardian.solvers.values.grid import Grid
from wardian.testing import check_process

EVERYTHING = {
    "tick_duration": 0.1,
    "parameters": {"inflow": 2, "pull": 0.5},
    "obstacles": [[0, 0, 0, 0, 0], [0, 0, 1, 0, 0], [0, 0, 0, 0, 0], [0, 0, 0, 0, 1]],
    "define": {"shade": "exp(-cumulative(cells))"},
    "species": {
        "food": {
            "initial": 1,
            "porosity": "0.4 + 0.1 * x",
            "diffusion": "0.1 + food",
            "boundary": {
                "west": {"value": "inflow * (1 + t)"},
                "north": {"value": 1, "exchange": 2},
            },
        },
        "cells": {
            "initial": "1 + z",
            "retardation": 2,
            "taxis": {"up": "food - x", "speed": "pull * sqrt(cells + slope)"},
            "boundary": "outflow",
        },
        "silt": {
            "drift": {"x": "1 / (1 + silt)", "z": "sin(x)"},
            "boundary": {"south": {"flux": 1}},
        },
    },
    "reactions": {"eat": {"equation": "food -> cells", "rate": "shade * food / integral(cells)"}},
}
PLANE = {"nx": 5, "nz": 4, "spacing": 0.5}


def scenario(network=EVERYTHING, grid=PLANE, **top):
    given = {"ticks": 4, "processes": ["network"], "network": copy.deepcopy(network)}
    return given | ({"grid": grid} if grid else {}) | top


def on_a_line(row, grid=None, **network):
    return scenario({"species": {"A": row}} | network, grid or {"nx": 8, "spacing": 0.125})


def test_a_walls_expression_need_not_hold_away_from_the_wall():
    wall = {"value": "sqrt(0.25 - x)", "exchange": "integral(x) - x"}
    result = wardian.run(on_a_line({"diffusion": 1, "boundary": {"west": wall}}))
    inflow = result.network_boundary_flow.sel(tick=0, side="west")
    np.testing.assert_allclose(inflow, 0.5 / (1 / 0.5 + 0.125 / 2))


@pytest.mark.parametrize(
    ("boundary", "fault"),
    [
        ({"west": {"value": "log(x)"}}, "value: is -inf .* on the west wall"),
        ({"east": {"value": 1, "exchange": "1.9 - x"}}, "exchange: is -0.1 .* on the east wall"),
        ({"flux": "1 / (1.5 - z)"}, "flux: is inf .* on the north wall"),
    ],
)
def test_a_walls_expression_is_checked_at_the_wall(boundary, fault):
    grid = {"nx": 4, "nz": 3, "spacing": 0.5}
    with pytest.raises(wardian.InputError, match=fault):
        wardian.run(on_a_line({"diffusion": 1, "boundary": boundary}, grid))


def test_it_keeps_the_contract():
    check_process(lambda: Network(NetworkConfig(**EVERYTHING), Grid(**PLANE)))


@pytest.mark.parametrize("integrator", ["explicit", "implicit"])
def test_the_flows_through_the_sides_add_up_to_what_is_booked(integrator):
    network = EVERYTHING | {"tick_duration": 0.001, "integrator": integrator}
    result = wardian.run(scenario(network, ticks=200))
    flows = result.network_boundary_flow.sum("side").assign_coords(tick=result.network_time)
    for name, crossed in zip(result.species.values, flows.integrate("tick").values, strict=True):
        booked = (result.attrs[f"conservation_network_{name}_{n}"] for n in ("entered", "escaped"))
        assert abs(crossed) > 0.1
        assert crossed == pytest.approx(0.25 * sum(booked), 1e-3)


@pytest.mark.parametrize(
    ("part", "budgets"),
    [("_diffusive", {"food"}), ("_tactic", {"cells"}), ("_riemann", {"silt"})],
)
def test_a_leak_between_cells_is_caught_and_named(monkeypatch, part, budgets):
    true = getattr(stencil.Face, part)

    def leaking(face, *given):
        share = face._graph.constant(0.999 if face._side else 1)
        return face._graph.mul(share, true(face, *given))

    monkeypatch.setattr(stencil.Face, part, leaking)
    # Where both cells read one flux, they cannot disagree on it.
    monkeypatch.setattr(stencil, "is_costly", lambda *_: False)
    assert broken_budgets() == budgets


@pytest.mark.parametrize(
    ("side", "budget"), [(0, "food"), (3, "food"), (2, "silt"), (0, "cells")], ids=str
)
def test_a_flow_through_a_wall_that_is_booked_short_is_caught(monkeypatch, side, budget):
    """In turn a Dirichlet wall, a Robin wall, a stated flux, and an exit of taxis."""
    build = stencil.Stencil.__init__

    def short(self, terms, *given, **settings):
        build(self, terms, *given, **settings)
        own = [n for n, f in enumerate(self.wall_flows) if terms.fields[f.state].name == budget]
        flow = self.wall_flows[own[side]]
        rate = terms.graph.mul(terms.graph.constant(0.999), flow.rate)
        self.wall_flows[own[side]] = flow._replace(rate=rate)

    monkeypatch.setattr(stencil.Stencil, "__init__", short)
    assert broken_budgets() == {budget}


def broken_budgets():
    with pytest.raises(wardian.RunFailed) as failed:
        wardian.run(scenario())
    return set(re.findall(r"broke the budget network_(\w+)", str(failed.value)))


@pytest.mark.parametrize("boundary", ["periodic", "outflow"])
def test_a_flux_that_is_worked_out_once_has_the_bits_of_one_worked_out_twice(monkeypatch, boundary):
    given = scenario()
    given["network"]["species"]["cells"]["boundary"] = boundary
    given["network"]["integrator"] = "explicit"
    once = wardian.run(given)
    monkeypatch.setattr(stencil, "is_costly", lambda *_: False)
    xr.testing.assert_equal(once, wardian.run(given))


def test_a_mirrored_or_turned_problem_has_the_mirrored_or_turned_answer():
    def solved(x, z, west, east, drift):
        cells = {
            "initial": f"1 + {x} + {z}^2",
            "porosity": f"1 + {x} * {z}",
            "diffusion": "cells",
            "drift": drift,
            "taxis": {"up": f"sin({x} + 2 * {z}) - cells", "speed": f"cells / (1 + slope + {x})"},
            "boundary": {west: {"value": f"3 + {z}", "exchange": 2}, east: "outflow"},
        }
        network = {"species": {"cells": cells}, "tick_duration": 0.02, "boundary": "closed"}
        given = scenario(network, {"nx": 6, "nz": 6, "spacing": 0.5}, rtol=1e-9)
        return wardian.run(given).network_concentration.values[-1, 0]

    plain = solved("x", "z", "west", "east", {"x": "cells - x"})
    mirrored = solved("(3 - x)", "z", "east", "west", {"x": "3 - x - cells"})
    turned = solved("z", "x", "south", "north", {"z": "cells - z"})
    assert mirrored[:, ::-1] == pytest.approx(plain, 1e-7)
    assert pytest.approx(plain, 1e-7) == turned.T


def test_an_expression_and_a_field_of_its_values_move_a_species_alike():
    x = (np.arange(8) + 0.5) / 8
    walls = {"initial": "x", "boundary": "periodic"}
    written = {"porosity": "1 + x", "diffusion": "0.1 * x", "drift": {"x": "x - 0.3"}}
    fields = {"porosity": list(1 + x), "diffusion": list(0.1 * x), "drift": {"x": list(x - 0.3)}}
    for keys in ["diffusion", "drift"], list(written):
        one, other = (
            wardian.run(on_a_line(walls | {key: row[key] for key in keys}, rtol=1e-9))
            for row in (written, fields)
        )
        xr.testing.assert_allclose(one.network_concentration, other.network_concentration, 1e-7)


def test_a_run_resumes_to_the_same_bits_and_verifies(command, tmp_path):
    (tmp_path / "all.yaml").write_text(yaml.safe_dump(scenario()))
    whole = command("all.yaml", "hydra.run.dir=whole").dataset
    command("all.yaml", "hydra.run.dir=parts", "ticks=2", "output.every=1")
    assert command("resume", "parts", "ticks=4").status == 0
    xr.testing.assert_equal(whole, xr.load_dataset("parts/result.nc"))
    assert command("verify", "parts").status == 0


def test_a_fit_finds_what_enters_and_the_porosity(tmp_path):
    row = {"porosity": 0.35, "diffusion": 0.05, "boundary": {"west": {"flux": "rain"}}}
    given = on_a_line(row | {"drift": {"x": 0.3}}, parameters={"rain": 2})
    given["clock"] = {"unit": "d", "tick": 1, "end": given.pop("ticks")}
    given["output"] = {"every": 1}
    truth = wardian.run(given)
    seen = {
        "inside": truth.network_concentration[:, 0, 1],
        "out": truth.network_boundary_flow[:, 0, 1],
    }
    (tmp_path / "seen.csv").write_text(
        "day,inside,out\n"
        + "".join(
            f"{n},{a},{b}\n"
            for n, (a, b) in enumerate(zip(*(v.values for v in seen.values()), strict=True))
        )
    )
    table = {"file": "seen.csv", "time": "day"}
    study = {
        "vary": {
            "rain": {"key": "network.parameters.rain", "low": 0.1, "high": 10},
            "pores": {"key": "network.species.A.porosity", "low": 0.1, "high": 0.9},
        },
        "data": {
            "inside": table
            | {"column": "inside", "variable": "network_concentration", "select": {"x": 0.1875}},
            "out": table
            | {"column": "out", "variable": "network_boundary_flow", "select": {"side": "east"}},
        },
    }
    starts = ["network.parameters.rain=1", "network.species.A.porosity=0.6"]
    found = wardian.fit(given | {"study": study}, starts).estimate
    assert found.sel(parameter=["rain", "pores"]).values == pytest.approx([2, 0.35], 1e-3)


def test_a_script_sets_what_a_wall_gives():
    row = {"diffusion": 1, "boundary": {"west": {"flux": "rain"}, "east": {"flux": 0}}}
    network = Network(NetworkConfig(species={"A": row}, parameters={"rain": 1}), Grid(nx=4))
    network.advance(1)
    assert network.read("boundary_flow").tolist() == [[1, 0]]
    network.set_parameter("rain", 3)
    network.set_series("species.A.boundary.east.flux", 0.125)
    network.advance(2)
    assert network.read("boundary_flow").tolist() == [[3, 0.125]]
    assert network.read("amount") == pytest.approx([1 + 2 * 3.125], 1e-12)


def test_a_flux_from_a_file_is_converted_and_the_flow_has_units(tmp_path):
    (tmp_path / "rain.csv").write_text("tick,rain\n1,3\n")
    rain = {"file": "rain.csv", "column": "rain", "units": "mg m-2 h-1", "beyond": "hold"}
    given = on_a_line({"units": "g m-3", "boundary": {"west": {"flux": rain}}})
    del given["ticks"]
    flow = wardian.run(given | {"clock": {"unit": "d", "tick": 1, "end": 2}}).network_boundary_flow
    assert flow.values[-1, 0].tolist() == pytest.approx([0.072, 0])
    assert flow.units == "g m-3 m d-1"


def test_each_element_of_a_row_has_its_own_wall():
    row = {"over": {"k": "kind"}, "diffusion": "1 + k", "boundary": {"value": "outside[k]"}}
    parameters = {"outside": {"over": ["kind"], "values": [2, 5]}}
    given = on_a_line(row, indices={"kind": 2}, parameters=parameters)
    found = wardian.run(given).network_concentration.values[-1]
    assert found == pytest.approx(np.outer([2, 5], np.ones(8)), 1e-4)


@pytest.mark.parametrize("grid", [{"nx": 4}, {"nx": 3, "nz": 4}], ids=["line", "plane"])
def test_plain_steps_take_a_value_for_each_species(grid):
    species = {name: {"diffusion": 1, "boundary": {"value": v}} for name, v in (("A", 2), ("B", 5))}
    result = wardian.run(scenario({"species": species, "integrator": "euler"}, grid, ticks=60))
    for name, value in ("A", 2), ("B", 5):
        assert result.network_concentration.sel(species=name)[-1].values == pytest.approx(value)


def test_a_species_that_another_block_carries_has_no_flow_here_and_keeps_its_units():
    species = {"A": {"stock": "surface"}, "B": {"taxis": {"up": "A", "speed": 1}, "initial": 1}}
    given = scenario(
        {"species": species}, {"nx": 4}, surface={"initial": [0, 1, 2, 3], "units": "g"}
    )
    given["processes"] = ["surface", "network"]
    result = wardian.run(given)
    assert math.isnan(result.network_boundary_flow.values[-1, 0, 0])
    assert (np.diff(result.network_concentration.values[-1, 1]) > 0).all()
    with pytest.raises(wardian.InputError, match=r"species\.A\.units = 'mg'.*differs from 'g'"):
        wardian.run(given, ["network.species.A.units=mg"])


MOVES = {"diffusion": 1}
EULER = {"integrator": "euler"}


@pytest.mark.parametrize(
    ("row", "network", "message"),
    [
        (MOVES | {"boundary": {"west": {"value": "2 * rian"}}}, {}, r"west\.value.*▸rian.*'rain'"),
        (MOVES | {"boundary": {"west": {"flux": "-A"}}}, {}, r"west\.flux.*species A.*`exchange`"),
        (MOVES | {"boundary": {"west": {"exchange": 1}}}, {}, r"west\.value.*missing"),
        (MOVES | {"boundary": {"west": {"value": 1, "flux": 1}}}, {}, r"west\.value.*unknown key"),
        (MOVES | {"boundary": {"west": {"value": -1}}}, {}, r"west\.value = -1.*from 0"),
        (MOVES | {"boundary": {"value": 1, "exchange": "-rain"}}, {}, r"exchange.*is -1 at t = 0"),
        (MOVES | {"boundary": {"west": "periodic"}}, {}, r"A\.boundary.*come in pairs"),
        (MOVES | {"boundary": {"top": "closed"}}, {}, r"A\.boundary\.top.*unknown key"),
        (MOVES | {"boundary": {"north": {"value": 1}}}, {}, r"A\.boundary\.north.*line"),
        ({"boundary": {"west": {"value": 1}}}, {}, r"A\.boundary\.west.*does not move"),
        ({"diffusion": "x - 0.5"}, {}, r"A\.diffusion.*is -0\.438 at t = 0 in cell x = 0"),
        ({"drift": {"x": "1 / A"}}, {}, r"A\.drift\.x.*is inf"),
        ({"diffusion": "slope"}, {}, r"unknown name 'slope'"),
        ({"taxis": {"up": "A"}}, {}, r"taxis\.speed.*missing"),
        ({"porosity": "1 - 2 * x"}, {}, r"A\.porosity = -0\.125.*above 0 \(at cell x = 4"),
        ({"retardation": 0}, {}, r"A\.retardation = 0.*above 0"),
        ({"porosity": "1 + t"}, {}, r"A\.porosity.*depends on the time"),
        ({"retardation": "1 + A"}, {}, r"A\.retardation.*depends on the species A"),
        (
            {"porosity": "rain"},
            {"parameters": {"rain": {"ticks": [1, 2], "values": [1, 2]}}},
            r"parameters\.rain.*decides a porosity",
        ),
        ({"change": "integral(A)"}, {"space": "box"}, r"A\.change.*needs a grid"),
        ({"change": "integral(A)"}, EULER, r"A\.change.*remove `integrator: euler`"),
        ({"diffusion": "A"}, EULER, r"A\.diffusion.*remove `integrator: euler`"),
        (MOVES | {"porosity": 0.5}, EULER, r"A\.porosity.*remove `integrator: euler`"),
        (MOVES | {"boundary": {"flux": 1}}, EULER, r"A\.boundary.*remove `integrator: euler`"),
        (
            MOVES,
            {"boundary": {"west": {"value": 1}}, "species": {"A": MOVES, "B": MOVES}},
            r"network\.boundary\.west.*would feed A and B alike.*species\.A\.boundary\.west",
        ),
    ],
)
def test_a_mistake_is_refused_before_the_run(row, network, message):
    with pytest.raises(wardian.InputError, match=message):
        wardian.run(on_a_line(row, **{"parameters": {"rain": 1}} | network))


def test_the_blocks_wall_may_take_from_all_or_feed_the_one_that_has_none_of_its_own():
    both = {"A": MOVES | {"initial": 1}, "B": MOVES | {"initial": 2}}
    emptied = wardian.run(on_a_line({}, boundary={"value": 0}, species=both))
    assert emptied.network_amount.values[-1] == pytest.approx(0, abs=1e-6)
    both["B"]["boundary"] = "closed"
    fed = wardian.run(on_a_line({}, boundary={"value": 5}, species=both))
    assert fed.network_amount.values[-1] == pytest.approx([5, 2], 1e-4)


def test_a_diffusivity_that_turns_negative_stops_the_run_and_is_named():
    row = {"initial": "x^3", "diffusion": "1.5 - t"}
    with pytest.raises(wardian.RunFailed, match=r"species\.A\.diffusion is -"):
        wardian.run(on_a_line(row, {"nx": 40, "spacing": 0.025}))


def test_a_diffusivity_may_vanish_where_a_species_fills_up():
    row = {"initial": "x < 0.5", "diffusion": "1 - A", "change": "50 * A * (1 - A)"}
    assert wardian.run(on_a_line(row)).network_concentration.values[-1] == pytest.approx(1, 1e-4)
