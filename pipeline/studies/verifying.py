"""Runs a study again from its file, and compares the two."""

import json
import tempfile
from collections.abc import Iterator
from pathlib import Path

import netCDF4
import numpy as np

from wardian.pipeline.dataset.differences import both, differences_in
from wardian.pipeline.dataset.stored import opened
from wardian.pipeline.run.resume import Progress
from wardian.pipeline.run.verify import Verdict
from wardian.pipeline.studies.files import write_study
from wardian.pipeline.studies.plan import ATTRIBUTE, Plan
from wardian.pipeline.studies.running import Prepared

_OF_THE_OCCASION = ("history", "wardian_version", "format_version", "config", ATTRIBUTE)


def verify_study(path: Path, progress: Progress) -> Verdict:
    with opened(path) as stored:
        plan = Plan.of(json.loads(stored.getncattr(ATTRIBUTE)))
    prepared = Prepared.again(plan, path)
    with progress(plan.kind, prepared.study.count) as show:
        dataset = prepared.in_memory(show)
    with tempfile.TemporaryDirectory(prefix="wardian-") as folder:
        write_study(dataset, again := Path(folder, "again.nc"))
        with opened(path) as stored, netCDF4.Dataset(again) as fresh:
            difference = next(_differences(stored, fresh), None)
    changes = prepared.plan.changes_since(plan) if difference else []
    return Verdict(difference, True, tuple(f"Since the study ran, {text}." for text in changes))


def _differences(stored: netCDF4.Dataset, fresh: netCDF4.Dataset) -> Iterator[str]:
    for name, variable in fresh.variables.items():
        if name in stored.variables:
            yield from differences_in(name, stored[name], variable)
        else:
            yield f"{name} is missing from the file"
    for name in fresh.ncattrs():
        ours, theirs = getattr(stored, name, "missing"), fresh.getncattr(name)
        if name not in _OF_THE_OCCASION and np.ravel(ours).tobytes() != np.ravel(theirs).tobytes():
            yield f"the attribute {name} {both(ours, theirs)}"
