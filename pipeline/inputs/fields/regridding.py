"""Puts the values of a raster on the grid."""

import numpy as np

from wardian.pipeline.inputs.fields.values import classified, finished
from wardian.pipeline.inputs.maps.placement import Placement, Registration, Window
from wardian.solvers.compiler.arrays import Floats
from wardian.solvers.values.conversions import UNCHANGED, Linear
from wardian.solvers.values.errors import InputError, bad_input
from wardian.solvers.values.fields import FieldFile
from wardian.solvers.values.grid import MOST_CELLS, Grid


class Regridder:
    """Works out the geometry once, so that each frame costs one sparse product.

    `factor` converts the units. Like `scale`, it does not apply to `missing`.
    """

    window: Window
    """The part of the raster that is to be read."""

    def __init__(
        self,
        key: str,
        source: FieldFile,
        placement: Placement,
        grid: Grid,
        factor: Linear = UNCHANGED,
    ) -> None:
        self._key, self._source, self._shape, self._factor = key, source, grid.shape, factor
        self._blend: _Blend | None = None
        place = Registration(key, placement, grid)
        if (place.in_degrees or place.mesh) and grid.crs is None:
            remedy = "is in degrees, and the grid has no CRS; give grid.crs or grid.like"
            raise bad_input(key, source.file, remedy + ("" if source.regrid else ", and `regrid`"))
        if window := place.matching_window():
            self.window = window
            return
        if source.regrid is None:
            remedy = "match the grid to it, or add `regrid`: nearest, linear, mean or sum"
            raise bad_input(key, source.file, f"{_extents(place)}; {remedy}")
        self._blend = _Blend(key, source, place, placement)
        self.window = self._blend.window

    def __call__(self, frame: Floats) -> Floats:
        """A new array on the grid, from the `window`, with NaN for no data."""
        if self._blend is None:
            values = classified(self._key, self._source, frame)
        else:
            values = classified(self._key, self._source, frame[self._blend.cells])
            values = self._blend(values).reshape(self._shape)
        return finished(self._key, self._source, values, self._factor)


class _Blend:
    """From the raster's `cells` that the grid needs to the grid's, with NaN for no data."""

    def __init__(self, key: str, source: FieldFile, place: Registration, own: Placement) -> None:
        # SciPy is slow to import, and a matching grid has no need of it.
        from wardian.pipeline.inputs.maps import weights

        self._adds = source.regrid == "sum"
        areas = own.areas if source.regrid == "mean" else None
        self._weights: weights.Scattered | weights.Separable
        try:
            if source.regrid == "nearest":
                self._weights = weights.nearest(place)
            elif source.regrid == "linear":
                self._weights = weights.linear(place)
            else:
                self._weights = weights.overlapping(place, by_area=not (self._adds or areas))
        except weights.Torn:
            remedy = "fails where the grid holds a pole or the world map's edge; choose linear"
            raise bad_input(f"{key}.regrid", source.regrid, remedy) from None
        except weights.TooLarge:
            raise _too_large(key, source) from None
        if 0 in self._weights.shape:
            remedy = "they do not overlap, so check grid.origin, grid.crs and the file's CRS"
            raise bad_input(key, source.file, f"{_extents(place)}; {remedy}")
        self.window, self.cells = self._weights.window, self._weights.cells
        rows, columns = (len(np.r_[part]) for part in self.window)
        if rows * columns > MOST_CELLS:
            raise _too_large(key, source)
        self._areas = areas(self.window)[self.cells] if areas else None
        self._cover = self._divisors(np.ones(self._weights.shape))

    def __call__(self, values: Floats) -> Floats:
        cover, known = self._cover, values
        if (empty := np.isnan(values)).any():
            cover, known = self._divisors(1.0 - empty), np.where(empty, 0.0, values)
        result = self._weighted(known)
        result /= cover
        if not self._adds:
            # Rounding must not take a mean of shares past 1.
            np.clip(result, np.fmin.reduce(values, None), np.fmax.reduce(values, None), out=result)
        return result

    def _weighted(self, values: Floats) -> Floats:
        return self._weights(values if self._areas is None else values * self._areas)

    def _divisors(self, present: Floats) -> Floats:
        cover = self._weighted(present)
        return np.where(cover > 0, 1.0 if self._adds else cover, np.nan)


def _too_large(key: str, source: FieldFile) -> InputError:
    remedy = "has more than 2^28 cells under the grid; crop the grid, or coarsen the file"
    return bad_input(key, source.file, remedy)


def _extents(place: Registration) -> str:
    def spelt(x: Floats, y: Floats, shape: tuple[int, int]) -> str:
        return (
            f"{shape[1]} by {shape[0]} cells from ({x[0]:.10g}, {y[0]:.10g}) "
            f"to ({x[-1]:.10g}, {y[-1]:.10g})"
        )

    other = "" if place.is_parallel else " in another CRS"
    own, grid = spelt(place.x.edges, place.y.edges, place.shape), place.grid
    if place.mesh is not None:
        longitudes, latitudes = place.mesh.centres[:, [0, -1], [0, -1]]
        own = spelt(longitudes, latitudes, place.shape)
    return f"has {own}{other}, but the grid has {spelt(*place.edges(), grid.shape)}"
