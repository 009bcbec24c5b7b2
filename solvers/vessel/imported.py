"""A vessel's mechanism as checked rows, which a model keeps from one build to the next."""

from typing import Any, NamedTuple

from wardian.solvers.contract.inputs import Inputs
from wardian.solvers.values.errors import NO_VALUE, InputError, Problem
from wardian.solvers.values.schema import checked
from wardian.solvers.vessel.config import VesselConfig
from wardian.solvers.vessel.mechanism import convert_mechanism, convert_parsed
from wardian.solvers.vessel.reactions import Step

_MOST_WARNINGS = 5


class Imported(NamedTuple):
    rows: VesselConfig
    atomic_weights: dict[str, float]
    doubts: list[str]
    steps: dict[str, Step | None]
    """What has been built of the rows so far."""


def import_mechanism(config: VesselConfig, inputs: Inputs) -> Imported:
    source, phase = config.mechanism, config.phase
    if source is None:
        return Imported(VesselConfig(), {}, [], {})
    key = inputs.full_key("mechanism")
    try:
        if isinstance(source, str):
            reader = inputs.reader("mechanism", source, "pass wardian.load_mechanism(file)")
            if phase not in reader.memo(key):
                rows = reader.linked_document(key, source, convert_mechanism, phase)
                reader.memo(key)[phase] = _checked(rows, key)
            imported: Imported = reader.memo(key)[phase]
        else:
            imported = _checked(convert_parsed(source, phase), key)
    except InputError:
        raise
    except ValueError as error:
        file = source if isinstance(source, str) else NO_VALUE
        raise InputError(*(Problem(key, file, str(fault)) for fault in error.args)) from None
    if doubts := imported.doubts:
        rest = len(doubts) - _MOST_WARNINGS
        more = [f"And {rest} more"] if rest > 0 else []
        inputs.warn("mechanism", ". ".join(doubts[:_MOST_WARNINGS] + more))
    return imported


def _checked(rows: dict[str, Any], key: str) -> Imported:
    doubts, atomic_weights = rows.pop("warnings", []), rows.pop("atomic_weights", {})
    return Imported(checked(VesselConfig, rows, key), atomic_weights, doubts, {})
