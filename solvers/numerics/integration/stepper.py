"""An integrator that chooses its own steps, and can be read at any time within the latest.

Its whole state is arrays, so it can be saved and resumed between any two steps. With `AUTO` it
begins explicitly, turns implicit when stability holds the steps back, and turns back when it can.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from wardian.solvers.compiler.arrays import LANES, Floats, padded_zeros
from wardian.solvers.compiler.kernels import (
    inlined,
    kernel,
    load,
    out_of_line,
    splat,
    store,
    sum_lanes,
)
from wardian.solvers.numerics.integration.controller import (
    LONGEST_STEP,
    MOST_GROWTH,
    NO_MEMORY,
    SHORTEST_STEP,
    error_norm,
    memory_of,
    step_after_rejection,
    step_after_success,
    tolerance,
)
from wardian.solvers.numerics.integration.dense_output import (
    DROPPED,
    ROWS,
    extend_path,
    fit_explicit,
    fit_implicit,
    read_path,
)
from wardian.solvers.numerics.integration.dense_output import END as END
from wardian.solvers.numerics.integration.rosenbrock import solve_with_flows, try_step
from wardian.solvers.numerics.integration.system import (
    System,
    add_flows,
    add_responses,
    clear,
    combine,
)
from wardian.solvers.numerics.integration.tableaux import (
    CURVE,
    EXPLICIT_A,
    EXPLICIT_ERROR,
    EXPLICIT_STAGES,
    MOST_STAGES,
)
from wardian.solvers.numerics.summation import two_sum

AUTO, EXPLICIT, IMPLICIT = range(3)
# The places in `clock`. BEGAN and REACHED bound the latest step.
BEGAN, REACHED, STEPS, IMPLICIT_STEPS, NEXT_STEP = range(5)
_DROPPED_TIME, _IS_STIFF, _EVIDENCE, _RATES_ARE_KNOWN, _MEMORY, _STALLED, _PLACES = range(5, 12)

_ORDER = 5
"""Of both methods."""
_BLIND_FIRST_STEP = 1e-6
_MOST_STALLED = 5000
"""Steps in a row that are too short to change the time."""
# Values of h·|λ|. The explicit pair is stable up to 3.3, but is held back well before that.
_STIFF_ABOVE, _EASY_BELOW = 1.5, 1.0
_STEPS_TO_SWITCH, _REJECTIONS_TO_SWITCH, _TRIES_TO_LAND = 8, 6, 4
_LAST = EXPLICIT_STAGES - 1
# The sums of the uᵢ that give Rodas5P's interpolant, and its slope, halfway through a step.
HALFWAY = CURVE[0] / 2 + CURVE[1] / 4 + CURVE[2] / 8 + CURVE[3] / 16
HALFWAY_SLOPE = CURVE[0] + CURVE[2] / 4
_LAST_GAP = EXPLICIT_A[-1] - EXPLICIT_A[-2]
_POWERS, _GOLDEN = 5, 0.6180339887498949


@inlined
def _all_of_it(problem: Any, stepper: Any) -> float:
    return 1.0


class Equations(NamedTuple):
    """`inlined` functions of (problem, point, out). The arrays may be longer than is needed.

    Make it a constant of a module, and name it in a kernel. The functions are then compiled into
    the steps, so that handing them in costs nothing and the kernel can be cached.
    """

    rates: Callable[[Any, Floats, Floats], None]
    """g. One that is not finite rejects the step."""
    jacobian: Callable[[Any, Floats, Floats], None]
    """The entries of G. One that is not finite, as that of √y at 0, is taken as 0."""
    admissible: Callable[[Any, Any], float] = _all_of_it
    """Of (problem, stepper): how much of a step that has passed the error test may be kept.

    The step begins at `path[END]`. With a share below 1, it is tried again at about that length.
    """


class Stepper(NamedTuple):
    system: System
    clock: Floats
    path: Floats
    integral_path: Floats
    point: Floats
    """Where the equations were last evaluated."""
    tolerances: Floats
    atol: Floats
    rtol: float
    method: int


def new_stepper(
    system: System,
    values: ArrayLike,
    *,
    method: int = AUTO,
    rtol: float,
    atol: ArrayLike,
    time: float = 0.0,
) -> Stepper:
    width = len(system.change)
    clock, path = np.zeros(_PLACES), padded_zeros(ROWS, width)
    clock[BEGAN] = clock[REACHED] = time
    clock[_IS_STIFF], clock[_MEMORY] = method == IMPLICIT, NO_MEMORY
    path[END, : system.unknowns] = values
    return Stepper(
        system=system,
        clock=clock,
        path=path,
        integral_path=padded_zeros(ROWS, system.rates.shape[1]),
        point=padded_zeros(width),
        tolerances=np.zeros(system.unknowns),
        atol=np.maximum(np.full(system.unknowns, atol, np.float64), 1e-300),
        rtol=float(rtol),
        method=method,
    )


def state_of(stepper: Stepper) -> dict[str, Floats]:
    """The live arrays on which later steps depend. Copy into them to resume."""
    return {
        "clock": stepper.clock,
        "path": stepper.path,
        "integral_path": stepper.integral_path,
        "rates": stepper.system.rates[0],
    }


@inlined
def interpolate(stepper: Stepper, time: float, out: Floats) -> None:
    """The first unknowns, at a time within the latest step."""
    read_path(stepper.path, fraction_of_step(stepper.clock, time), out)


@inlined
def interpolate_integrals(stepper: Stepper, time: float, out: Floats) -> None:
    """The first fluxes' integrals since the beginning, likewise."""
    read_path(stepper.integral_path, fraction_of_step(stepper.clock, time), out)


