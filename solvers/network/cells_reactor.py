"""Lets every cell react for a span of time."""

from collections.abc import Mapping
from weakref import WeakKeyDictionary

import numpy as np

from wardian.solvers.compiler.arrays import Array, Floats, aligned_zeros
from wardian.solvers.compiler.kernels import kernel, pack
from wardian.solvers.compiler.threads import choose_threads, in_parallel
from wardian.solvers.network.cells_faults import gains, not_finite
from wardian.solvers.network.cells_lanes import GROUP, NONE, CellArrays, Lanes, cross_groups
from wardian.solvers.network.cells_programs import (
    ATOL,
    EXTENTS,
    RTOL,
    SPAN,
    Method,
    method_for,
)
from wardian.solvers.network.cells_values import Surroundings
from wardian.solvers.network.config import NetworkConfig
from wardian.solvers.network.model import Model
from wardian.solvers.numerics.expressions.program import as_machine_code
from wardian.solvers.numerics.summation import VALUE, accumulate, sum_flat

_TERMS_PER_THREAD = 10_000
# By then interpreting has cost about as much as translating will. The bits are the same.
_ROUNDS_BEFORE_TRANSLATING, _LONGEST_TO_TRANSLATE = 8000, 300_000
_methods: WeakKeyDictionary[Model, dict[object, Method]] = WeakKeyDictionary()


