"""What the command line shows. Users' text is never read as markup."""

import os
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn, TextIO

from rich.console import Console
from rich.table import Table

from wardian.solvers.compiler.kernels import announcing_compilation
from wardian.solvers.values.errors import WardianWarning, visible

if TYPE_CHECKING:
    from wardian.pipeline.views.report import Report


def say(text: str) -> None:
    _write(text, sys.stdout)


def complain(text: str) -> None:
    _write(text, sys.stderr)


def tell_of_being_stuck(in_tick: bool) -> None:
    """The process is about to end, with no chance for a progress bar to tidy up."""
    Console(stderr=True).show_cursor()
    complain(
        "Interrupted within a tick. `wardian resume` goes on from the last checkpoint."
        if in_tick
        else "Interrupted within a library that did not return. A damaged file can cause this."
    )


def _write(text: str, stream: TextIO) -> None:
    try:
        print("\n".join(map(visible, text.split("\n"))), file=stream, flush=True)
    except BrokenPipeError:
        # A reader that has seen enough, such as `head`, must not stop a sweep or fail a command.
        with Path(os.devnull).open("wb") as nowhere:
            os.dup2(nowhere.fileno(), stream.fileno())


def refuse_arguments(message: str) -> NoReturn:
    """In place of argparse's `error`, which prints the words as they were typed."""
    complain(f"Bad input:\n  {visible(message)}; see --help")
    raise SystemExit(2)


def show_table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(box=None, pad_edge=False, header_style="")
    for header in headers:
        table.add_column(visible(header), overflow="fold")
    for row in rows:
        table.add_row(
            *(f"{cell:.6g}" if isinstance(cell, float) else visible(cell) for cell in row)
        )
    console = Console(markup=False, emoji=False, highlight=False, color_system=None)
    # A table that is wider than the terminal wraps there, which loses less than folding its cells.
    console.width = 10_000
    with console.capture() as capture:
        console.print(table)
    say("\n".join(line.rstrip() for line in capture.get().splitlines()))


def show_report(report: "Report") -> None:
    say(report.headline)
    for table in report.tables:
        say(f"\n{visible(table.title)}")
        show_table(table.headers, table.rows)
        if table.total > len(table.rows):
            say(f"and {table.total - len(table.rows)} more")
    if report.notes:
        say("\n" + "\n".join(map(visible, report.notes)))


def write_plot(path: Path, output: Path | None = None, **choices: Any) -> None:
    """Beside the file, unless `output` says where."""
    # Nothing else needs matplotlib.
    from wardian.pipeline.views.figure.plot import plot

    output = output or path.with_suffix(".png")
    plot(path, output, "-o", **choices)
    say(visible(output))


@contextmanager
def progress(title: str, total: int) -> Iterator[Callable[[int], None]]:
    """A bar on a terminal, and nothing elsewhere. Yields the function that moves it."""
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich.progress import (
        BarColumn,
        MofNCompleteColumn,
        Progress,
        TextColumn,
        TimeRemainingColumn,
    )

    name = TextColumn("{task.description}", markup=False)
    columns = name, BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
    console = Console(stderr=True, markup=False, emoji=False)
    with Progress(*columns, console=console, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(visible(title), total=total)
        yield lambda done: bar.update(task, completed=done)


@contextmanager
def notices() -> Iterator[None]:
    """Show each of Wardian's warnings once, as a plain line, and say when kernels compile."""
    shown: set[str] = set()
    show_others = warnings.showwarning

    def show(message: Warning | str, category: type[Warning], *details: object) -> None:
        if not issubclass(category, WardianWarning):
            show_others(visible(message), category, *details)  # type: ignore[arg-type]
        elif str(message) not in shown:
            shown.add(str(message))
            complain(f"Warning: {message}")

    def announce() -> None:
        complain("Compiling kernels. Later runs will load them from the cache.")

    with warnings.catch_warnings(), announcing_compilation(announce):
        warnings.simplefilter("always", WardianWarning)
        warnings.showwarning = show  # type: ignore[assignment]
        yield
