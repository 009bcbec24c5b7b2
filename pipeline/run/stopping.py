"""Turns Ctrl-C and SIGTERM into a request that the run loop can honour between ticks."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_shared_request: ContextVar[threading.Event] = ContextVar("shared_request")


@contextmanager
def sharing_stop_requests(requested: threading.Event) -> Iterator[None]:
    """The runs within use this event, so that a request outlasts the run that it fell in."""
    token = _shared_request.set(requested)
    try:
        yield
    finally:
        _shared_request.reset(token)


def shared_stop_request() -> threading.Event:
    """Within `sharing_stop_requests`, its event."""
    return _shared_request.get()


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
    """The event is set by the first signal. A second one ends the process at once."""
    requested = _shared_request.get(threading.Event())
    if threading.current_thread() is not threading.main_thread():
        yield requested
        return

    def request_stop(number: int, _: object) -> None:
        requested.set()
        signal.signal(number, previous[number])

    previous = {int(number): signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    for number in previous:
        signal.signal(number, request_stop)
    try:
        yield requested
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