class Reactor:
    def __init__(
        self, surroundings: Surroundings, states: Floats, config: NetworkConfig, threads: int | None
    ) -> None:
        """It changes `states` in place."""
        self._surroundings, self._config = surroundings, config
        cells, fluxes = surroundings.fields.shape[1], len(surroundings.model.fluxes)
        self._groups = -(-cells // GROUP)
        work = cells * (len(states) + fluxes)
        self._threads = min(self._groups, choose_threads(threads, work, _TERMS_PER_THREAD))
        self._states = states
        self._steps = np.zeros(cells)
        self._is_stiff = np.full(cells, config.integrator == "implicit", np.uint8)
        self._extents = np.zeros((fluxes, 2))
        self.peaks: Floats = np.abs(states).max(axis=(1, 2))
        """The largest size that each state has had in any cell, at the end of any step."""
        self._workers: dict[bool, _Worker] = {}
        self._elapsed, self._by_group = np.zeros(cells), np.zeros((fluxes, self._groups))

    def __getstate__(self) -> dict[str, object]:
        """A copy makes its own views of its own arrays."""
        return {**vars(self), "_workers": {}}

    @property
    def extents(self) -> Floats:
        return self._extents[:, VALUE]

    @property
    def worst_blur(self) -> float:
        """The longest stretch in which a condition on the time went unwatched, in spans."""
        return float(max((w.worst_blurs.max() for w in self._workers.values()), default=0.0))

    def arrays(self) -> Mapping[str, Array]:
        return {
            "next_step": self._steps,
            "is_stiff": self._is_stiff,
            "extents": self._extents,
            "peaks": self.peaks,
        }

    def cross(self, start: float, span: float) -> str | None:
        """If a cell cannot, it returns the reason, and the caller must put the state back."""
        if not len(self._extents):
            return None
        self._by_group[:] = 0.0
        for is_implicit in False, True:
            if self._is_stiff.any() if is_implicit else not self._is_stiff.all():
                worker = self._worker(is_implicit)
                stuck = worker.cross(start, span, self._groups)
                np.maximum(self.peaks, worker.peaks.max(axis=(0, 2)), out=self.peaks)
                if stuck != NONE:
                    time = start + self._elapsed[stuck]
                    self._elapsed[:] = 0.0
                    return self._explain(stuck, time, span)
        _add_groups(self._extents, self._by_group)
        return None

    def _worker(self, is_implicit: bool) -> "_Worker":
        """Made when first needed, so that a model that is never stiff pays for no LU."""
        if is_implicit not in self._workers:
            around, is_auto = self._surroundings, self._config.integrator == "auto"
            known, key = _methods.setdefault(around.model, {}), (around.nodes, is_implicit, is_auto)
            if key not in known:
                known[key] = method_for(around.model, *key)
            states = self._states.reshape(len(self._states), -1)
            arrays = CellArrays(
                states, around.fields, self._steps, self._is_stiff, self._elapsed, self._by_group
            )
            self._workers[is_implicit] = _Worker(
                known[key], arrays, around, self._config, self._threads
            )
        return self._workers[is_implicit]

    def _explain(self, cell: int, time: float, span: float) -> str:
        around = self._surroundings
        states = self._states.reshape(len(self._states), -1)[:, cell]
        if reason := not_finite(around, cell, states, time):
            return reason
        with np.errstate(all="ignore"):
            slopes = gains(around, cell, states, time).sum(axis=1)
            paces = np.abs(slopes) / (np.abs(states) + self._config.atol)
            fastest = int(paces.argmax())
            # Steps shrink to nothing just short of where an expression fails, so look beyond.
            ahead = min(span, 2 / paces[fastest])
            for share in 1e-9, 1e-3, 1.0:
                beyond = states + share * ahead * slopes
                if reason := not_finite(around, cell, beyond, time + share * ahead):
                    return reason
        remedy = "look for a rate that grows without bound or flips back and forth"
        if self._config.integrator == "explicit":
            remedy += ", or set integrator: auto in case it is stiff"
        return (
            f"the steps became too short at t = {time:g}{around.place_of(cell)}, where "
            f"{around.model.states[fastest].name} is {states[fastest]:.6g} and changes fastest; "
            f"{remedy}"
        )


class _Worker:
    """One method, with a frame for each thread."""

    def __init__(
        self,
        method: Method,
        arrays: CellArrays,
        surroundings: Surroundings,
        config: NetworkConfig,
        threads: int,
    ) -> None:
        self._method, self._packed, self._arrays = method, pack(method), pack(arrays)
        self._numbers, self._rounds = surroundings.numbers, [0] * threads
        self._first = first = len(surroundings.nodes)
        end = first + EXTENTS + len(arrays.extents)
        # The spare slots keep the threads' frames out of each other's cache lines.
        self._frames = aligned_zeros((threads, end + len(arrays.states) + 8, method.width))
        self.peaks = self._frames[:, end : end + len(arrays.states)]
        """Within the last span, on (thread, state, lane)."""
        self._frames[:, first + RTOL], self._frames[:, first + ATOL] = config.rtol, config.atol
        self.worst_blurs = np.zeros((threads, 1))
        self._lanes = [
            pack(
                Lanes(
                    frame=frame.reshape(-1),
                    slots=frame[first:end],
                    start=frame[first - 1],
                    cells=aligned_zeros((method.width,), np.int64),
                    blur=aligned_zeros((method.width,)),
                    worst_blur=worst_blur,
                )
            )
            for frame, worst_blur in zip(self._frames, self.worst_blurs, strict=True)
        ]

    def cross(self, start: float, span: float, groups: int) -> int:
        """The stuck cell of the first group that has one, or `NONE`."""
        time, threads = self._first - 1, len(self._lanes)
        self._frames[:, time - len(self._numbers) : time] = self._numbers[:, None]
        self._frames[:, time], self._frames[:, self._first + SPAN] = start, span
        self.peaks[:] = 0.0
        upcoming, stuck = list(range(threads)), [NONE] * threads

        def work(part: int) -> None:
            if upcoming[part] < end:
                upcoming[part], stuck[part], rounds = cross_groups(
                    self._packed, self._arrays, self._lanes[part], (upcoming[part], end, threads)
                )
                self._rounds[part] += rounds

        end = groups
        while min(upcoming) < end:
            self._translate_if_it_pays()
            in_parallel(work, threads)
            end = min([end, *(cell // GROUP for cell in stuck if cell != NONE)])
        return min((cell for cell in stuck if cell != NONE), default=NONE)

    def _translate_if_it_pays(self) -> None:
        step = self._method.step
        is_slow = not step.is_translated and len(step.listing) <= _LONGEST_TO_TRANSLATE
        if is_slow and max(self._rounds) > _ROUNDS_BEFORE_TRANSLATING:
            self._method = self._method._replace(step=as_machine_code(step))
            self._packed = pack(self._method)


@kernel
def _add_groups(extents: Floats, by_group: Floats) -> None:
    for flux in range(len(extents)):
        accumulate(extents[flux], sum_flat(by_group[flux]))
