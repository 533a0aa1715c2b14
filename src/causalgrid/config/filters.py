"""`keep`: which rows of a file, or of an analysis's panel, count."""

from typing import Annotated, Any, Self

from pydantic import BeforeValidator, ConfigDict, Discriminator, Field, Tag, model_validator

from causalgrid.config.base import OneOrMany, Section, Text
from causalgrid.config.frame import date_span


def _number_or_date(given: Any) -> Any:
    try:
        return float(given) if isinstance(given, str) else given
    except ValueError:
        try:
            date_span(given)
        except ValueError:
            raise ValueError(f"{given!r} is not a number, or a date such as 2001-03-15.") from None
        return given


End = Annotated[float | str, BeforeValidator(_number_or_date)]


class Condition(Section):
    model_config = ConfigDict(serialize_by_alias=True)

    min: End | None = None
    """The least value, which is included. For an analysis's `time`, it may be a date."""
    max: End | None = None
    """The greatest value, which is included."""
    excluded: OneOrMany[Text] = Field([], alias="not")
    """The values to leave out."""

    @property
    def ends(self) -> list[float | str]:
        return [end for end in (self.min, self.max) if end is not None]

    @property
    def has_dates(self) -> bool:
        return any(isinstance(end, str) for end in self.ends)

    @model_validator(mode="after")
    def _says_something(self) -> Self:
        if not (self.ends or self.excluded):
            raise ValueError("give 'min', 'max' or 'not'.")
        if isinstance(self.min, float) and isinstance(self.max, float) and self.min > self.max:
            raise ValueError("'min' is above 'max'.")
        return self


BY_SHAPE = Discriminator(lambda given: "<keys>" if isinstance(given, dict | Section) else "<text>")
Filter = Annotated[
    Annotated[OneOrMany[Text], Tag("<text>")] | Annotated[Condition, Tag("<keys>")], BY_SHAPE
]


def listed(wanted: Filter) -> list[str]:
    """The values that a filter names, to keep them or to leave them out."""
    return wanted.excluded if isinstance(wanted, Condition) else wanted


def between(values: Any, low: Any, high: Any) -> Any:
    """Both ends are included, and one of them may be None."""
    if low is None or high is None:
        return values >= low if high is None else values <= high
    return (values >= low) & (values <= high)
