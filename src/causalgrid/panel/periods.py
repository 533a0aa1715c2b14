"""A study's periods. Dates are `datetime64[D]`, and every span ends just before its `stop`."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa

from causalgrid.arrays import DAY, Bools, Days, Floats, Ints
from causalgrid.config.frame import Time, step_length
from causalgrid.errors import CausalgridError, listing
from causalgrid.io.tables.dates import parse_dates

# Months, and the thirds of months that satellites use, differ in length by less than this factor.
UNEVEN = 1.5
EARLIEST = np.datetime64("1300-01-01")


@dataclass(frozen=True, eq=False)
class Periods:
    edges: Days  # one more than there are periods

    def __len__(self) -> int:
        return len(self.edges) - 1

    @property
    def is_all_time(self) -> bool:
        """Whether this stands in for the periods of a study that has none."""
        return self is ALL_TIME

    @property
    def starts(self) -> Days:
        return self.edges[:-1]

    @property
    def stops(self) -> Days:
        return self.edges[1:]

    @property
    def days(self) -> float:
        """The usual length of a period."""
        return float(np.median(np.diff(self.edges).astype(int)))

    @property
    def labels(self) -> list[str]:
        return period_labels(self.starts)

    def index(self, dates: Days) -> Ints:
        """Each date's period: -1 before the first, and `len(self)` after the last."""
        # A table by day is several times faster than a search for each of millions of dates.
        table = np.repeat(np.arange(-1, len(self) + 1), [1, *np.diff(self.edges).astype(int), 1])
        return table.take((dates - self.edges[0]).astype(int) + 1, mode="clip")

    def inside(self, spans: list[tuple[np.datetime64, np.datetime64]]) -> Bools:
        """The periods whose every day is in one of the (start, stop) spans."""
        days = np.arange(self.edges[0], self.edges[-1], DAY)
        covered = np.logical_or.reduce([(days >= start) & (days < stop) for start, stop in spans])
        return np.logical_and.reduceat(covered, (self.starts - self.edges[0]).astype(int))


ALL_TIME = Periods(np.array([EARLIEST, "2300-01-01"], "datetime64[D]"))


def period_labels(dates: Days) -> list[str]:
    """Dates with no more parts than they need, and other labels as they are.

    >>> period_labels(np.array(["2001-01-01", "2001-04-01"], "datetime64[D]"))
    ['2001-01', '2001-04']
    """
    if dates.dtype.kind != "M":
        return [str(label) for label in dates]
    unit = next((u for u in "YMD" if (dates.astype(f"datetime64[{u}]") == dates).all()), "s")
    return [str(date) for date in dates.astype(f"datetime64[{unit}]")]


def period_edges(start: np.datetime64, stop: np.datetime64, count: int, unit: str) -> Days:
    """Edges `count` days ("D") or months ("M") apart, for as many whole periods as fit."""
    first = start.astype(f"datetime64[{unit}]")
    elapsed = stop.astype(first.dtype) - first
    offsets = np.arange(0, elapsed.astype(int) + 1, count).astype(elapsed.dtype)
    edges = (first + offsets).astype("datetime64[D]")
    edges += start - first
    return edges[edges <= stop]


def periods_of(time: Time | None) -> Periods:
    if time is None:
        return ALL_TIME
    edges = period_edges(*time.bounds(), *step_length(time.step))
    if len(edges) < 2:
        raise CausalgridError(
            f"time: {time.start} to {time.end} is less than one step ({time.step}). "
            "Lengthen the span or shorten the step."
        )
    return Periods(edges)


def time_order(time: pd.Index) -> slice | Ints:
    """The indexer that puts a panel's periods in the order of time."""
    steps = time_steps(time)
    if (twice := pd.Index(steps).duplicated(keep=False)).any():
        raise CausalgridError(
            f"The panel has these periods twice: {listing(time[twice].unique())}. Keep one of each."
        )
    return slice(None) if (np.diff(steps) > 0).all() else np.argsort(steps)


