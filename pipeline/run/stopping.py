"""Turns Ctrl-C and SIGTERM into a request that the run loop can honour between ticks."""

import _thread
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
GRACE_SECONDS = 5.0
"""How long a tick may go on after a signal, before it is given up."""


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
