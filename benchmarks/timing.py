"""Time and memory of a function or a command, each in a process of its own."""

import gc
import os
import select
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, NamedTuple

import psutil
import yaml

CHECKOUT = Path(__file__).parents[1]
LONG_SECONDS = 4


class Scaled(NamedTuple):
    """What a call returns when its time is to be multiplied, since it did a part of the work."""

    value: Any
    factor: float


@dataclass
class Contest:
    """Our call and its peers, which all take the case's data. `agree` judges their two results."""

    ours: Callable
    peers: dict[str, Callable]
    agree: Callable[[Any, Any], bool] | None = None
    repeats: int = 3


@dataclass
class Case:
    """`write(folder, size, rng)` makes a study there, and `load(folder)` the data of its calls."""

    sizes: dict[Any, str]
    write: Callable
    load: Callable
    contests: dict[str, Contest] = field(default_factory=dict)


def save_config(folder, **study):
    (folder / "config.yaml").write_text(yaml.safe_dump(study, sort_keys=False))


def within(share):
    return lambda ours, theirs: abs(ours - theirs) <= share * abs(theirs)


def apart(function, *args):
    """In a fork, so that imports are paid for, and no memory or threads are left behind."""
    global _call
    _call = function, args
    with ProcessPoolExecutor(1, get_context("fork")) as pool:
        return pool.submit(_forked).result()


def _forked():
    return _call[0](*_call[1])


def time_call(function, load, folder, repeats):
    """The best seconds, the gigabytes that the first call adds to the peak, and its result."""
    data, times = load(folder), []
    gc.freeze()  # or each call would pay for searching all the peers' libraries
    Path("/proc/self/clear_refs").write_text("5")  # the peak starts again from here
    before = psutil.Process().memory_info().rss
    while not times or (
        repeats > 1 and times[-1] < LONG_SECONDS and (len(times) < repeats or sum(times[1:]) < 0.5)
    ):
        start = time.perf_counter()
        result = function(data)
        times.append(time.perf_counter() - start)
        if len(times) == 1:
            added = _peak() - before
    value, factor = result if isinstance(result, Scaled) else (result, 1)
    return min(times) * factor, max(added, 0) / 1e9, value


def _peak():
    lines = Path("/proc/self/status").read_text().splitlines()
    return 1024 * int(next(line for line in lines if line.startswith("VmHWM")).split()[1])


def time_command(program, *args, cwd=CHECKOUT):
    """Seconds, and the peak gigabytes of all its processes together, sampled as it runs."""
    command, peak = [Path(sys.executable).with_name(program), *args], 0
    start = time.perf_counter()
    with TemporaryFile() as log, psutil.Popen(command, cwd=cwd, stdout=log, stderr=log) as run:
        ended = select.poll()
        ended.register(handle := os.pidfd_open(run.pid))
        while not ended.poll(200):
            with suppress(psutil.Error):
                peak = max(peak, sum(p.memory_info().rss for p in [run, *run.children(True)]))
        seconds = time.perf_counter() - start
        os.close(handle)
        log.seek(0)
        assert run.wait() == 0, log.read().decode()[-2000:]
    return seconds, peak / 1e9


def ratio(ours, theirs):
    if theirs < ours:
        return f"**{ours / theirs:.1f}x slower**"
    return f"{theirs / ours:,.{int(theirs < 100 * ours)}f}x faster"


def shown(seconds, gigabytes=None):
    text = f"{seconds:.2g} s" if seconds < 10 else f"{seconds:,.0f} s"
    return text if gigabytes is None else f"{text}, {gigabytes:.2f} GB"


def row(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def header(*cells):
    print()
    row(*cells)
    row(*["---"] * len(cells))
