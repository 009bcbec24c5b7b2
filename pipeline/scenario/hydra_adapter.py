"""The one user of Hydra's internals. Hydra gets the scenarios that `Composer` builds."""

import copy
import re
from argparse import ArgumentParser, Namespace
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

from hydra import version
from hydra._internal.config_loader_impl import ConfigLoaderImpl, get_overrides_dirname
from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra._internal.hydra import Hydra
from hydra._internal.utils import create_config_search_path, get_args_parser
from hydra.core.config_search_path import SearchPathQuery
from hydra.core.hydra_config import HydraConfig
from hydra.core.object_type import ObjectType
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf, open_dict

from wardian.pipeline.scenario.compose import Composer, parse_overrides, task_overrides
from wardian.pipeline.scenario.extent import with_few_vars
from wardian.pipeline.scenario.groups import SHIPPED, libraries
from wardian.pipeline.scenario.interpolation import resolved
from wardian.pipeline.scenario.outline import SCENARIO
from wardian.pipeline.scenario.registry import solver_of

_Result = TypeVar("_Result")
_CONFIG_NAME = "config"
# Hydra copies its tree several times a job, so larger values are left out of it.
_LARGEST_VALUE_KEPT = 200
# Hydra would read the folder 2026_12_26 as the number 20261226.
_BARE_FOLDER = re.compile(r"\A(hydra\.(?:run|sweep)\.dir=)([-+.\w]+)\Z", re.ASCII)


def argument_parser() -> ArgumentParser:
    parser: ArgumentParser = get_args_parser()
    parser.prog = "wardian"
    return parser


def asks_to_see(flags: Namespace) -> bool:
    """Whether Hydra's flags ask for help or a config, and not for a run."""
    return any((flags.help, flags.hydra_help, flags.cfg, flags.info, flags.shell_completion))


def show(composer: Composer, folders: Sequence[Path], flags: Namespace) -> None:
    """Answer the flag for which `asks_to_see` holds. Hydra itself prints."""
    hydra = _hydra(composer, folders, for_display=bool(flags.help or flags.cfg or flags.info))
    if flags.help:
        hydra.app_help(_CONFIG_NAME, argument_parser(), flags)
    elif flags.hydra_help:
        hydra.hydra_help(_CONFIG_NAME, argument_parser(), flags)
    elif flags.cfg:
        hydra.show_cfg(_CONFIG_NAME, flags.overrides, flags.cfg, flags.package, flags.resolve)
    elif flags.info:
        hydra.show_info(flags.info, _CONFIG_NAME, flags.overrides)
    else:
        hydra.shell_completion(_CONFIG_NAME, flags.overrides)


def combinations(overrides: list[Override]) -> list[list[str]]:
    """The overrides of each job, in the order in which a launcher numbers them."""
    (only_batch,) = BasicSweeper.split_arguments(overrides, None)
    return only_batch


class Application:
    """Hydra's part in a command: its settings, its output folders and its launchers."""

    def __init__(self, composer: Composer, folders: Sequence[Path] = ()) -> None:
        self.composer = composer
        self._hydra = _hydra(composer, folders, for_display=False)

    def configure(self, lines: list[str], mode: RunMode) -> DictConfig:
        """The config that `run` or `launch` will have. Nothing is created yet."""
        config = self._hydra.compose_config(_CONFIG_NAME, lines, mode)
        HydraConfig.instance().set_config(config)
        return config

    def run(self, task: Callable[[DictConfig], _Result], lines: list[str]) -> _Result:
        result: _Result = self._hydra.run(_CONFIG_NAME, task, lines).return_value
        return result

    def launch(self, task: Callable[[DictConfig], None], lines: list[str]) -> None:
        """Call `task` once for each combination, wherever `hydra/launcher` says."""
        self._hydra.multirun(_CONFIG_NAME, task, lines)

    def sweep_overrides(self, config: DictConfig) -> list[Override]:
        """All that the sweeper combines, `hydra.sweeper.params` included."""
        params = [f"{key}={value}" for key, value in (config.hydra.sweeper.params or {}).items()]
        parser = OverridesParser.create(self._hydra.config_loader)
        return parser.parse_overrides([*params, *config.hydra.overrides.task])

    def job_folder(self, config: DictConfig, lines: Sequence[str], number: int) -> str:
        unresolved: Any = OmegaConf.to_container(config.hydra.sweep)
        if unresolved["subdir"] == "${hydra.job.num}":
            return str(number)
        job = self._hydra.config_loader.load_sweep_config(config, list(lines))
        job.hydra.job.num = job.hydra.job.id = number
        HydraConfig.instance().set_config(job)
        return str(job.hydra.sweep.subdir)


def _hydra(composer: Composer, folders: Sequence[Path], for_display: bool) -> Hydra:
    version.setbase("1.3")
    search_path = create_config_search_path(f"file://{SHIPPED}")
    last = SearchPathQuery(provider="schema")
    for folder in folders:
        search_path.prepend("command-line", f"file://{folder}", last)
    for library in libraries():
        if library.folder != SHIPPED:
            search_path.prepend("plug-in", f"file://{library.folder}", last)
    return Hydra("wardian", _Loader(search_path, composer, for_display))


