"""`output.statistics`: the mean, maximum and minimum of variables over every tick."""

import functools
from collections.abc import Mapping

import numpy as np

from wardian.pipeline.dataset.contents import STATISTIC, Sections
from wardian.pipeline.run.simulation import Simulation
from wardian.solvers.compiler.arrays import Floats
from wardian.solvers.contract.process import Variable
from wardian.solvers.values.errors import NO_VALUE, InputError, Problem, bad_input, suggest
from wardian.solvers.values.schema import by_name

_KEY = "output.statistics"
# How a tick joins the running value, that value before any tick, and the word for the result.
_KINDS: dict[str, tuple[np.ufunc, float, str]] = {
    "mean": (np.add, 0.0, "mean"),
    "max": (np.maximum, -np.inf, "maximum"),
    "min": (np.minimum, np.inf, "minimum"),
}
_KEPT_ATTRIBUTES = ("units_metadata", "grid_mapping")


class Statistics:
    """Running values in Float64, which take the ticks in order and so have the same bits."""

    def __init__(
        self, simulation: Simulation, variables: Mapping[str, Variable], owners: Mapping[str, str]
    ) -> None:
        """`variables` are those of the blocks, and `owners` has the block of each."""
        self._simulation, self._inputs = simulation, variables
        wanted = by_name(simulation.scenario.settings.output.statistics)
        _check([name for name, _ in wanted], variables)
        self.variables: dict[str, Variable] = {}
        self.sources: dict[str, str] = {}
        """The variable that each statistic is taken from."""
        self._running: dict[str, dict[str, Floats]] = {}
        self._state: dict[str, dict[str, Floats]] = {}
        for name, kinds in wanted:
            variable = variables[name]
            shape = np.shape(variable.read())
            self._running[name] = {k: np.full(shape, _KINDS[k][1]) for k in _KINDS if k in kinds}
            section = self._state.setdefault(f"{owners[name]}.statistics", {})
            kept = {key: v for key, v in variable.attributes.items() if key in _KEPT_ATTRIBUTES}
            for kind, running in self._running[name].items():
                section[f"{name}_{'sum' if kind == 'mean' else kind}"] = running
                self.sources[f"{name}_{kind}"] = name
                self.variables[f"{name}_{kind}"] = Variable(
                    variable.dimensions[1:],
                    variable.units,
                    f"{_KINDS[kind][2]} of {variable.long_name}",
                    functools.partial(self._result, kind, running),
                    kept | {STATISTIC: kind},
                    may_be_nan=True,
                    by_label=variable.by_label,
                )
        if wanted:
            simulation.after_each_tick.append(self._take_in_tick)

    def state(self) -> Sections:
        """Live arrays, in a section `<block>.statistics` for each block."""
        return self._state

    def restore(self, state: Sections) -> None:
        for section, arrays in self._state.items():
            for name, running in arrays.items():
                saved = state.get(section, {}).get(name)
                if saved is None or saved.shape != running.shape:
                    raise bad_input(_KEY, NO_VALUE, f"{name} was not saved; start a new run")
                running[...] = saved

    def _take_in_tick(self) -> None:
        with np.errstate(over="ignore", invalid="ignore"):
            for name, by_kind in self._running.items():
                value = np.asarray(self._inputs[name].read())
                for kind, running in by_kind.items():
                    _KINDS[kind][0](running, value, out=running)

    def _result(self, kind: str, running: Floats) -> Floats:
        ticks = self._simulation.tick
        if not ticks:
            return np.full_like(running, np.nan)
        return running / ticks if kind == "mean" else running


def _check(names: list[str], variables: Mapping[str, Variable]) -> None:
    changing = [name for name, v in variables.items() if v.dimensions[:1] == ("tick",)]
    problems = [
        Problem(
            _KEY,
            name,
            "has no value at each tick; name a variable that has the dimension `tick`"
            if name in variables
            else f"is no variable of a block; {suggest(name, changing)}",
        )
        for name in names
        if name not in changing
    ]
    if problems:
        raise InputError(*problems)
