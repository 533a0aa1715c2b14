"""Where Dask's tasks run: on the user's scheduler if there is one, else on threads or processes."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import dask
from dask.base import get_scheduler
from dask.callbacks import Callback
from dask.delayed import Delayed
from dask.system import CPU_COUNT

from causalgrid.errors import CausalgridError
from causalgrid.parallel.progress import progress
from causalgrid.parallel.threads import one_thread_for_good

# Threads take turns at a learner's Python code. Processes do not, but take a while to start.
SECONDS_FOR_PROCESSES = 5
ATTEMPTS = 3
SECONDS_TO_CONNECT = 10


def computed(results: Sequence[Delayed], tasks: Sequence[Delayed], label: str, **how: Any) -> Any:
    """The `results`, with progress logged as the `tasks` behind them finish."""
    keys, advance = {task.key for task in tasks}, progress(label, len(tasks))
    with Callback(posttask=lambda key, *_: advance() if key in keys else None):
        return dask.compute(*results, optimize_graph=False, **how)


def computed_at_length(unfinished: Callable[[], list[Delayed]], label: str, seconds: float) -> Any:
    """Tasks that take about `seconds` in all. If a process of ours dies, new ones carry on."""
    workers = dask.config.get("num_workers", None) or CPU_COUNT
    if get_scheduler() or workers == 1 or seconds < SECONDS_FOR_PROCESSES:
        return computed(tasks := unfinished(), tasks, label)
    # Unlike multiprocessing's, these processes do not run the user's script again.
    from loky import get_reusable_executor

    for _ in range(ATTEMPTS):
        how = {"scheduler": "processes", "pool": get_reusable_executor(workers), "chunksize": 1}
        try:
            return computed(tasks := unfinished(), tasks, label, **how)
        except BrokenExecutor as error:
            cause = error
    raise CausalgridError(
        f"The processes that fit the cells died {ATTEMPTS} times. Give the run more memory, or "
        "fewer cores."
    ) from cause


def named_cluster() -> AbstractContextManager[object]:
    """The scheduler in Dask's own setting `scheduler-address`, if there is one."""
    if not (address := dask.config.get("scheduler-address", None)):
        return nullcontext()
    from distributed import Client

    try:
        return Client(address, timeout=SECONDS_TO_CONNECT)
    except (OSError, ValueError) as error:
        raise CausalgridError(
            f"No Dask scheduler answers at {address} ({error}). Start one, or leave it out."
        ) from None


def settle_in(owner: int) -> None:
    """In another process than the `owner`, keep BLAS to one thread, as the owner does itself."""
    if os.getpid() != owner:
        one_thread_for_good()