class _Loader(ConfigLoaderImpl):
    def __init__(self, search_path: Any, composer: Composer, for_display: bool) -> None:
        super().__init__(search_path)
        self._composer, self._for_display = composer, for_display
        self._settings: dict[tuple[str | None, ...], DictConfig] = {}
        self._clock_readings: dict[str, Any] = defaultdict(dict)

    def load_configuration(
        self,
        config_name: str | None,
        overrides: list[str],
        run_mode: RunMode,
        from_shell: bool = True,
        validate_sweep_overrides: bool = True,
    ) -> DictConfig:
        parsed = parse_overrides(overrides)
        task = task_overrides(parsed)
        if run_mode == RunMode.MULTIRUN:
            self.validate_sweep_overrides_legal(parsed, run_mode, from_shell)
        config = self._hydra_settings(config_name, _hydra_lines(overrides))
        tree = self._composer.compose(
            [_first_of(o) if run_mode == RunMode.MULTIRUN else o for o in task]
        )
        # Resolving refuses every resolver before OmegaConf sees the tree.
        plain = resolved(tree)
        if self._for_display:
            listed = tree.get("processes")
            names = listed if isinstance(listed, list) else []
            blocks: dict[str, Any] = {name: {} for name in map(str, names) if solver_of(name)}
            shown = _bare(
                SCENARIO.filled(tree | {k: v for k, v in blocks.items() if k not in tree})
            )
        else:
            shown = _abridged(with_few_vars(plain, str(config.hydra)), 0)
        with open_dict(config):
            for key, value in shown.items():
                config[key] = value
        settings = config.hydra
        settings.overrides.task = [override.input_line for override in task]
        naming = settings.job.config.override_dirname
        settings.job.override_dirname = get_overrides_dirname(
            task, naming.exclude_keys, naming.item_sep, naming.kv_sep
        )
        with open_dict(settings):
            for override in task:
                if self._composer.chooses_group(override) and not override.is_sweep_override():
                    settings.runtime.choices[override.key_or_group] = override.value()
        return config

    def compute_defaults_list(
        self, config_name: str | None, overrides: list[str], run_mode: RunMode
    ) -> Any:
        return super().compute_defaults_list(config_name, _hydra_lines(overrides), run_mode)

    def get_group_options(
        self,
        group_name: str,
        results_filter: ObjectType | None = ObjectType.CONFIG,
        config_name: str | None = None,
        overrides: list[str] | None = None,
    ) -> list[str]:
        return super().get_group_options(group_name, results_filter)

    def _hydra_settings(self, config_name: str | None, lines: list[str]) -> DictConfig:
        """Composed once, for speed and so that `${now:…}` names the same folder every time."""
        key = (config_name, *lines)
        if key not in self._settings:
            self._settings[key] = super().load_configuration(config_name, lines, RunMode.RUN)
        config = copy.deepcopy(self._settings[key])
        config._metadata.resolver_cache = self._clock_readings
        return config


def _hydra_lines(lines: Sequence[str]) -> list[str]:
    own = (line for line in lines if line.lstrip("+~").startswith(("hydra.", "hydra/")))
    return [_BARE_FOLDER.sub(r"\1'\2'", line) for line in own]


def _first_of(override: Override) -> Override:
    """The sweep as a whole shows its first job's scenario."""
    if not override.is_sweep_override():
        return override
    if override.is_interval_sweep():
        first = str(override.value().start)  # type: ignore[union-attr]
    else:
        first = next(override.sweep_string_iterator(), "null")
    return parse_overrides([f"{override.get_key_element()}={first}"])[0]


def _bare(tree: Any) -> Any:
    """OmegaConf takes no subclass of `str` or `float`."""
    if isinstance(tree, dict):
        return {str(key): _bare(value) for key, value in tree.items()}
    if isinstance(tree, list):
        return [_bare(value) for value in tree]
    return str(tree) if isinstance(tree, str) else float(tree) if isinstance(tree, float) else tree


def _abridged(tree: Any, depth: int) -> Any:
    """A resolved tree with its text escaped, and without a block's large values."""
    if depth == 2 and _size(tree) > _LARGEST_VALUE_KEPT:
        return "(left out here; see the attribute `config` of result.nc)"
    if isinstance(tree, dict):
        return {str(key): _abridged(value, depth + 1) for key, value in tree.items()}
    if isinstance(tree, list):
        return [_abridged(value, depth + 1) for value in tree]
    return str(tree).replace("${", r"\${") if isinstance(tree, str) else _bare(tree)


def _size(tree: Any) -> int:
    items = tree.values() if isinstance(tree, dict) else tree if isinstance(tree, list) else ()
    return 1 + sum(map(_size, items))
