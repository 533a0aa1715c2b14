"""Progress of long steps, as log lines: bars from jobs that run side by side would collide."""

import logging
import time
from collections.abc import Callable
from itertools import count

log = logging.getLogger("causalgrid")

SECONDS_BETWEEN_LINES = 2.0


def progress(label: str, total: int) -> Callable[..., None]:
    """A function to call after each of `total` pieces of work. Quick work logs nothing."""
    finished = count(1)
    last_line = time.monotonic()

    def advance(*_: object) -> None:
        nonlocal last_line
        share = next(finished) / total
        if share < 1 and time.monotonic() - last_line >= SECONDS_BETWEEN_LINES:
            last_line = time.monotonic()
            log.info("%s: %.0f%%", label, 100 * share)

    return advance
