"""The rows of a study's tasks, as they come in, and the tasks that are left."""

import sys
import threading
import time

import numpy as np

from wardian.pipeline.dataset.machine import free_memory
from wardian.pipeline.studies.kinds import Rows
from wardian.solvers.compiler.arrays import Array
from wardian.solvers.values.errors import NO_VALUE, bad_input

_BATCH_SECONDS = 0.5, 60.0
"""The least and the most that a batch is meant to take. A long study has longer ones."""
_SHARE_OF_STUDY = 0.005


class Collected:
    """Each row has its place from the start, so the order of arrival leaves no trace."""

    def __init__(self, count: int) -> None:
        self.rows: dict[str, Array] = {}
        self.done = np.zeros(count, bool)

    def add(self, indices: range, rows: Rows) -> None:
        if not self.rows:
            self._make_room(rows)
        for name, values in rows.items():
            if values.dtype.kind in "OU":
                # Most texts are repeats, which then share their memory.
                texts = [sys.intern(str(text)) for text in values.flat]
                values = np.array(texts, object).reshape(values.shape)
            self.rows[name][indices.start : indices.stop] = values
        self.done[indices.start : indices.stop] = True

    @property
    def count(self) -> int:
        return int(np.count_nonzero(self.done))

    def _make_room(self, rows: Rows) -> None:
        count = len(self.done)
        if (size := count * sum(values[:1].nbytes for values in rows.values())) > free_memory():
            remedy = (
                f"its {count} runs give {size / 1e9:.3g} GB, past the limit of free memory; "
                "take fewer samples, or fewer measures with `reduce: none`"
            )
            raise bad_input("study", NO_VALUE, remedy)
        for name, values in rows.items():
            kind = object if values.dtype.kind == "U" else values.dtype
            self.rows[name] = np.empty((count, *values.shape[1:]), kind)


class Backlog:
    """Deals out batches to any thread, sized by how long tasks have been taking."""

    def __init__(self, done: Array, batch_size: int) -> None:
        edges = np.flatnonzero(np.diff(done, prepend=True, append=True)).tolist()
        self._left = [range(a, b) for a, b in zip(edges[::2], edges[1::2], strict=True)]
        self._in_hand: dict[range, float] = {}
        self._batch_size = batch_size
        self._began = time.monotonic()
        self._pace: float | None = None
        self._warm = False
        self._lock = threading.Lock()

    def take(self) -> range | None:
        with self._lock:
            if not self._left:
                return None
            first = self._left.pop(0)
            batch = first[: min(self._size(), self._batch_size - first.start % self._batch_size)]
            if rest := first[len(batch) :]:
                self._left.insert(0, rest)
            self._in_hand[batch] = time.monotonic()
            return batch

    def settle(self, batch: range) -> None:
        with self._lock:
            seconds = time.monotonic() - self._in_hand.pop(batch)
            # The first batch also loads the kernels, which says nothing of the others.
            if self._warm:
                self._pace = max(seconds, 1e-6) / len(batch)
            self._warm = True

    def give_back(self, batch: range) -> None:
        with self._lock:
            del self._in_hand[batch]
            self._left.insert(0, batch)

    @property
    def is_over(self) -> bool:
        with self._lock:
            return not (self._left or self._in_hand)

    def tasks_left(self) -> int:
        with self._lock:
            return sum(map(len, self._left))

    def seconds_left(self, loading_seconds: float) -> float:
        """For one worker. A batch that is still in hand takes at least as long as it has."""
        with self._lock:
            now = time.monotonic() - (0 if self._warm else loading_seconds)
            paces = [(now - since) / len(batch) for batch, since in self._in_hand.items()]
            return max([self._pace or 0.0, *paces]) * sum(map(len, self._left))

    def _size(self) -> int:
        if self._pace is None:
            return 1
        least, most = _BATCH_SECONDS
        seconds = min(max(least, _SHARE_OF_STUDY * (time.monotonic() - self._began)), most)
        return max(1, int(seconds / self._pace))
