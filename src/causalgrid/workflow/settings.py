"""Each rule's one param, which is its part of the config and a digest of its code."""

import json
from typing import Any

from pydantic_core import to_jsonable_python

from causalgrid.config.base import Source
from causalgrid.config.study import Variable
from causalgrid.io.provenance import portable_config
from causalgrid.workflow import paths
from causalgrid.workflow.fingerprints import code_digest
from causalgrid.workflow.plan import Plan


class Settings:
    def __init__(self, plan: Plan) -> None:
        self.study, self.graphs = plan.study, plan.graphs
        self.used_columns = plan.used_columns
        self.folder = plan.config.absolute().parent

    def of(self, rule: str, wildcards: paths.Wildcards) -> str:
        return str(getattr(self, rule)(wildcards))

    def sources(self, rule: str, wildcards: paths.Wildcards) -> list[Source]:
        """The user's files that a job reads."""
        match rule:
            case "grid":
                keys = ["region", "grid"]
            case "variable":
                keys = [f"variables.{wildcards['name']}"]
            case "variant":
                keys = ["region", "grid", *(f"variables.{n}" for n in self._behind_the_analyses())]
            case "ready_panel":
                keys = ["panel", "table"]
            case "checksums":
                keys = [*self.study.sources()]
            case _:
                return []
        return self.study.all_sources(*keys)

    def grid(self, wildcards: Any) -> str:
        study = self.study
        settings = {"region": study.region, "grid": study.grid, "time": study.time}
        return _as_param("prepare", settings)

    def variable(self, wildcards: Any) -> str:
        variable = self.study.file_variables()[wildcards["name"]]
        settings = {"variable": variable, "time": self.study.time}
        return _as_param("prepare", settings)

    def ready_panel(self, wildcards: Any) -> str:
        settings: dict[str, Any] = {"panel": self.study.panel, "table": self.study.table}
        settings |= {"all_needed": not self.study.uses(), "used": self.used_columns}
        return _as_param("prepare", settings)

    def panel(self, wildcards: Any) -> str:
        # As lists, because their order counts and the keys of settings are sorted.
        names, derived = [*self.study.file_variables()], [*self.study.derived_variables().items()]
        return _as_param("prepare", {"time": self.study.time, "names": names, "derived": derived})

    def estimate(self, wildcards: Any) -> str:
        analysis, graph = self.study.analyses[wildcards["name"]], self.graphs.get(wildcards["name"])
        return _as_param("estimate", {"analysis": analysis, "graph": graph})

    split = part = estimate

    def variant(self, wildcards: Any) -> str:
        study, variables = self.study, self._behind_the_analyses()
        settings = {"spec": study.variants()[wildcards["variant"]], "region": study.region}
        lists = {"variables": [*variables.items()], "reused": self._reused(wildcards["variant"])}
        return _as_param("prepare", settings | lists)

    def reused_variables(self, wildcards: Any) -> list[str]:
        return [paths.VARIABLE.format(name=name) for name in self._reused(wildcards["variant"])]

    def robustness(self, wildcards: Any) -> str:
        if not (analysis := self.study.by_cell().get(wildcards["name"])):
            return _as_param("estimate", {"variants": []})
        variants, traits = [*self.study.variants().values()], self.study.traits_of(analysis)
        return _as_param("estimate", {"variants": variants, "traits": traits})

    def draw(self, wildcards: Any) -> str:
        return _as_param("report", {})

    def checksums(self, wildcards: Any) -> str:
        return _as_param("prepare", {"folder": self.folder})

    def report(self, wildcards: Any) -> str:
        # As text, because the order of its keys counts.
        config = json.dumps(portable_config(self.study, self.folder))
        settings = {"title": self.study.title, "names": [*self.study.analyses], "config": config}
        return _as_param("report", settings)

    def everything(self) -> str:
        """It changes if the config or the library does."""
        settings = {"study": self.study, "graphs": self.graphs}
        return _as_param("report", settings)

    def _behind_the_analyses(self) -> dict[str, Variable]:
        analyses = self.study.by_cell().values()
        return self.study.behind(name for a in analyses for name in a.required_variables())

    def _reused(self, variant: str) -> list[str]:
        """The study's own variables that a variant may be able to keep."""
        if self.study.variants()[variant].kind == "cells":
            return []
        return [name for name in self._behind_the_analyses() if name in self.study.file_variables()]


def _as_param(stage: str, settings: dict[str, Any]) -> str:
    """Text, because Snakemake ignores a change to a param that is not a plain value."""
    everything = {**settings, "code": code_digest(stage)}
    return json.dumps(to_jsonable_python(everything), sort_keys=True)
