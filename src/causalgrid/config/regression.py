"""The kind `regression`."""

from collections.abc import Collection
from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveFloat, model_validator

from causalgrid.config.base import OneOrMany, Text
from causalgrid.config.question import Matchable
from causalgrid.config.terms import parse_clusters, parse_grouping, parse_product, variables_in


class Regression(Matchable):
    kind: Literal["regression"]
    """One [regression](regression.md) over all rows, with any fixed effects."""
    treatment: Annotated[OneOrMany[Text], Field(min_length=1)]  # type: ignore[assignment]
    """Terms: names, or products such as `temp:poor`. The effect is the first one's."""
    covariates: OneOrMany[Text] = []
    """Further terms. Text becomes categories."""
    fixed_effects: OneOrMany[Text] = []
    """Each is `cell`, `time`, a grouping, `a^b`, `"cell[time]"` or `"cell[time, time^2]"`."""
    cluster: Annotated[OneOrMany[Text], Field(max_length=2)] = []
    """One or two of `cell`, `time`, a grouping or `a^b`."""
    conley_km: PositiveFloat | None = None
    """For Conley's errors, their reach."""
    errors: Literal["auto", "robust", "driscoll_kraay"] = "auto"
    """Without those two. On a panel, `auto` allows for dependence over space and time."""
    driscoll_kraay_lags: NonNegativeInt | None = None
    """By default, the fourth root of the number of periods."""
    weights: Text | None = None
    """Each observation's weight."""
    lag: OneOrMany[int] = [0]
    """Periods by which the treatments come earlier. A list's effect is its sum; -1 is a lead."""
    family: Literal["gaussian", "poisson"] = "gaussian"
    """With `poisson`, effects are in log points, and are also told as percentages."""
    exposure: Text | None = None
    """For `poisson`, what the expected count is proportional to, such as population."""
    instruments: OneOrMany[Text] = []
    """Terms that instrument all the treatments, under the same fixed effects."""
    categories: OneOrMany[Text] = []
    """Variables in the terms whose numbers are codes for categories."""

    @property
    def identified_by(self) -> Literal["adjustment", "instruments"]:
        return "instruments" if self.instruments else "adjustment"

    @property
    def treatments(self) -> list[str]:
        return self.treatment

    def absorbs(self, axis_names: Collection[str]) -> bool:
        return any({*parse_grouping(term).factors} & {*axis_names} for term in self.fixed_effects)

    def adjusted_for(self) -> list[str]:
        names = _factors([*self.treatment, *self.covariates])
        return [name for name in names[1:] if name != self.outcome]

    def terms(self) -> list[str]:
        return [
            *self.treatment,
            *self.covariates,
            *self.instruments,
            *self.fixed_effects,
            *self.cluster,
        ]

    def variables(self) -> list[str]:
        return _factors([*self.treatment, *self.covariates, *self.instruments], self.outcome)

    def required_variables(self) -> list[str]:
        return [*super().required_variables(), *filter(None, [self.weights, self.exposure])]

    def groupings(self) -> list[str]:
        return [*variables_in([*self.fixed_effects, *self.cluster]), *super().groupings()]

    def numbers_or_categories(self) -> list[str]:
        return _factors([*self.treatment, *self.covariates, *self.instruments])

    def model_keys(self) -> dict[str, Any]:
        """The arguments of `estimate_regression`."""
        return self.model_dump(exclude={"kind", "seed", "keep", "match"})

    @model_validator(mode="after")
    def _sound_terms(self) -> Self:
        self.required_variables()
        parse_clusters(self.cluster)
        return self


def _factors(terms: list[str], *more: str) -> list[str]:
    return [*dict.fromkeys([*(name for term in terms for name in parse_product(term)), *more])]
