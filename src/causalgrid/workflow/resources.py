"""What each job asks Snakemake for, by the size of what it reads: threads, memory and time."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from math import ceil
from pathlib import Path
from typing import Any

from causalgrid.config.analyses import Ave, Question
from causalgrid.parallel.threads import MOST_THREADS
from causalgrid.workflow import paths
from causalgrid.workflow.inputs import all_files
from causalgrid.workflow.plan import Plan
from causalgrid.workflow.settings import Settings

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
class Cost:
    """`held` megabytes for each one read, up to where a rule streams, and `kept` ones beyond."""

    held: float
    streams_from: float
    kept: float
    minutes_per_gigabyte: float


# With room to spare: files are compressed to very different degrees.
COSTS = {
    "grid": Cost(held=40, streams_from=1000, kept=0, minutes_per_gigabyte=100),
    "variable": Cost(held=8, streams_from=1000, kept=0.1, minutes_per_gigabyte=20),
    "variant": Cost(held=10, streams_from=1000, kept=0.1, minutes_per_gigabyte=100),
    "checksums": Cost(held=0, streams_from=0, kept=0, minutes_per_gigabyte=1),
    "ready_panel": Cost(held=8, streams_from=1000, kept=0.1, minutes_per_gigabyte=10),
    "panel": Cost(held=5, streams_from=500, kept=0.1, minutes_per_gigabyte=5),
    "estimate": Cost(held=8, streams_from=300, kept=0.3, minutes_per_gigabyte=10),
    "draw": Cost(held=8, streams_from=300, kept=0.3, minutes_per_gigabyte=5),
    "report": Cost(held=8, streams_from=300, kept=0.3, minutes_per_gigabyte=5),
}


class Resources:
    def __init__(self, plan: Plan) -> None:
        self.study, self.results, self.settings = plan.study, plan.results, Settings(plan)

    def variable_threads(self, wildcards: Any) -> int:
        return _threads(self._megabytes("variable", wildcards, []), MEGABYTES_READ_PER_THREAD)

    def fit_threads(self, wildcards: Any) -> int:
        if self.study.analyses[wildcards.name].trees:
            return MOST_THREADS_FOR_TREES
        return _threads(_megabytes_of([self.results / paths.PANEL]), MEGABYTES_FITTED_PER_THREAD)

    def memory(self, rule: str) -> Callable[..., int]:
        def megabytes(wildcards: Any, input: Iterable[str], threads: int, attempt: int) -> int:
            cost, read = COSTS[rule], self._megabytes(rule, wildcards, input)
            for_data = cost.held * min(read, cost.streams_from) + cost.kept * read
            return _on_attempt(1200 + 300 * threads + for_data, attempt)

        return megabytes

    def runtime(self, rule: str) -> Callable[..., int]:
        def minutes(wildcards: Any, input: Iterable[str], attempt: int) -> int:
            read, trees = self._megabytes(rule, wildcards, input), 0.0
            if rule == "estimate":
                trees = _minutes_of_trees(self.study.analyses[wildcards.name], read)
                trees /= int(wildcards.get("parts") or self._part_count(wildcards.name))
            return _on_attempt(10 + COSTS[rule].minutes_per_gigabyte * read / 1000 + trees, attempt)

        return minutes

    def last_parts(self, split: Any) -> Callable[[Any], list[str]]:
        """What an analysis waits for. `split` is the checkpoint that counts its parts."""

        def parts(wildcards: Any) -> list[str]:
            if not self.study.analyses[wildcards.name].trees:
                return []
            count = split.get(name=wildcards.name).output[0]
            return [count, *_parts(wildcards.name, ROUNDS, self._part_count(wildcards.name))]

        return parts

    def earlier_parts(self, wildcards: Any) -> list[str]:
        return _parts(wildcards.name, int(wildcards.round) - 1, int(wildcards.parts))

    def _part_count(self, name: str) -> int:
        path = self.results / paths.PART_COUNT.format(name=name)
        return int(path.read_text(encoding="utf-8")) if path.exists() else 1

    def _megabytes(self, rule: str, wildcards: Any, inputs: Iterable[str]) -> float:
        files = [Path(file).absolute() for file in inputs]
        variants = [file.parent for file in files if file.match(paths.VARIANT.format(variant="*"))]
        panels = [panel for variant in variants for panel in variant.glob("*.nc")]
        return _megabytes_of({*files, *panels, *all_files(self.settings.sources(rule, wildcards))})


def part_count(analysis: Ave, values: int) -> int:
    """The jobs that share an analysis's trees. The cores at hand play no part in it."""
    minutes = _minutes_of_trees(analysis, 16 * values / 1e6)
    return analysis.jobs or min(MOST_PARTS, ceil(minutes / MINUTES_PER_PART))


def _minutes_of_trees(analysis: Question, megabytes: float) -> float:
    """On one core, for a treatment and an outcome that take this much room."""
    if not (spec := analysis.trees):
        return 0
    trees = spec.n_estimators / type(spec)().n_estimators
    passes = 2 if analysis.groupings() else 1  # each group is also fitted alone
    return MINUTES_PER_MEGABYTE_OF_TREES * megabytes * trees * passes


def _parts(name: str, round: int, count: int) -> list[str]:
    parts = range(count if round and count > 1 else 0)
    return [paths.PART.format(name=name, round=round, part=n, parts=count) for n in parts]


def _megabytes_of(files: Iterable[Path]) -> float:
    """Of those that are there: Snakemake asks again once a job's inputs are made."""
    return sum(file.stat().st_size for file in files if file.is_file()) / 1e6


def _threads(megabytes: float, per_thread: int) -> int:
    """Small jobs take one core each, and so run side by side."""
    return min(MOST_THREADS, 1 + int(megabytes // per_thread))


def _on_attempt(amount: float, attempt: int) -> int:
    return ceil(amount * 2 ** (attempt - 1))
