"""The view of a fit: estimates, what to beware of, and the data beside the fitted run."""

from collections.abc import Iterable, Iterator

import numpy as np
import xarray as xr

from wardian.pipeline.studies.fit.layout import of_data
from wardian.pipeline.views.block import MOST_ROWS, Table
from wardian.pipeline.views.studies.fit_panels import panels as panels

_STRONG_CORRELATION = 0.95


def tables(dataset: xr.Dataset) -> Iterator[Table]:
    if "sum_of_squares" in dataset:
        yield _estimates(dataset)
        yield from _correlations(dataset)
        yield _data(dataset)
    order = np.argsort(dataset["start_sum_of_squares"].values, kind="stable")[:MOST_ROWS]
    sums, outcomes = dataset["start_sum_of_squares"].values, dataset["start_outcome"].values
    rows = [(int(i), "" if np.isnan(sums[i]) else f"{sums[i]:.8g}", outcomes[i]) for i in order]
    yield Table("starts", ("start", "sum of squares", "outcome"), rows, len(sums))


def notes(dataset: xr.Dataset) -> list[str]:
    if "sum_of_squares" not in dataset:
        return ["Change the scenario's own values, or narrow the bounds, until a run completes."]
    return [
        *_bounds(dataset),
        *_undetermined(dataset),
        *_starts(dataset),
        *_failures(dataset),
    ]


def _estimates(dataset: xr.Dataset) -> Table:
    names = "parameter", "estimate", "standard_error", "at_bound", "estimate_low", "estimate_high"
    columns, rows = (dataset[name].values for name in names), []
    for name, value, error, bound, low, high in zip(*columns, strict=True):
        if bound:
            interval = f"at the {bound} bound"
        elif np.isinf(error):
            interval = "not determined"
        else:
            interval = f"{low:.5g} to {high:.5g}"
        rows.append(
            (name, f"{value:.6g}", "infinite" if np.isinf(error) else f"{error:.3g}", interval)
        )
    return Table("estimates", ("parameter", "estimate", "standard error", "95% interval"), rows)


def _correlations(dataset: xr.Dataset) -> Iterator[Table]:
    names, values = dataset["parameter"].values, dataset["correlation"].values
    pairs = np.argwhere(np.triu(np.abs(values) > _STRONG_CORRELATION, 1))
    rows = [(names[i], names[j], f"{values[i, j]:+.4f}") for i, j in pairs[:MOST_ROWS]]
    if rows:
        yield Table("strong correlations", ("parameter", "other", "correlation"), rows, len(pairs))


def _data(dataset: xr.Dataset) -> Table:
    parts = [(name, of_data(dataset, name)) for name in dataset["data"].values]
    if len(parts) > 1:
        parts.append(("(all)", dataset))
    rows = []
    for name, data in parts:
        squares = data["residual"].values ** 2
        skipped = int(data["skipped"].sum())
        rows.append(
            (name, len(squares), skipped, f"{squares.sum():.8g}", f"{squares.mean() ** 0.5:.3g}")
        )
    return Table("data", ("data", "observations", "blanks", "sum of squares", "rms residual"), rows)


def _listed(names: Iterable[object]) -> str:
    *others, last = map(str, names)
    return f"{', '.join(others)} and {last}" if others else last


def _bounds(dataset: xr.Dataset) -> Iterator[str]:
    for index, side in enumerate(dataset["at_bound"].values):
        if side:
            yield (
                f"The estimate of {dataset['parameter'].values[index]} is at its {side} bound, "
                f"{dataset[side].values[index]:g}. The bound decides it, so the errors are only a "
                f"guide. {'Lower' if side == 'low' else 'Raise'} `{side}` if that makes sense."
            )


def _undetermined(dataset: xr.Dataset) -> Iterator[str]:
    from scipy.sparse.csgraph import connected_components

    names, confounded = dataset["parameter"].values, dataset["confounded"].values
    _, groups = connected_components(confounded, directed=False)
    alone = ~dataset["has_effect"].values
    for group in np.unique(groups[confounded.any(axis=0)]):
        if (groups == group).sum() == 1:
            alone = alone | (groups == group)
            continue
        yield (
            f"The data cannot tell {_listed(names[groups == group])} apart: a change in one can be "
            "made up for by the rest, so their errors are infinite. Fix one of them, or add "
            "observations of another kind."
        )
    for name in names[alone]:
        yield (
            f"The data do not determine {name}: near this fit it has no smooth effect on the "
            "predictions, so its error is infinite. Fix it, or observe something that it changes."
        )
    if not dataset["degrees_of_freedom"] and np.isnan(dataset["sigma"].values).any():
        yield (
            "There are only as many observations as parameters, so their scatter is unknown and "
            "the errors are infinite. Add observations, or give `sigma`."
        )


def _starts(dataset: xr.Dataset) -> Iterator[str]:
    outcomes = dataset["start_outcome"].values
    best, worse = (outcomes == "best").sum(), outcomes == "worse"
    if worse.any():
        advice = "A better fit may exist, so raise `study.starts`, or narrow the bounds."
        next_best = dataset["start_sum_of_squares"].values[worse].min()
        yield (
            f"The starts disagree: {best} of {len(outcomes)} reached this fit, and {worse.sum()} "
            f"ended with a sum of squares of {next_best:.6g}"
            f" or more, against {float(dataset['sum_of_squares']):.6g}."
        ) + (f" {advice}" if best < 3 else "")
    if (elsewhere := outcomes == "elsewhere").any():
        start = int(elsewhere.argmax())
        pairs = zip(
            dataset["parameter"].values, dataset["start_estimate"].values[start], strict=True
        )
        place = _listed(f"{name} = {value:.4g}" for name, value in pairs)
        yield (
            f"The starts disagree: start {start} fits as well with {place}. The errors describe "
            "only the fit that is shown. Narrow the bounds to the one that makes sense."
        )
    if not dataset["converged"]:
        yield (
            "The search stopped short of a minimum, so these may not be the best estimates. Runs "
            "that fail, or predictions that jump, can bar its way. Try again from `fitted.yaml`."
        )


def _failures(dataset: xr.Dataset) -> Iterator[str]:
    if failed := int(dataset["failed_runs"]):
        lost = int((dataset["start_outcome"].values == "failed").sum())
        yield (
            f"{failed} of {int(dataset['runs'])} runs failed, and none of those was used."
            + (f" That cost {lost} of {dataset.sizes['start']} starts." if lost else "")
            + f" The first failed {dataset.attrs['first_failure']}"
        )
