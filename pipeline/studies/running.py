"""Takes a study through its tasks, and into its file. It prints nothing."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import xarray as xr

from wardian.pipeline.studies.files import described, write_study
from wardian.pipeline.studies.kinds import Study, study_of
from wardian.pipeline.studies.model import Model


class Prepared:
    """A study that has passed its checks."""

    def __init__(self, kind: str, model: Model) -> None:
        self.kind, self.model = kind, model
        self.study: Study = study_of(kind, model)

    def run(self, path: Path | None, show: Callable[[int], None] = lambda _: None) -> xr.Dataset:
        study, batches = self.study, []
        for start in range(0, study.count, study.batch_size):
            indices = range(start, min(start + study.batch_size, study.count))
            batches.append(study.work(indices))
            show(indices.stop)
        rows = {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}
        dataset = described(study.dataset(rows), self.kind, self.model.scenario)
        if path is not None:
            path.parent.mkdir(parents=True, exist_ok=True)
            study.finish(dataset, path.parent)
            write_study(dataset, path)
        return dataset
