"""`wardian plot`, `--plot` and `wardian export`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from wardian.pipeline.cli.terminal import say
from wardian.pipeline.dataset.stored import dataset_at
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


def add_export_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("variable", metavar="VARIABLE", help="such as pool_concentration")
    parser.add_argument("-o", "--output", type=Path, required=True, help="a .csv or .tif file")
    parser.add_argument(
        "-l",
        "--label",
        action="append",
        default=[],
        help="keep this species, probe or other label, or a sweep's KEY=VALUE; may be repeated",
    )
    when = parser.add_mutually_exclusive_group()
    when.add_argument("--tick", type=int, help="keep this snapshot; a .tif's default is the last")
    when.add_argument("--time", "--date", help="the same by a date, or a duration such as '3 h'")
    parser.add_argument("--overwrite", action="store_true", help="replace the file if it exists")


def write_export(given: Namespace) -> int:
    """Write one variable of a result, a sweep or a study as CSV or GeoTIFF."""
    # Running needs no xarray.
    from wardian.pipeline.views.export.command import export

    choices = given.label, given.tick, given.time
    export(dataset_at(given.path), given.variable, given.output, *choices, given.overwrite)
    say(visible(given.output))
    return 0
