"""What every kind of analysis has."""

from collections.abc import Collection, Mapping
from typing import ClassVar, Literal, Self

from pydantic import (
    NonNegativeInt,
    model_validator,
)

from causalgrid.config.base import OneOrMany, Section, Text
from causalgrid.config.filters import Filters, names_in
from causalgrid.config.learners import LightGbm, RandomForest
from causalgrid.config.matching import MatchKeys


class Question(Section):
    # What other layers may ask of a kind, in place of its name.
    fits_each_cell: ClassVar[bool] = False
    follows_the_dag: ClassVar[bool] = True  # or its design alone identifies the effect
    compares_within_cells: ClassVar[bool] = True  # on a panel, so what is constant drops out

    kind: str
    treatment: Text
    """The variable whose effect is in question."""
    outcome: Text
    """The variable that it may affect."""
    covariates: OneOrMany[Text] = []
    """Observed confounders. In `ave`, each cell's fit absorbs those that never change."""
    keep: Filters = {}
    """[The sample](inputs.md#samples), by a variable, `cell`, `time`, `year` or `month`."""
    seed: NonNegativeInt = 0
    """The seed of the draws."""

    @property
    def maps_cells(self) -> bool:
        """Whether it writes `cells.gpkg`."""
        return self.fits_each_cell

    @property
    def identified_by(self) -> Literal["adjustment", "instruments", "mediators", "model"]:
        return "adjustment"

    @property
    def treatments(self) -> list[str]:
        """The first is the one whose effect is reported."""
        return [self.treatment]

    @property
    def lags(self) -> list[int]:
        """Those whose effects are added up."""
        lag = getattr(self, "lag", 0)
        return [one for one in lag if one >= 0] if isinstance(lag, list) else [lag]

    def absorbs(self, axis_names: Collection[str]) -> bool:
        """Whether it removes what is constant in each cell, or period, which has these names."""
        return self.compares_within_cells

    def adjusted_for(self) -> list[str]:
        """The variables that are held fixed."""
        return self.covariates

    def terms(self) -> list[str]:
        """What may be a product or a pair of variables, unless one has that very name."""
        return []

    def variables(self) -> list[str]:
        """The treatment comes first."""
        return [self.treatment, self.outcome, *self.covariates]

    def required_variables(self) -> list[str]:
        return [*self.variables(), *self.groupings(), *names_in(self.keep)]

    def groupings(self) -> list[str]:
        """The variables that may hold text."""
        return []

    def numbers_or_categories(self) -> list[str]:
        """Those that may hold text, but are numbers if they mostly look so."""
        return []

    def fault_in_study(self, has_periods: bool, has_dag: bool) -> str:
        """What the rest of the study lacks for this analysis, if anything."""
        return ""

    def fault_in_variables(self, variables: Mapping[str, Section]) -> str:
        """What is wrong with the way in which the study makes its variables, if anything."""
        return ""

    @property
    def trees(self) -> RandomForest | LightGbm | None:
        """The learner, if its fits take so long that jobs may share them."""
        return None

    @model_validator(mode="after")
    def _one_role_each(self) -> Self:
        for name in (roles := self.variables() + getattr(self, "placebos", [])):
            if roles.count(name) > 1:
                raise ValueError(f"{name!r} is named twice. Give each variable one role.")
        return self


class Matchable(Question):
    """A kind that can compare each treated cell with controls like it."""

    match: MatchKeys | None = None
    """[Match](forest.md#matching) first: on these variables, or as [these keys](#match) say."""

    @property
    def maps_cells(self) -> bool:
        return self.fits_each_cell or self.match is not None

    def required_variables(self) -> list[str]:
        return [*super().required_variables(), *(self.match.covariates if self.match else ())]

    def groupings(self) -> list[str]:
        return self.match.exact if self.match else []

    def for_matched_traits(self, names: list[str]) -> dict[str, list[str]]:
        """The keys by which the fit also allows for what still differs within the matches."""
        return {}


def fault_in_family(family: str, exposure: str | None, at_risk: str | None) -> str:
    if family not in ("auto", "gaussian", "poisson"):
        return "'family' is auto, gaussian or poisson."
    if exposure and family != "poisson":
        return "'exposure' needs 'family: poisson'."
    if at_risk and (exposure or family == "gaussian"):
        return "'at_risk' makes the effect one on the rate. Leave out 'family' and 'exposure'."
    return ""
