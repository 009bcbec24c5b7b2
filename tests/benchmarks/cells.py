"""Stiff chemistry in many cells, beside MICM. It comes with the dependency group `peers`."""

import time

import numpy as np
from scipy.integrate import solve_ivp

from benchmarks.timing import ROUNDS, Result
from wardian.solvers import Context, Grid
from wardian.solvers.network import Network, NetworkConfig

SIDE, SPAN, RTOL = 100, 40.0, 1e-4
REACTIONS = [("A", "B", 0.04), ("BB", "BC", 3e7), ("BC", "AC", 1e4)]
# Cells differ, so that their steps do too.
STARTS = np.random.default_rng(0).uniform(0.5, 1.5, SIDE * SIDE)


def _ours(atol):
    config = NetworkConfig(
        tick_duration=SPAN,
        rtol=RTOL,
        atol=atol,
        species={"A": {"initial": STARTS.reshape(SIDE, SIDE).tolist()}, "B": {}, "C": {}},
        reactions={
            f"r{index}": {"equation": f"{' + '.join(left)} -> {' + '.join(right)}", "k": k}
            for index, (left, right, k) in enumerate(REACTIONS)
        },
    )
    network = Network(config, Grid(nx=SIDE, nz=SIDE), Context(threads=1))
    read = network.variables()["concentration"].read
    return lambda: network.advance(1), lambda: read().reshape(3, -1)


def _micm(atol):
    import musica.mechanism_configuration as mc
    from musica.micm import MICM, RosenbrockSolverParameters, SolverType

    species = {name: mc.Species(name=name) for name in "ABC"}
    gas = mc.Phase(name="gas", species=list(species.values()))
    reactions = [
        mc.Arrhenius(
            A=k,
            reactants=[species[name] for name in left],
            products=[species[name] for name in right],
            gas_phase=gas,
        )
        for left, right, k in REACTIONS
    ]
    mechanism = mc.Mechanism(
        name="Robertson", species=list(species.values()), phases=[gas], reactions=reactions
    )
    tolerances = RosenbrockSolverParameters(relative_tolerance=RTOL, absolute_tolerances=[atol] * 3)
    solver = MICM(
        mechanism=mechanism, solver_type=SolverType.rosenbrock, solver_parameters=tolerances
    )
    state, cells = solver.create_state(len(STARTS)), len(STARTS)
    state.set_conditions([300.0] * cells, [1e5] * cells)
    state.set_concentrations({"A": STARTS.tolist(), "B": [0.0] * cells, "C": [0.0] * cells})
    return (
        lambda: solver.solve(state, SPAN),
        lambda: np.array([state.get_concentrations()[name] for name in "ABC"]),
    )


def _largest_error(found):
    """Relative, in a few cells, against Radau at a tight tolerance."""

    def change(_, y):
        slow, fast, back = 0.04 * y[0], 3e7 * y[1] ** 2, 1e4 * y[1] * y[2]
        return back - slow, slow - fast - back, fast

    exact = [
        solve_ivp(change, (0, SPAN), [a, 0, 0], "Radau", rtol=1e-9, atol=1e-14).y[:, -1]
        for a in STARTS[:4]
    ]
    return np.abs(found[:, :4].T / exact - 1).max()


def _compared(atol):
    seconds, found = {}, {}
    for _ in range(ROUNDS + 1):
        for name, prepare in ("ours", _ours), ("MICM", _micm):
            solve, read = prepare(atol)
            start = time.process_time()
            solve()
            seconds[name] = min(seconds.get(name, np.inf), time.process_time() - start)
            found[name] = read()
    detail = "; ".join(
        f"{name} {1e3 * seconds[name]:.1f} ms, error {_largest_error(found[name]):.0e}"
        for name in seconds
    )
    work = f"Robertson in 10,000 cells, atol {atol:g}, one thread"
    return Result(work, "MICM, vectorised", seconds["MICM"] / seconds["ours"], "≥ 2", detail)


def robertson_in_cells():
    """MICM's time depends much on `atol`."""
    yield from map(_compared, (1e-12, 1e-6))


BENCHMARKS = [robertson_in_cells]
