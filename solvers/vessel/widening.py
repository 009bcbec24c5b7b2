"""A vessel's state in wider tables, after a substance has come that the earlier ones lacked."""

from collections.abc import Iterable, Mapping

import numpy as np

from wardian.solvers.compiler.arrays import Array
from wardian.solvers.vessel.chemistry import Change
from wardian.solvers.vessel.events import BEGAN
from wardian.solvers.vessel.ledger import Ledger
from wardian.solvers.vessel.mixing import Contents
from wardian.solvers.vessel.outputs import places_of
from wardian.solvers.vessel.reactions import Step
from wardian.solvers.vessel.steepest import joined_late

_ADMITTED = "admitted"


def as_arrays(admitted: frozenset[str]) -> dict[str, Array]:
    """For a state, the names of the substances that the tables were widened for."""
    text = "\0".join(sorted(admitted)).encode()
    return {_ADMITTED: np.frombuffer(text, np.uint8).copy()} if admitted else {}


def admitted_in(state: Mapping[str, Array]) -> frozenset[str]:
    text = np.asarray(state.get(_ADMITTED, ()), np.uint8).tobytes().decode(errors="replace")
    return frozenset(text.split("\0") if text else ())


def carry_over(old: Contents, new: Contents, now: float) -> None:
    """`now` is the time of the chemistry."""
    was, state = old.model.state, new.model.state
    substances = places_of(old.tables.index, new.tables.index)
    reactions = places_of(*(_names(each.tables.chemistry.steps) for each in (old, new)))
    changes = places_of(*(_names(each.tables.chemistry.changes) for each in (old, new)))
    state.amounts[:] = 0.0
    state.amounts[substances] = was.amounts
    state.extents[reactions], state.running[reactions] = was.extents, was.running
    state.books[:] = was.books

    events = new.outputs.events = old.outputs.events.copy()
    for chosen, places in (events["kind"] < BEGAN, reactions), (events["kind"] >= BEGAN, changes):
        events["subject"][chosen] = places[events["subject"][chosen]]

    if old.outputs.ledger is not None:
        ledger = Ledger(len(state.amounts))
        for flow, moles in old.outputs.ledger.moles.items():
            ledger.moles[flow][substances] = moles
            ledger.energy[flow][:] = old.outputs.ledger.energy[flow]
        new.outputs.open_ledger(ledger)

    earlier, later = old.outputs.reactor, new.outputs.reactor
    if earlier and later:
        later.take_over(earlier, substances)
    elif earlier:
        state.steepest[:] = earlier.as_steepest(now)
    else:
        # Without a reaction nothing can ignite, so a saved state holds no watch.
        state.steepest[:] = was.steepest if len(reactions) else joined_late(now, 0.0)


def _names(rows: Iterable[Step | Change]) -> list[str]:
    return [row.name for row in rows]
