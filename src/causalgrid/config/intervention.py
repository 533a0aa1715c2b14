"""The kind `intervention`."""

from collections.abc import Mapping
from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, Tag, model_validator

from causalgrid.config.base import OneOrMany, Section, Text
from causalgrid.config.filters import BY_SHAPE, Filters, names_in
from causalgrid.config.history import of_its_own_period
from causalgrid.config.question import Question
from causalgrid.config.terms import parse_product

DEFAULT_SCALE = 0.8, 1.25

Zone = Annotated[Annotated[Text, Tag("<text>")] | Annotated[Filters, Tag("<keys>")], BY_SHAPE]


class Intervention(Question):
    compares_within_cells = False
    follows_the_dag = False

    kind: Literal["intervention"]
    """What if the events had been more, fewer or elsewhere: an [intervention](intervention.md)."""
    treatment: Text
    """A count of events in each cell and period."""
    covariates: OneOrMany[Text] = []
    """Terms of the events' intensity. Each must be known before its period begins."""
    history: OneOrMany[PositiveInt] | None = None
    """Spans of earlier periods whose treatment and outcome are covariates. By default 1 and 7."""
    history_km: PositiveFloat | None = None
    """The reach of nearness in `history`. By default a fiftieth of the map's width, or a cell."""
    time_spline: Annotated[int, Field(ge=0, le=100)] = 3
    """The degrees of freedom of the intensity's trend, or 0 for none."""
    counts: Literal["overdispersed", "poisson"] = "overdispersed"
    """Whether a period's total of events may come in bursts."""
    scale: tuple[PositiveFloat, PositiveFloat] | None = None
    """Two multiples of the fitted intensity: the second in place of the first. `[0.8, 1.25]`."""
    zone: Zone | None = None
    """The cells in which `scale` acts: a variable of 0 and 1, or filters as in `keep`."""
    density: Text | None = None
    """In place of `scale`: events fall on the cells in proportion to this variable's mean."""
    density_from: Filters = {}
    """The periods of that mean, by `time`, `year` or `month`. They are left out of the analysis."""
    smooth_km: Annotated[float, Field(ge=0)] | None = None
    """Of a Gaussian kernel on `density`. By default Scott's rule with `density_from`, else 0."""
    rate: Annotated[OneOrMany[PositiveFloat], Field(max_length=2)] = []
    """With `density`, the events a period: the second in place of the first, or one for both."""
    towards: Text | None = None
    """A distance in km. The second density is multiplied by exp(-distance / `towards_km`)."""
    towards_km: PositiveFloat | None = None
    """The smaller, the stronger that shift."""
    periods: Annotated[OneOrMany[PositiveInt], Field(min_length=1)] = [1]
    """How long the intervention lasts. Of several durations, the first is the headline."""
    lag: NonNegativeInt = 1
    """Periods from the intervention's last to the outcome."""
    outcome_zone: Zone | None = None
    """The cells over which the outcome is added up, given as `zone` is. By default, all."""
    by: Text | None = None
    """A moderator, known before the intervention. Over 10 different numbers are cut into thirds."""

    @property
    def scales(self) -> tuple[float, float]:
        return self.scale or DEFAULT_SCALE

    def terms(self) -> list[str]:
        return self.covariates

    def factors(self) -> list[str]:
        return [*dict.fromkeys(name for term in self.covariates for name in parse_product(term))]

    def variables(self) -> list[str]:
        return [self.treatment, self.outcome, *self.factors()]

    def required_variables(self) -> list[str]:
        return [*super().required_variables(), *filter(None, [self.density, self.towards])]

    def groupings(self) -> list[str]:
        zones = filter(None, [self.zone, self.outcome_zone, self.by, self.density_from])
        return [
            name for zone in zones for name in ([zone] if isinstance(zone, str) else names_in(zone))
        ]

    def numbers_or_categories(self) -> list[str]:
        return self.factors()

    def fault_in_study(self, has_periods: bool, has_dag: bool) -> str:
        if has_periods:
            return ""
        return "the kind intervention needs periods. Give the 'table' as a 'panel'."

    def fault_in_variables(self, variables: Mapping[str, Section]) -> str:
        for name in (*self.factors(), *filter(None, [self.by])):
            if source := of_its_own_period(name, variables, [self.treatment, self.outcome]):
                holds = "is" if source == name else f"holds {source!r},"
                return (
                    f"{name!r} {holds} of the same period as the treatment, but must precede it. "
                    f"Use a variable such as {{kind: lag, of: {name}}}, or the kind history."
                )
        return ""

    @model_validator(mode="after")
    def _one_intervention(self) -> Self:
        if len({*self.periods}) < len(self.periods):
            raise ValueError("'periods' lists different durations.")
        if self.by in (self.treatment, self.outcome):
            raise ValueError(f"'by' must precede the intervention. Use a lag of {self.by!r}.")
        if not self.density:
            for key in ("density_from", "smooth_km", "rate", "towards", "towards_km"):
                if getattr(self, key):
                    raise ValueError(f"{key!r} needs a 'density'.")
            if self.scales[0] == self.scales[1]:
                raise ValueError("'scale' is two different multiples, such as [1, 1.25].")
            return self
        if self.scale or self.zone:
            raise ValueError("give 'density', or else 'scale' and 'zone', but not both.")
        if bool(self.towards) != bool(self.towards_km):
            raise ValueError("'towards' and 'towards_km' go together.")
        if not self.rate or (len({*self.rate}) == 1 and not self.towards):
            raise ValueError(
                "with 'density', give two different rates, such as 'rate: [2, 4]'; or one, and "
                "'towards'."
            )
        if self.density in (self.treatment, self.outcome) and not self.density_from:
            raise ValueError(
                f"a density of {self.density!r} must come from other periods than those analysed. "
                "Name them, as in 'density_from: {year: 2006}'."
            )
        return self
