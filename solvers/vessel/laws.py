"""Who takes part in each reaction, and the factors of its rate law, as the kernels read them."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from wardian.solvers.compiler.arrays import Array
from wardian.solvers.vessel.kinetics import FEWEST_SLOTS, POWER, REACTION, SHORT_LAWS, SLOT, TERM
from wardian.solvers.vessel.reactions import Step

_MOST_REPEATS = 3
_PARTICIPANT = np.dtype(
    [("reaction", np.int64), ("substance", np.int64), ("gas", np.bool_), ("reversible", np.bool_)]
    + [(name, np.float64) for name in ("left", "right", "order")]
)


class Laws(NamedTuple):
    terms: Array
    slots: Array
    short_laws: Array
    gas_slots: Array
    powers: Array


def laws_of(steps: Sequence[Step], index: Mapping[str, int]) -> tuple[Array, Laws]:
    """The reactions' records, without their rate constants, and the laws.

    Small whole orders of gases are multiplied out, and others become powers.
    The factors are the substances, then a 1 that pads short laws, and then the powers.
    """
    parts = np.array(
        [
            (number, index[s.name], s.phase == "gas", step.reversible, left, right, order)
            for number, step in enumerate(steps)
            for s, left, right, order in step.participants
        ],
        _PARTICIPANT,
    )
    # Each participant in each direction, by law. A law's number is 2·reaction + direction.
    law = np.concatenate([2 * parts["reaction"], 2 * parts["reaction"] + 1])
    reverse = (parts["order"] - parts["left"] + parts["right"]) * parts["reversible"]
    by_law = np.argsort(law, kind="stable")
    law, order = law[by_law], np.concatenate([parts["order"], reverse])[by_law]
    part = np.tile(np.arange(len(parts)), 2)[by_law]

    factor = parts["substance"][part]
    is_power = (order != 0) & ~(parts["gas"][part] & np.isin(order, range(_MOST_REPEATS + 1)))
    powers: dict[tuple[int, float], int] = {}
    raised = zip(factor[is_power].tolist(), order[is_power].tolist(), strict=True)
    factor[is_power] = [len(index) + 1 + powers.setdefault(pair, len(powers)) for pair in raised]

    repeats = np.where(is_power, 1, order).astype(np.int64)
    law, part, factor = (np.repeat(column, repeats) for column in (law, part, factor))
    place = np.arange(len(law)) - np.searchsorted(law, law)
    width = max(FEWEST_SLOTS, place.max(initial=0) + 1)
    slots = np.full((len(steps), 2, width), len(index), np.uint32)
    slots[law // 2, law % 2, place] = factor
    gas = parts["gas"][part]
    return _reactions(steps, parts), Laws(
        terms=_terms(parts),
        slots=slots,
        short_laws=slots[:, :, :FEWEST_SLOTS].flatten().view(SHORT_LAWS),
        gas_slots=_gas_slots(slots, parts[part[gas]], law[gas] % 2, place[gas]),
        powers=np.array([(*pair, 0.0) for pair in powers], POWER),
    )


def _reactions(steps: Sequence[Step], parts: Array) -> Array:
    reactions, numbers = np.zeros(len(steps), REACTION), np.arange(len(steps))
    reactions["first_term"] = np.searchsorted(parts["reaction"], numbers, "left")
    reactions["end_term"] = np.searchsorted(parts["reaction"], numbers, "right")
    reactions["reversible"] = [step.reversible for step in steps]
    reactions["surface"] = [step.surface for step in steps]
    left, right, order = parts["left"], parts["right"], parts["order"]
    unseen_forward = (left != 0) & (order <= 0)
    unseen_reverse = (right != 0) & (order + right - left == 0) & parts["reversible"]
    reactions["gated"][parts["reaction"][~parts["gas"] | unseen_forward | unseen_reverse]] = 1
    return reactions


def _terms(parts: Array) -> Array:
    terms = np.zeros(len(parts), TERM)
    terms["reaction"], terms["substance"] = parts["reaction"], parts["substance"]
    terms["nu"] = parts["right"] - parts["left"]
    shown_onward, shown_back = parts["order"] > 0, parts["order"] + terms["nu"] > 0
    terms["on_left"] = (parts["left"] > 0) & ~(parts["gas"] & shown_onward)
    terms["on_right"] = (parts["right"] > 0) & ~(parts["gas"] & shown_back)
    return terms


def _gas_slots(slots: Array, parts: Array, direction: Array, place: Array) -> Array:
    rows, reaction = np.zeros(len(parts), SLOT), parts["reaction"]
    rows["reaction"], rows["direction"], rows["place"] = reaction, direction, place
    rows["constant"] = direction * len(slots) + reaction
    rows["substance"], rows["weight"] = parts["substance"], abs(parts["right"] - parts["left"])
    rows["second"] = slots[reaction, direction, np.where(place == 0, 1, 0)]
    rows["third"] = slots[reaction, direction, np.where(place <= 1, 2, 1)]
    return rows
