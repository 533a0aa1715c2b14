"""What each job asks for: threads, memory and time, from the size of what it reads."""

from collections.abc import Iterable
from dataclasses import dataclass
from math import ceil
from pathlib import Path

from causalgrid.config.analyses import Ave, Question
from causalgrid.config.learners import LightGbm, RandomForest
from causalgrid.parallel.threads import MOST_THREADS

MEGABYTES_READ_PER_THREAD = 8
MEGABYTES_FITTED_PER_THREAD = 64
MOST_THREADS_FOR_TREES = 8
# A job of trees is long beside its start and its wait in a queue.
MINUTES_PER_PART = 10
MOST_PARTS = 200
ROUNDS = 2  # of parts: the fits with the first draws, and then the draws that are still in doubt
# Both rungs' fits and draws, with the default trees, on one core.
MINUTES_PER_MEGABYTE_OF_TREES = 0.6


@dataclass(frozen=True)
class Need:
    """`held` megabytes for each one read, up to where a rule streams, and `kept` ones beyond."""

    held: float
    streams_from: float
    kept: float
    minutes_per_gigabyte: float

    def memory(self, megabytes: float, threads: int, attempt: int) -> int:
        own = self.held * min(megabytes, self.streams_from) + self.kept * megabytes
        return _on_attempt(1200 + 300 * threads + own, attempt)

    def minutes(self, megabytes: float, attempt: int, more: float = 0) -> int:
        return _on_attempt(10 + self.minutes_per_gigabyte * megabytes / 1000 + more, attempt)


# With room to spare: files are compressed to very different degrees.
NEEDS = {
    "grid": Need(held=40, streams_from=1000, kept=0, minutes_per_gigabyte=100),
    "variable": Need(held=8, streams_from=1000, kept=0.1, minutes_per_gigabyte=20),
    "variant": Need(held=10, streams_from=1000, kept=0.1, minutes_per_gigabyte=100),
    "checksums": Need(held=0, streams_from=0, kept=0, minutes_per_gigabyte=1),
    "ready_panel": Need(held=8, streams_from=1000, kept=0.1, minutes_per_gigabyte=10),
    "panel": Need(held=5, streams_from=500, kept=0.1, minutes_per_gigabyte=5),
    "estimate": Need(held=8, streams_from=300, kept=0.3, minutes_per_gigabyte=10),
    "draw": Need(held=8, streams_from=300, kept=0.3, minutes_per_gigabyte=5),
    "report": Need(held=8, streams_from=300, kept=0.3, minutes_per_gigabyte=5),
}


def megabytes_of(paths: Iterable[str]) -> float:
    """Of those that are there: Snakemake asks again once a job's inputs are made."""
    files = (file for path in map(Path, paths) for file in (path, *path.glob("*")))
    return sum(file.stat().st_size for file in files if file.is_file()) / 1e6


def threads_for(megabytes: float, per_thread: int) -> int:
    """Small jobs take one core each, and so run side by side."""
    return min(MOST_THREADS, 1 + int(megabytes // per_thread))


def has_trees(analysis: Question) -> bool:
    return isinstance(analysis, Ave) and isinstance(analysis.learner, RandomForest | LightGbm)


def minutes_of_trees(analysis: Question, megabytes: float) -> float:
    """On one core, for a treatment and an outcome that take this much room."""
    if not (
        isinstance(analysis, Ave) and isinstance(spec := analysis.learner, RandomForest | LightGbm)
    ):
        return 0
    trees = spec.n_estimators / type(spec)().n_estimators
    return MINUTES_PER_MEGABYTE_OF_TREES * megabytes * trees * (2 if analysis.by else 1)


def parts_for(analysis: Ave, values: int) -> int:
    """The jobs that share an analysis's trees. The cores at hand play no part in it."""
    minutes = minutes_of_trees(analysis, 16 * values / 1e6)
    return analysis.jobs or min(MOST_PARTS, ceil(minutes / MINUTES_PER_PART))


def _on_attempt(amount: float, attempt: int) -> int:
    return ceil(amount * 2 ** (attempt - 1))
