"""The arrays of a system's cells, and the threads that take their patches through time."""

from collections.abc import Callable

import numpy as np

from wardian.solvers.compiler.arrays import LANES, Array, Floats, aligned_zeros, padded_zeros
from wardian.solvers.compiler.kernels import pack
from wardian.solvers.compiler.threads import choose_threads, in_parallel
from wardian.solvers.numerics.integration.tableaux import MOST_STAGES
from wardian.solvers.system import cell_loop as loops
from wardian.solvers.system import stepping, workspace
from wardian.solvers.system.code import SystemCode
from wardian.solvers.system.crossings import Watch
from wardian.solvers.system.linear import new_linear
from wardian.solvers.system.planning import first_clock
from wardian.solvers.system.stepping import (
    DONE,
    NEEDS_JACOBIAN,
    NEGATIVE,
    PAUSED,
    PLAN,
    Stepper,
    Stored,
)
from wardian.solvers.system.switches import Switches
from wardian.solvers.system.terms import Terms
from wardian.solvers.system.workspace import CLOCK, ROLES, Patch, Work
from wardian.solvers.values.tick_times import ratio_of

_UNKNOWNS_PER_THREAD = 4096
_NO_PATCH = -1
_GOING_ON = frozenset({PAUSED, NEEDS_JACOBIAN, NEGATIVE})


