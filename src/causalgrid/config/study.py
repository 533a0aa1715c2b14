"""A whole study, and its analyses."""

import re
from collections.abc import Collection, Iterable
from graphlib import CycleError, TopologicalSorter
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from causalgrid.config.analyses import AnyAnalysis, Question
from causalgrid.config.base import Name, Section, Source, Text
from causalgrid.config.derived import (
    Asinh,
    Difference,
    Ever,
    Lag,
    Log,
    Log1p,
    NeighbourMean,
    Product,
    Ratio,
    RollingSum,
    RunningTotal,
    Standardise,
    SumOf,
    Threshold,
)
from causalgrid.config.filters import names_in
from causalgrid.config.frame import GridSpec, Region, Time
from causalgrid.config.graph import Graph
from causalgrid.config.history import History
from causalgrid.config.land import Terrain, Transition
from causalgrid.config.robustness import Robustness, Variant
from causalgrid.config.terms import CALENDAR
from causalgrid.config.variables import (
    AreaTable,
    Distance,
    EventRaster,
    Events,
    Length,
    PlainTable,
    Polygons,
    Raster,
    ReadyPanel,
    Zones,
)
from causalgrid.errors import CausalgridError, suggestion

GRID_VARIABLES = ("area_km2", "x", "y")
RESERVED = ("cell", "time", "x", "y", "area_km2", "spatial_ref")

FileVariable = (
    Events
    | EventRaster
    | Raster
    | Transition
    | Terrain
    | Distance
    | Length
    | AreaTable
    | Polygons
    | Zones
)
DerivedVariable = (
    Log
    | Log1p
    | Asinh
    | Standardise
    | Threshold
    | Ratio
    | Product
    | SumOf
    | Difference
    | Lag
    | RollingSum
    | RunningTotal
    | Ever
    | NeighbourMean
    | History
)
Variable = Annotated[FileVariable | DerivedVariable, Field(discriminator="kind")]


def _looks_back(variable: Variable) -> bool:
    if isinstance(variable, Difference):
        return not variable.minus
    return isinstance(variable, Lag | RollingSum | RunningTotal | History)


