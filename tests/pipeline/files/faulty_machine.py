"""Does each request on its input in a fork, which meets a full disk or is killed.

A request is a line of JSON, and so is its answer. The forks share the imports and the kernels.
"""

import io
import json
import os
import resource
import signal
import sys
import traceback
from contextlib import redirect_stderr, redirect_stdout

import matplotlib

import wardian
from wardian.pipeline.cli import main


def attempt(call):
    """A command line, or a call such as `wardian.save(...)`. Gives the status and what was said."""
    with redirect_stdout(said := io.StringIO()), redirect_stderr(said):
        try:
            if call.startswith("wardian."):
                exec(call, {"wardian": wardian})
                status = 0
            else:
                status = main(call.split())
        except (wardian.InputError, wardian.RunFailed) as error:
            print(error)
            status = 1
        except Exception:
            traceback.print_exc()
            status = 1
    return status, said.getvalue()


def with_faults(call, room=None, fatal=False, killed_at_sync=None):
    """No file may pass `room` bytes. If that is `fatal`, the process dies in mid-write."""
    syncs, fsync = [], os.fsync

    def counting(descriptor):
        syncs.append(descriptor)
        if len(syncs) == killed_at_sync:
            signal.raise_signal(signal.SIGKILL)
        fsync(descriptor)

    os.fsync = counting
    if fatal:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    if room is not None:
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))
    status, said = attempt(call)
    return {"status": status, "said": said, "syncs": len(syncs)}


def answer(folder, call, fork=True, **faults):
    os.chdir(folder)
    if not fork:
        status, said = attempt(call)
        return {"status": status, "said": said}
    heard, told = os.pipe()
    if not (child := os.fork()):
        try:
            os.write(told, json.dumps(with_faults(call, **faults)).encode())
        finally:
            os._exit(0)
    os.close(told)
    with os.fdopen(heard) as pipe:
        text = pipe.read()
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    return json.loads(text) if text else {"status": status, "said": ""}


if __name__ == "__main__":
    # So that a figure has the same bytes each time.
    os.environ["SOURCE_DATE_EPOCH"] = "0"
    matplotlib.rcParams["svg.hashsalt"] = "salt"
    for line in sys.stdin:
        print(json.dumps(answer(**json.loads(line))), flush=True)
