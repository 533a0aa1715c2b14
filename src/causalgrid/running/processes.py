"""The processes in which jobs run. Each is kept for the next job, which then imports nothing."""

import atexit
import gc
import os
import signal
import threading
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from contextlib import suppress
from multiprocessing import get_context, parent_process
from queue import Empty, LifoQueue
from typing import Any

import psutil

from causalgrid.errors import CausalgridError

# A process that holds more after its job is ended, so that it takes no memory from the next ones.
MOST_BYTES_KEPT = 800_000_000
# One pool for each process: in a shared pool, the death of one would fail the jobs of all.
_IDLE: LifoQueue[ProcessPoolExecutor] = LifoQueue()


def in_a_process(function: Callable[..., None], *arguments: Any) -> None:
    try:
        process = _IDLE.get_nowait()
    except Empty:
        process = ProcessPoolExecutor(1, get_context("spawn"), _settle_in)
    try:
        held = process.submit(_call, function, arguments).result()
    except BrokenExecutor:
        raise CausalgridError(
            "a job was killed, as happens when the memory or the disk runs out. Give the same "
            "command to carry on, with fewer --cores if memory is short."
        ) from None
    except BaseException:
        process.shutdown()
        raise
    if held > MOST_BYTES_KEPT:
        process.shutdown()
    else:
        _IDLE.put(process)


def _call(function: Callable[..., None], arguments: tuple[Any, ...]) -> int:
    function(*arguments)
    gc.collect()  # closes the job's files
    gc.freeze()  # what is left is mostly libraries, which later collections need not visit
    return psutil.Process().memory_info().rss


def _settle_in() -> None:
    # Our own threads do the work. These are read when NumPy is loaded, which is yet to come.
    for name in ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"):
        os.environ[name] = "1"
    gc.set_threshold(20_000)  # by default, collecting takes a fifth of the time of drawing
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    atexit.register(os._exit, 0)  # it runs last, and saves the half second of unloading libraries
    threading.Thread(target=_end_with_the_run, daemon=True).start()


def _end_with_the_run() -> None:
    """A job that outlived a killed run would write into the results of the next."""
    run = parent_process()
    assert run
    run.join()
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            child.kill()
    os._exit(1)
