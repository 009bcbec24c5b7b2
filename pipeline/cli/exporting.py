"""`wardian export`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from wardian.pipeline.cli.terminal import say
from wardian.pipeline.dataset.stored import dataset_at
from wardian.solvers.values.errors import visible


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
