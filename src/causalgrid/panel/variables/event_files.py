"""One file of events: which column is which, and each row's place and date."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import shapely
from pyproj import CRS

from causalgrid.arrays import Floats
from causalgrid.config.base import Input
from causalgrid.config.filters import alternatives, names_in, required
from causalgrid.config.variables import Events, Sum
from causalgrid.errors import CausalgridError, listing
from causalgrid.geodesy import LONLAT
from causalgrid.io.crs import choose_crs
from causalgrid.io.tables.columns import Table
from causalgrid.io.tables.dates import Spans
from causalgrid.io.tables.formats import geojson_features, open_table
from causalgrid.panel.variables import event_codes
from causalgrid.panel.variables.shapes import X_NAMES, Y_NAMES

DATE_NAMES = ("event_date", "date_start", "acq_date", "date", "start_date", "datetime")
YEAR_NAMES = ("year", "iyear")
# Columns that date an event only if nothing better does. `time` may be a clock time alone.
LAST_RESORTS = (*YEAR_NAMES, "time", "timestamp", "system:time_start")
END_NAMES = {"date_start": "date_end", "start_date": "end_date"}
# A few impossible coordinates are slips, and are dropped; more than this share is a wrong column.
MOST_IMPOSSIBLE = 0.05


@dataclass(frozen=True)
class EventFile:
    spec: Events
    table: Table
    place: list[str]  # x and y, or none where the file has shapes
    date: list[str]  # one column, or year, month and day
    end: str | None
    summed: str | None
    filtered: list[str]
    decided: set[str]  # the columns that `keep` filters in every alternative
    codes: dict[str, str]

    def load(self, more: Sequence[str] = ()) -> int:
        needed = [*self.place, *self.date, *self.filtered, *self.codes.values(), *more]
        return self.table.load(needed + [name for name in (self.end, self.summed) if name])

    def points(self) -> tuple[Floats, Floats, CRS]:
        """NaN where a row has no usable place."""
        if self.place:
            crs = choose_crs(self.spec.crs, LONLAT)
            x, y = (self.table.numbers(name, crs.is_geographic) for name in self.place)
        else:
            assert self.table.features
            features = self.table.features()
            single = shapely.get_num_coordinates(features.shapes) == 1
            x, y, crs = np.full(len(single), np.nan), np.full(len(single), np.nan), features.crs
            x[single], y[single] = shapely.get_coordinates(features.shapes[single]).T
        if crs.is_geographic:
            impossible = (np.abs(y) > 90) | (x < -180) | (x > 360)
            if impossible.sum() > max(MOST_IMPOSSIBLE * len(x), len(x) > 1):
                raise CausalgridError(self._not_degrees(x, y, impossible))
            x[impossible] = np.nan
        return x, y, crs

    def spans(self) -> Spans:
        """The days on which each event may have happened."""
        spans = self.table.dates_in(self.date, self.spec.date_format)
        if not self.end:
            return spans
        ends = self.table.dates(self.end, self.spec.date_format)
        return Spans(spans.start, np.fmax(spans.stop, ends.stop))

    def _not_degrees(self, x: Floats, y: Floats, impossible: np.ndarray) -> str:
        at = int(impossible.argmax())
        row = self.table.row(at)
        if max(abs(x[at]), abs(y[at])) > 360:
            return (
                f"{row}({x[at]:g}, {y[at]:g}) is not in degrees. If the coordinates are in metres, "
                "set 'crs' to their CRS, such as 'EPSG:32618'."
            )
        return (
            f"{row}latitude {y[at]:g} is outside -90..90. Are longitude and latitude swapped? "
            "Set 'columns' to say which is which."
        )


def date_columns(table: Table, found: str) -> list[str]:
    """A column of years comes with those of months and days, where the table has them."""
    if found == table.find(*YEAR_NAMES) and (month := table.find("month", "imonth")):
        return [found, month, *filter(None, [table.find("day", "iday")])]
    return [found]


def open_events(path: Input, spec: Events, dated: bool = True) -> EventFile:
    given = spec.columns
    summed = spec.value.sum if isinstance(spec.value, Sum) else None
    named = [name for name in (given.x, given.y, *(given.time or ()), given.end, summed) if name]
    usual = [*X_NAMES, *Y_NAMES, *DATE_NAMES, *LAST_RESORTS]
    table = open_table(path, spec, [*named, *names_in(spec.keep), *usual])

    def column(key: str, name: str | None, choices: tuple[str, ...]) -> str:
        if found := table.require(name) if name else table.find(*choices):
            return found
        table.check_header()
        raise CausalgridError(
            f"there is no column for {choices[0].removeprefix('event_')}. Set 'columns.{key}' to "
            f"one of: {listing(name for name in table.names if name)}."
        )

    if not (table.features or (table.find(*X_NAMES) and table.find(*Y_NAMES))):
        table.features = geojson_features(table, spec)
    has_shapes = table.features and not (given.x or given.y)
    place = [] if has_shapes else [column("x", given.x, X_NAMES), column("y", given.y, Y_NAMES)]
    date = [*map(table.require, given.time or ())] if dated else []
    if dated and not date:
        date = date_columns(table, column("time", None, DATE_NAMES + LAST_RESORTS))
    ends = [table.find(end) for start, end in END_NAMES.items() if table.find(start) in date[:1]]
    filtered = [table.require(name) for name in names_in(spec.keep)]
    # A column of codes is the user's to decide only if no alternative leaves it open.
    groups = [required(spec.keep) | group for group in alternatives(spec.keep) or [{}]]
    decided = set.intersection(*({*map(table.require, group)} for group in groups))
    return EventFile(
        spec=spec,
        table=table,
        place=place,
        date=date,
        end=table.require(given.end) if given.end else next(iter(ends), None),
        summed=table.require(summed) if summed else None,
        filtered=filtered,
        decided=decided,
        codes=event_codes.code_columns(table, decided),
    )
