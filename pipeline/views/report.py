"""`wardian report`: a result, a sweep or a study as text."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import xarray as xr

from wardian.pipeline.dataset.cf import identifier
from wardian.pipeline.views.block import Block, Table, loaded
from wardian.pipeline.views.blocks import probes
from wardian.pipeline.views.blocks.registry import view_of
from wardian.pipeline.views.drawing.labels import units_of, with_units
from wardian.pipeline.views.drawing.times import moment
from wardian.pipeline.views.studies import registry as studies
from wardian.solvers.values.errors import visible

_JOB_COLUMNS = {
    "status": "status",
    "last tick": "last_tick",
    "audit": "conservation_status",
    "max error": "conservation_max_error",
    "failure": "failure",
}


@dataclass(frozen=True)
class Report:
    headline: str
    tables: list[Table]
    notes: Sequence[str] = ()


def report(path: Path) -> Report:
    with loaded(path) as (dataset, blocks):
        if "study" in dataset.attrs:
            return report_of_study(dataset)
        return Report(_headline(dataset), list(_tables(dataset, blocks)))


def report_of_study(dataset: xr.Dataset) -> Report:
    view = studies.view_of_study(dataset)
    headline = _with_failure(studies.headline(dataset), dataset)
    return Report(headline, list(view.tables(dataset)), view.notes(dataset))


def _headline(dataset: xr.Dataset) -> str:
    is_sweep = "sweep_dimensions" in dataset.attrs
    reached = "" if is_sweep or not dataset.tick.size else f" at {moment(dataset, -1)}"
    audit = dataset.attrs.get("conservation_status", "not finished")
    headline = f"{dataset.attrs['title']}: {dataset.attrs['status']}{reached}; audit {audit}"
    return _with_failure(headline, dataset)


def _with_failure(headline: str, dataset: xr.Dataset) -> str:
    failure = dataset.attrs.get("failure")
    return visible(headline) + (f"\nFailure: {visible(failure)}" if failure else "")


def _tables(dataset: xr.Dataset, blocks: list[Block]) -> Iterator[Table]:
    if "sweep_dimensions" in dataset.attrs:
        yield _jobs(dataset, blocks)
    elif dataset.attrs["status"] != "running":
        yield from _budgets(dataset)
        for block in blocks:
            for table in view_of(block).tables():
                yield replace(table, title=f"{block.name}: {table.title}")
        yield from probes.tables(dataset)


def _budgets(dataset: xr.Dataset) -> Iterator[Table]:
    rows: list[tuple[object, ...]] = []
    flows = [str(label).rpartition(".") for label in dataset.flow.values]
    budgets = dataset.budget.values.tolist()
    itemised = [b for b in budgets if identifier(f"conservation_{b}_final") in dataset.attrs]
    for budget in itemised:
        own = [flow for name, _, flow in flows if name == budget]
        for term in ("initial", *own, "final", "residual", "max_error", "tolerance"):
            value = float(dataset.attrs[identifier(f"conservation_{budget}_{term}")])
            spec = "+.9g" if term in own else ".9g" if term in ("initial", "final") else ".2g"
            shown = format(value, spec)
            rows.append((budget if term == "initial" else "", term.replace("max_", "max "), shown))
    if others := len(budgets) - len(itemised):
        rows.append((f"and {others} more", "", "passed"))
    yield Table("budgets, with flows inward positive", ("budget", "term", "amount"), rows)
    if "exchange_error" in dataset:
        worst = dataset.exchange_error.max("tick").values
        pairs = [
            (*str(pair).split("."), f"{e:.2g}")
            for pair, e in zip(dataset.exchange.values, worst, strict=True)
        ]
        yield Table("exchanges", ("block", "partner", "max disagreement"), pairs)


def _jobs(dataset: xr.Dataset, blocks: Sequence[Block]) -> Table:
    swept = f"{dataset.attrs['sweep_dimensions']} {dataset.attrs['sweep_choices']}".split()
    names = list(dict.fromkeys(swept))
    status = dataset["status"]
    columns = [(dataset[name].attrs["long_name"], dataset[name]) for name in names]
    for block in blocks:
        for name in view_of(block).outcomes():
            if (outcome := block.data[name]).dims == status.dims:
                header = with_units(f"{block.name}_{name}", units_of(outcome))
                columns.append((header, outcome.where(status == "complete")))
    columns += [(header, dataset[name]) for header, name in _JOB_COLUMNS.items()]
    cells = (column.broadcast_like(status).values.ravel().tolist() for _, column in columns)
    return Table("jobs", [header for header, _ in columns], list(zip(*cells, strict=True)))
