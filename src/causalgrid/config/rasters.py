"""The parts of a `raster` variable: its files, its mask, its daily measure, and its weights."""

from typing import Annotated, Literal, Self

from pydantic import Field, Tag, model_validator

from causalgrid.config.base import OneOrMany, Section, Source, Text
from causalgrid.config.filters import BY_SHAPE, Range
from causalgrid.config.frame import Step, When

Share = Annotated[float, Field(ge=0, le=1)]
Classes = Annotated[
    Annotated[OneOrMany[float], Tag("<text>")] | Annotated[Range, Tag("<keys>")], BY_SHAPE
]


class BandDates(Section):
    start: When
    """The start of the first band."""
    step: Step
    """The length of each band."""


class RasterFiles(Source):
    """A `raster`, `terrain` or `transition`, any `weights` and `daily.minimum` take these keys."""

    variable: Text | None = None
    """The NetCDF, Zarr or GRIB variable, where there is a choice."""
    select: dict[Text, Text] = {}
    """One value of each further dimension, such as `{level: 500}` or `{band: 2}`."""
    nodata: OneOrMany[float] = []
    """The stored values that mark no data, where the file does not say."""
    date_format: Text | None = None
    """The date within file names or band descriptions, such as `A%Y%j`; or `dekad` or `pentad`."""
    stamps: Literal["start", "end"] | None = None
    """Which end of its step each stamp of a time axis marks, where it has no bounds."""
    dates: BandDates | None = None
    """The dates of bands that have none."""


class Mask(Source, Range):
    """A raster, on any grid, whose values say which pixels count."""

    classes: OneOrMany[float] | None = None
    """In place of `min` and `max`, the values that count."""

    @model_validator(mode="after")
    def _bounded(self) -> Self:
        if bool(self.classes) == (self.min is not None or self.max is not None):
            raise ValueError("give 'min', 'max' or both; or else 'classes'.")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError("'min' is above 'max'.")
        return self


class MaskedRaster(RasterFiles):
    mask: Mask | None = None
    """Count only the pixels that [this raster](land.md#masks) lets through."""
    min_coverage: Share = 0.5
    """A cell with data for less than this share of its area, or of any `weights`, is missing."""

    def sources(self) -> list[Source]:
        return [self, self.mask] if self.mask else [self]


class Weights(RasterFiles):
    holds: Literal["counts", "density", "per_km2", "per_hectare"]
    """`counts` for an amount per pixel, or else one per area. A mean takes the others alike."""


MEASURE_KEYS = {
    "degree_days": ("above", "below", "cap"),
    "days": ("min", "max", "above", "below"),
    "power": ("exponent",),
    "value": (),
}


class Daily(Section):
    measure: Literal["degree_days", "days", "power", "value"]
    """Degree days, the days in a range, a power of the day's value, or that value itself."""
    above: float | None = None
    """The base of growing or cooling degree days. For `days`, a lower end that is left out."""
    below: float | None = None
    """The base of heating degree days. For `days`, an upper end that is left out."""
    cap: float | None = None
    """For degree days `above` a base: a warmer value counts as this one."""
    min: float | None = None
    """For `days`, a lower end that is included."""
    max: float | None = None
    """For `days`, an upper end that is included."""
    exponent: Annotated[int, Field(ge=1, le=8)] | None = None
    """For `power`."""
    within_day: Literal["mean", "min", "max", "sum", "sine"] | None = None
    """How several values make a day. `sine` is a curve from the least to the greatest."""
    minimum: RasterFiles | None = None
    """The daily minima, on the same pixels, where the variable's own files hold the maxima."""
    from_kelvin: bool | None = None
    """Convert the values to Celsius first. By default, if the file gives its units as kelvin."""
    utc_offset: Annotated[float, Field(ge=-24, le=24)] = 0
    """Hours added to the times of steps shorter than a day, so that days are local."""

    @property
    def lower(self) -> float | None:
        return self.above if self.min is None else self.min

    @property
    def upper(self) -> float | None:
        return next((end for end in (self.max, self.below, self.cap) if end is not None), None)

    @model_validator(mode="after")
    def _keys_of_the_measure(self) -> Self:
        keys = {key for keys in MEASURE_KEYS.values() for key in keys}
        given = {key for key in keys if getattr(self, key) is not None}
        if stray := sorted(given - set(MEASURE_KEYS[self.measure])):
            raise ValueError(f"the measure {self.measure} takes no {stray[0]!r}. Remove it.")
        if self.measure == "degree_days" and given not in ({"above"}, {"above", "cap"}, {"below"}):
            raise ValueError("degree days need 'above', with or without a 'cap', or else 'below'.")
        is_doubled = given >= {"min", "above"} or given >= {"max", "below"}
        if self.measure == "days" and (is_doubled or not given):
            raise ValueError(
                "days need a lower end ('min' or 'above'), an upper ('max' or 'below'), or both."
            )
        if self.measure == "power" and not given:
            raise ValueError("a power needs its 'exponent'.")
        if self.lower is not None and self.upper is not None and self.lower >= self.upper:
            raise ValueError(f"the range from {self.lower:g} to {self.upper:g} is empty.")
        return self

    @model_validator(mode="after")
    def _sound_day(self) -> Self:
        if self.within_day == "sine" and self.measure not in ("degree_days", "days"):
            raise ValueError("'within_day: sine' goes with the measure degree_days or days.")
        if self.minimum and self.within_day not in ("sine", "mean"):
            raise ValueError(
                "with 'minimum', set 'within_day' to sine, or to mean for the midpoint."
            )
        return self
