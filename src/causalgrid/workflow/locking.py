"""One run at a time in a results folder, by a lock that ends with its process."""

import shutil
from functools import cache
from pathlib import Path

from filelock import FileLock, Timeout

from causalgrid.atomic import DRAFT
from causalgrid.errors import CausalgridError
from causalgrid.report import layout


@cache
def take_over(results: Path) -> FileLock:
    """Hold the folder until this process ends, and clear what a killed run left in it."""
    (results / layout.LOCK).parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(results / layout.LOCK)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise CausalgridError(
            f"another run is using {results}. Wait for it, or give another --out."
        ) from None
    drafts = [path for pattern in layout.FOLDERS for path in results.glob(f"{pattern}/{DRAFT}*")]
    for path in (*drafts, results / layout.SCRATCH):
        shutil.rmtree(path, ignore_errors=True)
    return lock
