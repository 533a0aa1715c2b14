"""Each rule's one param: its part of the config, a digest of its code, and its files' states."""

import json
from collections.abc import Iterable
from typing import Any

from pydantic_core import to_jsonable_python

from causalgrid.config.base import Source
from causalgrid.config.study import Variable
from causalgrid.io.provenance import portable_config
from causalgrid.report import layout
from causalgrid.workflow.fingerprints import code_digest, file_states
from causalgrid.workflow.plan import Plan


class Settings:
    def __init__(self, plan: Plan) -> None:
        self.study, self.graphs = plan.study, plan.graphs
        self.folder = plan.config.absolute().parent

    def grid(self, wildcards: Any) -> str:
        study, sources = self.study, self.study.sources()
        settings = {"region": study.region, "grid": study.grid, "time": study.time}
        return _as_param("prepare", settings, sources["region"] + sources["grid"])

    def variable(self, wildcards: Any) -> str:
        variable = self.study.file_variables()[wildcards.name]
        settings = {"variable": variable, "time": self.study.time}
        return _as_param("prepare", settings, variable.sources())

    def ready_panel(self, wildcards: Any) -> str:
        settings = {"panel": self.study.panel, "table": self.study.table}
        return _as_param("prepare", settings, self.study.all_sources("panel", "table"))

    def panel(self, wildcards: Any) -> str:
        # As lists, because their order counts and the keys of settings are sorted.
        names, derived = [*self.study.file_variables()], [*self.study.derived_variables().items()]
        return _as_param("prepare", {"time": self.study.time, "names": names, "derived": derived})

    def analysis(self, wildcards: Any) -> str:
        analysis, graph = self.study.analyses[wildcards.name], self.graphs.get(wildcards.name)
        return _as_param("estimate", {"analysis": analysis, "graph": graph})

    def variant(self, wildcards: Any) -> str:
        study, variables = self.study, self._behind_the_analyses()
        settings = {"spec": study.variants()[wildcards.variant], "region": study.region}
        sources = study.all_sources("region", "grid", *(f"variables.{name}" for name in variables))
        lists = {"variables": [*variables.items()], "reused": self._reused(wildcards.variant)}
        return _as_param("prepare", settings | lists, sources)

    def reused_variables(self, wildcards: Any) -> list[str]:
        return [layout.VARIABLE.format(name=name) for name in self._reused(wildcards.variant)]

    def robustness(self, wildcards: Any) -> str:
        if not (analysis := self.study.by_cell().get(wildcards.name)):
            return _as_param("estimate", {"variants": []})
        variants, traits = [*self.study.variants().values()], self.study.traits_of(analysis)
        return _as_param("estimate", {"variants": variants, "traits": traits})

    def draw(self, wildcards: Any) -> str:
        return _as_param("report", {})

    def checksums(self, wildcards: Any) -> str:
        return _as_param("prepare", {"folder": self.folder}, self.study.all_sources())

    def report(self, wildcards: Any) -> str:
        # As text, because the order of its keys counts.
        config = json.dumps(portable_config(self.study, self.folder))
        settings = {"title": self.study.title, "names": [*self.study.analyses], "config": config}
        return _as_param("report", settings)

    def everything(self) -> str:
        """It changes if the config, an input or the library does."""
        settings = {"study": self.study, "graphs": self.graphs}
        return _as_param("report", settings, self.study.all_sources())

    def _behind_the_analyses(self) -> dict[str, Variable]:
        analyses = self.study.by_cell().values()
        return self.study.behind(name for a in analyses for name in a.required_variables())

    def _reused(self, variant: str) -> list[str]:
        """The study's own variables that a variant may be able to keep."""
        if self.study.variants()[variant].kind == "cells":
            return []
        return [name for name in self._behind_the_analyses() if name in self.study.file_variables()]


def _as_param(stage: str, settings: dict[str, Any], sources: Iterable[Source] = ()) -> str:
    """Text, because Snakemake ignores a change to a param that is not a plain value."""
    everything = {**settings, "code": code_digest(stage), "files": file_states(sources)}
    return json.dumps(to_jsonable_python(everything), sort_keys=True)
