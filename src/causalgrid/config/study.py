"""A whole study, and its analyses."""

from collections.abc import Collection, Iterable
from graphlib import CycleError, TopologicalSorter
from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from causalgrid.config.base import Name, OneOrMany, Section, Source, Text
from causalgrid.config.derived import (
    Derived,
    Lag,
    Log1p,
    NeighbourMean,
    Ratio,
    RollingSum,
    Threshold,
)
from causalgrid.config.frame import GridSpec, Region, Time
from causalgrid.config.learners import LearnerSpec, Linear
from causalgrid.config.robustness import Robustness, Variant
from causalgrid.config.variables import (
    AreaTable,
    Distance,
    EventRaster,
    Events,
    Polygons,
    Raster,
    ReadyPanel,
    Zones,
)
from causalgrid.errors import CausalgridError, suggestion

RESERVED = ("cell", "time", "x", "y", "area_km2", "spatial_ref")

FileVariable = Events | EventRaster | Raster | Distance | AreaTable | Polygons | Zones
DerivedVariable = Log1p | Threshold | Ratio | Lag | RollingSum | NeighbourMean
Variable = Annotated[FileVariable | DerivedVariable, Field(discriminator="kind")]


class Analysis(Section):
    kind: Literal["ave"] = "ave"
    """The average causal effect, with the whole ladder."""
    treatment: Text
    """The variable whose effect is in question."""
    outcome: Text
    """The variable that it may affect."""
    covariates: OneOrMany[Text] = []
    """Observed confounders. Those that vary in time enter each cell's regression."""
    placebos: OneOrMany[Text] = []
    """Outcomes that the treatment cannot affect. An effect on one of them fails a check."""
    lag: NonNegativeInt = 0
    """The treatment is taken this many periods before the outcome."""
    learner: LearnerSpec = Linear()
    """The regression that is fitted in each cell: a name, or a `name` and its parameters."""
    compare_learners: bool | None = None
    """Whether to cross-validate all the learners. By default, if `learner` is not linear."""
    contrast: tuple[float, float] | None = None
    """The effect is the slope between these doses; by default their 10th and 90th percentiles."""
    jobs: Annotated[int, Field(ge=1, le=1000)] | None = None
    """The jobs over which a learner's trees are shared. By default, this follows from the size."""
    weights: Text | None = None
    """A variable that weights the cells' effects, such as `area_km2`. Its mean over time counts."""
    by: Text | None = None
    """A variable that groups the cells: each group is also fitted alone."""
    alternative: Literal["two-sided", "greater", "less"] = "two-sided"
    """The side of the tests. A one-sided test has an interval with one open end."""
    period_block: PositiveInt = 1
    """In the paper's test, this many consecutive periods move together."""
    cell_block: PositiveInt | None = None
    """In tests that permute over space, this many neighbouring cells move together."""
    constant_over: Literal["time", "space"] = "time"
    """`space` adds the rung `across_cells`, for a hidden confounder that is the same everywhere."""
    conley_km: PositiveFloat | None = None
    """The reach of Conley's errors. By default a tenth of the map's diagonal, or 20 cells."""
    calibration: Annotated[int, Field(ge=0, le=10_000)] | None = None
    """Panels to simulate on this design. By default 200, falling to 20 for large panels."""
    permutations: Annotated[int, Field(ge=39, le=100_000)] = 999
    """Draws for each test. With fewer than 39, no p-value could reach 0.05."""
    seed: NonNegativeInt = 0
    """The seed of the draws."""

    def variables(self) -> list[str]:
        return [self.treatment, self.outcome, *self.covariates]

    def needs(self) -> list[str]:
        return [*self.variables(), *self.placebos, *filter(None, (self.weights, self.by))]

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.contrast and self.contrast[0] >= self.contrast[1]:
            raise ValueError("'contrast' is [low, high], and low must be the lower.")
        for name in (roles := self.variables() + self.placebos):
            if roles.count(name) > 1:
                raise ValueError(f"{name!r} is named twice. Give each variable one role.")
        return self


