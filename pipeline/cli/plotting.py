"""`wardian plot` and `--plot`."""

from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from wardian.pipeline.cli.terminal import say
from wardian.solvers.values.errors import visible


def add_plot_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    several: dict[str, Any] = {"action": "append", "metavar": "NAME"}
    add("-o", "--output", type=Path, help="a .png, .svg, .pdf or .gif file")
    add("-v", "--variable", help="draw only this variable; repeat it for more", **several)
    add("-l", "--label", help="keep only this species, probe or other label; repeat it", **several)
    add("--tick", type=int, metavar="N", help="the snapshot to show, instead of the last")
    add("--time", "--date", metavar="WHEN", help="the same by a date or a duration, such as '3 h'")
    add("--over-time", action="store_true", help="in a sweep, draw a line in time for each job")
    add("--log", action="store_true", help="put the values on a logarithmic scale")
    add("--size", metavar="WxH", help="the figure's width and height in inches, such as 8x4")
    add("--dpi", type=float, help="dots per inch")
    add("--title", metavar="TEXT", help="the heading; '' for none")


def write_plot(path: Path, output: Path | None = None, **choices: Any) -> None:
    """Beside the file, unless `output` says where."""
    # Nothing else needs matplotlib.
    from wardian.pipeline.views.figure.plot import plot

    output = output or path.with_suffix(".png")
    plot(path, output, "-o", **choices)
    say(visible(output))
