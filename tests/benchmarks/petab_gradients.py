"""The likelihood and its gradient for published PEtab problems, beside AMICI.

`WARDIAN_PETAB_PROBLEMS` names a folder of the problems, and `WARDIAN_AMICI` a virtual environment
with `amici[petab]` and `scipy`. AMICI's compiled models are kept in that environment.
"""

import functools
import json
import os
import subprocess
import time
from pathlib import Path

import numpy as np

import wardian
from benchmarks.timing import Result, best_seconds
from wardian.pipeline.studies.fit.likelihood import Likelihood

PROBLEMS = ("Boehm_JProteomeRes2014", "Zheng_PNAS2012", "Bachmann_MSB2011")


def _ours(likelihood, values):
    found = likelihood.at(values[None], slopes=True)
    gradient = found.residuals[0] @ found.residual_slopes[0] + found.log_sigma_slopes[0].sum(0)
    return found.negative_log_likelihood[0], gradient


def _amici(environment, file):
    """By forward and by adjoint sensitivities."""
    script = Path(__file__).with_name("petab_amici.py")
    path = f"{environment / 'bin'}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        [environment / "bin" / "python", script, file, environment / "models"],
        env=os.environ | {"PATH": path},
        capture_output=True,
        check=True,
    )
    return json.loads(done.stdout.splitlines()[-1])


def petab_gradients():
    if not {"WARDIAN_PETAB_PROBLEMS", "WARDIAN_AMICI"} <= os.environ.keys():
        return
    for name in PROBLEMS:
        file = next(Path(os.environ["WARDIAN_PETAB_PROBLEMS"]).rglob(f"{name}.yaml"))
        likelihood = Likelihood(wardian.Model(file))
        values = np.array([parameter.start for parameter in likelihood.parameters])
        work = functools.partial(_ours, likelihood, values)
        seconds = best_seconds({"ours": work}, clock=time.process_time)["ours"]
        peers = _amici(Path(os.environ["WARDIAN_AMICI"]), file)
        fastest = min(peers, key=lambda peer: peer["seconds"])

        # At an optimum the gradient is nearly 0, so its errors are absolute, by ln(parameter).
        value, gradient = work()
        expected = np.array([peers[0]["gradient"][each.name] for each in likelihood.parameters])
        detail = (
            f"{seconds * 1e3:.1f} ms and {fastest['seconds'] * 1e3:.1f} ms "
            f"({fastest['method']}); "
            f"the values differ by {abs(value - peers[0]['value']):.0e}, "
            f"and the gradients by {abs((gradient - expected) * values).max():.0e}"
        )
        work_name = f"Likelihood and gradient of {name.partition('_')[0]}"
        yield Result(work_name, "AMICI", fastest["seconds"] / seconds, "≥ 2", detail)


BENCHMARKS = [petab_gradients]