def time_steps(time: pd.Index) -> Floats:
    """Each period's place in time, in any one unit. Labels that do not tell it are refused.

    >>> time_steps(pd.Index(["wave 10", "wave 9"])).tolist()
    [10.0, 9.0]
    """
    if pd.isna(time.to_numpy()).any():
        raise CausalgridError("A period of the panel is blank. Give it a date or a number.")
    # Numbers and dates that are held as objects or as categories get their own type back.
    is_boxed = time.dtype.kind == "O" and not hasattr(time, "asi8")
    labels = pd.Index(time.tolist(), tupleize_cols=False) if is_boxed else time
    if isinstance(labels, pd.IntervalIndex):
        labels = labels.left
    if labels.dtype.kind in "biuf" or hasattr(labels, "asi8"):
        return np.asarray(getattr(labels, "asi8", labels), dtype=float)
    text = pd.Series(labels).astype(str).str.strip()
    readings = [_as_counts, _as_seasons, _as_dates, _as_weeks, _as_decimals]
    # The user's own order counts for more than a number in a name, such as pre2 before pre1.
    if isinstance(time, pd.CategoricalIndex) and time.ordered:
        readings.append(lambda text: time.codes.astype(float))
    for read in (*readings, _as_numbered, _as_month_names):
        if np.isfinite(steps := read(text)).all():
            return steps
    raise CausalgridError(
        f"The order in time of the periods {listing(map(repr, text), 4)} cannot be told from "
        "their labels. Make them numbers, dates (pandas.to_datetime with a format), or an "
        "ordered pandas.Categorical."
    )


def _as_counts(text: pd.Series) -> Floats:
    """7 or 2001. Six digits and more may be dates, such as 200112."""
    counts = text.where(text.str.fullmatch(r"-?[0-9]{1,5}")).to_numpy(float, na_value=np.nan)
    # 98, 99, 00 and 01 are years, of two centuries.
    wraps = (text.str.len() == 2).all() and (np.diff(np.sort(counts)) > 50).any()
    return np.where(wraps, np.nan, counts)


def _as_seasons(text: pd.Series) -> Floats:
    """2001/02 or 2001-2002, where every label names two years in a row."""
    years = text.str.extract(r"^([0-9]{4})[-/]([0-9]{2}|[0-9]{4})$").to_numpy(float)
    return np.where((years[:, 1] - years[:, 0]) % 100 == 1, years[:, 0], np.nan)


def _as_dates(text: pd.Series) -> Floats:
    """In any spelling that a table may have, or with the time of day."""
    text = text.str.replace(r"^(Q[1-4])\W*(\d{4})$", r"\2\1", regex=True)
    try:
        days = parse_dates(pa.chunked_array([text.tolist()])).start
    except CausalgridError:  # such as 01/02/2010, which may be in January or in February
        return np.full(len(text), np.nan)
    if (days < EARLIEST).any():  # 012010 is not October of the year 120
        return np.full(len(text), np.nan)
    if pd.Index(days).has_duplicates and text.str.contains(":").all():
        return _seconds(pd.to_datetime(text, format="ISO8601", errors="coerce", utc=True))
    return _seconds(pd.Series(days, dtype="datetime64[s]").dt.tz_localize("UTC"))


def _as_weeks(text: pd.Series) -> Floats:
    """ISO weeks, such as 2001-W07."""
    mondays = text.str.replace("-", "") + " 1"
    return _seconds(pd.to_datetime(mondays, format="%GW%V %u", errors="coerce", utc=True))


def _seconds(dates: pd.Series) -> Floats:
    return (dates - pd.Timestamp(0, unit="s", tz="UTC")).dt.total_seconds().to_numpy()


def _as_numbered(text: pd.Series) -> Floats:
    """A count after one word, such as t1 or wave_10. Not t-1, whose dash may be a minus."""
    parts = text.str.extract(r"^([^0-9-]+)([0-9]+)$")
    return np.where(parts[0].nunique() == 1, _as_counts(parts[1]), np.nan)


def _as_decimals(text: pd.Series) -> Floats:
    decimals = text.where(text.str.fullmatch(r"-?[0-9]{1,4}(?:\.[0-9]+)?"))
    return np.where(text.str.contains(".", regex=False).any(), decimals.astype(float), np.nan)


def _as_month_names(text: pd.Series) -> Floats:
    """Months without a year, which must follow each other as they stand."""
    months = pd.to_datetime(text.str[:3].where(text.str.isalpha()), format="%b", errors="coerce")
    follow = months.notna().all() and (np.diff(months.dt.month) % 12 == 1).all()
    return np.where(follow, np.arange(len(text)), np.nan)