@inlined
def fraction_of_step(clock: Floats, time: float) -> float:
    if time >= clock[REACHED] or clock[BEGAN] == clock[REACHED]:
        return 1.0
    return float((time - clock[BEGAN]) / (clock[REACHED] - clock[BEGAN]))


@inlined
def length_of_step(clock: Floats, before: Floats) -> float:
    """Of the latest, from the clock before it, without the rounding of the time."""
    return float(
        (clock[REACHED] - before[REACHED]) + (clock[_DROPPED_TIME] - before[_DROPPED_TIME])
    )


@inlined
def turn_implicit(stepper: Stepper) -> None:
    """If the method is open. It turns back if nothing is stiff."""
    if stepper.method == AUTO and not stepper.clock[_IS_STIFF]:
        stepper.clock[_IS_STIFF], stepper.clock[_EVIDENCE] = 1.0, 0.0


@kernel
def restart(stepper: Stepper, time: float) -> None:
    """Cut the latest step back to a time. The equations and `path[END]` may then be changed."""
    clock, fraction = stepper.clock, fraction_of_step(stepper.clock, time)
    for path in (stepper.path, stepper.integral_path):
        read_path(path, fraction, path[END])
    for i in range(stepper.path.shape[1]):
        stepper.path[DROPPED, i] = 0.0
    clock[BEGAN] = clock[REACHED] = time
    clock[_DROPPED_TIME] = clock[_RATES_ARE_KNOWN] = 0.0


@inlined
def take_step(
    equations: Equations, problem: Any, stepper: Stepper, limit: float, next_read: float = -np.inf
) -> bool:
    """One step, which ends at the limit at the latest. False if none could be found.

    A step that ends before `next_read` is cheaper. Its unknowns can still be read at any time, but
    its integrals only at its ends, and it cannot be cut back.
    """
    system, clock, here = stepper.system, stepper.clock, stepper.path[END]
    bound = (equations, problem, stepper)
    left = (limit - clock[REACHED]) - clock[_DROPPED_TIME]
    if left < SHORTEST_STEP:
        clock[BEGAN] = clock[REACHED] = max(limit, clock[REACHED])
        return True
    if clock[_STALLED] > _MOST_STALLED:
        return False
    if not clock[_RATES_ARE_KNOWN]:
        clear(system.change)
        if not _evaluate(bound, system, system.rates[0]):
            return False
    wanted = clock[NEXT_STEP] if clock[NEXT_STEP] > 0 else _first_step(stepper)

    linearised, rejections = False, 0
    while wanted >= SHORTEST_STEP:
        step = min(wanted, left)
        if clock[_IS_STIFF]:
            if not linearised:
                equations.jacobian(problem, here, system.jacobian)
                for i in range(len(system.jacobian)):
                    system.jacobian[i] = (
                        system.jacobian[i] if np.isfinite(system.jacobian[i]) else 0.0
                    )
                linearised = True
            error = _try_implicit(bound, stepper, step, next_read)
        else:
            error = _try_explicit(bound, stepper, step)
        share = equations.admissible(problem, stepper) if error <= 1 else 0.0
        if share == 1:
            before = clock[REACHED] - clock[BEGAN]
            _accept(stepper, step, limit if step == left else np.inf)
            _plan_next_step(stepper, step, wanted, before, error, rejections)
            return True
        if error <= 1:
            wanted = step * min(max(share, 0.1), 1.0 if rejections < _TRIES_TO_LAND else 0.5)
        else:
            wanted = step_after_rejection(step, error)
        rejections += 1
        if stepper.method == AUTO and rejections == _REJECTIONS_TO_SWITCH:
            clock[_IS_STIFF], clock[_EVIDENCE] = 1.0, 0.0
    return False


