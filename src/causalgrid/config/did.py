"""The kind `did`."""

from typing import Annotated, Literal, Self

from pydantic import Field, PositiveFloat, model_validator

from causalgrid.config.base import OneOrMany, Text
from causalgrid.config.question import Matchable, fault_in_family
from causalgrid.config.terms import variables_in


class Did(Matchable):
    kind: Literal["did"]
    """[Difference in differences](did.md), for a treatment that goes from 0 to 1 and stays."""
    covariates: OneOrMany[Text] = []
    """Trends need be parallel only given these. Those that change over time need `imputation`."""
    method: Literal["auto", "imputation", "callaway_santanna", "synthetic"] = "auto"
    """The headline; the others stand beside it. By default the design decides."""
    controls: Literal["never_treated", "not_yet_treated"] | None = None
    """By default the never treated, but `imputation` uses the not yet treated too."""
    average: Literal["observations", "cohorts"] = "observations"
    """Over treated observations; or over cohorts by their size, however long each is treated."""
    fixed_effects: OneOrMany[Text] = []
    """For `imputation`, beyond cell and period: such as `province^time` or `"cell[time]"`."""
    cluster: Annotated[OneOrMany[Text], Field(max_length=2)] = []
    """One or two of `cell`, a grouping of cells or `a^b`. By default, neighbours may be alike."""
    conley_km: PositiveFloat | None = None
    """For Conley's errors, their reach."""
    weights: Text | None = None
    """A variable whose mean in each cell weights every stage, controls included."""
    family: Literal["auto", "gaussian"] = "auto"
    """`auto` is gaussian, but takes an `event_raster` as a [rate](forest.md#rates)."""
    at_risk: Text | None = None
    """What stands as each period starts, for an outcome that is [lost from it](forest.md#rates)."""

    def terms(self) -> list[str]:
        return [*self.fixed_effects, *self.cluster]

    def required_variables(self) -> list[str]:
        return [*super().required_variables(), *filter(None, [self.weights, self.at_risk])]

    def groupings(self) -> list[str]:
        return [*variables_in(self.terms()), *super().groupings()]

    def for_matched_traits(self, names: list[str]) -> dict[str, list[str]]:
        more = [] if self.method == "synthetic" else names
        return {"covariates": [*dict.fromkeys([*self.covariates, *more])]}

    def numbers_or_categories(self) -> list[str]:
        return self.covariates

    def fault_in_study(self, has_periods: bool, has_dag: bool) -> str:
        return "" if has_periods else "the kind did needs periods. Give the 'table' as a 'panel'."

    @model_validator(mode="after")
    def _sound_errors(self) -> Self:
        self.groupings()
        if self.cluster and self.conley_km:
            raise ValueError("Give one of 'cluster' and 'conley_km'.")
        if fault := fault_in_family(self.family, None, self.at_risk):
            raise ValueError(fault)
        return self
