"""A system of continuous blocks, as the search for a steady state needs it."""

import re
from collections.abc import Callable

import numpy as np

from wardian.solvers.compiler.arrays import Floats
from wardian.solvers.contract.state import copied
from wardian.solvers.system.system import System
from wardian.solvers.system.terms import Terms

_MOST_WORK, _FEWEST_STEPS, _MOST_STEPS = 10**7, 3_000, 50_000
_TIME = re.compile(r" at t = [^,; ]+")


class SystemRelaxation:
    def __init__(
        self, terms: Terms, rtol: float, threads: int | None, adopted: Callable[[], None]
    ) -> None:
        """The terms are held. `adopted` is called once their fields are written."""
        self._terms, self._adopted, self.rtol = terms, adopted, rtol
        self._system = System(terms, 1.0, rtol, "auto", threads)
        self._system.load(0)
        self._values = self._system.patches.stored.values
        self.most_steps = min(max(_MOST_WORK // self._values.size, _FEWEST_STEPS), _MOST_STEPS)

    @property
    def steps(self) -> int:
        return int(self._system.patches.clocks["steps"].max())

    def values(self) -> Floats:
        return self._values.flatten()

    def parts(self) -> dict[str, Floats]:
        return dict(zip(self._terms.keys, self._values, strict=True))

    def rates(self, values: Floats) -> Floats:
        return self._system.rates_at(values.reshape(self._values.shape)).ravel()

    def floored(self, sizes: Floats) -> Floats:
        fields, shares = (
            sizes.reshape(self._values.shape),
            self._system.patches.scales["of_largest"],
        )
        return np.asarray(np.maximum(fields, (shares * fields.max(axis=1))[:, None]).ravel())

    def name_of(self, index: int) -> str:
        state, cell = divmod(index, self._system.code.cells)
        return self._terms.fields[state].name + self._system.place_of(cell)

    def advance(self, span: float) -> str | None:
        system, before = self._system, copied(self._system.arrays())
        system.patches.clocks["time"] = system.patches.clocks["next_stop"] = 0.0
        system.patches.forget()
        if (failure := system.reach(span, span)) is None:
            return None
        system.put_back(before)
        return _TIME.sub("", failure[1])

    def adopt(self) -> None:
        for each, values in zip(self._terms.fields, self._values, strict=True):
            each.write(values)
        self._adopted()
