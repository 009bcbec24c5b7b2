"""Coupler Ctrl-C and SIGTERM into a request that the run loop can honour between ticks.

A watchdog ends a process that is stuck in native code, where Python cannot act on a signal.
"""

import _thread
import os
import signal
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
GRACE_SECONDS = 5.0
"""How long a tick may go on after a signal, before it is given up."""
_LAST_CHANCE_SECONDS = 1.0
_POLL_SECONDS = 0.1
# It is only ever simulated. Python runs its handler as soon as the main thread is in Python code.
_PING = getattr(signal, "SIGURG", signal.SIGABRT)


class _TickInHand:
    """Surrounds the solvers' work. Meanwhile no file is being written, so it is safe to leave."""

    def __init__(self) -> None:
        self._threads: set[int | None] = set()

    def __enter__(self) -> None:
        self._threads.add(threading.get_ident())

    def __exit__(self, *_: object) -> None:
        self._threads.discard(threading.get_ident())

    @property
    def in_main_thread(self) -> bool:
        return threading.main_thread().ident in self._threads


TICK_IN_HAND = _TickInHand()
_shared_request: ContextVar[threading.Event] = ContextVar("shared_request")
_NO_REQUEST = threading.Event()


@contextmanager
def sharing_stop_requests(requested: threading.Event) -> Iterator[None]:
    """The runs within use this event, so that a request outlasts the run that it fell in."""
    token = _shared_request.set(requested)
    try:
        yield
    finally:
        _shared_request.reset(token)


def shared_stop_request() -> threading.Event:
    """Within `sharing_stop_requests`, its event. Elsewhere, one that is never set."""
    return _shared_request.get(_NO_REQUEST)


@contextmanager
def sigterm_as_interrupt() -> Iterator[None]:
    """Outside a run loop, SIGTERM then acts as Ctrl-C does."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)


@contextmanager
def stop_requests() -> Iterator[threading.Event]:
    """The event is set by the first signal.

    The same signal again raises `KeyboardInterrupt`, and so does a tick that outlasts its grace.
    """
    requested = _shared_request.get(threading.Event())
    if threading.current_thread() is not threading.main_thread():
        yield requested
        return

    def request_stop(number: int, _: object) -> None:
        if number in timers:
            raise KeyboardInterrupt
        requested.set()
        timers[number] = threading.Timer(GRACE_SECONDS, _give_up_tick, [signal.Signals(number)])
        timers[number].daemon = True
        timers[number].start()

    timers: dict[int, threading.Timer] = {}
    previous = {number: signal.getsignal(number) for number in STOP_SIGNALS}
    for number in previous:
        signal.signal(number, request_stop)
    try:
        yield requested
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
        for timer in timers.values():
            timer.cancel()


def _give_up_tick(number: signal.Signals) -> None:
    if TICK_IN_HAND.in_main_thread:
        _thread.interrupt_main(number)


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
                if received[0] in STOP_SIGNALS:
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
            patience = _LAST_CHANCE_SECONDS + (0.0 if is_repeated else GRACE_SECONDS)
            in_tick = TICK_IN_HAND.in_main_thread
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
