"""What takes a network's ticks."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Protocol, TypeGuard

from wardian.solvers.compiler.arrays import Array, Floats
from wardian.solvers.contract.process import Refusal

if TYPE_CHECKING:
    from wardian.solvers.network.grid.species_transport import SpeciesTransport


class NetworkEngine(Protocol):
    """Built as `Kind(model, parameters, config, inputs, threads)`, from `parameters.initial`.

    In that config, the rows of tables stand among the others.
    """

    @property
    def transport(self) -> "SpeciesTransport | None":
        """None in a box."""

    @property
    def states(self) -> Floats:
        """Live, at the latest tick, on (state,) or (state, z, x)."""

    @property
    def extents(self) -> Floats:
        """The integral of each flux's rate, summed over cells."""

    @property
    def flows(self) -> Mapping[str, Floats]:
        """What `events` and walls have added to each state so far, summed over cells."""

    @property
    def peaks(self) -> Floats:
        """About the largest magnitude that each state has had, whose rounding its budget keeps."""

    def take_ticks(self, first: int, count: int) -> Refusal | None: ...

    def arrays(self) -> Mapping[str, Array]:
        """The whole state. A restore calls `changed`, and then writes to these."""

    def changed(self) -> None:
        """Someone has written to `states`, or set a parameter, since the last tick."""


class Sampling(Protocol):
    """A box's engine, which can tell the states at any moment."""

    def restart(self, seed: int | None = None) -> None:
        """As if built anew, from the parameters as they are now."""

    def take_sampled(
        self, first: int, count: int, times: Floats, books: bool = False
    ) -> tuple[Refusal | None, Floats]:
        """As `take_ticks`, with the states at ascending times within them, on (time, state).

        With `books`, the times are ticks', and the peaks, what events added and the extents follow.
        """

    def look_ahead(self, time: float) -> tuple[Floats, Floats] | None:
        """The states and extents at a time within the next tick."""

    def upgraded(self, state: Mapping[str, Array]) -> dict[str, Array]: ...


def samples_itself(engine: NetworkEngine) -> TypeGuard[Sampling]:
    # `isinstance` with a protocol would cost a twentieth of a small run.
    return hasattr(engine, "take_sampled")
