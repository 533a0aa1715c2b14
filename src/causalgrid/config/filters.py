"""`keep`: which rows of a file, or of an analysis's panel, count."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Discriminator,
    Field,
    Tag,
    model_validator,
)

from causalgrid.config.base import OneOrMany, Section, Text
from causalgrid.config.frame import date_span

ANY_OF = "any_of"


class Range(Section):
    min: float | None = None
    """The least value, which is included."""
    max: float | None = None
    """The greatest value, which is included."""

    @model_validator(mode="after")
    def _bounded(self) -> Self:
        if self.min is None and self.max is None:
            raise ValueError("give 'min', 'max' or both.")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError("'min' is above 'max'.")
        return self

    def holds(self, values: Any) -> Any:
        return between(values, self.min, self.max)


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


def _shape(given: Any) -> str:
    if isinstance(given, list) and any(isinstance(one, dict) for one in given):
        return "<alternatives>"
    return "<keys>" if isinstance(given, dict | Section) else "<text>"


def _sound_alternatives(keep: dict[str, Any]) -> dict[str, Any]:
    for name, wanted in keep.items():
        if (name == ANY_OF) != (_shape(wanted) == "<alternatives>") or {} in alternatives(keep):
            raise ValueError(
                f"write alternatives as '{ANY_OF}: [{{type: battle}}, {{deaths: {{min: 5}}}}]'."
            )
    return keep


Filters = Annotated[
    dict[
        Text,
        Annotated[
            Annotated[OneOrMany[Text], Tag("<text>")]
            | Annotated[Condition, Tag("<keys>")]
            | Annotated[list[dict[Text, Filter]], Tag("<alternatives>")],
            Discriminator(_shape),
        ],
    ],
    AfterValidator(_sound_alternatives),
]


def required(keep: Mapping[str, Any]) -> dict[str, Filter]:
    """The filters that must all hold."""
    return {name: wanted for name, wanted in keep.items() if name != ANY_OF}


def alternatives(keep: Mapping[str, Any]) -> list[dict[str, Filter]]:
    """Groups of filters, of which one must hold whole, if there are any."""
    given = keep.get(ANY_OF)
    return given if isinstance(given, list) else []


def each_filter(keep: Mapping[str, Any]) -> Iterator[tuple[str, Filter]]:
    for group in (required(keep), *alternatives(keep)):
        yield from group.items()


def names_in(keep: Mapping[str, Any]) -> list[str]:
    """The columns or variables that it looks at."""
    return list(dict(each_filter(keep)))


def listed(wanted: Filter) -> list[str]:
    """The values that a filter names, to keep them or to leave them out."""
    return wanted.excluded if isinstance(wanted, Condition) else wanted


def between(values: Any, low: Any, high: Any) -> Any:
    """Both ends are included, and one of them may be None."""
    if low is None or high is None:
        return values >= low if high is None else values <= high
    return (values >= low) & (values <= high)
