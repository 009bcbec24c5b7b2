"""Config groups: the folders that hold them, and where in a scenario each one lands."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

import wardian.conf
from wardian.pipeline.scenario.registry import (
    SHIPPED_SOLVERS,
    declared,
    process_class,
    solver_names,
    solver_of,
)
from wardian.pipeline.scenario.settings import Settings
from wardian.solvers.contract.process import Group
from wardian.solvers.values.errors import NO_VALUE, bad_input

SHIPPED = Path(wardian.conf.__file__).parent
ENTRY_POINT_GROUP = "wardian.conf"
_OF_NO_SOLVER = ("experiment", "grid")


@dataclass(frozen=True)
class Library:
    """A package's folder of groups, and the solvers that say where those land."""

    folder: Path
    solvers: tuple[str, ...]

    def holds(self, group: str) -> bool:
        # A folder `ticks` would turn everyone's `ticks=10` into the choice of a file.
        is_key = group in Settings.model_fields and group not in _OF_NO_SOLVER
        return not is_key and (self.folder / group).is_dir()


@functools.cache
def libraries() -> tuple[Library, ...]:
    """The shipped one comes first, so that no installed package changes a shipped option."""
    outside = (
        Library(folder, (solver,) if solver in solver_names() else ())
        for solver, point in declared(ENTRY_POINT_GROUP).items()
        for folder in _folders_of(point.value)
    )
    return Library(SHIPPED, SHIPPED_SOLVERS), *outside


def _folders_of(package: str) -> Iterator[Path]:
    """Found from the top package alone, since looking for a subpackage imports its parents."""
    top, *below = package.split(".")
    spec = find_spec(top) if top.isidentifier() else None
    if spec is not None:
        places = (Path(place, *below) for place in spec.submodule_search_locations or ())
        yield from filter(Path.is_dir, places)


def landing_of(target: str) -> Group:
    """Where `group` or `group@package` lands in the scenario."""
    name, _, package = target.partition("@")
    owners = _owners(name)
    if len(owners) > 1 and (meant := solver_of(package.partition(".")[0])) in owners:
        owners = {meant: owners[meant]}
    if len(owners) > 1:
        choices = " or ".join(f"{name}@{group.package}" for group in owners.values())
        raise bad_input(name, NO_VALUE, f"is a group of several solvers; write {choices}")
    unowned = Group("" if name == "experiment" else name.replace("/", "."), ("",))
    group = next(iter(owners.values()), unowned)
    return Group(package or group.package, group.replaces)


def _owners(name: str) -> dict[str, Group]:
    """By solver. Only the solvers of a package that has this group are imported."""
    if name in _OF_NO_SOLVER:
        return {}
    holders = [library for library in libraries() if library.holds(name)]
    if SHIPPED in (library.folder for library in holders):
        holders = holders[:1]
    return {
        solver: Group(f"{solver}.{own.package}".rstrip("."), own.replaces)
        for library in holders
        for solver in library.solvers
        if (own := process_class(solver).groups.get(name))
    }
