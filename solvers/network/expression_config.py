"""The type of a key that takes a number or an expression."""

import math
from typing import Annotated, TypeAlias

from pydantic import PlainValidator

from wardian.solvers.values.schema import Whole


def number_or_text(value: object) -> float | str:
    """Text that is only a number is that number, so that changing it compiles nothing."""
    if isinstance(value, str):
        try:
            number = float(value)
        except ValueError:
            return value
        return number if math.isfinite(number) and "_" not in value else value
    try:
        if not isinstance(value, bool) and math.isfinite(value):  # type: ignore[arg-type]
            return float(value)  # type: ignore[arg-type]
    except (TypeError, OverflowError):
        pass
    raise ValueError("give a finite number, or an expression such as `rate * prey`")


Expression: TypeAlias = Annotated[
    float | str, PlainValidator(number_or_text), Whole("number or expression")
]
