"""The wind, diffusion and decay of each tick, as numbers where they are even and else by face."""

import math
from collections.abc import Mapping
from typing import NamedTuple, TypeVar

import numpy as np

from wardian.solvers.compiler.arrays import Array, Floats
from wardian.solvers.contract.inputs import Inputs
from wardian.solvers.surface.config import LAWS, SurfaceConfig
from wardian.solvers.surface.terrain import downhill_faces
from wardian.solvers.transport.boundaries import Walls
from wardian.solvers.transport.diversion import DivertedWind
from wardian.solvers.transport.faces import Faces, harmonic_faces, mean_faces
from wardian.solvers.transport.stability import excess_of, leaving_rate, stable_substeps
from wardian.solvers.values.conversions import Share
from wardian.solvers.values.errors import NO_VALUE
from wardian.solvers.values.series import Series
from wardian.solvers.values.units import DIFFUSIVITY, RATE
from wardian.solvers.values.varying import Varying

_Humidity = TypeVar("_Humidity", float, Floats)


def by_law(key: str, humidity: _Humidity) -> _Humidity:
    """With u = humidity/100, `diffusion` is 0.008 + 0.008u and `decay` 0.012 + 0.012(1 − u)."""
    if key == "diffusion":
        return 0.008 + 0.008 * (humidity / 100)
    return 0.012 + 0.012 * (1 - humidity / 100)


class TickRates(NamedTuple):
    velocity: Faces
    diffusion: Faces
    decay: Floats | float


class Extremes(NamedTuple):
    """Over all cells and times. Each is the largest, unless it is named the least."""

    wind: list[float]
    """The speeds along x and z."""
    diffusion: float
    least_diffusion: float
    decay: float
    leaving_rate: float


