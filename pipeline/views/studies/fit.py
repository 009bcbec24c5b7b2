"""The view of a fit: estimates, what to beware of, and the data beside the fitted run."""

from collections.abc import Iterable, Iterator

import numpy as np
import xarray as xr

from wardian.pipeline.views.block import MOST_ROWS, Table
from wardian.pipeline.views.studies.fit_panels import panels as panels
from wardian.solvers.compiler.arrays import Floats
from wardian.solvers.values.errors import first_few

_STRONG_CORRELATION = 0.95
_MOST_NAMED, _MOST_NOTES = 12, 3


def tables(dataset: xr.Dataset) -> Iterator[Table]:
    if "sum_of_squares" in dataset:
        yield _estimates(dataset)
        yield from _correlations(dataset)
        yield _data(dataset)
        yield from _where(dataset)
        yield from _likelihood(dataset)
    if dataset.attrs.get("search") != "none":
        name, costs = _costs(dataset)
        order, outcomes = np.argsort(costs, kind="stable"), dataset["start_outcome"].values
        rows = [(int(i), _number(costs[i], ".8g"), outcomes[i]) for i in order[:MOST_ROWS]]
        yield Table("starts", ("start", name, "outcome"), rows, len(costs))


def notes(dataset: xr.Dataset) -> list[str]:
    if "sum_of_squares" not in dataset:
        return ["Change the scenario's own values, or narrow the bounds, until a run completes."]
    if dataset.attrs.get("search") == "none":
        remark = "With `starts: 0` nothing was fitted: these are the scenario's own values."
        return [remark, *_undetermined(dataset), *_intervals(dataset), *_failures(dataset)]
    return [
        *_bounds(dataset),
        *_undetermined(dataset),
        *_intervals(dataset),
        *_starts(dataset),
        *_failures(dataset),
    ]


def _number(value: float, form: str) -> str:
    return "" if np.isnan(value) else "infinite" if np.isinf(value) else format(value, form)


def _costs(dataset: xr.Dataset) -> tuple[str, Floats]:
    """What ranks the starts. A sum of squares does not where sigma is fitted, or under priors."""
    if "start_objective" in dataset:
        return "objective", dataset["start_objective"].values
    return "sum of squares", dataset["start_sum_of_squares"].values


def _estimates(dataset: xr.Dataset) -> Table:
    names = "parameter", "estimate", "standard_error", "at_bound", "estimate_low", "estimate_high"
    columns, kind = (dataset[n].values for n in names), dataset.attrs.get("intervals", "linear")
    rows = []
    for index, (name, value, error, bound, low, high) in enumerate(zip(*columns, strict=True)):
        interval, more = f"{low:.5g} to {high:.5g}", list[str]()
        if kind == "profile":
            interval += "" if dataset["identifiable"].values[index] else ", not identifiable"
        elif kind == "posterior":
            r_hat, samples = (dataset[n].values[index] for n in ("r_hat", "effective_samples"))
            more = [f"{r_hat:.3f}", f"{samples:.0f}"]
        elif bound:
            interval = f"at the {bound} bound"
        elif np.isinf(error):
            interval = "not determined"
        rows.append((name, f"{value:.6g}", _number(error, ".3g"), interval, *more))
    interval = "95% interval" if kind == "linear" else f"95% interval ({kind})"
    more = ["R-hat", "effective samples"] if kind == "posterior" else []
    return Table("estimates", ("parameter", "estimate", "standard error", interval, *more), rows)


def _likelihood(dataset: xr.Dataset) -> Iterator[Table]:
    if "aic" in dataset:
        row = [f"{float(dataset[name]):.8g}" for name in ("negative_log_likelihood", "chi2", "aic")]
        headers = "negative log-likelihood", "chi2", "AIC", "degrees of freedom"
        yield Table("likelihood", headers, [(*row, int(dataset["degrees_of_freedom"]))])


def _correlations(dataset: xr.Dataset) -> Iterator[Table]:
    names, values = dataset["parameter"].values, dataset["correlation"].values
    pairs = np.argwhere(np.triu(np.abs(values) > _STRONG_CORRELATION, 1))
    rows = [(names[i], names[j], f"{values[i, j]:+.4f}") for i, j in pairs[:MOST_ROWS]]
    if rows:
        yield Table("strong correlations", ("parameter", "other", "correlation"), rows, len(pairs))


