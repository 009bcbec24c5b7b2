"""What a stored result must share with the same run done again.

A block owes its bits, unless it has a tolerance. Then its real numbers must agree within that, and
it must pass or fail the audit as before. Its residuals and digests are rounding, and its counts and
its state follow the method, so they are free.
"""

from collections.abc import Iterator, Mapping
from typing import Any

import netCDF4
import numpy as np

from wardian.pipeline.dataset.cf import identifier, stored_name
from wardian.pipeline.dataset.differences import both, differences_in, differing, mismatch
from wardian.pipeline.dataset.restart import EARLIER_REVISIONS, is_intact, read_restart
from wardian.pipeline.run.layout import owners_of
from wardian.pipeline.run.loop import Run
from wardian.solvers.compiler.arrays import Floats
from wardian.solvers.contract.state import REVISION

# The config is what was run, and the others say when and by what.
_NOT_COMPARED = {"config", "history", "wardian_version", "format_version"}
_OF_ALL_BITS = {"state_digest", "conservation_max_error", "failure", "steady_residual"}
_OF_ALL_BITS |= {EARLIER_REVISIONS}
_ROUNDING = {"budget_residual", "budget_error", "exchange_error"}
# The share of what passes through that a tab with a Float32 stock may hold.
_REMNANT = 1e-6


