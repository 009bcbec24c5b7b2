"""The same scenario, with its series and files, at shorter ticks or in smaller cells."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, get_args

import numpy as np

from wardian.pipeline.inputs.files import FileReader
from wardian.pipeline.inputs.given_arrays import giving_arrays
from wardian.pipeline.run.simulation import Simulation
from wardian.pipeline.scenario.settings import Settings
from wardian.pipeline.scenario.study import Measure, StudyConfig
from wardian.pipeline.scenario.validate.validation import Scenario
from wardian.pipeline.studies.model import Model, Values
from wardian.solvers.compiler.arrays import Array, Floats
from wardian.solvers.contract.inputs import series_of
from wardian.solvers.contract.reader import Conversion
from wardian.solvers.numerics.integration.controller import rtol_of
from wardian.solvers.values.clock import Clock
from wardian.solvers.values.fields import FieldFile
from wardian.solvers.values.grid import MOST_CELLS, Grid
from wardian.solvers.values.refinement import Refinement, Unrefinable
from wardian.solvers.values.schema import Config, Whole
from wardian.solvers.values.series import Series, SeriesFile, Steps
from wardian.solvers.values.shapes import Box, Noise, Point
from wardian.solvers.values.varying import Frames, VaryingFile

_TICK_LENGTHS = "tick_duration", "tick_seconds"
_ON_ANY_GRID = "nearest", "linear", "mean"


class FinerModel(Model):
    """It runs only as it stands. With any `obstacles` it is another problem, and must not."""

    def __init__(self, model: Model, by: Refinement) -> None:
        vars(self).update(vars(model))
        self._by, self._unchanged = by, {}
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
    refiner = _ConfigRefiner(by)
    if by.grid is not None and by.grid.cells * by.parts_of_cell > MOST_CELLS:
        return scenario, [f"grid: {by.parts_of_cell} times its cells pass the limit of 2^28"]
    blocks = {name: refiner.block(name, config) for name, config in scenario.blocks.items()}
    settings = _finer_settings(scenario.settings, by)
    return replace(scenario, settings=settings, blocks=blocks), refiner.obstacles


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
            # A grid's default would hide the small changes from which an order is read.
            "rtol": settings.rtol or (None if settings.from_format else rtol_of([], False)),
            "grid": grid and _finer_grid(grid, by.cells),
            "output": settings.output.model_copy(update={"every": every}),
        }
    )


def _finer_grid(grid: Grid, parts: int) -> Grid:
    rows = range(1 if grid.is_line else parts)
    terrain = grid.terrain and tuple(
        "".join(ground * parts for ground in row) for row in grid.terrain for _ in rows
    )
    sizes = {
        "nx": grid.nx * parts,
        "nz": grid.nz and grid.nz * parts,
        "spacing": grid.spacing / parts,
    }
    return grid.model_copy(update={**sizes, "terrain": terrain})


def _takes_field(annotation: object) -> bool:
    if isinstance(annotation, Whole):
        return "field" in annotation.type_name
    return any(map(_takes_field, get_args(annotation)))


class _ConfigRefiner:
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
            return by.in_every_part(np.array(value))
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
        # A mere copy of a default must not count as given, as it would in the row of one element.
        changed = {
            name: value
            for name, value in values.items()
            if name in config.model_fields_set or value != getattr(config, name)
        }
        config = config.model_copy(update=changed)
        return config.refined(self._by) if hasattr(config, "refined") else config


def finer_steps(steps: Steps, by: Refinement) -> Steps:
    ticks, values = _stretched(np.array(steps.ticks), np.array(steps.values), steps.period, by)
    period = steps.period and steps.period * by.ticks
    return Steps(ticks=ticks.tolist(), values=values.tolist(), period=period)


def finer_series_file(key: str, source: SeriesFile, by: Refinement) -> SeriesFile:
    """With its period spelt out, in the shorter ticks. `FinerReader` stretches its rows."""
    if source.time is not None:
        return source
    period = source.period
    if period is None and source.beyond == "repeat":
        table = FileReader().series(key, source)
        period = Series(table["tick"], table["value"]).last_tick() + 1 - int(table["tick"][0])
    if period is None:
        return source.model_copy(update={"beyond": "hold"})
    return source.model_copy(update={"period": period * by.ticks})


def _stretched(
    ticks: Array, values: Floats, period: int | None, by: Refinement
) -> tuple[Array, Floats]:
    finer = np.maximum((ticks - 1) * by.ticks + 1, 0)
    if period is not None and ticks[0] == 0:
        # When tick 0 comes round again it lasts a whole tick, which begins in the period before.
        return np.append(finer, by.first_part_of(period)), np.append(values, values[0])
    return finer, values


class FinerReader(FileReader):
    """A file that is tied to the scenario's own grid is read on that grid, and then cut."""

    def __init__(self, by: Refinement) -> None:
        super().__init__()
        self._by = by

    def field(
        self, key: str, source: FieldFile, grid: Grid, convert: Conversion | None = None
    ) -> Floats:
        if source.regrid in _ON_ANY_GRID:
            return super().field(key, source, grid, convert)
        return self._by.in_every_part(super().field(key, source, self._by.grid or grid, convert))

    def frames(
        self,
        key: str,
        source: VaryingFile,
        grid: Grid,
        clock: Clock | None,
        convert: Conversion | None,
    ) -> Frames | None:
        if source.regrid in _ON_ANY_GRID:
            return super().frames(key, source, grid, clock, convert)
        if (uncut := super().frames(key, source, self._by.grid or grid, clock, convert)) is None:
            return None
        return replace(uncut, read=lambda index: self._by.in_every_part(uncut.read(index)))

    def turning(self, key: str, sources: Mapping[str, FieldFile], grid: Grid) -> Floats:
        shares = super().turning(key, sources, self._by.grid or grid)
        return self._by.in_every_part(shares) if shares.ndim > 2 else shares

    def series(
        self, key: str, source: SeriesFile, clock: Clock | None = None
    ) -> Mapping[str, Array]:
        table = super().series(key, source, clock)
        if source.time is not None or self._by.ticks == 1:
            return table
        ticks, values = table["tick"], table["value"]
        if source.missing == "interpolate":
            unscaled = source.model_copy(update={"scale": 1.0, "units": None})
            filled = series_of(key, unscaled, table, None, clock)
            ticks, values = filled.ticks, filled.values
        period = source.period and source.period // self._by.ticks
        ticks, values = _stretched(ticks, values, period, self._by)
        return {**table, "tick": ticks, "value": values}
