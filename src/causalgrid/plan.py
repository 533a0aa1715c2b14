"""What the workflow asks of a study: its jobs' settings, and what happens around a run."""

import json
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

from causalgrid import layout, sizing
from causalgrid.bundle import DEFAULT_CONFIG
from causalgrid.config.base import Source
from causalgrid.config.load import load_study
from causalgrid.config.study import Study, Variable
from causalgrid.corrections import corrected
from causalgrid.errors import CausalgridError, exit_on_error, located
from causalgrid.fingerprints import code_digest, file_states
from causalgrid.graph.bayes import check_sampler
from causalgrid.locking import take_over
from causalgrid.provenance import portable_config
from causalgrid.results import format_p
from causalgrid.summary import Summary, aligned


@dataclass(frozen=True)
class Plan:
    config: Path
    study: Study
    results: Path
    graphs: dict[str, dict[str, Any]]  # by analysis: what a `dag` says of it
    is_launched: bool = False  # by `causalgrid run`, which prints the results itself

    @property
    def in_the_dag(self) -> list[str]:
        """The variables that the data must have for the graph."""
        return sorted({name for graph in self.graphs.values() for name in graph["observed"]})

    def names(self, by_cell: bool) -> str:
        """A pattern for the names of the analyses that fit each cell, or of the others."""
        names = (n for n in self.study.analyses if (n in self.study.by_cell()) == by_cell)
        return "|".join(map(re.escape, names)) or "(?!)"

    def grid_settings(self, wildcards: Any) -> str:
        study, sources = self.study, self.study.sources()
        settings = {"region": study.region, "grid": study.grid, "time": study.time}
        return _settings("prepare", settings, sources["region"] + sources["grid"])

    def variable_settings(self, wildcards: Any) -> str:
        variable = self.study.file_variables()[wildcards.name]
        settings = {"name": wildcards.name, "variable": variable, "time": self.study.time}
        return _settings("prepare", settings, variable.sources())

    def ready_settings(self, wildcards: Any) -> str:
        study = self.study
        return _settings(
            "prepare",
            {"panel": study.panel, "table": study.table},
            [study.ready] if study.ready else [],
        )

    def panel_settings(self, wildcards: Any) -> str:
        # As lists, because their order counts and the keys of settings are sorted.
        names, derived = [*self.study.file_variables()], [*self.study.derived_variables().items()]
        return _settings("prepare", {"time": self.study.time, "names": names, "derived": derived})

    def analysis_settings(self, wildcards: Any) -> str:
        analysis, graph = self.study.analyses[wildcards.name], self.graphs.get(wildcards.name)
        return _settings("estimate", {"name": wildcards.name, "analysis": analysis, "graph": graph})

    def drawing_settings(self, wildcards: Any) -> str:
        return _settings("report", {"name": wildcards.name})

    def variant_settings(self, wildcards: Any) -> str:
        study, variables = self.study, self._behind_the_analyses()
        settings = {"spec": study.variants()[wildcards.variant], "region": study.region}
        keys = ["region", "grid", *(f"variables.{name}" for name in variables)]
        sources = [source for key in keys for source in study.sources().get(key, [])]
        lists = {"variables": [*variables.items()], "reused": self._reused(wildcards.variant)}
        return _settings("prepare", settings | lists, sources)

    def reused_variables(self, wildcards: Any) -> list[str]:
        return [layout.VARIABLE.format(name=name) for name in self._reused(wildcards.variant)]

    def robustness_settings(self, wildcards: Any) -> str:
        if not (analysis := self.study.by_cell().get(wildcards.name)):
            return _settings("estimate", {"variants": []})
        traits = self.study.traits_of(analysis)
        return _settings(
            "estimate", {"variants": [*self.study.variants().values()], "traits": traits}
        )

    def checksum_settings(self, wildcards: Any) -> str:
        sources = [source for group in self.study.sources().values() for source in group]
        return _settings("prepare", {"folder": self.config.absolute().parent}, sources)

    def report_settings(self, wildcards: Any) -> str:
        # As text, because the order of its keys counts.
        config = json.dumps(portable_config(self.study, self.config.absolute().parent))
        settings = {"title": self.study.title, "names": [*self.study.analyses], "config": config}
        return _settings("report", settings)

    def _behind_the_analyses(self) -> dict[str, Variable]:
        analyses = self.study.by_cell().values()
        return self.study.behind(
            name for a in analyses for name in (*a.variables(), a.weights or "")
        )

    def _reused(self, variant: str) -> list[str]:
        """The study's own variables that a variant may be able to keep."""
        if self.study.variants()[variant].kind == "cells":
            return []
        return [name for name in self._behind_the_analyses() if name in self.study.file_variables()]

    def variable_threads(self, wildcards: Any) -> int:
        megabytes = self._megabytes("variable", wildcards, [])
        return sizing.threads_for(megabytes, sizing.MEGABYTES_READ_PER_THREAD)

    def fit_threads(self, wildcards: Any) -> int:
        if sizing.has_trees(self.study.analyses[wildcards.name]):
            return sizing.MOST_THREADS_FOR_TREES
        return self.panel_threads(wildcards)

    def panel_threads(self, wildcards: Any) -> int:
        megabytes = sizing.megabytes_of([layout.PANEL])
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
        path = Path(layout.PART_COUNT.format(name=name))
        return int(path.read_text(encoding="utf-8")) if path.exists() else 1

    def _megabytes(self, rule: str, wildcards: Any, inputs: Iterable[str]) -> float:
        keys = {
            "grid": ["region", "grid"],
            "variable": [f"variables.{wildcards.get('name')}"],
            "ready_panel": ["panel", "table"],
            "variant": [*self.study.sources()],
            "checksums": [*self.study.sources()],
        }
        sources = [source for key in keys.get(rule, []) for source in self.study.sources()[key]]
        return sizing.megabytes_of([*inputs, *file_states(sources)])

    def check_folder(self) -> None:
        """That a run can write its results there, and harms no input."""
        if {"{", "}"} & set(str(self.results.resolve())):
            raise CausalgridError(
                f"{self.results}: Snakemake cannot work in a path with braces. Give another --out."
            )
        if self.results.exists() and not self.results.is_dir():
            raise CausalgridError(f"{self.results} is a file. Give a folder as --out.")
        owned = [
            layout.PANEL,
            layout.LEDGER,
            layout.ANALYSES,
            layout.RETIRED,
            layout.WORK,
            *layout.STUDY_TABLES,
        ]
        outputs = [self.results.resolve() / name for name in owned]
        for key, sources in self.study.sources().items():
            for file in (file for source in sources for file in source.files()):
                if any(map(file.resolve().is_relative_to, outputs)):
                    raise CausalgridError(
                        f"{self.config}: {key}: {file} is among this run's results, and would be "
                        "overwritten. Copy it elsewhere, or give another --out."
                    )

    def before_jobs(self) -> None:
        """Runs only when there is work to do, so a run with none never loads the readers."""
        from causalgrid.prepare.variables import check_inputs

        with exit_on_error(), located(self.config):
            check_inputs(self.study, self.in_the_dag)
            if any(analysis.kind == "bayes" for analysis in self.study.analyses.values()):
                check_sampler()
        layout.retire_all_but(self.study.analyses)

    def after_jobs(self) -> None:
        if not self.is_launched and Path(layout.REPORT).exists():
            self.print_results(Path.cwd())

    def print_results(self, results: Path) -> None:
        print(f"\n{self.study.title}")
        p_values = {}
        for name in self.study.analyses:
            summary = Summary.load(results / layout.SUMMARY.format(name=name))
            p_values[name] = summary.headline.p_value
            print(f"\n{name}: {summary.question}", *summary.lines(), sep="\n  ")
        if len(rows := corrected(p_values)) > 1:
            table = [[name, *map(format_p, row)] for name, row in rows.items()]
            header = ["analysis", "p-value", "Holm", "Benjamini-Hochberg"]
            print("\nCorrected for the number of analyses", *aligned([header, *table]), sep="\n  ")
        print(f"\nReport: {results / layout.REPORT}")


