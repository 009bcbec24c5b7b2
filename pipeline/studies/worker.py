"""Another process that does a study's batches.

It is a fresh interpreter, since a fork is unsafe among threads, and since `multiprocessing` would
run the user's script again. It ends when its input closes, so it cannot outlive its parent.
"""

import contextlib
import os
import pickle
import queue
import subprocess
import sys
import threading
import warnings
from typing import IO, Any

from wardian.solvers.values.errors import WardianWarning


class WorkerLost(Exception):
    """The process ended, or could not do what it was asked."""


class Worker:
    def __init__(self) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
            # Ctrl-C then reaches only the parent, which stops the workers itself.
            process_group=0,
        )

    def ask(self, pickled: bytes) -> Any:
        """First a study, which has no answer but is waited for. Then indices, for their rows."""
        assert self._process.stdin and self._process.stdout
        try:
            _send(pickled, self._process.stdin)
            fault, answer = pickle.load(self._process.stdout)
        except (OSError, EOFError, pickle.UnpicklingError):
            self.kill()
            raise WorkerLost(f"it ended with status {self._process.wait()}") from None
        if fault:
            raise WorkerLost(fault)
        return answer

    def kill(self) -> None:
        self._process.kill()

    def close(self) -> None:
        self.kill()
        with contextlib.suppress(BrokenPipeError):
            self._process.__exit__(None, None, None)
        self._process.wait()


def serve() -> None:
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # What a plug-in prints must stay out of the answers.
    warnings.simplefilter("ignore", WardianWarning)  # The parent has built the same study.
    requests: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=[requests], daemon=True).start()
    try:
        study = pickle.loads(requests.get())
        _send(("", None), answers)
        while True:
            _send(("", study.work(pickle.loads(requests.get()))), answers)
    except Exception as error:
        with contextlib.suppress(BrokenPipeError):
            _send((repr(error), None), answers)
    finally:
        os._exit(1)


def _listen(requests: "queue.SimpleQueue[bytes]") -> None:
    try:
        while True:
            requests.put(pickle.load(sys.stdin.buffer))
    finally:
        os._exit(0)


def _send(message: object, pipe: IO[bytes]) -> None:
    pickle.dump(message, pipe)
    pipe.flush()
