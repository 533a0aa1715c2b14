"""The processes in which jobs run. Each is kept for the next job, which then imports nothing.

multiprocessing's pools do not serve: they outlive a run that is killed, complain of its semaphores,
load Snakemake again, and fail all their jobs when one process dies.
"""

import gc
import os
import pickle
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection, Pipe
from queue import Empty, LifoQueue, SimpleQueue
from typing import Any

import psutil

from causalgrid.errors import CausalgridError

# A process that holds more after its job is ended, so that it takes no memory from the next ones.
MOST_BYTES_KEPT = 800_000_000
# Our own threads do the work.
ONE_THREAD = dict.fromkeys(
    ["OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"], "1"
)
# Nothing is imported from the working folder, and loky's tracker clears up without a word.
OPTIONS = "-P", "-W", "ignore:resource_tracker"
START = (
    "import signal; signal.signal(signal.SIGINT, signal.SIG_DFL);"
    "from causalgrid.workflow.processes import serve; serve({})"
)
_IDLE: LifoQueue[tuple[subprocess.Popen, Connection]] = LifoQueue()


def in_a_process(function: Callable[..., None], *arguments: Any) -> None:
    try:
        process, pipe = _IDLE.get_nowait()
    except Empty:
        process, pipe = _started()
    try:
        pipe.send(partial(function, *arguments))
        fault, held = pipe.recv()
    except (EOFError, ConnectionError):
        fault = CausalgridError(
            "a job was killed, as happens when the memory or the disk runs out. Give the same "
            "command to carry on, with fewer --cores if memory is short."
        )
    if fault or held > MOST_BYTES_KEPT:
        pipe.close()
        process.wait()
    else:
        _IDLE.put((process, pipe))
    if fault:
        raise fault


def _started() -> tuple[subprocess.Popen, Connection]:
    ours, theirs = Pipe()
    with theirs:
        command = [sys.executable, *OPTIONS, "-c", START.format(theirs.fileno())]
        how: Any = {"pass_fds": [theirs.fileno()], "stdin": subprocess.DEVNULL}
        return subprocess.Popen(command, env=os.environ | ONE_THREAD, **how), ours


def serve(handle: int) -> None:
    pipe, jobs = Connection(handle), SimpleQueue[bytes]()
    threading.Thread(target=_listen, args=(pipe, jobs), daemon=True).start()
    gc.set_threshold(20_000)  # by default, collecting takes a fifth of the time of drawing
    while job := jobs.get():
        fault: Exception | None = None
        try:
            pickle.loads(job)()
        except CausalgridError as error:
            fault = error
        except Exception:
            fault = RuntimeError(traceback.format_exc())
        gc.collect()  # closes the job's files
        gc.freeze()  # what is left is mostly libraries, which later collections need not visit
        with suppress(ConnectionError):
            pipe.send((fault, psutil.Process().memory_info().rss))


def _listen(pipe: Connection, jobs: SimpleQueue[bytes]) -> None:
    """Until the run ends. A job that outlived it would write into the results of the next."""
    with suppress(EOFError, ConnectionError):
        while True:
            jobs.put(pipe.recv_bytes())
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            child.terminate()  # loky's tracker ignores this, and stays to clear up after the others
    os._exit(0)
