"""The kinds of variable that are read from files."""

from typing import Annotated, Literal, Self

from pydantic import Field, PositiveFloat, Tag, model_validator

from causalgrid.config.base import OneOrMany, Section, Source, Text
from causalgrid.config.filters import BY_SHAPE, Condition, Filters, each_filter
from causalgrid.config.frame import Span
from causalgrid.config.rasters import Classes, Daily, Mask, MaskedRaster, Share, Weights


class Filtered(Source):
    keep: Filters = {}
    """For each column, the values to keep, or a condition; and [`any_of`](inputs.md#samples)."""

    @model_validator(mode="after")
    def _numbers_as_ends(self) -> Self:
        for column, wanted in each_filter(self.keep):
            if isinstance(wanted, Condition) and wanted.has_dates:
                raise ValueError(f"keep.{column}: 'min' and 'max' must be numbers here.")
        return self


class Spelled(Section):
    date_format: Text | None = None
    """How dates are written, such as `%d/%m/%Y`; `excel`; `seconds` or `milliseconds` from 1970."""
    missing: OneOrMany[Text] = []
    """[Marks](inputs.md#marks-for-zero-and-missing) for no value, such as `X` or `-999`."""
    zero: OneOrMany[Text] = []
    """Marks that stand for 0, such as `'-'`."""

    @model_validator(mode="after")
    def _one_meaning_each(self) -> Self:
        if both := {*map(str.lower, self.missing)} & {*map(str.lower, self.zero)}:
            raise ValueError(f"{min(both)!r} is under both 'missing' and 'zero'. Remove one.")
        return self


DateColumns = Annotated[OneOrMany[Text], Field(min_length=1, max_length=3)]


class OverTime(Section):
    over_time: Literal["mean", "sum", "min", "max"] | None = None
    """How to combine the values in a period. Needed if the source is finer than the step."""
    fill: Literal["hold", "linear"] | None = None
    """How to fill periods between values. Needed if a level is coarser than the step."""
    amount: Literal["stock", "flow"] | None = None
    """A `flow`, such as rain, is [split among shorter periods](inputs.md#stocks-and-flows)."""
    units: Text | None = None
    """The units, for the panel and the report."""

    @property
    def combined_by(self) -> str | None:
        """`over_time`, or what the variable implies in its place."""
        return self.over_time or ("sum" if self.amount == "flow" else None)


class Sum(Section):
    sum: Text
    """The column to add up."""


class EventColumns(Section):
    x: Text | None = None
    """Longitude or easting."""
    y: Text | None = None
    """Latitude or northing."""
    time: DateColumns | None = None
    """The date, or the first day on which the event may have happened; or `[year, month, day]`."""
    end: Text | None = None
    """The last day on which it may have happened."""


EventValue = Annotated[
    Annotated[Literal["count", "any"], Tag("<text>")] | Annotated[Sum, Tag("<keys>")], BY_SHAPE
]


class Events(Filtered, Spelled):
    """Dated points, from a table or a vector file."""

    kind: Literal["events"]
    columns: EventColumns = EventColumns()
    """Which column is which, where their names are not the usual ones."""
    value: EventValue = "count"
    """`count`, `any`, or `{sum: COLUMN}`."""
    within_km: PositiveFloat | None = None
    """An event also counts in every cell whose centre is this near."""
    covers: OneOrMany[Span] | None = None
    """The spans that the data cover. Periods that are not wholly inside are missing."""


