"""AMICI's likelihood and gradient for a PEtab problem, for `petab_gradients.py`.

It runs in AMICI's own environment: `python petab_amici.py PROBLEM.yaml MODELS_FOLDER`. Only the
compiled simulations are timed, with their parameters already filled in.
"""

import json
import sys
import time
from pathlib import Path

import petab.v1 as petab
from amici.importers.petab.v1 import import_petab_problem
from amici.sim import sundials
from amici.sim.sundials.petab.v1 import simulate_petab

REPEATS = 3
# As loose as ours. Its own defaults, 1e-8 and 1e-16, take longer.
RTOL, ATOL = 1e-6, 1e-12


def main(file, models):
    problem = petab.Problem.from_yaml(file)
    name = Path(file).stem
    model = import_petab_problem(problem, Path(models) / name, model_name=name, verbose=False)
    found = []
    for method in ("forward", "adjoint"):
        solver = model.create_solver()
        solver.set_sensitivity_order(sundials.SensitivityOrder.first)
        solver.set_sensitivity_method(getattr(sundials.SensitivityMethod, method))
        solver.set_relative_tolerance(RTOL)
        solver.set_absolute_tolerance(ATOL)
        result = simulate_petab(problem, amici_model=model, solver=solver)
        solver.set_return_data_reporting_mode(sundials.RDataReporting.likelihood)
        seconds = []
        for _ in range(REPEATS):
            start = time.process_time()
            sundials.run_simulations(model, solver, result["edatas"])
            seconds.append(time.process_time() - start)
        gradient = {name: -float(slope) for name, slope in result["sllh"].items()}
        found.append(
            {"method": method, "seconds": min(seconds)}
            | {"value": -float(result["llh"]), "gradient": gradient}
        )
    print(json.dumps(found))


if __name__ == "__main__":
    main(*sys.argv[1:])
