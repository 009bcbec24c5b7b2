"""A box on its way to a steady state.

It is a box of its own, whose rates are multiplied by the span of time that a tick stands for.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from weakref import WeakKeyDictionary

import numpy as np

from wardian.solvers.compiler.arrays import Floats
from wardian.solvers.contract.context import Context
from wardian.solvers.contract.inputs import Inputs
from wardian.solvers.contract.notes import unwarned
from wardian.solvers.network.box.engine import BoxEngine, Workspace
from wardian.solvers.network.box.sensitivity_code import Follower
from wardian.solvers.network.config import NetworkConfig
from wardian.solvers.network.model.parameters import Parameters
from wardian.solvers.numerics.expressions.graph import Node
from wardian.solvers.system.frames import Evaluator, slots_of
from wardian.solvers.system.model import Event, NetworkModel
from wardian.solvers.values.series import Series

_SPAN, _HELD_TIME = "<span>", "<held time>"
_MOST_WORK, _FEWEST_STEPS, _MOST_STEPS = 10**7, 20_000, 500_000
_MOST_SPANS, _STRIDE = 120, 30
_NOISE = 10
"""In tolerances."""
_TIME_IN_TICKS = re.compile(r" at t = [^,; ]+|, or shorten `tick_duration`")
_frozen: WeakKeyDictionary[NetworkModel, tuple[NetworkModel, Evaluator]] = WeakKeyDictionary()


def _frozen_model(model: NetworkModel) -> tuple[NetworkModel, Evaluator]:
    """At one time and with few events, and each of its terms: a rate times a coefficient."""
    if model not in _frozen:
        graph = model.graph
        span, at_start = graph.input(_SPAN), {model.time: graph.input(_HELD_TIME)}
        rates = graph.substituted([flux.rate for flux in model.fluxes], at_start)
        named = graph.substituted(list(model.named.values()), at_start)
        pairs = list(zip(model.fluxes, rates, strict=True))
        frozen = replace(
            model,
            parameters={**model.parameters, _SPAN: span, _HELD_TIME: at_start[model.time]},
            fluxes=[flux._replace(rate=graph.mul(span, rate)) for flux, rate in pairs],
            events=[_held(e, model, at_start) for e in model.events if e.leads_to_rest],
            named=dict(zip(model.named, named, strict=True)),
        )
        terms = [graph.mul(rate, factor) for flux, rate in pairs for _, factor in flux.terms]
        _frozen[model] = frozen, Evaluator(slots_of(frozen), terms)
    return _frozen[model]


def _held(event: Event, model: NetworkModel, time: Mapping[Node, Node]) -> Event:
    nodes = event.nodes()
    return event.rewritten(dict(zip(nodes, model.graph.substituted(nodes, time), strict=True)))


class _ConservingBox(BoxEngine):
    """Over such spans, the rounding of opposed fluxes would be a leak."""

    _pieces_at_once = 2

    def _workspace(self) -> Workspace:
        work = super()._workspace()
        work.box.stepper.system.cancels[0] = 1.0
        return work


class BoxRelaxation:
    """Building it adds to the model's graph."""

    def __init__(
        self,
        model: NetworkModel,
        numbers: Mapping[str, float],
        time: float,
        states: Floats,
        config: NetworkConfig,
        rtol: float,
        start_from: Callable[[Floats], object],
    ) -> None:
        self._model, self._terms = _frozen_model(model)
        self._start_from, self._ticks = start_from, 0
        self._time = self._first_span = 0.0
        self._term_states = np.array([s for f in model.fluxes for s, _ in f.terms], np.int64)
        self.rtol = rtol
        size = len(self._term_states) + 1
        self.most_steps = min(max(_MOST_WORK // size, _FEWEST_STEPS), _MOST_STEPS)
        # As a series, it ends a step at each tick. Only the end of a long step is damped.
        self._span = Series(np.array([1, 2]), np.ones(2), period=2)
        given: dict[str, float | Series] = {**numbers, _SPAN: self._span, _HELD_TIME: time}
        self._parameters = Parameters(list(given), given)
        self._parameters.initial = states
        self._slots = slots_of(self._model)
        self._frame = self._slots.frame(0.0, self._parameters.numbers(0))
        settings = {"integrator": "implicit", "rtol": rtol, "tick_duration": 1.0}
        config, inputs = config.model_copy(update=settings), Inputs("", None, Context())
        self._box = _ConservingBox(self._model, self._parameters, config, inputs)

    @property
    def steps(self) -> int:
        return self._box.steps

    def values(self) -> Floats:
        return self._box.states.copy()

    def parts(self) -> dict[str, Floats]:
        return {s.name: self._box.states[i : i + 1] for i, s in enumerate(self._model.states)}

    def rates(self, values: Floats) -> Floats:
        self._frame[self._slots.states] = values
        rates = np.bincount(self._term_states, self._terms.at(self._frame), len(values))
        return rates.astype(np.float64, copy=False)

    def floored(self, sizes: Floats) -> Floats:
        return sizes

    def name_of(self, index: int) -> str:
        return self._model.states[index].name

    def follower(
        self, earlier: Follower | None, directions: Mapping[Node, int], count: int
    ) -> Follower:
        """For `slopes_at_rest`. That of an earlier relaxation of this model is used again."""
        code, work = self._box.keep_to(earlier.work if earlier else None)
        return earlier or Follower(code, work, directions, count, np.zeros(0))

    def slopes_at_rest(self, follower: Follower, found: "BoxRelaxation") -> Floats | float:
        """Go the way of a search that has ended, and on until the sensitivities rest too.

        They are integrated, since the steady state may depend on the path. NaN if that fails.
        """
        span, slopes, noise = found._first_span, follower.latest(), _NOISE * self.rtol
        for _ in range(_MOST_SPANS):
            if self.advance(span) is not None or follower.is_lost:
                break
            earlier, slopes = slopes, follower.latest()
            if follower.is_at_rest():
                gaps, allowed = np.abs(self.values() - found.values()), noise * found._box.peaks
                if self._time >= found._time:
                    return slopes if (gaps <= _NOISE**2 * allowed).all() else np.nan
                # A search that rounding keeps from ending goes on far longer than is needed.
                is_still = np.abs(slopes - earlier) <= noise * np.abs(slopes)
                if is_still.all() and (gaps <= noise * np.abs(found.values())).all():
                    return slopes
            span = max(min(_STRIDE * self._time, found._time - self._time), self._time)
        return np.nan

    def advance(self, span: float) -> str | None:
        self._span.values[:] = span
        self._box.changed()
        with unwarned():
            refusal = self._box.take_ticks(self._ticks + 1, 1)
        self._ticks += refusal is None
        self._time += span * (refusal is None)
        self._first_span = self._first_span or self._time
        return None if refusal is None else _TIME_IN_TICKS.sub("", refusal.reason)

    def adopt(self) -> None:
        self._start_from(self.values())
