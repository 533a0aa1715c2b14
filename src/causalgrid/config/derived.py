"""The kinds of variable that are computed from others."""

from typing import Literal

from pydantic import PositiveInt

from causalgrid.config.base import Section, Text
from causalgrid.config.variables import Range


class Derived(Section):
    """Missing values stay missing."""

    of: Text
    """The variable to start from."""

    def required_variables(self) -> list[str]:
        return [self.of]


class Log1p(Derived):
    """log(1 + value)."""

    kind: Literal["log1p"]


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


class NeighbourMean(Derived):
    """The mean over the cells that touch a cell and have a value."""

    kind: Literal["neighbour_mean"]
