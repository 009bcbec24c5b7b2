"""The contract between a solver and whatever drives it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Generic, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from wardian.solvers.compiler.arrays import Array, read_only
from wardian.solvers.contract.budget import Budget
from wardian.solvers.contract.context import Context
from wardian.solvers.contract.inputs import Inputs
from wardian.solvers.values.errors import NO_VALUE, bad_input, suggest
from wardian.solvers.values.grid import Grid
from wardian.solvers.values.schema import Config

MOST_SUBSTEPS = 10**7
_BATCH_TICKS = 4096
_WHOLE = int, np.integer

Exchanges: TypeAlias = Mapping[str, Mapping[str, float | tuple[float, ...]]]

_Config = TypeVar("_Config", bound=Config)
_Partner = TypeVar("_Partner", bound="Process[Any]")


@dataclass(frozen=True)
class Variable:
    """An output. With `tick` as its first dimension it is read at every snapshot, else at the end.

    `read` returns the value of the moment, without the `tick` dimension.
    """

    dimensions: tuple[str, ...]
    units: str
    long_name: str
    read: Callable[[], ArrayLike]
    attributes: Mapping[str, object] = field(default_factory=dict)


@dataclass(frozen=True)
class Refusal:
    """Why a tick was not taken. The process stands as the tick before left it."""

    tick: int
    reason: str


@dataclass(frozen=True)
class Group:
    """Where in a block a config group lands, and the keys that choosing it anew replaces."""

    package: str
    replaces: tuple[str, ...]


def in_batches(first: int, count: int) -> Iterator[tuple[int, int]]:
    """The first tick and the length of each batch, so that arrays over ticks stay small."""
    for start in range(first, first + count, _BATCH_TICKS):
        yield start, min(_BATCH_TICKS, first + count - start)


class Process(ABC, Generic[_Config]):
    """A solver that advances by ticks and accounts for what it conserves.

    A subclass checks all its input in `__init__`, through `self.inputs`, and implements
    `take_ticks`, `variables`, `budgets` and `arrays`.
    """

    config_model: ClassVar[type[Config]]
    groups: ClassVar[Mapping[str, Group]] = {}
    may_refuse: ClassVar[bool] = False
    """Whether `take_ticks` can return a `Refusal`."""

    def __init__(
        self, config: _Config, grid: Grid | None = None, context: Context | None = None
    ) -> None:
        if not isinstance(config, self.config_model):
            raise bad_input("config", config, f"give a {self.config_model.__name__}")
        if not isinstance(grid, Grid | None):
            raise bad_input("grid", grid, "give a Grid, such as Grid(nx=40, nz=26)")
        self.config: _Config = config
        self.context = context or Context()
        self.name = self.context.name or type(self).__name__.lower()
        self.inputs = Inputs(self.name, grid, self.context)
        self.partners: list[Process[Any]] = []
        """The processes that this one reads or changes; it takes turns with them tick by tick."""
        self.visitor: str | None = None
        """While a process that has this one as its partner takes its ticks, that one's name."""
        self.tick = 0

    def link(self, key: str, name: str, kind: type[_Partner]) -> _Partner:
        """Make the block that the config names under `key` a partner. Call it in `__init__`."""
        blocks, solver = self.context.partners, kind.__name__.lower()
        if name not in blocks:
            remedy = f"is not in `processes`; add a {solver} there, or {suggest(name, blocks)}"
            raise bad_input(self.inputs.full_key(key), name, remedy)
        partner = blocks[name]
        if not isinstance(partner, kind):
            raise bad_input(self.inputs.full_key(key), name, f"is no {solver}; name one that is")
        # Kernels check no index, so a partner's arrays must have the shape that they expect.
        for other in (self, *self.partners):
            ours, theirs = other.inputs.given_grid, partner.inputs.given_grid
            if ours is not None and theirs is not None and ours != theirs:
                remedy = f"has the grid ({theirs}), but {other.name} has ({ours}); share one"
                raise bad_input(self.inputs.full_key(key), name, remedy)
        if partner not in self.partners:
            self.partners.append(partner)
            partner.open_account(self.name)
        return partner

    def open_account(self, visitor: str) -> None:
        """Called when another process links to this one, before any tick."""

    def ticks_unchanged(self) -> int:
        """For how many ticks those that link to this process need not take turns with it."""
        return 0

    def advance(self, ticks: int = 1) -> Refusal | None:
        """Take `ticks` ticks, or as many as come before one that is refused."""
        if not isinstance(ticks, _WHOLE) or ticks < 0:
            raise bad_input("ticks", ticks, "give a whole number of at least 0")
        last = self.tick + int(ticks)
        for partner in self.partners:
            partner.visitor = self.name
        try:
            refusal = self.take_ticks(self.tick + 1, int(ticks)) if ticks else None
        finally:
            for partner in self.partners:
                partner.visitor = None
        self.tick = last if refusal is None else refusal.tick - 1
        return refusal

    @abstractmethod
    def take_ticks(self, first: int, count: int) -> Refusal | None:
        """Compute `count` ticks from tick `first` on. Only `advance` calls this."""

    @abstractmethod
    def variables(self) -> Mapping[str, Variable]:
        """The outputs, by name without the block's prefix."""

    @abstractmethod
    def budgets(self) -> Mapping[str, Budget]:
        """The budgets as they stand, by quantity. Names and flows are the same at every tick."""

    @abstractmethod
    def arrays(self) -> Mapping[str, Array]:
        """The live arrays that hold the whole state, ledgers included, in canonical order."""

    def exchanges(self) -> Exchanges:
        """What has passed between this process and others, by their name and then by item.

        Amounts are cumulative and inward positive, so the two entries for an item add up to 0.
        An amount that is the sum of terms which may cancel is given as those terms.
        """
        return {}

    def labels(self) -> Mapping[str, Sequence[str]]:
        """The labels along each dimension that the process brings."""
        return {}

    def attributes(self) -> Mapping[str, str | float]:
        """Dataset attributes of the final state, by name without the block's prefix."""
        return {}

    def read(self, name: str) -> Array:
        """An output as it stands: a read-only view that holds until the process next changes."""
        variables = self.variables()
        if name not in variables:
            raise bad_input("name", name, f"is not a variable; {suggest(name, variables)}")
        return read_only(np.asarray(variables[name].read()))

    def set_series(self, key: str, value: float) -> None:
        """Hold the series under a config key, such as `wind.x`, at a value from the next tick."""
        self.inputs.hold_series(key, value)

    def state(self) -> dict[str, Array]:
        """The whole state as read-only views. Copy them to keep them past the next change."""
        arrays = {"tick": np.array(self.tick, np.int64), **self.arrays()}
        return {name: read_only(array) for name, array in arrays.items()}

    def restore(self, state: Mapping[str, Array]) -> None:
        """Go on from the `state` of a process with the same config."""
        for name, array in self.state().items():
            given = state.get(name)
            if not isinstance(given, np.ndarray | np.generic) or given.shape != array.shape:
                remedy = f"needs a NumPy array of shape {array.shape}, as the same config gives"
                raise bad_input(f"{self.name} state '{name}'", NO_VALUE, remedy)
        for name, array in self.arrays().items():
            array[...] = state[name]
        self.tick = int(state["tick"])
