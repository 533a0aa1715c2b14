"""The processes in which jobs run. Each is kept for the next job, which then imports nothing."""

import gc
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import BrokenExecutor
from contextlib import suppress
from queue import Empty, LifoQueue
from typing import Any

import psutil
from loky import ProcessPoolExecutor

from causalgrid.errors import CausalgridError

ENVIRONMENT = {
    # Our own threads do the work.
    **dict.fromkeys(["OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"], "1"),
    "PYTHONSAFEPATH": "1",  # nothing is imported from the working folder
    # A process that grows by more is replaced. Our libraries alone take loky's default.
    "LOKY_MAX_MEMORY_LEAK_SIZE": "8e8",
}
QUIET_TRACKER = "ignore:resource_tracker"  # it clears up after a killed run, without a word
SECONDS_BETWEEN_LOOKS = 0.05
# An executor for each process, so that one's death fails one job, and the warmest is used first.
_IDLE: LifoQueue[ProcessPoolExecutor] = LifoQueue()


def in_a_process(function: Callable[..., None], *arguments: Any) -> None:
    try:
        executor = _IDLE.get_nowait()
    except Empty:
        if QUIET_TRACKER not in sys.warnoptions:
            sys.warnoptions.append(QUIET_TRACKER)
        executor = ProcessPoolExecutor(
            1, initializer=_set_up, initargs=(os.getpid(),), env=ENVIRONMENT
        )
    try:
        executor.submit(_call, function, *arguments).result()
    except BrokenExecutor:
        raise CausalgridError(
            "a job was killed, as happens when the memory or the disk runs out. Give the same "
            "command to carry on, with fewer --cores if memory is short."
        ) from None
    _IDLE.put(executor)


def end_processes() -> None:
    """At once: left to end by themselves, they would first unload their libraries."""
    while not _IDLE.empty():
        _IDLE.get().shutdown(kill_workers=True)


def _set_up(run: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    gc.set_threshold(20_000)  # by default, collecting takes a fifth of the time of drawing
    threading.Thread(target=_end_with, args=(run,), daemon=True).start()


def _call(function: Callable[..., None], *arguments: Any) -> None:
    function(*arguments)
    gc.freeze()  # what is left is mostly libraries, which later collections need not visit


def _end_with(run: int) -> None:
    """A job that outlived its run would write into the results of the next."""
    while os.getppid() == run:
        time.sleep(SECONDS_BETWEEN_LOOKS)
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            child.terminate()
    os._exit(0)
