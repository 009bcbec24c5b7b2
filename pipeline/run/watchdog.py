"""Ends a process that is stuck in native code, where Python cannot act on a signal."""

import _thread
import os
import signal
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from wardian.pipeline.run import stopping

_LAST_CHANCE_SECONDS = 1.0
_POLL_SECONDS = 0.1
# It is only ever simulated. Python runs its handler as soon as the main thread is in Python code.
_PING = getattr(signal, "SIGURG", signal.SIGABRT)


@contextmanager
def ending_if_stuck(farewell: Callable[[bool], None]) -> Iterator[None]:
    """For a process that is Wardian's own. It exits with 130, and the last checkpoint stays.

    `farewell` is told whether the process was within a tick.
    """
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    # Python writes each signal's number here as it arrives, whatever the main thread is doing.
    heard, told = socket.socketpair()
    told.setblocking(False)
    watchdog = _Watchdog(farewell)
    handler = signal.signal(_PING, watchdog.answer)
    previous = signal.set_wakeup_fd(told.fileno(), warn_on_full_buffer=False)
    listener = threading.Thread(target=watchdog.listen, args=[heard], daemon=True)
    listener.start()
    try:
        yield
    finally:
        signal.set_wakeup_fd(previous)
        told.close()
        listener.join()
        signal.signal(_PING, handler)


class _Watchdog:
    def __init__(self, farewell: Callable[[bool], None]) -> None:
        self._farewell = farewell
        self._signals: list[int] = []
        self._unanswered = 0
        self._over = threading.Event()

    def answer(self, *_: object) -> None:
        self._unanswered = 0

    def listen(self, heard: socket.socket) -> None:
        watcher = threading.Thread(target=self._watch, daemon=True)
        with heard:
            while received := heard.recv(1):
                if received[0] in stopping.STOP_SIGNALS:
                    self._signals.append(received[0])
                    if len(self._signals) == 1:
                        watcher.start()
        self._over.set()
        if self._signals:
            watcher.join()

    def _watch(self) -> None:
        """A command that is winding up may take its time, as long as it answers."""
        started = time.monotonic()
        while not self._over.wait(_POLL_SECONDS):
            is_repeated = len(set(self._signals)) < len(self._signals)
            patience = _LAST_CHANCE_SECONDS + (0.0 if is_repeated else stopping.GRACE_SECONDS)
            in_tick = stopping.TICK_IN_HAND.in_main_thread
            silence = self._unanswered * _POLL_SECONDS
            if silence > patience or (
                in_tick and silence > _LAST_CHANCE_SECONDS and time.monotonic() - started > patience
            ):
                try:
                    self._farewell(in_tick)
                finally:
                    os._exit(130)
            self._unanswered += 1
            _thread.interrupt_main(_PING)