@out_of_line
def _evaluate(bound: Any, system: System, rates: Floats) -> bool:
    equations, problem, stepper = bound
    here, dropped = stepper.path[END], stepper.path[DROPPED]
    for i in range(0, len(here), LANES):
        store(stepper.point, i, load(here, i) + (load(system.change, i) + load(dropped, i)))
    equations.rates(problem, stepper.point, rates)
    # Zero times a rate is 0 only if the rate is finite.
    zeros = splat(0.0)
    for i in range(0, len(rates), LANES):
        zeros = zeros + 0.0 * load(rates, i)
    return sum_lanes(zeros) == 0


@inlined
def _try_explicit(bound: Any, stepper: Stepper, step: float) -> float:
    """Returns the error over the tolerance, and leaves the step's polynomials if that is ≤ 1."""
    system = stepper.system
    for stage in range(EXPLICIT_STAGES):
        if stage:
            combine(system.stages, EXPLICIT_A[stage], stage, step, system.change)
            if not _evaluate(bound, system, system.rates[stage]):
                return np.inf
        _find_flows(system, stage)
    combine(system.stages, EXPLICIT_ERROR, EXPLICIT_STAGES, step, system.scratch)
    set_tolerances(stepper)
    error = error_norm(system.scratch, stepper.tolerances)
    if error <= 1:
        fit_explicit(system, step, stepper.path, stepper.integral_path)
    return error


@inlined
def _try_implicit(bound: Any, stepper: Stepper, step: float, next_read: float) -> float:
    system = stepper.system
    if not try_step(_evaluate, bound, system, step):
        return np.inf
    set_tolerances(stepper)
    error = error_norm(system.stages[MOST_STAGES - 1], stepper.tolerances)
    if error > 1:
        return error
    # A fast unknown is right at the end of any step, however long, so that says nothing of the
    # interpolant. Its error is how far it misses the equations halfway, through the step's matrix.
    combine(system.stages, HALFWAY, MOST_STAGES, 1.0, system.change)
    if not _evaluate(bound, system, system.rates[MOST_STAGES]):
        return np.inf
    combine(system.stages, HALFWAY_SLOPE, MOST_STAGES, -1.0 / step, system.scratch)
    solve_with_flows(system, system.rates[MOST_STAGES], system.scratch)
    error = max(error, error_norm(system.scratch, stepper.tolerances))
    if error > 1:
        return error
    within = stepper.clock[REACHED] + (step + stepper.clock[_DROPPED_TIME]) >= next_read
    path, integrals = stepper.path, stepper.integral_path
    fitted = fit_implicit(system, step, stepper.tolerances, path, integrals, within)
    return error if fitted else np.inf


@inlined
def _find_flows(system: System, stage: int) -> None:
    clear(system.stages[stage])
    add_flows(system, system.rates[stage], system.stages[stage])


@kernel
def set_tolerances(stepper: Stepper) -> None:
    for i in range(len(stepper.tolerances)):
        before = stepper.path[END, i]
        allowed = tolerance(
            stepper.atol[i], stepper.rtol, before, before + stepper.system.change[i]
        )
        stepper.tolerances[i] = allowed if allowed < np.inf else np.nan


