"""A study that is ready to run: its config, what its graph adds, and where its results go."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from causalgrid.analyses.summary import Summary
from causalgrid.bundle import DEFAULT_CONFIG
from causalgrid.config.load import load_study
from causalgrid.config.study import Study
from causalgrid.errors import located
from causalgrid.inference.multiple_testing import corrected
from causalgrid.io.provenance import portable_config
from causalgrid.report.lead import Setting, lead
from causalgrid.results import aligned, format_p
from causalgrid.workflow import paths


@dataclass(frozen=True)
class Plan:
    config: Path
    study: Study
    results: Path
    graphs: dict[str, dict[str, Any]]  # by analysis: what a `dag` says of it

    @property
    def in_the_dag(self) -> list[str]:
        """The variables that the data must have for the graph."""
        return sorted({name for graph in self.graphs.values() for name in graph["observed"]})

    @property
    def used_columns(self) -> list[str] | None:
        """The names that the study may ask of a ready panel; None if it takes every column."""
        study = self.study
        if not (study.panel and study.analyses) or study.panel.all_columns:
            return None
        terms = [term for one in study.analyses.values() for term in one.terms()]
        names = {*(name for _, name in study.uses()), *terms, *self.in_the_dag}
        # A column that is not named may still be the cells' areas, or clash with a derived one.
        return sorted({*names, *study.variables, "area_km2"})

    def print_results(self) -> None:
        print(f"\n{self.study.title}")
        p_values, setting = {}, Setting.of(portable_config(self.study, self.config.parent))
        for name in self.study.analyses:
            summary = Summary.load(self.results / paths.SUMMARY.format(name=name))
            p_values[name] = summary.headline.p_value
            first = "".join(lead(summary, setting))
            print(f"\n{name}: {summary.question}", first, *summary.lines(), sep="\n  ")
        if len(rows := corrected(p_values)) > 1:
            table = [[name, *map(format_p, row)] for name, row in rows.items()]
            header = ["analysis", "p-value", "Holm", "Benjamini-Hochberg"]
            print("\nCorrected for the number of analyses", *aligned([header, *table]), sep="\n  ")
        print(f"\nReport: {self.results / paths.REPORT}")


def make_plan(config: Path, results: Path | None = None, inputs_exist: bool = True) -> Plan:
    if config.resolve() == DEFAULT_CONFIG.resolve() and not (config.parent / "data").exists():
        from causalgrid.simulate.default_study import write_default_data

        write_default_data(config.parent / "data")
    study = load_study(config, inputs_exist)
    graphs: dict[str, dict[str, Any]] = {}
    if study.dag:
        from causalgrid.graph.reasoning import with_the_graph  # networkx takes a while to load

        with located(config):
            study, graphs = with_the_graph(study)
    return Plan(config, study, (results or config.parent / "results").absolute(), graphs)