class Patches:
    def __init__(
        self,
        terms: Terms,
        code: SystemCode,
        rtol: float,
        method: int,
        duration: float,
        threads: int | None,
    ) -> None:
        self._code, self._shape, self._rtol = code, terms.shape, rtol
        states, count = len(terms.fields), -(-code.cells // code.width)
        totals = len(code.tallies) + states
        self.stored = Stored(
            clocks=np.tile(first_clock(), (count, 1)),
            values=np.zeros((states, code.cells)),
            were_true=np.zeros((len(terms.events), code.cells), np.uint8),
            totals=np.zeros((count, totals, 2)),
            peaks=np.zeros((count, states)),
            owed=np.zeros((count, states)),
            allowances=np.zeros(len(terms.limits)),
            fields=np.zeros((len(code.fields), code.cells)),
            shown=np.zeros((states, code.cells)),
            shown_totals=np.zeros((count, totals)),
            shown_owed=np.zeros((count, states)),
        )
        self.clocks: Array = self.stored.clocks.view(CLOCK)[:, 0]
        self.scales = np.zeros(states, workspace.SCALE)
        self.numbers = np.zeros(len(code.slots.of_node))
        """The beginning of a frame. Call `forget` after writing to this or the two above."""
        self._limited = np.array(
            [(flux, code.slots.of_node[gate]) for flux, (gate, _) in terms.limits.items()], np.int64
        ).reshape(-1, 2)
        threads = min(count, choose_threads(threads, states * code.cells, _UNKNOWNS_PER_THREAD))
        self._plans = np.zeros(threads, PLAN)
        self._plans["method"] = method
        self._plans["numerator"], self._plans["denominator"] = ratio_of(duration)
        self._steppers: list[Stepper] = []
        self._packed: list[Stepper] = []
        self.forget()

    def forget(self) -> None:
        """What is stored has been changed from outside."""
        self._is_stale = True

    def advance(
        self, target: float, limit: float, on_negative: Callable[[Stepper, int], None]
    ) -> tuple[int, Stepper, int] | None:
        """Show all at the target. On a failure it returns that, the stepper, and its first cell."""
        plans, count = self._plans, len(self._plans)
        self._prepare()
        plans["target"], plans["limit"], plans["patch"] = target, limit, range(count)
        endings = [PAUSED] * count

        def take(part: int) -> None:
            if endings[part] in _GOING_ON:
                endings[part] = stepping.advance(self._packed[part], count)

        while not _GOING_ON.isdisjoint(endings):
            for part, ending in enumerate(endings):
                if ending == NEEDS_JACOBIAN:
                    self._linearise(part)
                elif ending == NEGATIVE:
                    on_negative(self._steppers[part], int(plans["patch"][part]) * self._code.width)
                    self._steppers[part].work.scales["floor"] = self.scales["floor"]
            in_parallel(take, count)
        failed = [part for part in range(count) if endings[part] != DONE]
        if not failed:
            return None
        self.forget()
        part = min(failed, key=lambda part: plans["patch"][part])
        return endings[part], self._steppers[part], int(plans["patch"][part]) * self._code.width

    def rates(self) -> Floats:
        """Of the stored values, whose events it may run."""
        self.forget()
        self._prepare()
        stepping.show_rates(self._packed[0])
        self.forget()
        return self.stored.shown.copy()

    def _prepare(self) -> None:
        if not self._steppers:
            self._steppers = [self._new_stepper(part) for part in range(len(self._plans))]
            self._packed = list(map(pack, self._steppers))
        if self._is_stale:
            self._plans["holds"], self._is_stale = _NO_PATCH, False
            for stepper in self._steppers:
                stepper.work.frame[: len(self.numbers)] = self.numbers
                stepper.work.scales[:] = self.scales

    def _linearise(self, part: int) -> None:
        """The Jacobian's constants need a longer frame, so the patch is taken up anew."""
        old, linear = self._steppers[part], new_linear(self._code, self._shape, True)
        self._steppers[part] = new = self._new_stepper(part)._replace(linear=linear)
        new.work.frame[: len(self.numbers)] = self.numbers
        new.work.scales[:], self._plans["holds"][part] = old.work.scales, _NO_PATCH
        self._packed[part] = pack(self._steppers[part])

    def _new_stepper(self, part: int) -> Stepper:
        code = self._code
        frame = code.frame()
        work = _new_work(code, frame, self._rtol)
        values, keep = code.switch_values.within(frame), code.keep_modes.within(frame)
        return Stepper(
            plan=self._plans[part, ...],
            work=work,
            linear=new_linear(code, self._shape, False),
            watch=_new_watch(code, frame),
            switches=Switches(values, keep, frame[code.time_modes]),
            pulse_code=code.pulse,
            limited=self._limited,
            stored=self.stored,
        )


def _new_work(code: SystemCode, frame: Floats, rtol: float) -> Work:
    states, tallies, margin = len(code.model.states), len(code.tallies), code.margin
    # A neighbour beyond the first or last cell is read, and not used. It must be a finite number.
    span = margin + (states + len(code.integrals)) * code.stride + LANES
    clock, arguments = np.zeros(1, CLOCK), np.zeros(loops.ARGUMENTS, np.int64)
    work = Work(
        patch=Patch(
            clock=clock[0, ...],
            clock_words=clock.view(np.float64),
            totals=np.zeros((tallies + states, 2)),
            peaks=np.zeros(states),
            owed=np.zeros(states),
        ),
        step=np.zeros((), workspace.STEP),
        scales=np.zeros(states, workspace.SCALE),
        rtol=rtol,
        is_plane=code.neighbours.span_a_plane(),
        width=code.width,
        stride=code.stride,
        bank=aligned_zeros((ROLES * span + margin,)),
        starts=margin + span * np.arange(ROLES),
        fields=aligned_zeros((code.field_rows * code.stride + 2 * margin,)),
        margin=margin,
        steady_code=code.steady,
        integrals=np.array(code.integrals, workspace.INTEGRAL),
        stages=np.array(code.stages, workspace.STAGE),
        seen=aligned_zeros((code.watches, code.stride)),
        frame=frame,
        arguments=arguments,
        rates_code=code.rates,
        lane_sums=aligned_zeros((LANES * tallies,)),
        tallies=np.zeros((MOST_STAGES + 2, tallies)),
        terms=np.array(code.terms, workspace.TERM),
        weights=np.zeros(MOST_STAGES),
        ratios=padded_zeros(workspace.CHUNK + LANES),
        sums=np.zeros(states),
    )
    arguments[loops.FIELDS] = work.fields.ctypes.data + work.fields.itemsize * margin
    arguments[loops.MODES], arguments[loops.SUMS] = (
        work.seen.ctypes.data,
        work.lane_sums.ctypes.data,
    )
    return work


def _new_watch(code: SystemCode, frame: Floats) -> Watch:
    model, cells = code.model, code.width if code.watches else 0
    states, fluxes, events = len(model.states), len(model.fluxes), len(model.events)
    return Watch(
        code=code.watch,
        carry_code=code.carry,
        reads_integrals=code.watches_integrals,
        looked=aligned_zeros((code.watches, code.stride)),
        first_flank=code.first_flank,
        gap_code=code.gaps,
        gaps=code.cell_gaps.within(frame),
        gaps_seen=aligned_zeros((3 * code.gap_count, code.stride)),
        carried=aligned_zeros((states * bool(code.thresholds), code.stride)),
        field_slots=np.array([code.slots.of_node[node] for node in code.fields], np.int64),
        modes=frame[code.cell_modes],
        watched=code.cell_watch.within(frame),
        rates=code.cell_rates.within(frame),
        levels=code.levels.within(frame),
        thresholds=np.array(
            [(each.state, code.carried.get(each.state, -1)) for each in code.thresholds], np.int64
        ).reshape(-1, 2),
        events=code.events.within(frame),
        were_true=np.zeros((events, code.width), np.uint8),
        as_seen=np.zeros(code.watches),
        moments=np.zeros(cells),
        jumps=np.zeros((cells, states)),
        shifts=np.zeros((cells, fluxes)),
        bends=np.zeros((cells, states)),
        lands=np.zeros(cells, np.int64),
        levels_met=np.zeros(cells),
        fired=np.zeros((cells, events + 1), np.uint8),
        scratch=np.zeros(fluxes),
    )