def make_plan(config: Path, results: Path | None = None, is_launched: bool = False) -> Plan:
    if config.resolve() == DEFAULT_CONFIG.resolve() and not (config.parent / "data").exists():
        from causalgrid.simulate.default_study import write_default_data

        write_default_data(config.parent / "data")
    study = load_study(config)
    graphs: dict[str, dict[str, Any]] = {}
    if study.dag:
        from causalgrid.graph.reasoning import with_the_graph  # networkx takes a while to load

        with located(config):
            study, graphs = with_the_graph(study)
    return Plan(
        config, study, (results or config.parent / "results").absolute(), graphs, is_launched
    )


def workflow_plan(
    configfiles: Sequence[Path], options: Mapping[str, Any], directory: Path | None, runs_jobs: bool
) -> Plan:
    """From Snakemake's `--configfile`, `--config` and `--directory`. One config is read, whole."""
    with exit_on_error():
        if len(configfiles) + ("study" in options) > 1 or options.keys() - {"study"}:
            raise CausalgridError("a study is one file: give one --configfile, and no --config.")
        config = Path(options.get("study") or next(iter(configfiles), DEFAULT_CONFIG))
        plan = make_plan(config, directory, is_launched="study" in options)
        plan.check_folder()
        if runs_jobs:
            take_over(plan.results)
        return plan


def _settings(stage: str, settings: dict[str, Any], sources: Iterable[Source] = ()) -> str:
    """A rule's one param, whose every change Snakemake notices."""
    everything = {**settings, "code": code_digest(stage), "files": file_states(sources)}
    return json.dumps(to_jsonable_python(everything), sort_keys=True)


def _parts(name: str, round: int, count: int) -> list[str]:
    parts = range(count if round and count > 1 else 0)
    return [layout.PART.format(name=name, round=round, part=n, parts=count) for n in parts]
