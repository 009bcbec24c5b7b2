"""Python's cycle collector, which would take a third of the time of loading a large mechanism."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_MANY_OBJECTS = 20_000


@contextmanager
def collector_paused() -> Iterator[None]:
    """For work that makes many small objects, and keeps them."""
    if not gc.isenabled():
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        # Left alone, it would go through them once for each of the two young generations.
        if gc.get_count()[0] > _MANY_OBJECTS:
            gc.collect(1)
        gc.enable()
