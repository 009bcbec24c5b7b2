"""The panels of a field on a line: profiles at several times, and position against time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from wardian.pipeline.views.drawing.labels import add_legend, as_text, axis_label, position_label
from wardian.pipeline.views.drawing.panels import FieldMap
from wardian.pipeline.views.drawing.times import label_time_axis, short_moments, time_axis
from wardian.solvers.compiler.arrays import Array

_MOST_PIXELS = 600
_DOTTED = {"color": "0.6", "linestyle": ":", "linewidth": 1}


@dataclass(frozen=True, kw_only=True)
class LineField(FieldMap):
    """A field on (tick, x) or on x, with some named positions to mark."""

    marks: Sequence[tuple[float, str]] = ()

    def panels(self) -> Iterator[FieldMap]:
        yield Profiles(**vars(self))
        if self.field.sizes.get("tick", 0) > 1:
            yield SpaceTime(**vars(self))

    def frame(self, index: int) -> Array:
        return np.asarray(self.field.isel(tick=index, missing_dims="ignore").values)


class Profiles(LineField):
    """At a few even times from first to last, or at the one `tick`."""

    def show(self, drawn: Any, index: int) -> None:
        drawn.set_ydata(self.frame(index))

    def __call__(self, axes: Any, limits: Array | None = None) -> Any:
        """An animation gives `limits`, the values that the axis must cover."""
        from matplotlib import colormaps

        from wardian.pipeline.views.drawing.scales import make_logarithmic

        x, count = self.field.x.values, self.field.sizes.get("tick", 0)
        chosen = [self._snapshot() if count else -1]
        if count and self.tick is None and limits is None:
            chosen = _even_snapshots(count)
        # The last is the darkest.
        colours = colormaps["viridis"](np.linspace(0, 0.88, len(chosen))[::-1])
        lines = [
            axes.plot(x, self.frame(i), color=c)[0] for i, c in zip(chosen, colours, strict=True)
        ]
        if limits is not None and limits.size:
            axes.plot([x[0]] * 2, [limits.min(), limits.max()], linestyle="none")
        elif count:
            add_legend(axes, lines, short_moments(self.field, chosen))
        for place, name in self.marks:
            axes.axvline(place, **_DOTTED)
            at_the_top = (place, 0.98), (2, 0), axes.get_xaxis_transform(), "offset points"
            axes.annotate(as_text(name), *at_the_top, size="x-small", rotation=90, va="top")
        axes.set(
            title=as_text(self.title),
            xlabel=position_label(self.field.x),
            ylabel=axis_label(self.field),
        )
        axes.ticklabel_format(axis="x", useOffset=False, scilimits=(-4, 8))
        if self.logarithmic:
            make_logarithmic(axes)
        return lines[-1]


class SpaceTime(LineField):
    """The whole run in colour, with time across and x upward."""

    def __call__(self, axes: Any, limits: Array | None = None) -> Any:
        field = self.field.isel(
            {
                name: slice(None, None, 1 + size // _MOST_PIXELS)
                for name, size in self.field.sizes.items()
            }
        )
        times, x, values = time_axis(field), field.x.values, field.values
        shown = values[np.isfinite(values) & ((values > 0) | (not self.logarithmic))]
        # The last snapshot may come sooner than the others, so this is no even image.
        mesh = axes.pcolormesh(
            times.values, x, values.T, shading="nearest", rasterized=True, **self._colouring(shown)
        )
        axes.figure.colorbar(mesh, axes.inset_axes((1.03, 0, 0.04, 1)), label=axis_label(field))
        for place, _ in self.marks:
            axes.axhline(place, **_DOTTED | {"color": "white"})
        axes.set(title=as_text(self.title), ylabel=position_label(field.x))
        axes.set_xlim(times.values[0], times.values[-1])
        axes.ticklabel_format(axis="y", useOffset=False, scilimits=(-4, 8))
        label_time_axis(axes, times)
        return mesh


def _even_snapshots(count: int) -> list[int]:
    """Up to seven, from first to last. Equal gaps are preferred, since they give round times."""
    gaps = next((gaps for gaps in (5, 4, 6, 3) if (count - 1) % gaps == 0), 5)
    return sorted({round(gap * (count - 1) / gaps) for gap in range(gaps + 1)})
