"""The key `match`, which several kinds of analysis share."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, PositiveFloat, PositiveInt, model_validator

from causalgrid.config.base import OneOrMany, Section, Text


class Match(Section):
    """Each treated cell gets the never-treated ones most like it. A list alone is `covariates`."""

    covariates: OneOrMany[Text] = []
    """To be alike in. One that changes, as the outcome does, is taken over the first `periods`."""
    method: Literal["mahalanobis", "propensity"] = "mahalanobis"
    """The distance: in all the covariates at once, or in the logit of the propensity score."""
    neighbours: Annotated[int, Field(ge=1, le=50)] = 3
    """Controls for each treated cell, with replacement. Ties all count."""
    caliper: PositiveFloat | None = None
    """The largest distance, in standard deviations. A cell with no control so near is left out."""
    exact: OneOrMany[Text] = []
    """Groupings in which a match must agree."""
    buffer_km: PositiveFloat | None = None
    """No cell this near to one that is ever treated is a control."""
    periods: PositiveInt | None = None
    """They stay out of the fit. By default, half of those before a quarter of cells are treated."""

    @model_validator(mode="after")
    def _has_something(self) -> Self:
        if not (self.covariates or self.exact or self.buffer_km):
            raise ValueError("name the 'covariates' to match on.")
        return self


def as_keys(given: Any) -> Any:
    return {"covariates": given} if isinstance(given, str | list) else given


MatchKeys = Annotated[
    Match, BeforeValidator(as_keys, json_schema_input_type=Match | list[Text] | Text)
]