def _data(dataset: xr.Dataset) -> Table:
    """Of too many, those that fit worst."""
    squares, owners = dataset["residual"].values ** 2, dataset["observation_data"].values
    blanks = dataset["skipped"].values
    parts = [(n, squares[owners == n], blanks[at]) for at, n in enumerate(dataset["data"].values)]
    title, count = "data", len(parts)
    if count > MOST_ROWS:
        title, parts = "data, the worst first", sorted(parts, key=lambda part: -part[1].mean())
    parts = parts[:MOST_ROWS] + [("(all)", squares, blanks.sum())] * (count > 1)
    rows = [
        (name, len(own), int(skipped), f"{own.sum():.8g}", f"{own.mean() ** 0.5:.3g}")
        for name, own, skipped in parts
    ]
    headers = "data", "observations", "blanks", "sum of squares", "rms residual"
    return Table(title, headers, rows, count + 1 if count > MOST_ROWS else 0)


def _where(dataset: xr.Dataset) -> Iterator[Table]:
    if "where_rows" in dataset:
        names = "data_row", "where_rows", "where_left", "where_labels_left"
        rows = list(dict.fromkeys(zip(*(dataset[n].values.tolist() for n in names), strict=True)))
        headers = "data", "taken", "left", "labels left, the rarest first"
        yield Table("rows that `where` takes", headers, rows[:MOST_ROWS], len(rows))


def _listed(names: Iterable[object]) -> str:
    *others, last = every = list(map(str, names))
    if len(every) > _MOST_NAMED:
        return first_few(every, _MOST_NAMED)
    return f"{', '.join(others)} and {last}" if others else last


def _bounds(dataset: xr.Dataset) -> Iterator[str]:
    names, sides = dataset["parameter"].values, dataset["at_bound"].values
    if (held := sides != "").sum() > _MOST_NOTES:
        yield (
            f"The estimates of {_listed(names[held])} are at a bound, which decides them, so the "
            "errors are only a guide. Widen the bounds where that makes sense."
        )
        return
    for name, side, at in zip(names[held], sides[held], np.flatnonzero(held), strict=True):
        yield (
            f"The estimate of {name} is at its {side} bound, "
            f"{dataset[side].values[at]:g}. The bound decides it, so the errors are only a "
            f"guide. {'Lower' if side == 'low' else 'Raise'} `{side}` if that makes sense."
        )


def _intervals(dataset: xr.Dataset) -> Iterator[str]:
    if "identifiable" in dataset and not (closed := dataset["identifiable"].values).all():
        yield (
            f"Not identifiable: {_listed(dataset['parameter'].values[~closed])}. The profile stays "
            "below the threshold up to a bound, so it is the bound that ends the interval, and not "
            "the data. Add observations or a prior, or quote only the other end."
        )
    if "chains_converged" in dataset and not dataset["chains_converged"]:
        yield (
            "The posterior's chains have not converged, so its intervals are not to be trusted. "
            "Raise `study.max_seconds` if it is set, add priors, or narrow the bounds."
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
    if alone.sum() > _MOST_NOTES:
        yield (
            f"The data do not determine {_listed(names[alone])}: near this fit they have no smooth "
            "effect on the predictions, so their errors are infinite. Fix them, or observe "
            "something that they change."
        )
    for name in names[alone] if alone.sum() <= _MOST_NOTES else ():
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
        name, costs = _costs(dataset)
        yield (
            f"The starts disagree: {best} of {len(outcomes)} reached this fit, and {worse.sum()} "
            f"ended with their {name} at {costs[worse].min():.6g}"
            f" or more, against {np.nanmin(costs):.6g}."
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
    if dataset.attrs.get("search") == "out of time":
        finished = int((dataset["start_stopped_after"].values < 0).sum())
        yield (
            f"`max_seconds` ran out when {finished} of {len(outcomes)} starts had finished, so a "
            "better fit may exist."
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