class Study(Section):
    title: Text = "Untitled study"
    """The heading of the report."""
    region: Region | None = None
    """A vector file, or `[west, south, east, north]` in degrees. It only clips `grid.areas`."""
    grid: GridSpec | None = None
    """The cells."""
    time: Time | None = None
    """The periods. Without them, the study is a [cross-section](inputs.md#a-study-with-no-time)."""
    panel: ReadyPanel | None = None
    """A ready panel, in place of `region`, `grid`, `time` and variables from files."""
    table: PlainTable | None = None
    """Or a plain table, for the analyses that need no periods."""
    dag: Graph | None = None
    """What is assumed to cause what: dagitty's text, a file of it, or these keys."""
    variables: dict[Name, Variable] = {}
    """By name, which may not be `cell`, `time`, `x`, `y`, `area_km2` or `spatial_ref`."""
    analyses: dict[Name, AnyAnalysis] = {}
    """The questions, by name. With none, a run builds the panel and describes it."""
    robustness: Robustness = Robustness()
    """The checks that build the panel anew: other grids, other steps, and events moved."""

    @property
    def ready(self) -> PlainTable | None:
        return self.panel or self.table

    @property
    def has_periods(self) -> bool:
        return bool(self.panel or self.time)

    def by_cell(self) -> dict[str, Question]:
        """The analyses that fit each cell over time."""
        return {name: one for name, one in self.analyses.items() if one.fits_each_cell}

    def variants(self) -> dict[str, Variant]:
        if not (self.grid and self.time and self.by_cell()):
            return {}
        return self.robustness.variants(self.grid, self.time)

    def areas(self) -> dict[str, str]:
        """The names of the areas at risk and lost, each with the variable that brings it."""
        return {
            f"{name}_{suffix}": name
            for name, variable in self.variables.items()
            if isinstance(variable, EventRaster | Transition)
            for suffix in variable.areas()
        }

    def behind(self, names: Iterable[str]) -> dict[str, Variable]:
        """These variables, and those that they are derived from, each after what it needs."""
        wanted = set(names)
        for name, variable in reversed(self.derived_variables().items()):
            wanted |= set(variable.required_variables() if name in wanted else ())
        wanted |= {name for area, name in self.areas().items() if area in wanted}
        ordered: dict[str, Variable] = {**self.file_variables(), **self.derived_variables()}
        return {name: variable for name, variable in ordered.items() if name in wanted}

    def traits_of(self, analysis: Question) -> dict[str, Any]:
        """What decides how a variant of the study bears on an analysis."""
        behind = self.behind(analysis.variables()).values()
        return {
            "has_events": any(isinstance(variable, Events) for variable in behind),
            "looks_back": any(map(_looks_back, behind)),
            "sample_needs_these_cells": any(
                name in ("cell", "area_km2") or self._summed(name)[0]
                for name in names_in(analysis.keep)
            ),
            "summed": {name: self._summed(name) for name in (analysis.treatment, analysis.outcome)},
        }

    def _summed(self, name: str) -> tuple[bool, bool]:
        """Whether a variable is a sum over its cell, and over its period."""
        if name in self.areas():
            return True, name.endswith("_lost")
        match variable := self.variables.get(name):
            case Lag() | RollingSum() | NeighbourMean() | Difference() | SumOf():
                space, time = zip(*map(self._summed, variable.required_variables()), strict=True)
                return all(space), all(time)
            case RunningTotal():
                return self._summed(variable.of)[0], False
            case Product():
                space, time = zip(*map(self._summed, variable.of), strict=True)
                return any(space), any(time)
            case Events():
                return True, True
            case EventRaster() | Transition():
                return variable.value == "area", variable.value == "area"
            case Length():
                return True, False
            case Raster() | AreaTable():
                is_total = getattr(variable, "statistic", "") in ("sum", "area")
                return is_total, variable.combined_by == "sum"
        return False, False

    def file_variables(self) -> dict[str, FileVariable]:
        return {name: v for name, v in self.variables.items() if isinstance(v, FileVariable)}

    def derived_variables(self) -> dict[str, DerivedVariable]:
        """Each after those that it needs."""
        derived = {n: v for n, v in self.variables.items() if isinstance(v, DerivedVariable)}
        order = TopologicalSorter(
            {name: v.required_variables() for name, v in derived.items()}
        ).static_order()
        return {name: derived[name] for name in order if name in derived}

    def sources(self) -> dict[str, list[Source]]:
        """Every input, under the key that names it."""
        return {
            "region": [self.region] if isinstance(self.region, Source) else [],
            "grid": self.grid.sources() if self.grid else [],
            "panel": [self.panel] if self.panel else [],
            "table": [self.table] if self.table else [],
            "dag": self.dag.sources() if self.dag else [],
            **{f"variables.{name}": v.sources() for name, v in self.file_variables().items()},
        }

    def all_sources(self, *keys: str) -> list[Source]:
        """Those under these keys, or under all."""
        return [
            s for key, group in self.sources().items() if key in keys or not keys for s in group
        ]

    def uses(self) -> list[tuple[str, str]]:
        """Each mention of a variable: the key where it stands, and its name."""
        derived = [(n, v) for n, v in self.variables.items() if isinstance(v, DerivedVariable)]
        return [(f"variables.{n}", used) for n, v in derived for used in v.required_variables()] + [
            (f"analyses.{n}", used)
            for n, a in self.analyses.items()
            for used in a.required_variables()
        ]

    def implied_names(self) -> list[str]:
        """Those that its panel answers to without holding such a variable."""
        if self.table:
            return []
        cell, time = self.axis_names()
        return [*cell, *time, *CALENDAR] if self.has_periods else cell

    def axis_names(self) -> tuple[list[str], list[str]]:
        """Those of the cells, and those of the periods."""
        cell = self.panel.cell if self.panel else self.grid.id if self.grid else None
        time = self.panel.time_column if self.panel else None
        return ["cell", *filter(None, [cell])], ["time", *filter(None, [time])]

    def check_uses(self, known: Collection[str], in_the_dag: Collection[str] = ()) -> None:
        known = [*known, *self.areas()]
        whole = [term for one in self.analyses.values() for term in one.terms() if term in known]
        parts = [part.strip() for term in whole for part in re.split("[:^]", term)]
        for key, name in [*(("dag", name) for name in in_the_dag), *self.uses()]:
            may_be_implied = key.startswith("analyses") or (key != "dag" and name in CALENDAR)
            is_implied = may_be_implied and name in (*self.implied_names(), *parts)
            if name not in known and name not in self.variables and not is_implied:
                hint = suggestion(name, [*known, *self.variables])
                if key == "dag":
                    hint += " If it is not observed, mark it [latent]."
                raise CausalgridError(f"{key}: no variable {name!r}. {hint}")

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if self.ready:
            rest = self.region or self.grid or self.time or self.file_variables()
            if rest or (self.panel and self.table):
                raise ValueError(
                    "'panel' or 'table' replaces 'region', 'grid', 'time' and variables from "
                    "files. Remove one or the other."
                )
            return self
        needed: dict[str, object] = {
            "grid": self.grid,
            "variables": self.file_variables(),
        }
        if not (self.grid and self.grid.has_areas):
            needed = {"region": self.region, **needed}
        if absent := [repr(key) for key, given in needed.items() if not given]:
            raise ValueError(
                f"the study needs {' and '.join(absent)}, or else a 'panel' or a 'table'."
            )
        self.check_uses(GRID_VARIABLES)
        return self

    @model_validator(mode="after")
    def _kinds_have_what_they_need(self) -> Self:
        for name, one in self.analyses.items():
            if fault := one.fault_in_study(self.has_periods, has_dag=bool(self.dag)):
                if not (self.ready or self.time or one.fault_in_study(True, bool(self.dag))):
                    fault = f"the kind {one.kind} needs periods. Give the study a 'time'."
                raise ValueError(f"analyses.{name}: {fault}")
        return self

    @model_validator(mode="after")
    def _can_be_rebuilt(self) -> Self:
        asked = self.robustness
        if self.ready and asked != Robustness():
            raise ValueError("robustness: a ready 'panel' cannot be built anew. Remove these keys.")
        if not self.time and asked != Robustness():
            raise ValueError("robustness: these checks need a 'time'. Give one, or remove them.")
        if self.grid and self.grid.has_areas and (asked.cell_sizes or asked.origins):
            raise ValueError("robustness: your own 'areas' have no 'cell_sizes' or 'origins'.")
        return self

    @model_validator(mode="after")
    def _sound_names(self) -> Self:
        for name in self.variables:
            if name in RESERVED:
                raise ValueError(f"variables.{name}: the panel has its own {name!r}. Rename yours.")
        for name in self.areas().keys() & self.variables.keys():
            raise ValueError(
                f"variables.{name}: the variable {self.areas()[name]!r} brings its own "
                f"{name!r}. Use that, or rename yours."
            )
        for key, names in (("variables", self.variables), ("analyses", self.analyses)):
            if len({name.casefold() for name in names}) < len(names):
                raise ValueError(f"{key}: two names differ only in case, as files may not.")
        try:
            self.derived_variables()
        except CycleError as error:
            raise ValueError(f"variables: {' needs '.join(error.args[1][::-1])}.") from None
        for name, one in self.analyses.items():
            if fault := one.fault_in_variables(self.variables):
                raise ValueError(f"analyses.{name}: {fault}")
        return self
