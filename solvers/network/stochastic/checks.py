"""What a stochastic network refuses before it runs."""

import numpy as np

from wardian.solvers.compiler.arrays import Floats
from wardian.solvers.contract.inputs import Inputs
from wardian.solvers.network.config import NetworkConfig
from wardian.solvers.network.outputs import Outputs
from wardian.solvers.network.stochastic.reacting import NEARLY_WHOLE
from wardian.solvers.system.model import NetworkModel
from wardian.solvers.values.errors import NO_VALUE, bad_input

_LARGEST_COUNT = 1e15
_REMEDY = "cannot be stochastic; write it as reactions, or set integrator=auto"


def check_setting(on_grid: bool, starts_steady: bool, inputs: Inputs) -> None:
    key = inputs.full_key("integrator")
    if on_grid:
        raise bad_input(key, "stochastic", "runs in a box; set space=box, or integrator=auto")
    if starts_steady:
        remedy = "never comes to rest; remove `initial_state`, and run until the start is forgotten"
        raise bad_input(key, "stochastic", remedy)


def check_model(model: NetworkModel, config: NetworkConfig, inputs: Inputs) -> None:
    for flux in (flux for flux in model.fluxes if not flux.is_reaction):
        if flux.name.startswith("sbml: "):
            what = flux.name.removeprefix("sbml: ")
            inputs.problem("sbml", config.sbml_file, f"has {what}, which {_REMEDY}")
        else:
            inputs.problem(flux.name, NO_VALUE, _REMEDY)
    if model.storage:
        remedy = "takes no `porosity` or `retardation`, since it counts; remove them"
        inputs.problem("integrator", "stochastic", remedy)


def as_counts(model: NetworkModel, outputs: Outputs, initial: Floats, inputs: Inputs) -> Floats:
    """The states, with those that react as whole numbers. Their changes must be whole too."""
    evaluators = outputs.evaluators
    changes = evaluators.coefficients.at(outputs.frame(0))
    for term in np.flatnonzero(changes % 1).tolist():
        flux, state = evaluators.term_fluxes[term], model.states[evaluators.term_states[term]]
        remedy = f"changes {state.name} by {changes[term]:g}; give it whole coefficients"
        inputs.problem(f"reactions.{model.fluxes[flux].name}", NO_VALUE, remedy)
    counts, reacting = initial.copy(), evaluators.term_states
    counts[reacting] = np.rint(initial[reacting])
    is_wrong = np.abs(counts - initial) > NEARLY_WHOLE * np.abs(counts)
    is_wrong[reacting] |= np.abs(counts[reacting]) > _LARGEST_COUNT
    for state in np.flatnonzero(is_wrong).tolist():
        remedy = f"is no count; give a whole number, up to {_LARGEST_COUNT:g}"
        inputs.problem(f"species.{model.states[state].name}.initial", float(initial[state]), remedy)
    inputs.check()
    return counts
