"""Tries whether the length of Euler's step decides the answer."""

import itertools

import numpy as np

from wardian.solvers.compiler.arrays import LANES, Array, Floats, Ints
from wardian.solvers.contract.inputs import Inputs
from wardian.solvers.network.grid.stencil import StencilForm, Values
from wardian.solvers.network.grid.sweep import EulerSweep
from wardian.solvers.network.model.surroundings import Surroundings
from wardian.solvers.numerics.expressions.graph import Node
from wardian.solvers.system.frames import Evaluator
from wardian.solvers.transport.boundaries import Walls

KEY = "tick_duration"
_SAMPLE = 256
_SAMPLE_WITH_EVENTS = 16
_STEPS_ON_A_GRID = 128
_STEPS_IN_A_BOX = 4096
_TOLERATED = 0.05
"""Halving the step halves the error, so the error is about twice this."""
_GOLDEN = 0.6180339887498949


def next_trial(tick: int) -> int:
    """The first tick from this one on that begins with a trial: 1, 4, 16, 64 and so on."""
    return 1 << ((tick - 1).bit_length() + 1) // 2 * 2


class StepTrial:
    """Runs some cells' reactions ahead with the step and with half of it, and compares the two."""

    def __init__(
        self,
        surroundings: Surroundings,
        fields: tuple[Node, ...],
        values: Values,
        pace: tuple[float, int],
    ) -> None:
        """`pace` is a tick's duration and its substeps."""
        self._surroundings, (self._duration, self._per_tick) = surroundings, pace
        model, count = surroundings.model, surroundings.fields.shape[1]
        most = _SAMPLE_WITH_EVENTS if model.events else _SAMPLE
        # Spread evenly, but in step with no pattern.
        spread = (np.arange(most) * _GOLDEN % 1 * count).astype(np.int64)
        cells = self._cells = spread if count > most else np.arange(count)
        form = StencilForm(fields, (), Walls(), False, len(cells) % LANES > 0)
        self._sweep = EulerSweep(model, form, (1, len(cells)), False, 1)
        self._sweep.set({key: np.ravel(v)[cells] if np.ndim(v) else v for key, v in values.items()})

    def warn_of_long_steps(self, states: Floats, ticks: range, inputs: Inputs) -> None:
        """`states` are on (state, z, x), and `ticks` are those that have been asked for."""
        steps, first = self._horizon(ticks, inputs.last_tick), (ticks.start - 1) * self._per_tick
        marks = np.geomspace(1, steps, 2 * steps.bit_length()).round().astype(np.int64)
        marks = first + np.unique([0, *marks])
        sample = np.ascontiguousarray(states.reshape(len(states), 1, -1)[:, :, self._cells])
        paths = [self._path(sample, marks, parts) for parts in (1, 2)]
        whole, halved = (np.array(path[: min(map(len, paths))]) for path in paths)
        step = self._duration / self._per_tick
        with np.errstate(all="ignore"):
            gaps = np.where(self._before_events(halved, marks * step), np.abs(whole - halved), 0.0)
            peaks = np.maximum(np.abs(halved).max(axis=(0, 2)), np.abs(states).max(axis=(1, 2)))
            changes = np.nan_to_num(gaps.max(axis=0).mean(axis=1) / peaks)
        state = int(changes.argmax())
        if changes[state] > _TOLERATED:
            share = f"{changes[state]:.0%} of" if changes[state] < 1 else "more than"
            inputs.warn(
                KEY,
                f"Euler's step of {step:g} may decide the answer: from t = {first * step:g} on, "
                f"halving it changes {self._surroundings.model.states[state].name} by {share} its "
                "peak; lower tick_duration, or use `integrator: auto`",
            )

    def _horizon(self, ticks: range, last_tick: int | None) -> int:
        """In steps. It ends with the run, where the run's length is known."""
        most = _STEPS_IN_A_BOX if len(self._cells) == 1 else _STEPS_ON_A_GRID
        if last_tick is not None and last_tick >= ticks.start:
            return min(most, (last_tick + 1 - ticks.start) * self._per_tick)
        return min(most, max(_STEPS_ON_A_GRID, max(len(ticks), ticks.start) * self._per_tick))

    def _path(self, sample: Floats, marks: Ints, parts: int) -> list[Floats]:
        """The sample at each mark, for as long as it is finite, with each step cut into parts."""
        sweep, path = self._sweep, [sample[:, 0]]
        sweep.set_pace(self._duration, parts * self._per_tick)
        totals, extremes = np.zeros((sweep.sums, 2)), np.zeros((len(sample), 2))
        for begin, end in itertools.pairwise((parts * marks).tolist()):
            spares = np.empty_like(sample), np.empty_like(sample)
            if (new := sweep.take(sample, spares, range(begin, end), totals, extremes)) is None:
                break
            sample = new
            path.append(sample[:, 0])
        return path

    def _before_events(self, path: Floats, times: Floats) -> Array:
        """On (mark, 1, cell). The trial carries out no event, so it says nothing beyond one."""
        events = self._surroundings.model.events
        if not events:
            return np.array(True)
        conditions = Evaluator(self._surroundings.slots, [event.condition for event in events])
        are_true = np.array(
            [
                [
                    self._surroundings.in_cell(conditions, int(c), states[:, i], time) != 0
                    for i, c in enumerate(self._cells)
                ]
                for states, time in zip(path, times, strict=False)
            ]
        )
        return np.logical_and.accumulate((are_true == are_true[0]).all(axis=2))[:, None]
