"""Where and when a study is: its region, grid and periods."""

import re
from datetime import date, timedelta
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    Discriminator,
    Field,
    InstanceOf,
    PositiveFloat,
    Tag,
    WithJsonSchema,
    model_validator,
)
from pydantic.json_schema import SkipJsonSchema

from causalgrid.config.base import InMemory, Location, Section, Source, Text

if TYPE_CHECKING:
    import numpy as np

STEPS = {
    "day": (1, "D"),
    "week": (7, "D"),
    "month": (1, "M"),
    "quarter": (3, "M"),
    "year": (12, "M"),
}


def date_span(text: str) -> tuple[date, date]:
    """The first day that a year, month or date names, and the day after its last.

    >>> date_span("2004-02")
    (datetime.date(2004, 2, 1), datetime.date(2004, 3, 1))
    """
    try:
        match [int(part) for part in re.findall(r"\d+", text)]:
            case _ if not re.fullmatch(r"[12]\d{3}([-/]\d\d?){0,2}", text):
                pass
            case [year]:
                return date(year, 1, 1), date(year + 1, 1, 1)
            case [year, month]:
                return date(year, month, 1), date(year + month // 12, month % 12 + 1, 1)
            case [year, month, day]:
                return date(year, month, day), date(year, month, day) + timedelta(1)
    except ValueError:
        pass
    raise ValueError(f"{text!r} is not a date. Write it as 2001, 2001-03 or 2001-03-15.")


def step_length(text: str) -> tuple[int, str]:
    """A step as a number of days ("D") or months ("M").

    >>> step_length("10 days"), step_length("quarter")
    ((10, 'D'), (3, 'M'))
    """
    found = re.fullmatch(rf"([1-9]\d{{0,3}})? *({'|'.join(STEPS)})s?", text.strip().lower())
    if not found:
        raise ValueError(f"{text!r} is not a step. Use {', '.join(STEPS)}, or such as '10 days'.")
    count, unit = STEPS[found[2]]
    return int(found[1] or 1) * count, unit


def step_days(text: str) -> float:
    count, unit = step_length(text)
    return count * (365.25 / 12 if unit == "M" else 1)


def _checked_by(parse: Any) -> AfterValidator:
    return AfterValidator(lambda text: parse(text) and text)


When = Annotated[str, _checked_by(date_span), WithJsonSchema({"type": ["string", "integer"]})]
Step = Annotated[str, _checked_by(step_length)]


class Span(Section):
    start: When
    """A year, month or date: `2001`, `2001-03` or `2001-03-15`."""
    end: When
    """A year, month or date, which is included."""

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if date_span(self.start)[0] >= date_span(self.end)[1]:
            raise ValueError(f"'end' ({self.end}) is before 'start' ({self.start}).")
        return self

    def bounds(self) -> tuple["np.datetime64", "np.datetime64"]:
        import numpy as np

        return np.datetime64(date_span(self.start)[0]), np.datetime64(date_span(self.end)[1])


class Time(Span):
    """Periods run from `start`. A last one that `end` cuts short is left out."""

    step: Step
    """`year`, `quarter`, `month`, `week`, `day`, or such as `10 days`."""

    @model_validator(mode="after")
    def _day_in_every_month(self) -> Self:
        if step_length(self.step)[1] == "M" and date_span(self.start)[0].day > 28:
            raise ValueError("not every month has the day of 'start'. Start on day 1 to 28.")
        return self


def _sound_box(box: tuple[float, float, float, float]) -> tuple[float, float, float, float]:
    west, south, east, north = box
    if not (-90 <= south < north <= 90 and west != east and -180 <= west <= 360 >= east >= -180):
        raise ValueError(f"{list(box)} is not [west, south, east, north] in degrees.")
    # West beyond east means across the antimeridian; over half the world, it is a slip.
    if east < west < east + 180 or east - west > 360:
        raise ValueError(f"in {list(box)}, west is east of east. Use [west, south, east, north].")
    return box


Box = Annotated[tuple[float, float, float, float], AfterValidator(_sound_box)]
Region = Annotated[
    Annotated[Box, Tag("<box>")] | Annotated[Source, Tag("<file>")],
    Discriminator(lambda given: "<box>" if isinstance(given, list | tuple) else "<file>"),
]

Areas = Annotated[
    Annotated[Location, Tag("<text>")] | Annotated[Source, Tag("<file>")],
    Discriminator(lambda given: "<file>" if isinstance(given, dict | Source) else "<text>"),
]


class GridSpec(Section):
    """Give one of `cell_size_km`, `cell_size_degrees` and `areas`. A cell belongs to the study if
    it overlaps the region. Counts and zonal values use only the part inside, and `area_km2` is
    that part's true area. Distances also use features outside.
    """

    cell_size_km: PositiveFloat | None = None
    """The side of a square, whose edges are at multiples of it. A hexagon has the same area."""
    shape: Literal["square", "hexagon"] = "square"
    """The shape of cells that are sized in kilometres."""
    cell_size_degrees: PositiveFloat | None = None
    """Squares in longitude and latitude. At 0.5, the cells and their ids are PRIO-GRID's."""
    shift: Annotated[float, Field(ge=0, lt=1)] = 0
    """Moves the cells north and east by this share of their size."""
    areas: Areas | None = None
    """Your own cells, such as districts or [plots](inputs.md#points-and-plots): a path, or keys."""
    buffer_km: PositiveFloat | None = None
    """Each cell is the land within this distance of a point, line or plot. These may overlap."""
    may_overlap: bool = False
    """Let `areas` overlap without a buffer too. What two share then counts in both."""
    data: SkipJsonSchema[InstanceOf[InMemory] | None] = Field(None, exclude=True)
    """In place of `areas`, for `build_panel` on a dict."""
    id: Text | None = None
    """The column of `areas` that names each one."""
    layer: Text | None = None
    """The layer of `areas`, where there is a choice."""
    crs: Text | None = None
    """By default Lambert's equal-area about the region's middle; for the world, Equal Earth."""

    @property
    def has_areas(self) -> bool:
        return bool(self.areas or self.data)

    @model_validator(mode="before")
    @classmethod
    def _areas_in_memory(cls, given: Any) -> Any:
        match given:
            case {"areas": InMemory() as data, **others}:
                return {"data": data, **others}
        return given

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if sum(map(bool, (self.cell_size_km, self.cell_size_degrees, self.areas, self.data))) != 1:
            raise ValueError("give one of 'cell_size_km', 'cell_size_degrees' and 'areas'.")
        if self.has_areas != bool(self.id) or (self.layer and not self.areas):
            raise ValueError("'areas' needs 'id', and 'id' and 'layer' need 'areas'.")
        if (self.buffer_km or self.may_overlap) and not self.has_areas:
            raise ValueError("'buffer_km' and 'may_overlap' go with 'areas'.")
        if self.shape == "hexagon" and not self.cell_size_km:
            raise ValueError("hexagons are sized by 'cell_size_km'.")
        if self.has_areas and self.shift:
            raise ValueError("your own 'areas' take no 'shift'.")
        if self.cell_size_degrees and self.crs:
            raise ValueError("a grid in degrees takes no 'crs'.")
        return self

    def sources(self) -> list[Source]:
        if self.data:
            return [Source(data=[self.data])]
        if isinstance(self.areas, Source):
            return [self.areas.model_copy(update={"layer": self.areas.layer or self.layer})]
        return [Source(path=[self.areas], layer=self.layer)] if self.areas else []
