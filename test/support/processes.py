"""Subprocesses forked from a server that has imported ESPnet once.

The server imports nothing of ours, so the plugin gets in through its start-up hook.
"""

import multiprocessing
import os
import runpy
import signal
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import wait

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(
    ["espnet2.tasks.asr", "librosa.filters", "torch._dynamo"]
)


@dataclass
class Finished:
    returncode: int
    log: str  # Standard output and standard error.


class Started:
    def __init__(self, function, args, context):
        self._log = tempfile.NamedTemporaryFile("r")  # noqa: SIM115
        self.process = context.Process(
            target=_main, args=(self._log.name, dict(os.environ), function, args)
        )
        self.process.start()

    def finish(self):
        """End the process, if it still runs, and whatever it has started."""
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.kill()
        self.process.join()
        with self._log:
            return Finished(self.process.exitcode, self._log.read())


def start(function, *args, fresh=False):
    """Start `function(*args)`. It must be importable: from `support`, for instance.

    With `fresh`, it runs in a new interpreter, which has yet to import ESPnet.
    """
    context = multiprocessing.get_context("spawn") if fresh else _CONTEXT
    return Started(function, args, context)


def finish_all(started, timeout=300):
    """Wait for ranks that work together. If one fails, the others get 5 s to follow."""
    deadline = time.monotonic() + timeout
    try:
        while running := [s.process.sentinel for s in started if s.process.is_alive()]:
            if any(s.process.exitcode for s in started):
                deadline = min(deadline, time.monotonic() + 5)
            if not wait(running, max(deadline - time.monotonic(), 0)):
                break
    finally:
        finished = [s.finish() for s in started]
    return finished


def call(function, *args):
    """Run `function(*args)` in a subprocess, to its end."""
    return finish_all([start(function, *args)])[0]


def run_module(module, argv):
    """Like `python -m module argv...`."""
    return call(as_main, module, argv)


def as_main(module, argv):
    sys.argv = [module, *map(str, argv)]
    runpy.run_module(module, run_name="__main__", alter_sys=True)


def _main(log, environment, function, args):
    os.setsid()
    descriptor = os.open(log, os.O_WRONLY | os.O_APPEND)
    os.dup2(descriptor, 1)
    os.dup2(descriptor, 2)
    os.environ.clear()
    os.environ.update(environment, OMP_NUM_THREADS="1")
    # A child inherits the server's start method; a trainer has the platform's own.
    multiprocessing.set_start_method(None, force=True)
    import torch

    torch.set_num_threads(1)
    function(*args)
