from typing import NamedTuple

import numpy as np

from wardian.solvers.compiler.kernels import kernel
from wardian.solvers.contract.steps import Step, StepRunner, compiled


class Counter(NamedTuple):
    total: np.ndarray
    asks_at: int


@kernel
def add_tick(counter, first, offset):
    counter.total[0] += first + offset
    return first + offset == counter.asks_at


def test_python_is_called_in_its_place_among_the_kernels_and_can_stop_them():
    total, seen = np.zeros(1), []
    steps = [
        compiled(add_tick, Counter(total, 11), lambda tick: seen.append((tick, total[0]))),
        compiled(add_tick, Counter(total, 0)),
    ]
    stepper = StepRunner()
    assert stepper.take(steps, 10, 3) is None
    assert (seen, total[0]) == ([(11, 10 + 10 + 11)], 2 * (10 + 11 + 12))

    total[0] = 0
    stop = Step(lambda tick: "stopped" if tick == 2 else None)
    assert stepper.take([steps[0], stop, steps[1]], 1, 5) == "stopped"
    assert total[0] == 1 + 1 + 2