class EventRaster(Source):
    """A raster in which each pixel holds the year of its event, or 0 for none.

    The panel also holds [the area still at risk](land.md#forest-loss).
    """

    kind: Literal["event_raster"]
    holds: Literal["year", "day_of_year"] = "year"
    """`day_of_year` is for dated maps, such as those of [burn dates](land.md#burn-dates)."""
    date_format: Text | None = None
    """With `day_of_year`, the date within the files' names, such as `A%Y%j`."""
    nodata: OneOrMany[float] = []
    """The stored values that mark no data, where the file does not say."""
    nodata_is_zero: bool | None = None
    """Whether a pixel with no data [has nothing at risk](inputs.md#no-data-that-means-zero)."""
    year_offset: int | None = None
    """Added to a pixel's value to give the year. 2000 for Hansen's files, otherwise 0."""
    mask: Mask | None = None
    """Count only the pixels that [this raster](land.md#masks) lets through."""
    weights: Weights | None = None
    """Add up [this raster](land.md#weighted-loss), such as biomass, in place of the km2."""
    units: Text | None = None
    """The units of a sum of `weights`, for the panel and the report."""
    value: Literal["area", "share"] = "area"
    """The km2 of events, or their share of the area that had none yet."""
    missing_when_empty: bool = False
    """Make a cell missing once it has no area left for events, such as no forest."""
    min_coverage: Share = 0.5
    """A cell with data for less than this share of its area is missing."""
    covers: OneOrMany[Span] | None = None
    """The spans that the data cover. Periods that are not wholly inside are missing."""

    def sources(self) -> list[Source]:
        return [self, *filter(None, [self.mask, self.weights])]

    @property
    def unit(self) -> str:
        if self.value == "share":
            return "1"
        return (self.units or "") if self.weights else "km2"

    def areas(self) -> list[str]:
        """The suffixes of the variables that the panel holds beside this one."""
        if self.holds == "day_of_year":
            return []
        return ["at_risk", "lost"] if self.value == "share" else ["at_risk"]

    @model_validator(mode="after")
    def _options_go_together(self) -> Self:
        if self.holds == "year" and self.date_format:
            raise ValueError("'date_format' goes with 'holds: day_of_year'.")
        if self.holds != "year" and (self.year_offset is not None or self.missing_when_empty):
            raise ValueError("days of the year take no 'year_offset' or 'missing_when_empty'.")
        if self.holds != "year" and self.nodata_is_zero is not None:
            raise ValueError("days of the year take no 'nodata_is_zero'. Lower 'min_coverage'.")
        if self.units and not self.weights:
            raise ValueError("'units' go with 'weights'.")
        if self.weights and self.weights.holds == "density":
            raise ValueError("for a sum, set 'weights.holds' to per_hectare or per_km2.")
        return self


class Raster(MaskedRaster, OverTime):
    """GeoTIFF, VRT, GRIB, NetCDF or Zarr: tiles, a file or band per period, or a time axis."""

    kind: Literal["raster"]
    statistic: Literal["mean", "sum", "min", "max", "share", "area"] = "mean"
    """Over the pixels of a cell. `share` and `area` are those of `classes`."""
    classes: Classes | None = None
    """The pixel values that `share` or `area` counts: a list, or a range with `min` and `max`."""
    nodata_is_zero: bool | None = None
    """Whether a pixel with no data [holds nothing](inputs.md#no-data-that-means-zero)."""
    accumulation: Literal["past_hour", "since_midnight", "per_day", "as_stored"] | None = None
    """What each value of [an accumulated variable](inputs.md#era5), such as ERA5's rain, covers."""
    daily: Daily | None = None
    """A [weather measure](inputs.md#weather-measures), taken for each pixel and day first."""
    weights: Weights | None = None
    """[Another raster](inputs.md#weighted-means) that weights the `mean` or `share`."""

    def sources(self) -> list[Source]:
        minimum = self.daily.minimum if self.daily else None
        return [*super().sources(), *filter(None, [minimum, self.weights])]

    @property
    def combined_by(self) -> str | None:
        is_count = self.daily and self.daily.measure in ("degree_days", "days")
        return super().combined_by or ("sum" if is_count else None)

    @model_validator(mode="after")
    def _options_go_together(self) -> Self:
        if self.weights and self.statistic not in ("mean", "share"):
            raise ValueError("'weights' go with the statistic 'mean' or 'share'.")
        if self.daily and self.nodata_is_zero:
            raise ValueError("'daily' takes no 'nodata_is_zero'. Remove one.")
        if self.daily and self.classes:
            raise ValueError("'daily' takes no 'classes'. Count days with 'measure: days'.")
        return self

    @model_validator(mode="after")
    def _classes_when_counted(self) -> Self:
        if (self.statistic in ("share", "area")) != bool(self.classes):
            raise ValueError(
                "'classes' goes with the statistic 'share' or 'area', and they with it."
            )
        return self


class FeatureColumns(Section):
    time: Text | None = None
    """The date from which a feature counts."""
    end: Text | None = None
    """The date until which it counts. Blank means still."""

    def names(self) -> list[str]:
        return [name for name in (self.time, self.end) if name]