class Weather:
    def __init__(
        self, config: SurfaceConfig, inputs: Inputs, walls: Walls, is_implicit: bool = False
    ) -> None:
        self._is_implicit = is_implicit
        self._config, self._inputs, self._walls = config, inputs, walls
        percent = Share("relative humidity", 100)
        self.humidity = inputs.series("humidity", config.humidity or 0.0, 0, 100, dimension=percent)
        if any(getattr(config, key) is None for key in LAWS):
            inputs.require_time_unit("humidity", True)
        elif config.humidity is not None:
            inputs.warn("humidity", "has no effect, since both `diffusion` and `decay` are given")
        x, z = inputs.varying_wind("wind", config.wind.x, config.wind.z)
        self.given = {"wind.x": x, "wind.z": z}
        for key, dimension in ("diffusion", DIFFUSIVITY), ("decay", RATE):
            if (spec := getattr(config, key)) is not None:
                self.given[key] = inputs.varying(key, spec, 0, math.inf, dimension)
        downhill = config.wind.downhill
        self.downhill = None if downhill is None else downhill_faces(downhill, inputs, walls)
        self._even: dict[str, Series] = {
            key: given.series for key, given in self.given.items() if given.series is not None
        }
        self._is_given_even = downhill is None and len(self._even) == len(self.given)
        self._has_uneven_wind = any(v.series is None and v.largest for v in (x, z)) or (
            self.downhill is not None and any(map(np.any, self.downhill))
        )
        self._round_obstacles: DivertedWind | None = None
        self.diverted: DivertedWind | None = None
        """The wind, if there is one and it has obstacles to go round."""
        self._diffusion: Faces = Faces(0.0, 0.0)
        self._diffusion_holds = range(0)
        self.check_substeps({})

    @property
    def is_even(self) -> bool:
        """Whether every cell has the same weather."""
        return self._is_given_even and self.diverted is None

    def move_obstacles(self, free: Array | None) -> bool:
        """Call this whenever they change. Returns whether the wind changes with them."""
        was_diverted, self._round_obstacles = self.diverted is not None, None
        if free is not None and self._config.wind.around_obstacles:
            wind = self.given["wind.x"], self.given["wind.z"]
            self._round_obstacles = DivertedWind(wind, free, self._walls, self.downhill)
        self.look_for_wind()
        return was_diverted or self.diverted is not None

    def look_for_wind(self) -> None:
        """Call this when a series has been set. Calm air keeps the speed of an even weather."""
        self.diverted = self._round_obstacles
        if self.diverted and not self._has_uneven_wind:
            even = (self._even[key] for key in ("wind.x", "wind.z") if key in self._even)
            if not any(series.values.any() for series in even):
                self.diverted = None

    def over(self, first: int, count: int) -> tuple[Floats, Floats, Floats, Floats]:
        """D, λ, vx and vz of an even weather, at `count` ticks from `first` on."""
        humidity = self.humidity.over(first, count)
        diffusion, decay, vx, vz = (
            self._even[key].over(first, count) if key in self._even else by_law(key, humidity)
            for key in ("diffusion", "decay", "wind.x", "wind.z")
        )
        return diffusion, decay, vx, vz

    def at(self, tick: int) -> TickRates:
        return TickRates(self._velocity(tick), self._diffusion_at(tick), self._value("decay", tick))

    @property
    def forcings(self) -> list[Series | Varying]:
        is_by_law = not self.given.keys() >= set(LAWS)
        return [*self.given.values(), *[self.humidity] * is_by_law]

    def steady_for(self, tick: int) -> int:
        return min(each.steady_for(tick) for each in self.forcings)

    def extremes(self, proposed: Mapping[str, float]) -> Extremes:
        """`proposed` are values that are about to replace some series."""
        largest = {key: given.largest for key, given in self.given.items()}
        largest["humidity"] = float(self.humidity.values.max())
        largest |= {key: abs(value) for key, value in proposed.items()}
        diffusion = largest.get("diffusion", by_law("diffusion", largest["humidity"]))
        wind = [largest["wind.x"], largest["wind.z"]]
        if self.downhill is not None:
            wind = [v + float(np.abs(f).max()) for v, f in zip(wind, self.downhill, strict=True)]
        # An uneven wind may leave a cell by both faces of an axis.
        vx, vz = (float(speed) * (1 if self.is_even else 2) for speed in wind)
        is_limited, spacing = self._config.scheme == "limited", self._inputs.grid.spacing
        leaving = leaving_rate(4 * float(diffusion), vx, vz, spacing, is_limited)
        driest, given = float(self.humidity.values.min()), self.given.get("diffusion")
        least = by_law("diffusion", driest) if given is None else given.least
        decay = largest.get("decay", by_law("decay", driest))
        return Extremes(wind, diffusion, least, decay, leaving)

    def check_substeps(self, proposed: Mapping[str, float]) -> None:
        """Note a problem if the dampest air with the strongest wind passes the limit."""
        config, (wind, diffusion, _, _, leaving) = self._config, self.extremes(proposed)
        if excess := excess_of(stable_substeps(leaving * config.tick_duration), self._is_implicit):
            cause = f"diffusion {diffusion:g}, wind ({wind[0]:g}, {wind[1]:g}) and tick_duration"
            self._inputs.problem("", NO_VALUE, f"{cause} {config.tick_duration:g} need {excess}")

    def _value(self, key: str, tick: int) -> Floats | float:
        if key in self._even:
            return self._even[key].at(tick)
        if key in self.given:
            return self.given[key].at(tick)
        return by_law(key, self.humidity.at(tick))

    def _velocity(self, tick: int) -> Faces:
        if self.diverted:
            return self.diverted.at(tick)
        x, z = self._even.get("wind.x"), self._even.get("wind.z")
        if x is not None and z is not None:
            wind = Faces(x.at(tick), z.at(tick))
        else:
            cells = self.given["wind.x"].at(tick), self.given["wind.z"].at(tick)
            wind = mean_faces(*cells, self._walls)
        if self.downhill is None:
            return wind
        return Faces(wind.x + self.downhill.x, wind.z + self.downhill.z)

    def _diffusion_at(self, tick: int) -> Faces:
        if tick not in self._diffusion_holds:
            cells = self._value("diffusion", tick)
            if not isinstance(cells, np.ndarray):
                return Faces(cells, cells)
            self._diffusion = harmonic_faces(cells, self._walls)
            self._diffusion_holds = range(tick, tick + self.given["diffusion"].steady_for(tick))
        return self._diffusion
