"""Tools for forcing a schedule, and for running a program in a process of its own."""

import gc
import os
import subprocess
import sys
import textwrap
import threading
import time
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from pathlib import Path
from queue import SimpleQueue

import plait
from plait import engine, nd

DEADLINE = 30
ROOT = Path(__file__).parent.parent

ON_HARDWARE = os.environ.get("PLAIT_TEST_DEVICE") == "gpu"
GPU_SETTINGS = {} if ON_HARDWARE else {"PLAIT_SIMULATE_GPUS": "2"}


class Gate:
    """A closure that holds its variables, and a thread, until it is opened."""

    def __init__(self, reads=(), writes=(), **options):
        self._entered = threading.Event()
        self._opened = SimpleQueue()  # an Event has a lock, which a fork can leave held
        self.future = engine.push(self._hold, reads, writes, **options)

    def _hold(self, *views):
        self._entered.set()
        self._opened.get(timeout=2 * DEADLINE)

    def wait_until_entered(self):
        assert self._entered.wait(DEADLINE), f"the gate never started: {engine.stats()}"
        return self

    def open(self):
        self._opened.put(None)

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.open()


@contextmanager
def all_queued(*arrays):
    """No call on these arrays starts before the block ends, and none is then held for fusion."""
    with Gate(writes=[*arrays, unrelated := engine.Var()]):
        del arrays  # or one that the block drops would still be alive when the gate opens
        yield
        with suppress(TimeoutError):
            engine.wait(unrelated, timeout=0)  # any wait releases held tasks


def until(condition):
    """Blocks until something that another thread is bound to do has happened."""
    deadline = time.monotonic() + DEADLINE
    while not condition():
        assert time.monotonic() < deadline, f"stuck: {engine.stats()}"
        time.sleep(0.001)


def until_a_thread_waits():
    until(lambda: engine.stats()["waiting_threads"] > 0)


def in_thread(function, *args):
    future, context = Future(), plait.current_context()

    def run():
        try:
            with context:
                future.set_result(function(*args))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


def python_calls_when_warm(function):
    """The names of the Python functions that run in the second call of `function`."""
    names = []
    plait._core.forget_plans()  # in a full cache, the first call could evict a plan that it uses
    function()
    gc.disable()  # a collection runs other code
    sys.setprofile(lambda frame, event, _: event == "call" and names.append(frame.f_code.co_name))
    try:
        function()
    finally:
        sys.setprofile(None)
        gc.enable()
    return names


def peak_memory():
    """The process's largest resident size, in bytes. `ru_maxrss` would start at its parent's."""
    return 1024 * int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])


def failing(index=9):
    """An array of shape (1,) that fails late, with an IndexError that names `index`."""
    return nd.gather_nd(nd.arange(3), nd.array([[index]]))


PRELUDE = """\
import os, sys, threading, time
import numpy as np
import plait as mx
from plait import engine, nd
from support import DEADLINE, Gate, failing, in_thread, until, until_a_thread_waits
engine._exit.NOTICE_SECONDS = DEADLINE  # so that a slow machine changes no output
"""


def run_python(*arguments, status=0, launcher=(sys.executable,), **settings):
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(("PLAIT_", "MXNET_"))}
    environment = {**inherited, "PYTHONPATH": str(ROOT / "tests"), **settings}
    command = list(map(str, [*launcher, "-X", "faulthandler", *arguments]))
    result = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=100)
    assert result.returncode == status, f"{result.stdout}\n{result.stderr}"
    return result


def run_script(body, *, before_import="", **options):
    """The script has the default context that the test has."""
    prelude = PRELUDE
    if plait.current_context().device_type == "gpu":
        prelude += "mx.gpu().__enter__()\n"
        options = {**GPU_SETTINGS, **options}
    return run_python("-c", f"{before_import}\n{prelude}{textwrap.dedent(body)}", **options)
