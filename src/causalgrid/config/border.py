"""The kind `border`."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator

from causalgrid.config.base import OneOrMany, Text
from causalgrid.config.question import Question
from causalgrid.config.terms import parse_clusters, parse_product, variables_in


class Border(Question):
    compares_within_cells = False
    follows_the_dag = False

    kind: Literal["border"]
    """The jump at a [border](border.md): a regression discontinuity."""
    treatment: Text
    """The signed distance to the border, which is 0 or more on the treated side."""
    covariates: OneOrMany[Text] = []
    """Terms that the treatment cannot affect. They are adjusted for, and tested for a jump."""
    placebos: OneOrMany[Text] = []
    """Outcomes that the treatment cannot affect. They are only tested for a jump."""
    fixed_effects: OneOrMany[Text] = []
    """Groupings that span the border, such as its segments."""
    cluster: Annotated[OneOrMany[Text], Field(max_length=2)] = []
    """One or two of `cell`, a grouping or `a^b`. By default, long stretches of the border."""
    conley_km: PositiveFloat | None = None
    """For Conley's errors, their reach."""
    weights: Text | None = None
    """Each observation's weight."""
    bandwidth: PositiveFloat | None = None
    """In the distance's units. By default, the one with the least mean squared error."""
    donut: NonNegativeFloat = 0
    """Rows nearer to the border than this are left out."""

    @property
    def treatments(self) -> list[str]:
        """The effect is not that of the distance."""
        return ["the border"]

    def terms(self) -> list[str]:
        return [*self.covariates, *self.fixed_effects, *self.cluster]

    def variables(self) -> list[str]:
        return [self.treatment, self.outcome, *self.numbers_or_categories()]

    def required_variables(self) -> list[str]:
        return [*super().required_variables(), *self.placebos, *filter(None, [self.weights])]

    def groupings(self) -> list[str]:
        return variables_in([*self.fixed_effects, *self.cluster])

    def numbers_or_categories(self) -> list[str]:
        return [*dict.fromkeys(name for term in self.covariates for name in parse_product(term))]

    def model_keys(self) -> dict[str, Any]:
        """The arguments of `estimate_border`."""
        return self.model_dump(exclude={"kind", "seed", "keep"})

    @model_validator(mode="after")
    def _sound_terms(self) -> Self:
        self.required_variables()
        parse_clusters(self.cluster)
        return self