class DatedFeatures(Filtered, Spelled):
    columns: FeatureColumns = FeatureColumns()
    """The [dates](inputs.md#dated-features) of each feature, where the names are not the usual."""
    dated: bool = True
    """With `false`, every feature counts in every period, whatever dates the file has."""
    undated: Literal["always", "drop"] | None = None
    """Whether a feature with no usable date was there from the start, or is left out."""

    @model_validator(mode="after")
    def _dates_are_used(self) -> Self:
        if not self.dated and (self.columns.names() or self.undated):
            raise ValueError("'dated: false' takes no 'columns' or 'undated'.")
        return self


class Distance(DatedFeatures):
    """The km from each cell's centre to the nearest point, line or polygon that exists by then."""

    kind: Literal["distance"]
    signed: bool = False
    """To the polygons' [border](inputs.md#borders): positive inside, and negative outside."""
    segment_km: PositiveFloat | None = None
    """In place of the distance, the border's nearest segment of about this length: a grouping."""
    straddling: Literal["missing", "centre"] = "missing"
    """With `signed`, what a cell on both sides gets. `centre` suits outcomes taken at a point."""
    sliver_km: PositiveFloat | None = None
    """Land narrower than this is no side of a border. By default, half a cell's width."""

    @model_validator(mode="after")
    def _options_of_a_border(self) -> Self:
        if self.signed and self.segment_km:
            raise ValueError("'signed' and 'segment_km' each make a variable. Give two variables.")
        if (self.signed or self.segment_km) and (self.columns.names() or self.undated):
            raise ValueError("a border has no dates. Choose its polygons with 'keep'.")
        if self.straddling != "missing" and not self.signed:
            raise ValueError("'straddling' goes with 'signed: true'.")
        if self.sliver_km and not (self.signed or self.segment_km):
            raise ValueError("'sliver_km' goes with 'signed: true' or 'segment_km'.")
        return self


class Length(DatedFeatures):
    """The km of lines in each cell, such as the roads that exist by then."""

    kind: Literal["length"]


class TableColumns(Section):
    id: Text
    """The id of the cell."""
    value: Text | None = None
    """The number to take. Needed, unless the table is `wide`."""
    time: DateColumns | None = None
    """The year, month or date, if the value changes; or several columns, as in `[year, month]`."""


class AreaTable(Filtered, Spelled, OverTime):
    """A table with a row for each cell, or for each cell and date."""

    kind: Literal["table"]
    columns: TableColumns
    """Which column is which."""
    wide: bool = False
    """The values stand in a column for each year, month or date, as in the World Bank's tables."""

    @model_validator(mode="after")
    def _has_values(self) -> Self:
        if not (self.wide or self.columns.value):
            raise ValueError("give 'columns.value'; or, for a column for each year, 'wide: true'.")
        return self


class Polygons(Filtered, Spelled):
    """The share of each cell that polygons cover, such as protected areas."""

    kind: Literal["polygons"]
    columns: FeatureColumns = FeatureColumns()
    """The dates of each polygon. Without them, the share does not change."""


class Zones(Filtered):
    """The name of the polygon that holds most of each cell, such as its province, for `by`."""

    kind: Literal["zones"]
    column: Text
    """The column of names."""


class PlainTable(Source, Spelled):
    """A table with a row for each unit, for every kind of analysis but `ave`. With `x` and `y`,
    errors allow for space. A column of text holds categories; one of numbers with a slip is an
    error.
    """

    x: Text | None = None
    """The column of longitudes or eastings."""
    y: Text | None = None
    """The column of latitudes or northings."""
    totals: Literal["drop", "keep"] | None = None
    """For a row or cell that is [the sum of the others](inputs.md#tables). Needed if one is."""

    @model_validator(mode="after")
    def _both_coordinates(self) -> Self:
        if bool(self.x) != bool(self.y):
            raise ValueError("'x' and 'y' go together.")
        return self


class ReadyPanel(PlainTable):
    """A table with a row for each cell and period; or NetCDF or Zarr on `(cell, time)` or `(time,
    y, x)`, which needs only `path`. Give `crs` for coordinates whose names do not say that they
    are longitudes. Derived variables may be added, but for `neighbour_mean`.
    """

    cell: Text | None = None
    """The column of cell ids."""
    time: DateColumns | None = None
    """The column of periods, or several, as in `[year, month]`."""
    uneven_periods: bool = False
    """Accept periods that are not evenly spaced, such as elections. Lags are then refused."""
    all_columns: bool = False
    """Keep in `panel.nc` the columns that [the study does not use](inputs.md#tables)."""

    @property
    def time_column(self) -> str | None:
        """The name by which analyses may also call the periods."""
        return self.time[0] if self.time and len(self.time) == 1 else None
