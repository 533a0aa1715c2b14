"""What each of a study's jobs asks Snakemake for: threads, memory, time, and parts to wait for."""

from collections.abc import Callable, Iterable
from typing import Any

from causalgrid.report import layout
from causalgrid.workflow import sizing
from causalgrid.workflow.fingerprints import file_states
from causalgrid.workflow.plan import Plan


class Resources:
    def __init__(self, plan: Plan) -> None:
        self.study, self.results = plan.study, plan.results

    def variable_threads(self, wildcards: Any) -> int:
        megabytes = self._megabytes("variable", wildcards, [])
        return sizing.threads_for(megabytes, sizing.MEGABYTES_READ_PER_THREAD)

    def fit_threads(self, wildcards: Any) -> int:
        if sizing.has_trees(self.study.analyses[wildcards.name]):
            return sizing.MOST_THREADS_FOR_TREES
        megabytes = sizing.megabytes_of([str(self.results / layout.PANEL)])
        return sizing.threads_for(megabytes, sizing.MEGABYTES_FITTED_PER_THREAD)

    def memory(self, rule: str) -> Callable[..., int]:
        def megabytes(wildcards: Any, input: Iterable[str], threads: int, attempt: int) -> int:
            read = self._megabytes(rule, wildcards, input)
            return sizing.NEEDS[rule].memory(read, threads, attempt)

        return megabytes

    def runtime(self, rule: str) -> Callable[..., int]:
        def minutes(wildcards: Any, input: Iterable[str], attempt: int) -> int:
            read, trees = self._megabytes(rule, wildcards, input), 0.0
            if rule == "estimate":
                trees = sizing.minutes_of_trees(self.study.analyses[wildcards.name], read)
                trees /= int(wildcards.get("parts") or self._part_count(wildcards.name))
            return sizing.NEEDS[rule].minutes(read, attempt, trees)

        return minutes

    def last_parts(self, split: Any) -> Callable[[Any], list[str]]:
        """What an analysis waits for. `split` is the checkpoint that counts its parts."""

        def parts(wildcards: Any) -> list[str]:
            if not sizing.has_trees(self.study.analyses[wildcards.name]):
                return []
            count = split.get(name=wildcards.name).output[0]
            return [count, *_parts(wildcards.name, sizing.ROUNDS, self._part_count(wildcards.name))]

        return parts

    def earlier_parts(self, wildcards: Any) -> list[str]:
        return _parts(wildcards.name, int(wildcards.round) - 1, int(wildcards.parts))

    def _part_count(self, name: str) -> int:
        path = self.results / layout.PART_COUNT.format(name=name)
        return int(path.read_text(encoding="utf-8")) if path.exists() else 1

    def _megabytes(self, rule: str, wildcards: Any, inputs: Iterable[str]) -> float:
        keys = {
            "grid": ["region", "grid"],
            "variable": [f"variables.{wildcards.get('name')}"],
            "ready_panel": ["panel", "table"],
            "variant": [],
            "checksums": [],
        }
        sources = self.study.all_sources(*keys[rule]) if rule in keys else []
        return sizing.megabytes_of([*inputs, *file_states(sources)])


def _parts(name: str, round: int, count: int) -> list[str]:
    parts = range(count if round and count > 1 else 0)
    return [layout.PART.format(name=name, round=round, part=n, parts=count) for n in parts]