class Comparison:
    """`excused` gathers the variables that differ, but to which no tolerance can apply."""

    def __init__(
        self,
        stored: netCDF4.Dataset,
        fresh: netCDF4.Dataset,
        run: Run,
        tolerances: Mapping[str, float],
    ) -> None:
        self._stored, self._fresh, self._run, self._tolerances = stored, fresh, run, tolerances
        self._owners = owners_of(run.simulation)
        self._diagnostics = {
            f"{block}_{name}"
            for block, process in run.simulation.processes.items()
            for name in process.diagnostics
        }
        for name, source in (run.probes.sources | run.statistics.sources).items():
            self._owners[name] = self._owners[source]
            if source in self._diagnostics:
                self._diagnostics.add(name)
        self.excused: list[str] = []
        # A later version may write more, which an earlier file cannot be blamed for lacking.
        self._same_writer = not tolerances and all(
            stored.getncattr(name) == fresh.getncattr(name)
            for name in ("format_version", "wardian_version")
        )

    def differences(self) -> Iterator[str]:
        stored, fresh = self._stored, self._fresh
        yield from self._missing("", stored.variables, fresh.variables)
        yield from self._missing("", stored.groups, fresh.groups)
        for name in stored.variables:
            yield from self._variable_differences(name)
        yield from self._attribute_differences()
        if "inputs" in stored.groups:
            ours, theirs = stored["inputs"].variables, fresh["inputs"].variables
            yield from self._missing("inputs/", ours, theirs)
            for name, variable in ours.items():
                # The way to a file depends on where the result lies. Its digest does not.
                if getattr(variable, "array", "") != "path":
                    yield from differences_in(f"inputs/{name}", variable, theirs[name])
        yield from self._state_differences()

    def _missing(
        self, place: str, ours: Mapping[str, Any], theirs: Mapping[str, Any]
    ) -> Iterator[str]:
        yield from (f"{place}{name} is only in the file" for name in ours if name not in theirs)
        if self._same_writer:
            yield from (f"{place}{n} is missing from the file" for n in theirs if n not in ours)

    def _variable_differences(self, name: str) -> Iterator[str]:
        stored, fresh = self._stored[name], self._fresh[name]
        owner = self._owners.get(name, "")
        if owner not in self._tolerances:
            size = self._sizes_of_remnants() if name == "budget_stock" else 0.0
            yield from differences_in(
                name, stored, fresh, self._audit_tolerances(name, fresh), size
            )
        elif self._is_measure(name):
            yield from differences_in(name, stored, fresh, self._tolerances[owner])
        elif stored.dtype != fresh.dtype:
            yield from differences_in(name, stored, fresh)
        elif any(differences_in(name, stored, fresh)):
            self.excused.append(name)

    def _is_measure(self, name: str) -> bool:
        """A dimension with no coordinate, such as that of events, takes its length from the run."""
        stored, fresh = self._stored[name], self._fresh[name]
        has_other_rows = any(
            ours != theirs and dimension not in self._fresh.variables
            for dimension, ours, theirs in zip(
                fresh.dimensions, stored.shape, fresh.shape, strict=False
            )
        )
        is_real = stored.dtype.kind == fresh.dtype.kind == "f"
        return is_real and name not in self._diagnostics and not has_other_rows

    def _audit_tolerances(self, name: str, variable: Any) -> Floats | float:
        """The audit's variables have columns of every block."""
        audit = self._run.audit
        columns = {
            "budget": list(audit.budgets),
            "flow": [budget for budget, _ in audit.flows.values()],
            "exchange": list(audit.exchanges),
        }.get(variable.dimensions[-1] if variable.ndim else "")
        if columns is None or not self._tolerances:
            return 0.0
        blocks = [audit.blocks[column] for column in columns]
        if name in _ROUNDING:
            return np.array([np.inf if block in self._tolerances else 0.0 for block in blocks])
        return np.array([self._tolerances.get(block, 0.0) for block in blocks])

    def _sizes_of_remnants(self) -> Floats:
        """A stock may be only what rounding has left of its flows, and is then judged by those."""
        budgets = self._run.audit.budgets.values()
        passed = np.array([sum(map(abs, budget.flows.values())) for budget in budgets])
        held = np.abs([budget.stock for budget in budgets])
        return np.where(held < _REMNANT * passed, passed, 0.0)

    def _attribute_differences(self) -> Iterator[str]:
        stored, fresh = self._stored, self._fresh
        names = {*stored.ncattrs(), *(fresh.ncattrs() if self._same_writer else ())}
        for name in sorted(names - _NOT_COMPARED - self._free_attributes()):
            ours, theirs = (getattr(dataset, name, "missing") for dataset in (stored, fresh))
            if not np.array_equal(ours, theirs) and str(ours) != str(theirs):
                yield f"the attribute {name} {both(ours, theirs)}"

    def _free_attributes(self) -> set[str]:
        """Those of a revised block sum up its variables, which are compared."""
        audit, processes = self._run.audit, self._run.simulation.processes
        free = set(_OF_ALL_BITS) if self._tolerances else set()
        if self._stored.format_version < 3:
            free.add("state_digest")  # It was of the same arrays, packed otherwise.
        for block in self._tolerances:
            free |= {f"{block}_{name}" for name in ("revision", *processes[block].attributes())}
        for name in audit.budgets:
            if audit.blocks[name] in self._tolerances:
                free |= {identifier(f"conservation_{name}_{term}") for term in audit.terms(name)}
        return free

    def _state_differences(self) -> Iterator[str]:
        state, expected = read_restart(self._stored), self._run.contents.read_state()
        yield from self._missing("restart/", state, expected)
        for block in expected:
            if block.partition(".")[0] in self._tolerances:
                continue
            ours, theirs = state.get(block, {}), expected[block]
            # Format 1 has no such stamp, and the attributes have the revisions too.
            for name in sorted({*ours, *theirs} - {REVISION}):
                place = f"restart/{stored_name(block, name)}"
                if name not in ours or name not in theirs:
                    yield f"{place} is {'only in' if name in ours else 'missing from'} the file"
                elif fault := mismatch(place, ours[name], theirs[name]):
                    yield fault
                elif (differs := differing(ours[name], theirs[name])).any():
                    at = tuple(map(int, np.unravel_index(np.argmax(differs), differs.shape)))
                    yield f"{place}{list(at) or ''} {both(ours[name][at], theirs[name][at])}"
        if not is_intact(state, self._stored):
            yield "the group restart does not match its digest"
