"""The kinds of variable that are computed from others."""

from typing import Annotated, Literal, Self

from pydantic import Field, PositiveInt, model_validator

from causalgrid.config.base import OneOrMany, Section, Text
from causalgrid.config.filters import Range


class Derived(Section):
    """Missing values stay missing."""

    of: Text
    """The variable to start from."""

    def required_variables(self) -> list[str]:
        return [self.of]


class Log(Derived):
    """The natural logarithm."""

    kind: Literal["log"]
    nonpositive: Literal["error", "missing"] = "error"
    """What becomes of values of 0 or less. With `missing`, the ledger counts them."""


class Log1p(Derived):
    """log(1 + value)."""

    kind: Literal["log1p"]


class Asinh(Derived):
    """The inverse hyperbolic sine. As with `log1p`, an effect on it depends on the units."""

    kind: Literal["asinh"]


class Standardise(Derived):
    """The z-score: the value less the mean, over the standard deviation (with n - 1)."""

    kind: Literal["standardise"]
    within: Literal["cell", "time"] | None = None
    """Take both in each cell, as for weather anomalies, or in each period. By default, over all."""


class Threshold(Derived, Range):
    """1 where the value is within `min` and `max`, else 0."""

    kind: Literal["threshold"]


class Ratio(Derived):
    """`times * of / per`, and missing where `per` is 0."""

    kind: Literal["ratio"]
    per: Text
    """The variable to divide by. It may be `area_km2`."""
    times: float = 1
    """A factor, such as 10000 for a rate."""

    def required_variables(self) -> list[str]:
        return [self.of, self.per]


class Product(Section):
    """`times` the product of variables, such as an interaction or a square."""

    kind: Literal["product"]
    of: Annotated[OneOrMany[Text], Field(min_length=1)]
    """The variables to multiply. Where one is missing, so is the product."""
    times: float = 1
    """A factor, such as 100 for a percentage."""

    def required_variables(self) -> list[str]:
        return self.of


class SumOf(Section):
    """The sum of variables."""

    kind: Literal["sum"]
    of: Annotated[OneOrMany[Text], Field(min_length=1)]
    """The variables to add. Where one is missing, so is the sum."""

    def required_variables(self) -> list[str]:
        return self.of

    @model_validator(mode="after")
    def _several(self) -> Self:
        if len(self.of) < 2:
            raise ValueError("'of' needs two or more variables. To add periods, use rolling_sum.")
        return self


class Difference(Derived):
    """The change since an earlier period or, with `minus`, the gap to another variable."""

    kind: Literal["difference"]
    periods: PositiveInt | None = None
    """How many periods before. By default 1."""
    minus: Text | None = None
    """In place of `periods`: the variable to subtract."""

    def required_variables(self) -> list[str]:
        return [self.of, self.minus] if self.minus else [self.of]

    @model_validator(mode="after")
    def _one_meaning(self) -> Self:
        if self.minus and self.periods:
            raise ValueError("give 'periods' or 'minus'. For both, make two variables.")
        return self


class Lag(Derived):
    """The value some periods before."""

    kind: Literal["lag"]
    periods: PositiveInt = 1
    """How many periods before."""


class RollingSum(Derived):
    """The sum over this period and those just before it."""

    kind: Literal["rolling_sum"]
    periods: PositiveInt
    """How many periods are added, this one included."""


class Accumulated(Derived):
    since: Literal["record", "study"] = "record"
    """Whether [events from before the study](inputs.md#first-events-and-running-totals) count."""
    gaps: Literal["missing", "zero"] = "missing"
    """Whether a missing period leaves the later ones unknown, or is taken to add nothing."""


class Ever(Accumulated):
    """Treated from the first event on: 1 from the first period with a value above 0, else 0."""

    kind: Literal["ever"]


class RunningTotal(Accumulated):
    """The cumulative sum, over this period and all before it."""

    kind: Literal["running_total"]


class NeighbourMean(Derived):
    """The mean over the cells that touch a cell and have a value."""

    kind: Literal["neighbour_mean"]
