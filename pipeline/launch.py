"""Runs and sweeps under Hydra. Nothing is created until all the input has been checked."""

from collections.abc import Sequence
from pathlib import Path

from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra._internal.hydra import Hydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.types import RunMode
from omegaconf import DictConfig

from wardian.pipeline.audit import Audit
from wardian.pipeline.compose import Composer, parse_overrides
from wardian.pipeline.hydra_loader import CONFIG_NAME, task_overrides
from wardian.pipeline.interpolation import resolved
from wardian.pipeline.run import Outcome, Run
from wardian.pipeline.scenario import validated
from wardian.pipeline.terminal import complain, progress, say, show_table
from wardian.pipeline.writer import RESULT_NAME
from wardian.solvers.errors import InputError, Problem, bad_input
from wardian.solvers.exchange import EXCHANGE_TOLERANCE

EXIT_STATUS = {"complete": 0, "failed": 1, "interrupted": 130}


def prepare(composer: Composer, lines: Sequence[str]) -> Run:
    return Run(validated(resolved(composer.compose(task_overrides(parse_overrides(lines))))))


def run_once(hydra: Hydra, composer: Composer, lines: list[str]) -> int:
    run = prepare(composer, lines)
    config = hydra.compose_config(CONFIG_NAME, lines, RunMode.RUN)
    HydraConfig.instance().set_config(config)
    path = Path(config.hydra.run.dir) / RESULT_NAME
    run.check_destination(path)
    absolute = path.absolute()

    def task(_: DictConfig) -> Outcome:
        with progress(run.settings.name, run.settings.ticks) as show_tick:
            return run.execute(absolute, show_tick)

    outcome: Outcome = hydra.run(CONFIG_NAME, task, lines).return_value
    _show_budgets(run.audit)
    if outcome.status == "failed":
        complain(f"Failed: {outcome.failure}")
    say(f"{run.settings.name}: {outcome.status} at tick {outcome.tick}")
    say(str(path.with_name(outcome.path.name)))
    return EXIT_STATUS[outcome.status]


def sweep(hydra: Hydra, composer: Composer, lines: list[str]) -> int:
    config = hydra.compose_config(CONFIG_NAME, lines, RunMode.MULTIRUN)
    HydraConfig.instance().set_config(config)
    folder = Path(config.hydra.sweep.dir)
    if (folder / "multirun.yaml").exists():
        raise bad_input("hydra.sweep.dir", str(folder), "holds another sweep; choose a new folder")
    _check_jobs(hydra, composer, config, folder)

    def task(_: DictConfig) -> Outcome:
        job = HydraConfig.get()
        run, path = (
            prepare(composer, job.overrides.task),
            Path(job.runtime.output_dir) / RESULT_NAME,
        )
        run.check_destination(path)
        with progress(f"job {job.job.num}", run.settings.ticks) as show_tick:
            outcome = run.execute(path, show_tick)
        say(f"job {job.job.num} ({' '.join(job.overrides.task)}): {outcome.status}")
        if outcome.status == "failed":
            complain(f"Failed: {outcome.failure}")
        if outcome.status == "interrupted":
            raise KeyboardInterrupt
        return outcome

    batches = hydra.multirun(CONFIG_NAME, task, lines)
    say(str(folder))
    return max(EXIT_STATUS[job.return_value.status] for batch in batches for job in batch)


def _check_jobs(hydra: Hydra, composer: Composer, config: DictConfig, folder: Path) -> None:
    swept = [f"{key}={value}" for key, value in (config.hydra.sweeper.params or {}).items()]
    parser = OverridesParser.create(hydra.config_loader)
    overrides = parser.parse_overrides([*swept, *config.hydra.overrides.task])
    problems: list[Problem] = []
    for job in BasicSweeper.split_arguments(overrides, None)[0]:
        try:
            prepare(composer, job).check_destination(folder / RESULT_NAME)
        except InputError as error:
            problems += error.problems
    if problems:
        raise InputError(*problems)


def _show_budgets(audit: Audit) -> None:
    def verdict(name: str, error: float, tolerance: float) -> tuple[str, str, str]:
        return f"{error:.1e}", f"{tolerance:.1e}", "FAILED" if name in audit.violated else "passed"

    rows: list[tuple[object, ...]] = []
    for name, budget in audit.budgets.items():
        terms = map(float, (budget.initial, sum(budget.flows.values()), budget.stock))
        rows.append((name, *terms, *verdict(name, audit.max_errors[name], budget.tolerance)))
    for name, error in audit.exchange_errors.items():
        rows.append((name, "", "", "", *verdict(name, error, EXCHANGE_TOLERANCE)))
    show_table(("budget", "initial", "net flow", "final", "max error", "tolerance", "audit"), rows)
