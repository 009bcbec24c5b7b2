"""Builds the run that a result or a checkpoint describes."""

from dataclasses import replace
from pathlib import Path

from wardian.pipeline.dataset.netcdf import read_sections
from wardian.pipeline.dataset.restart import last_revisions
from wardian.pipeline.dataset.stored import config_tree, is_sweep, opened
from wardian.pipeline.inputs.files import StoredReader
from wardian.pipeline.run.loop import Run
from wardian.pipeline.run.revisions import refuse_newer
from wardian.pipeline.scenario.validation import Scenario, validated
from wardian.solvers.values.errors import bad_input


def with_ticks(scenario: Scenario, ticks: int | None) -> Scenario:
    if ticks is None:
        return scenario
    return replace(scenario, settings=scenario.settings.model_copy(update={"ticks": ticks}))


def rebuilt(path: Path, ticks: int | None = None, threads: int | None = None) -> Run:
    """The run of a result or checkpoint at tick 0, with another total of ticks if one is given."""
    with opened(path) as dataset:
        if is_sweep(dataset):
            raise bad_input("path", str(path), "is a sweep; give the result.nc of one of its jobs")
        scenario = validated(config_tree(dataset.config, path))
        reader = StoredReader(read_sections(dataset.groups.get("inputs")))
        revisions = last_revisions(dataset, scenario.blocks)
    run = Run(with_ticks(scenario, ticks), reader, threads)
    refuse_newer(path, revisions, run.simulation.processes)
    return run
