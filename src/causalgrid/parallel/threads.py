"""Independent pieces of work on the job's threads, with results in a fixed order."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from contextvars import ContextVar
from functools import cache, lru_cache
from typing import TypeVar

from threadpoolctl import ThreadpoolController

from causalgrid.parallel.progress import progress

Piece = TypeVar("Piece")
Result = TypeVar("Result")

# Each thread holds a piece in memory, and reading files gains little from more than this.
MOST_THREADS = 4
DEFAULT_THREADS = min(MOST_THREADS, os.cpu_count() or 1)
thread_count = ContextVar("thread_count", default=DEFAULT_THREADS)


def one_blas_thread() -> AbstractContextManager[object]:
    """BLAS would start threads inside ours, and its sums would round by how many it had."""
    return _blas().limit(limits=1, user_api="blas")


def one_openmp_thread() -> AbstractContextManager[object]:
    """For a learner's fit. OpenMP keeps a limit for each thread that calls it."""
    return _loaded(len(sys.modules)).limit(limits=1, user_api="openmp")


@lru_cache(1)
def _loaded(modules: int) -> ThreadpoolController:
    """Looking for libraries takes longer than a fit, and only an import brings new ones."""
    return ThreadpoolController()


@cache
def one_thread_for_good() -> None:
    """For a worker: were its tasks to set and lift limits, each would lift the others'."""
    _blas().limit(limits=1, user_api="blas")


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController()


def in_threads(
    work: Callable[[Piece], Result], pieces: Sequence[Piece], label: str
) -> Iterator[Result]:
    advance = progress(label, len(pieces))
    with ThreadPoolExecutor(thread_count.get()) as pool:
        for result in pool.map(work, pieces):
            advance()
            yield result
