"""Gives Hydra the scenarios that `Composer` builds, beside its own settings."""

import copy
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hydra import version
from hydra._internal.config_loader_impl import ConfigLoaderImpl, get_overrides_dirname
from hydra._internal.hydra import Hydra
from hydra._internal.utils import create_config_search_path
from hydra.core.config_search_path import SearchPathQuery
from hydra.core.object_type import ObjectType
from hydra.core.override_parser.types import Override
from hydra.types import RunMode
from omegaconf import DictConfig, open_dict

from wardian.pipeline.scenario.compose import SHIPPED, Composer, parse_overrides
from wardian.pipeline.scenario.interpolation import resolved
from wardian.pipeline.scenario.outline import SCENARIO
from wardian.pipeline.scenario.registry import solver_of

CONFIG_NAME = "config"
# Hydra copies its tree several times a job, so larger values are left out of it.
_LARGEST_VALUE_KEPT = 200
# Hydra would read the folder 2026_12_26 as the number 20261226.
_BARE_FOLDER = re.compile(r"\A(hydra\.(?:run|sweep)\.dir=)([-+.\w]+)\Z", re.ASCII)


def create_hydra(composer: Composer, folders: Sequence[Path], for_display: bool) -> Hydra:
    version.setbase("1.3")
    search_path = create_config_search_path(f"file://{SHIPPED}")
    for folder in folders:
        search_path.prepend("command-line", f"file://{folder}", SearchPathQuery(provider="schema"))
    return Hydra("wardian", _Loader(search_path, composer, for_display))


def task_overrides(overrides: Sequence[Override]) -> list[Override]:
    return [override for override in overrides if not override.is_hydra_override()]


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
            shown = _abridged(plain, 0)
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
