"""Chemotaxis beside py-pde, and overland flow beside Landlab. All is on one thread.

`WARDIAN_CATCHMENT` may name Landlab's `hugo_site.asc`, or another terrain whose outlet is in the
east. Without it, a made-up valley stands in.
"""

import os
import time

import numpy as np
from threadpoolctl import threadpool_limits

import wardian
from benchmarks.timing import Result, best_seconds

SPACING, ATTRACTION = 0.25, 5


def keller_segel_against_py_pde():
    for size, span in (64, 10), (256, 10):
        yield _keller_segel(size, span)


def _keller_segel(size, span):
    """Its stepper is compiled beforehand. Stability sets its step, whatever its tolerance."""
    import pde

    pde.config["backend.numba.multithreading"] = "never"
    cells = {
        "initial": "1 + 0.1*sin(0.7*x)*cos(x*x + z)",
        "diffusion": 1,
        "taxis": {"up": "c", "speed": ATTRACTION},
        "change": "n * (1 - n)",
    }
    species = {"c": {"initial": 1, "diffusion": 1, "change": "n - c"}, "n": cells}
    model = wardian.Model(
        {
            "ticks": 1,
            "threads": 1,
            "grid": {"nx": size, "nz": size, "spacing": SPACING},
            "processes": ["network"],
            "network": {"tick_duration": span, "boundary": "periodic", "species": species},
        }
    )
    start, end = model.run().network_concentration.values
    grid = pde.CartesianGrid([[0, size * SPACING]] * 2, size, periodic=True)
    climbing = f"{ATTRACTION} * (n * laplace(c) + dot(gradient(n), gradient(c)))"
    equations = pde.PDE({"c": "laplace(c) + n - c", "n": f"laplace(n) - {climbing} + n * (1 - n)"})
    solver = pde.solvers.RungeKuttaSolver(equations, backend="numba", adaptive=True)
    state = pde.FieldCollection([pde.ScalarField(grid, field) for field in start])
    stepper = solver.make_stepper(state, dt=1e-3)

    def theirs():
        state.data[:], solver.info["dt"] = start, 1e-3
        stepper(state, 0.0, float(span))

    seconds = best_seconds({"ours": model.run, "theirs": theirs}, 2, time.process_time)
    apart = abs(state.data - end).max() / end.max()
    detail = (
        f"{seconds['ours']:.3g} s against {seconds['theirs']:.3g} s; they differ by {apart:.0e}"
    )
    ratio = seconds["theirs"] / seconds["ours"]
    return Result(f"Keller–Segel {size}², to t = {span}", "py-pde", ratio, "≥ 5", detail)


RAIN, STORM, MINUTES, ROUGHNESS, CELL, OUTSIDE = 0.05 / 3600, 30, 120, 0.03, 10.0, -9999


def _terrain():
    if file := os.environ.get("WARDIAN_CATCHMENT"):
        return np.loadtxt(file, skiprows=6)[::-1]
    north, east = np.indices((55, 76)) * CELL
    valley = 100 - 0.03 * east + 0.08 * abs(north - 270)
    return np.where(np.hypot((east - 400) / 352, (north - 270) / 230) < 1, valley, OUTSIDE)


def overland_flow_against_landlab():
    """Landlab takes its default step. Its outlet's discharge swings, so it is a minute's mean."""
    from landlab import RasterModelGrid
    from landlab.components import OverlandFlow

    ground = _terrain()
    water = {
        "change": "rain * (ground > 0)",
        "taxis": {"up": "-(ground + water)", "speed": "water^(2/3) / (n * sqrt(slope + 1e-6))"},
        "boundary": {"east": "outflow"},
    }
    rain = {"ticks": [1, STORM + 1], "values": [RAIN, 0]}
    model = wardian.Model(
        {
            "clock": {"unit": "s", "tick": 60, "end": 60 * MINUTES},
            "threads": 1,
            "grid": {"nx": ground.shape[1], "nz": len(ground), "spacing": CELL},
            "processes": ["network"],
            "network": {
                "obstacles": 1.0 * (ground == OUTSIDE),
                "parameters": {"n": ROUGHNESS, "rain": rain, "ground": np.maximum(ground, 0)},
                "species": {"water": water},
            },
            "output": {"every": 1},
        }
    )

    def ours():
        return -model.run().network_boundary_flow.values[1:, 0, 1]

    def theirs():
        grid = RasterModelGrid(ground.shape, CELL)
        grid.add_field("topographic__elevation", ground.flatten())
        grid.add_zeros("surface_water__depth")
        [outlet] = grid.set_watershed_boundary_condition(
            "topographic__elevation", return_outlet_id=True
        )
        flow = OverlandFlow(grid, mannings_n=ROUGHNESS, steep_slopes=True)
        now, link, discharges = 0.0, grid.links_at_node[outlet][2], []
        for minute in range(MINUTES):
            flow.rainfall_intensity = RAIN * (minute < STORM)
            passed = 0.0
            while (left := 60 * (minute + 1) - now) > 1e-9:
                step = min(flow.calc_time_step(), left)
                flow.overland_flow(step)
                now += step
                passed += step * CELL * grid.at_link["surface_water__discharge"][link]
            discharges.append(passed / 60)
        return np.array(discharges)

    runs, found = {"ours": ours, "theirs": theirs}, {}
    keeping = {name: lambda n=name: found.update({n: runs[n]()}) for name in runs}
    with threadpool_limits(1):
        seconds = best_seconds(keeping, 2, time.process_time)
    detail = " against ".join(
        f"{seconds[name]:.3g} s (peak {flow.max():.3g} m³/s at {flow.argmax() + 1} min)"
        for name, flow in found.items()
    )
    ratio = seconds["theirs"] / seconds["ours"]
    yield Result("A storm's hydrograph on 76 × 55", "Landlab", ratio, "≥ 1", detail)


BENCHMARKS = [keller_segel_against_py_pde, overland_flow_against_landlab]
