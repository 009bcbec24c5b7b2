"""The same scenario with shorter ticks or smaller cells."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, get_args

import numpy as np

from wardian.pipeline.inputs.given_arrays import giving_arrays
from wardian.pipeline.run.simulation import Simulation
from wardian.pipeline.scenario.settings import Settings
from wardian.pipeline.scenario.study import Measure, StudyConfig
from wardian.pipeline.scenario.validate.validation import Scenario
from wardian.pipeline.studies.finer_inputs import (
    FinerReader,
    finer_series_file,
    finer_steps,
    in_every_part,
)
from wardian.pipeline.studies.model import Model, Values
from wardian.solvers.values.grid import MOST_CELLS, Grid
from wardian.solvers.values.refinement import Refinement, Unrefinable
from wardian.solvers.values.schema import Config, Whole
from wardian.solvers.values.series import SeriesFile, Steps
from wardian.solvers.values.shapes import Box, Noise, Point

_TICK_LENGTHS = "tick_duration", "tick_seconds"


class FinerModel(Model):
    """It runs only as it stands. With any `obstacles` it is another problem, and must not."""

    def __init__(self, model: Model, by: Refinement) -> None:
        vars(self).update(vars(model))
        self._by = by
        with giving_arrays(self._given):
            self.scenario, self.obstacles = _finer(model.scenario, by)

    def simulation_with(self, values: Values, threads: int | None = None) -> Simulation:
        assert not values
        with giving_arrays(self._given):
            self.last_built = Simulation(self.scenario, FinerReader(self._by), threads, self._free)
        return self.last_built

    def measure(self, measures: Mapping[str, Measure]) -> None:
        """Take these in place of the scenario's own."""
        study = StudyConfig.model_construct(measures=dict(measures))
        settings = self.scenario.settings.model_copy(update={"study": study})
        self.scenario = replace(self.scenario, settings=settings)


def _finer(scenario: Scenario, by: Refinement) -> tuple[Scenario, list[str]]:
    """The scenario for a `FinerReader`, and what keeps it from being the same problem."""
    carrier = _Carrier(by)
    if by.grid is not None and by.grid.cells * by.cells**2 > MOST_CELLS:
        return scenario, [f"grid: {by.cells**2} times its cells pass the limit of 2^28"]
    blocks = {name: carrier.block(name, config) for name, config in scenario.blocks.items()}
    settings = _finer_settings(scenario.settings, by)
    return replace(scenario, settings=settings, blocks=blocks), carrier.obstacles


def _finer_settings(settings: Settings, by: Refinement) -> Settings:
    every, clock, grid = settings.snapshot_spacing * by.ticks, settings.clock, settings.grid
    if clock is not None and by.ticks > 1:
        if isinstance(clock.tick, str):
            tick: float | str = f"{clock.tick_seconds / by.ticks!r} s"
        else:
            tick = clock.tick / by.ticks
        clock = clock.model_copy(update={"tick": tick})
    return settings.model_copy(
        update={
            "ticks": settings.ticks * by.ticks,
            "clock": clock,
            "grid": grid and _finer_grid(grid, by.cells),
            "output": settings.output.model_copy(update={"every": every}),
        }
    )


def _finer_grid(grid: Grid, parts: int) -> Grid:
    terrain = grid.terrain and tuple(
        "".join(ground * parts for ground in row) for row in grid.terrain for _ in range(parts)
    )
    sizes = {"nx": grid.nx * parts, "nz": grid.nz * parts, "spacing": grid.spacing / parts}
    return grid.model_copy(update={**sizes, "terrain": terrain})


def _takes_field(annotation: object) -> bool:
    if isinstance(annotation, Whole):
        return "field" in annotation.type_name
    return any(map(_takes_field, get_args(annotation)))


class _Carrier:
    """Carries each value of a config over, and notes those that cannot be."""

    def __init__(self, by: Refinement) -> None:
        self._by = by
        self.obstacles: list[str] = []

    def block(self, name: str, config: Config) -> Config:
        lengths = {key: getattr(config, key) for key in _TICK_LENGTHS if hasattr(config, key)}
        if self._by.ticks > 1 and not lengths and not hasattr(config, "refined"):
            self.obstacles.append(f"{name}: has no tick_duration, so it is defined per tick")
        shorter = {key: length and length / self._by.ticks for key, length in lengths.items()}
        carried: Config = self._value(name, config.model_copy(update=shorter), False)
        return carried

    def _value(self, key: str, value: Any, is_field: bool) -> Any:
        try:
            return self._carried(key, value, is_field)
        except Unrefinable as error:
            self.obstacles.append(f"{key}.{error.key}".rstrip(".") + f": {error.reason}")
            return value

    def _carried(self, key: str, value: Any, is_field: bool) -> Any:
        by = self._by
        if by.ticks > 1 and isinstance(value, Steps):
            return finer_steps(value, by)
        if by.ticks > 1 and isinstance(value, SeriesFile):
            return finer_series_file(key, value, by)
        if by.cells > 1 and isinstance(value, Noise):
            raise Unrefinable("", "is drawn per cell; to refine it, give the field as a file")
        if by.cells > 1 and isinstance(value, Point):
            low, high = by.cell_around(value.at)
            return Box(kind="box", value=value.value, low=low, high=high)
        if isinstance(value, Config):
            return self._config(key, value)
        if isinstance(value, dict):
            return {name: self._value(f"{key}.{name}", v, is_field) for name, v in value.items()}
        if is_field and isinstance(value, tuple | np.ndarray) and np.ndim(value) == 2:
            return in_every_part(np.array(value), by.cells)
        if isinstance(value, tuple | list):
            return type(value)(self._value(f"{key}.{i}", v, is_field) for i, v in enumerate(value))
        return value

    def _config(self, key: str, config: Config) -> Any:
        values = {
            name: self._value(
                f"{key}.{field.alias or name}",
                getattr(config, name),
                any(map(_takes_field, (field.annotation, *field.metadata))),
            )
            for name, field in type(config).model_fields.items()
        }
        changed = {name: v for name, v in values.items() if v is not getattr(config, name)}
        config = config.model_copy(update=changed)
        return config.refined(self._by) if hasattr(config, "refined") else config
