"""Ends a process whose kernel does not return, so that Python cannot act on a signal."""

import os
import signal
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from wardian.pipeline.run import stopping

_LAST_CHANCE_SECONDS = 1.0


@contextmanager
def ending_stuck_ticks(farewell: Callable[[], None]) -> Iterator[None]:
    """For a process that is Wardian's own. It exits with 130, and the last checkpoint stays."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    # Python writes each signal's number here as it arrives, whatever the main thread is doing.
    heard, told = socket.socketpair()
    told.setblocking(False)
    previous = signal.set_wakeup_fd(told.fileno(), warn_on_full_buffer=False)
    threading.Thread(target=_watch, args=(heard, farewell), daemon=True).start()
    try:
        yield
    finally:
        signal.set_wakeup_fd(previous)
        told.close()


def _watch(heard: socket.socket, farewell: Callable[[], None]) -> None:
    seen: set[int] = set()
    timers = []
    with heard:
        while received := heard.recv(1):
            if (number := received[0]) in stopping.STOP_SIGNALS:
                grace = 0.0 if number in seen else stopping.GRACE_SECONDS
                seen.add(number)
                timer = threading.Timer(grace + _LAST_CHANCE_SECONDS, _end_if_stuck, [farewell])
                timers.append(timer)
                timer.start()
    for timer in timers:
        timer.cancel()


def _end_if_stuck(farewell: Callable[[], None]) -> None:
    if stopping.TICK_IN_HAND.in_main_thread:
        try:
            farewell()
        finally:
            os._exit(130)