class Study(Section):
    title: Text = "Untitled study"
    """The heading of the report."""
    region: Region | None = None
    """A vector file, or `[west, south, east, north]` in degrees. Optional with `grid.areas`."""
    grid: GridSpec | None = None
    """The cells."""
    time: Time | None = None
    """The periods."""
    panel: ReadyPanel | None = None
    """A ready panel, in place of `region`, `grid`, `time` and variables from files."""
    variables: dict[Name, Variable] = {}
    """What the panel holds, by name."""
    analyses: dict[Name, Analysis] = {}
    """The questions, by name. With none, a run builds the panel and describes it."""
    robustness: Robustness = Robustness()
    """The checks that build the panel anew: other grids, other steps, and events moved."""

    def variants(self) -> dict[str, Variant]:
        if not (self.grid and self.time and self.analyses):
            return {}
        return self.robustness.variants(self.grid, self.time)

    def behind(self, names: Iterable[str]) -> dict[str, Variable]:
        """These variables, and those that they are derived from, each after what it needs."""
        wanted = set(names)
        for name, variable in reversed(self.derived_variables().items()):
            wanted |= set(variable.needs() if name in wanted else ())
        ordered: dict[str, Variable] = {**self.file_variables(), **self.derived_variables()}
        return {name: variable for name, variable in ordered.items() if name in wanted}

    def traits_of(self, analysis: Analysis) -> dict[str, Any]:
        """What decides how a variant of the study bears on an analysis."""
        behind = self.behind(analysis.variables()).values()
        return {
            "has_events": any(isinstance(variable, Events) for variable in behind),
            "looks_back": any(isinstance(variable, Lag | RollingSum) for variable in behind),
            "summed": {name: self._summed(name) for name in analysis.variables()[:2]},
        }

    def _summed(self, name: str) -> tuple[bool, bool]:
        """Whether a variable is a sum over its cell, and over its period."""
        match variable := self.variables.get(name):
            case Lag() | RollingSum() | NeighbourMean():
                return self._summed(variable.of)
            case Events():
                return True, True
            case Raster() | AreaTable():
                return getattr(variable, "statistic", "") == "sum", variable.over_time == "sum"
        return False, False

    def file_variables(self) -> dict[str, FileVariable]:
        return {name: v for name, v in self.variables.items() if isinstance(v, FileVariable)}

    def derived_variables(self) -> dict[str, DerivedVariable]:
        """Each after those that it needs."""
        derived = {n: v for n, v in self.variables.items() if isinstance(v, DerivedVariable)}
        order = TopologicalSorter({name: v.needs() for name, v in derived.items()}).static_order()
        return {name: derived[name] for name in order if name in derived}

    def sources(self) -> dict[str, list[Source]]:
        """Every input, under the key that names it."""
        return {
            "region": [self.region] if isinstance(self.region, Source) else [],
            "grid": self.grid.sources() if self.grid else [],
            "panel": [self.panel] if self.panel else [],
            **{f"variables.{name}": v.sources() for name, v in self.file_variables().items()},
        }

    def uses(self) -> list[tuple[str, str]]:
        """Each mention of a variable: the key where it stands, and its name."""
        derived = [(n, v) for n, v in self.variables.items() if isinstance(v, Derived)]
        return [(f"variables.{n}", used) for n, v in derived for used in v.needs()] + [
            (f"analyses.{n}", used) for n, a in self.analyses.items() for used in a.needs()
        ]

    def check_uses(self, known: Collection[str]) -> None:
        for key, name in self.uses():
            if name not in known and name not in self.variables:
                choices = [*known, *self.variables]
                raise CausalgridError(f"{key}: no variable {name!r}. {suggestion(name, choices)}")

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if self.panel:
            if self.region or self.grid or self.time or self.file_variables():
                raise ValueError(
                    "'panel' replaces 'region', 'grid', 'time' and variables from files. "
                    "Remove one or the other."
                )
            return self
        needed: dict[str, object] = {
            "grid": self.grid,
            "time": self.time,
            "variables": self.file_variables(),
        }
        if not (self.grid and self.grid.areas):
            needed = {"region": self.region, **needed}
        if absent := [repr(key) for key, given in needed.items() if not given]:
            raise ValueError(f"the study needs {' and '.join(absent)}, or else a ready 'panel'.")
        self.check_uses(["area_km2", "x", "y"])
        return self

    @model_validator(mode="after")
    def _can_be_rebuilt(self) -> Self:
        asked = self.robustness
        if self.panel and asked != Robustness():
            raise ValueError("robustness: a ready 'panel' cannot be built anew. Remove these keys.")
        if self.grid and self.grid.areas and (asked.cell_sizes or asked.origins):
            raise ValueError("robustness: your own 'areas' have no 'cell_sizes' or 'origins'.")
        return self

    @model_validator(mode="after")
    def _sound_names(self) -> Self:
        for name in self.variables:
            if name in RESERVED:
                raise ValueError(f"variables.{name}: the panel has its own {name!r}. Rename yours.")
        for key, names in (("variables", self.variables), ("analyses", self.analyses)):
            if len({name.casefold() for name in names}) < len(names):
                raise ValueError(f"{key}: two names differ only in case, as files may not.")
        try:
            self.derived_variables()
        except CycleError as error:
            raise ValueError(f"variables: {' needs '.join(error.args[1][::-1])}.") from None
        return self