@kernel
def _first_step(stepper: Stepper) -> float:
    """A hundredth of the time in which the unknowns would change by their own size."""
    _find_flows(stepper.system, 0)
    set_tolerances(stepper)
    size = error_norm(stepper.path[END], stepper.tolerances)
    speed = error_norm(stepper.system.stages[0], stepper.tolerances)
    if size < 1 or speed == 0:
        return _BLIND_FIRST_STEP
    return min(max(0.01 * size / speed, 1e-100), LONGEST_STEP)


@out_of_line
def _accept(stepper: Stepper, step: float, lands_on: float) -> None:
    clock, rates = stepper.clock, stepper.system.rates
    extend_path(stepper.path)
    extend_path(stepper.integral_path)
    clock[BEGAN] = clock[REACHED]
    clock[REACHED], clock[_DROPPED_TIME] = two_sum(clock[BEGAN], step + clock[_DROPPED_TIME])
    if lands_on < np.inf:
        clock[REACHED], clock[_DROPPED_TIME] = lands_on, 0.0
    stalled = step < 1e-15 * abs(clock[REACHED])
    clock[_STALLED] = clock[_STALLED] + 1 if stalled else 0.0
    clock[STEPS] += 1
    clock[IMPLICIT_STEPS] += clock[_IS_STIFF]
    clock[_RATES_ARE_KNOWN] = 1 - clock[_IS_STIFF]
    for flux in range(rates.shape[1]):
        rates[0, flux] = rates[_LAST, flux]


@out_of_line
def _plan_next_step(
    stepper: Stepper, step: float, wanted: float, before: float, error: float, rejections: int
) -> None:
    """`before` is the length of the step before this, or 0 after a restart."""
    clock, most_growth = stepper.clock, 1.0 if rejections else MOST_GROWTH
    clock[NEXT_STEP] = step_after_success(
        step, error, wanted, before, clock[_MEMORY], most_growth, clock[_IS_STIFF] != 0, _ORDER
    )
    clock[_MEMORY] = memory_of(error)
    if stepper.method != AUTO:
        return
    if clock[_IS_STIFF]:
        clock[_EVIDENCE] += 1
        if clock[_EVIDENCE] >= _STEPS_TO_SWITCH:
            easy = (
                clock[NEXT_STEP] * _fastest_rate(stepper.system, stepper.tolerances) < _EASY_BELOW
            )
            clock[_IS_STIFF], clock[_EVIDENCE] = 0.0 if easy else 1.0, 0.0
    else:
        held_back = _explicit_stiffness(stepper.system, stepper.tolerances) > _STIFF_ABOVE
        clock[_EVIDENCE] = max(clock[_EVIDENCE] + (1.0 if held_back else -0.25), 0.0)
        if clock[_EVIDENCE] >= _STEPS_TO_SWITCH:
            clock[_IS_STIFF], clock[_EVIDENCE] = 1.0, 0.0


@inlined
def _explicit_stiffness(system: System, tolerances: Floats) -> float:
    """h·|λ|, from the last two stages, which are at the same time."""
    stages, gaps = system.stages, system.scratch
    combine(stages, _LAST_GAP, _LAST, 1.0, gaps)
    apart = error_norm(gaps, tolerances)
    for i in range(len(gaps)):
        gaps[i] = stages[_LAST, i] - stages[_LAST - 1, i]
    return error_norm(gaps, tolerances) / apart


@inlined
def _fastest_rate(system: System, tolerances: Floats) -> float:
    """|λ|, as the mean growth of a vector under the Jacobian, once it has turned towards λ's."""
    vector, rates, growth = system.scratch, system.rates[_LAST], 1.0
    for i in range(len(tolerances)):
        # Uneven, so that it is at rest in no symmetric system.
        vector[i] = tolerances[i] * ((i + 1) * _GOLDEN % 1.0)
    for power in range(_POWERS):
        clear(rates)
        add_responses(system, vector, 1.0, rates)
        clear(vector)
        add_flows(system, rates, vector)
        size = error_norm(vector, tolerances)
        if size == 0:
            return 0.0
        for i in range(len(vector)):
            vector[i] /= size
        growth *= size if power >= _POWERS - 2 else 1.0
    return float(np.sqrt(growth))
