"""Tries whether the length of Euler's step decides the answer."""

import numpy as np

from wardian.solvers.compiler.arrays import LANES, Floats
from wardian.solvers.contract.inputs import Inputs
from wardian.solvers.network.euler_shares import Shares
from wardian.solvers.network.euler_stencil import STEP, Form
from wardian.solvers.network.euler_sweep import Sweep
from wardian.solvers.network.model import Model
from wardian.solvers.numerics.expressions.graph import Node
from wardian.solvers.transport import Walls

KEY = "tick_duration"
_SAMPLE = 256
_STEPS_ON_A_GRID = 128
_STEPS_IN_A_BOX = 4096
_TOLERATED = 0.05
"""Halving the step halves the error, so the error is about twice this."""
_GOLDEN = 0.6180339887498949


def next_trial(tick: int) -> int:
    """The first tick from this one on that begins with a trial: 1, 4, 16, 64 and so on."""
    return 1 << ((tick - 1).bit_length() + 1) // 2 * 2


def warn_of_long_steps(
    model: Model,
    states: Floats,
    values: Shares,
    fields: tuple[Node, ...],
    timing: tuple[float, float, int],
    inputs: Inputs,
) -> None:
    """Run some cells' reactions ahead with the step and with half of it, and compare the two.

    `states` are on (state, z, x). `timing` is the time, the step, and the number of steps to come.
    """
    (start, step, steps), count = timing, states[0].size
    steps = min(steps, _STEPS_IN_A_BOX if count == 1 else _STEPS_ON_A_GRID)
    # Spread evenly, but in step with no pattern.
    cells = (
        (np.arange(_SAMPLE) * _GOLDEN % 1 * count).astype(int) if count > _SAMPLE else slice(None)
    )
    sample = np.ascontiguousarray(states.reshape(len(states), 1, -1)[:, :, cells])
    size = sample.shape[2]
    sweep = Sweep(model, Form(fields, (), Walls(), False, size % LANES > 0), (1, size), False, 1)
    values = {key: np.ravel(v)[cells] if np.ndim(v) else v for key, v in values.items()}
    marks = np.unique(np.geomspace(1, steps, 2 * steps.bit_length()).round().astype(int)).tolist()
    paths = []
    for parts in (1, 2):
        sweep.set({**values, STEP: step / parts})
        paths.append(_path(sweep, sample, start, step / parts, [parts * mark for mark in marks]))
    # Where both fail, the equations are at fault, and the run will say so.
    if not (both := min(map(len, paths))):
        return
    whole, halved = (np.array(path[:both]) for path in paths)
    with np.errstate(all="ignore"):
        peaks = np.maximum(np.abs(halved).max(axis=(0, 2)), np.abs(states).max(axis=(1, 2)))
        changes = np.nan_to_num(np.abs(whole - halved).max(axis=0).mean(axis=1) / peaks)
    state = int(changes.argmax())
    if changes[state] > _TOLERATED:
        size_of_change = f"{changes[state]:.0%} of" if changes[state] < 1 else "more than"
        inputs.warn(
            KEY,
            f"Euler's step of {step:g} may decide the answer: from t = {start:g} on, halving it "
            f"changes {model.states[state].name} by {size_of_change} its peak; "
            "lower tick_duration, or use `integrator: auto`",
        )


def _path(
    sweep: Sweep, sample: Floats, start: float, step: float, marks: list[int]
) -> list[Floats]:
    """The sample after each number of steps, for as long as it is finite."""
    path, done, totals = [], 0, np.zeros((sweep.sums, 2))
    for mark in marks:
        while done < mark:
            steps, new = np.arange(done, min(mark, done + sweep.depth)), np.empty_like(sample)
            if sweep.take(sample, new, start + step * steps, totals) is None:
                return path
            sample, done = new, done + len(steps)
        path.append(sample[:, 0])
    return path
