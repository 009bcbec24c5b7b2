"""`wardian plot` and `--plot`."""

from pathlib import Path

from wardian.pipeline.cli.terminal import say
from wardian.solvers.values.errors import visible


def write_plot(path: Path, output: Path | None = None) -> None:
    """Beside the file, unless `output` says where."""
    # Nothing else needs matplotlib.
    from wardian.pipeline.views.plot import plot

    output = output or path.with_suffix(".png")
    plot(path, output)
    say(visible(output))
