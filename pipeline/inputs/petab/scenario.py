"""A PEtab problem as the plain data of a scenario."""

import collections
import itertools
import math
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from wardian.pipeline.inputs.petab.experiments import Overrides, Protocol
from wardian.pipeline.inputs.petab.observables import Measurement, Observer, Series
from wardian.pipeline.inputs.petab.parameters import TableParameter, parameters_of
from wardian.pipeline.inputs.petab.problem import Problem, unused

# The run has between half and all of 2 to this power of ticks.
_TICKS_POWER = 7


def scenario_of(document: Mapping[str, Any], path: Path) -> dict[str, Any]:
    """`document` is what the problem's YAML file holds."""
    problem = Problem(document, path)
    parameters = parameters_of(problem)
    models = list(_models(problem, parameters))
    first = models[0][0]
    keys = {name: key for protocol, _ in models for name, key in protocol.keys.items()}

    counts = collections.Counter(each.observable for _, series in models for each in series)
    data: dict[str, Any] = {}
    for protocol, series in models:
        gone = (key.removesuffix(".initial") for key in first.rows if key not in protocol.rows)
        own = dict.fromkeys(gone) | protocol.rows if len(models) > 1 else {}
        for observable, experiment, row in series:
            is_plain = counts[observable] == 1 or not experiment.name
            name = observable if is_plain else f"{observable}_{experiment.name}"
            data[unused(name, data)] = row | _conditions(own, experiment.set, experiment.before)

    times = (time for _, series in models for each in series for time in each.times)
    last = max(filter(math.isfinite, times), default=0.0) or 1.0
    # With a power of two, times and ticks convert without rounding.
    tick_duration = math.ldexp(1.0, math.frexp(last)[1] - _TICKS_POWER)
    tree: dict[str, Any] = {
        "ticks": math.ceil(last / tick_duration),
        "processes": ["network"],
        "network": {"tick_duration": tick_duration},
    }
    free = {key: parameters[name].nominal for name, key in keys.items() if key.startswith("vars.")}
    for key, value in (first.rows | free).items():
        *way, end = key.split(".")
        section = tree
        for step in way:
            section = section.setdefault(step, {})
        section[end] = value
    vary = {
        name: ({"key": keys[name]} if name in keys else {"start": nominal}) | varied
        for name, (_, nominal, varied) in parameters.items()
        if varied is not None
    }
    sources = {name: {"file": str(file)} for name, file in problem.files.items()}
    return tree | {"study": {"vary": vary, "data": data, "sources": sources}}


def _models(
    problem: Problem, parameters: Mapping[str, TableParameter]
) -> Iterator[tuple[Protocol, list[Series]]]:
    """Those that have measurements."""
    is_alone = sum(len(part.models) for part in problem.parts) == 1
    places = itertools.count()
    for part in problem.parts:
        only = next(iter(part.models)) if len(part.models) == 1 else None
        measured = collections.defaultdict(list)
        for row in part.tables["measurement"]:
            model = only if problem.format == 1 else row.one_of("modelId", part.models, only)
            measured[model or next(iter(part.models))].append(Measurement(row, next(places)))
        for model, measurements in measured.items():
            protocol = Protocol(problem.format, part, part.models[model], parameters, is_alone)
            observer = Observer(problem.format, part.tables["observable"], protocol)
            series = list(observer.series(measurements))
            protocol.complete(ends_steady=any(math.inf in each.times for each in series))
            yield protocol, series


def _conditions(model: Overrides, during: Overrides, before: Overrides | None) -> dict[str, Any]:
    conditions = {"set": model | during} if model or during else {}
    return conditions if before is None else conditions | {"before": model | before}
