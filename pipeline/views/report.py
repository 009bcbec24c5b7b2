"""`wardian report`: a result or a sweep as text."""

from collections.abc import Iterator
from pathlib import Path

import xarray as xr

from wardian.pipeline.cli.terminal import say, show_table
from wardian.pipeline.dataset.naming import identifier
from wardian.pipeline.scenario.registry import view_of
from wardian.pipeline.views.block import Table, loaded

_JOB_COLUMNS = "status", "last_tick", "conservation_status", "conservation_max_error", "failure"


def report(path: Path) -> None:
    with loaded(path) as (dataset, blocks):
        is_sweep = "sweep_dimensions" in dataset.attrs
        reached = "" if is_sweep or not dataset.tick.size else f" at tick {dataset.tick.values[-1]}"
        audit = dataset.attrs.get("conservation_status", "not finished")
        say(f"{dataset.attrs['title']}: {dataset.attrs['status']}{reached}; audit {audit}")
        if failure := dataset.attrs.get("failure"):
            say(f"Failure: {failure}")
        if is_sweep:
            _show(_jobs(dataset))
        elif dataset.attrs["status"] != "running":
            for table in _budgets(dataset):
                _show(table)
            for block in blocks:
                for table in view_of(block.name).tables(block):
                    _show(table, f"{block.name}: ")


def _show(table: Table, prefix: str = "") -> None:
    say(f"\n{prefix}{table.title}")
    show_table(table.headers, table.rows)
    if table.total > len(table.rows):
        say(f"and {table.total - len(table.rows)} more")


def _budgets(dataset: xr.Dataset) -> Iterator[Table]:
    rows: list[tuple[object, ...]] = []
    flows = [str(label).rpartition(".") for label in dataset.flow.values]
    for budget in dataset.budget.values.tolist():
        own = [flow for name, _, flow in flows if name == budget]
        for term in ("initial", *own, "final", "residual", "max_error", "tolerance"):
            value = float(dataset.attrs[identifier(f"conservation_{budget}_{term}")])
            shown = (
                f"{value:+.9g}"
                if term in own
                else f"{value:.9g}"
                if term in ("initial", "final")
                else f"{value:.2g}"
            )
            rows.append((budget if term == "initial" else "", term.replace("max_", "max "), shown))
    yield Table("budgets, with flows inward positive", ("budget", "term", "amount"), rows)
    if "exchange_error" in dataset:
        worst = dataset.exchange_error.max("tick").values
        pairs = [
            (*str(pair).split("."), f"{e:.2g}")
            for pair, e in zip(dataset.exchange.values, worst, strict=True)
        ]
        yield Table("exchanges", ("block", "partner", "max disagreement"), pairs)


def _jobs(dataset: xr.Dataset) -> Table:
    swept = f"{dataset.attrs['sweep_dimensions']} {dataset.attrs['sweep_choices']}".split()
    names = list(dict.fromkeys(swept))
    columns = (
        dataset[name].broadcast_like(dataset["status"]).values.ravel().tolist()
        for name in (*names, *_JOB_COLUMNS)
    )
    rows = list(zip(*columns, strict=True))
    keys = [dataset[name].attrs["long_name"] for name in names]
    return Table("jobs", [*keys, "status", "last tick", "audit", "max error", "failure"], rows)
