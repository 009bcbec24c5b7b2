"""Runs a study again from its file, and compares the two."""

import json
import tempfile
from collections.abc import Iterator
from pathlib import Path

import netCDF4
import numpy as np

from wardian.pipeline.dataset.differences import both, differences_in
from wardian.pipeline.dataset.stored import opened
from wardian.pipeline.jobs.migration import incomparable
from wardian.pipeline.run.resume import Progress
from wardian.pipeline.run.verify import Verdict
from wardian.pipeline.studies.files import read_study, write_study
from wardian.pipeline.studies.plan import ATTRIBUTE, StudyPlan
from wardian.pipeline.studies.running import PreparedStudy, StagedStudy

_OF_THE_OCCASION = ("history", "wardian_version", "format_version", "config", ATTRIBUTE)
# The rest is derived from these, or tells how a search went.
_FINDINGS = {"fit": ("observed", "predicted", "estimate"), "refine": ("value",)}
_SEARCH_TOLERANCE, _ROUNDING = 1e-4, 1e-9


def verify_study(path: Path, progress: Progress) -> Verdict:
    with opened(path) as stored:
        plan = StudyPlan.of(json.loads(stored.getncattr(ATTRIBUTE)))
    prepared = PreparedStudy.again(plan, path)
    if isinstance(prepared.study, StagedStudy):
        prepared.study.repeat(read_study(path))
    with progress(plan.kind, prepared.study.count) as show:
        dataset = prepared.in_memory(show)
    changes, is_exact = prepared.plan.changes_since(plan), True
    if plan.kind == "fit" and plan.format <= 2:
        changes.append("fits have gained their likelihood and their bands")
    notes = []
    with tempfile.TemporaryDirectory(prefix="wardian-") as folder:
        write_study(dataset, again := Path(folder, "again.nc"))
        with opened(path) as stored, netCDF4.Dataset(again) as fresh:
            difference = next(_differences(stored, fresh), None)
            if difference and changes:
                tolerance, is_exact = _tolerance(prepared, plan), False
                difference = next(_findings_apart(plan.kind, stored, fresh, tolerance), None)
                notes = [f"Since the study ran, {text}." for text in changes]
                notes.append(f"Its findings were compared within a relative {tolerance:g}.")
    return Verdict(difference, is_exact, tuple(notes))


def _tolerance(prepared: PreparedStudy, earlier: StudyPlan) -> float:
    processes = prepared.model.unchanged().processes
    revised = (
        processes[b].tolerance_since(n) for b, n in prepared.plan.revised_since(earlier).items()
    )
    return max([_SEARCH_TOLERANCE if earlier.kind == "fit" else _ROUNDING, *revised])


def _findings_apart(
    kind: str, stored: netCDF4.Dataset, fresh: netCDF4.Dataset, tolerance: float
) -> Iterator[str]:
    of_samples = [
        name
        for name, variable in fresh.variables.items()
        if "sample" in variable.dimensions and variable.dtype == np.float64
        if name != "conservation_max_error"
    ]
    for name in _FINDINGS.get(kind, of_samples):
        yield from differences_in(name, stored[name], fresh[name], tolerance)


def _differences(stored: netCDF4.Dataset, fresh: netCDF4.Dataset) -> Iterator[str]:
    passed_over = incomparable(stored)
    for name, variable in fresh.variables.items():
        if name in passed_over:
            continue
        if name in stored.variables:
            yield from differences_in(name, stored[name], variable)
        # Earlier releases recorded no units.
        elif not name.endswith("_units"):
            yield f"{name} is missing from the file"
    for group, made in fresh.groups.items():
        kept = stored.groups[group].variables if group in stored.groups else {}
        for name, variable in made.variables.items():
            if name in kept:
                yield from differences_in(f"{group}/{name}", kept[name], variable)
            else:
                yield f"{group}/{name} is missing from the file"
    for name in fresh.ncattrs():
        ours, theirs = getattr(stored, name, "missing"), fresh.getncattr(name)
        if name not in _OF_THE_OCCASION and np.ravel(ours).tobytes() != np.ravel(theirs).tobytes():
            yield f"the attribute {name} {both(ours, theirs)}"
