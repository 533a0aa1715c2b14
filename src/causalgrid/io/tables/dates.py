"""Dates from text. Each is a span, so that a year alone is never taken for 1 January."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from causalgrid.arrays import DAY, Days
from causalgrid.errors import CausalgridError

# A clock time and offset are cut off: an event belongs to the date as written. The digit
# before a T is kept, and tells it from the end of a month's name, as in 01oct2000.
CLOCK = r"(?i)(?:[T ,]+|:)\d{1,2}:\d\d.*$|(\d)T\d{4,6}.*$|(?:Z|\+\d\d:?\d\d)$"
# Values are matched with their separators turned into spaces. Within a group, formats are
# spellings of one order; a column may mix them.
SPELLINGS = [
    ("%Y %m %d", "%Y%m%d", "%d %b %Y", "%b %d %Y", "%Y %b %d", "%d%b%Y", "%d %b %y", "%b %d %y"),
    ("%d %m %Y", "%d %m %y"),
    ("%m %d %Y", "%m %d %y"),
    ("%y %m %d",),
]
COARSE = ("%Y", "%Y %m", "%m %Y", "%b %Y", "%Y %b", "%Ym%m", "%Y%m", "%Yq%m", "%Yh%m")
MONTHS_IN = {"%Yq%m": 3, "%Yh%m": 6}  # a quarter, and a half-year
DIGITS = {"%Y": 4, "%Y%m": 6, "%Y%m%d": 8}
EXCEL_ORIGIN = np.datetime64("1899-12-30")
# For dates that are counts: their origin, the counts in a day, and the digits that give them away.
COUNTS = {
    "excel": (EXCEL_ORIGIN, 1, r"\d{5}(?:[.,]\d+)?"),
    "seconds": (np.datetime64("1970-01-01"), 86_400, r"\d{9,10}(?:\.\d+)?"),
    "milliseconds": (
        np.datetime64("1970-01-01"),
        86_400_000,
        r"\d{11,13}(?:\.0)?|\d\.\d+[eE]\+?1[12]",
    ),
}
MOST_DAYS = 2_900_000
# Two-digit years stand for the hundred years up to this one.
LAST_SHORT_YEAR = 2049


@dataclass(frozen=True)
class Spans:
    start: Days  # NaT where there is no date
    stop: Days  # the day after the last

    def __getitem__(self, rows: np.ndarray) -> "Spans":
        return Spans(self.start[rows], self.stop[rows])

    @property
    def known(self) -> np.ndarray:
        return ~np.isnat(self.start)

    def filled_from(self, other: "Spans") -> "Spans":
        known = self.known
        return Spans(
            np.where(known, self.start, other.start), np.where(known, self.stop, other.stop)
        )


def parse_dates(text: pa.ChunkedArray, date_format: str | None = None) -> Spans:
    """One spelling for the whole column. What is no date in any spelling is NaT.

    >>> parse_dates(pa.chunked_array([["23/02/2007", "1/3/2007 0:00"]])).start.astype(str)
    array(['2007-02-23', '2007-03-01'], dtype='<U28')
    """
    # Dates repeat, so each is parsed once.
    values, rows = distinct_values(text)
    if date_format in COUNTS:
        origin, per_day, _ = COUNTS[date_format]
        counts = values.to_pandas().str.replace(",", ".")
        days = np.floor(pd.to_numeric(counts, errors="coerce").to_numpy(float) / per_day)
        is_date = days >= (EXCEL_ORIGIN - origin).astype(int)
        start = origin + np.where(is_date & (abs(days) < MOST_DAYS), days, np.nan).astype("m8[D]")
        return Spans(start, start + DAY)[rows]
    if date_format and "%H" in date_format:
        return _in_format(values.to_pandas().str.strip(), date_format)[rows]
    days, inner = distinct_values(
        pa.chunked_array(
            [pc.replace_substring_regex(pc.utf8_trim_whitespace(values), CLOCK, r"\1")]
        )
    )
    written = days.to_pandas()
    spans = _in_format(written, date_format) if date_format else _in_any_spelling(written)
    return spans[inner][rows]


def distinct_values(text: pa.ChunkedArray) -> tuple[pa.Array, np.ndarray]:
    """Each value once, and each row's position among them."""
    encoded = pc.dictionary_encode(text.fill_null("")).combine_chunks()
    return encoded.dictionary, encoded.indices.to_numpy()


def _in_any_spelling(written: pd.Series) -> Spans:
    values = (
        written.str.lower()
        .str.replace(r"^([12])[,.]?(\d{3})(?:\.0)?$", r"\1\2", regex=True)
        .str.replace(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\W+", "", regex=True)
        .str.replace(r"(\d)(?:st|nd|rd|th)\b", r"\1", regex=True)
        .str.replace(r"([a-z]{3})[a-z]+", r"\1", regex=True)
        .str.replace("[-/.,_\\s\u00a0\u2010-\u2015]+", " ", regex=True)
        .str.replace(r" ?([qm])(\d)", r"\1\2", regex=True)
        .str.replace(r"^(\d{4}) ?[hs]([12])$", r"\1h\2", regex=True)
        .str.strip()
    )
    for name, (_, _, digits) in COUNTS.items():
        if (is_count := written.str.fullmatch(digits)).sum() > (written != "").sum() / 2:
            what = "Excel's count of days" if name == "excel" else f"{name} since 1970"
            raise CausalgridError(
                f"{written[is_count].iloc[0]!r} is a number, not a date. If it is {what}, set "
                f"'date_format' to {name}."
            )
    plain = _in_formats(values, SPELLINGS[0])
    if plain.known.all():
        return plain
    orders = [_in_formats(values, formats) for formats in SPELLINGS[1:]]
    # The order of day, month and year that reads the most values, which must have no equal.
    best = max(orders, key=lambda spans: spans.known.sum())
    for other in orders:
        if other.known.sum() == best.known.sum() and (other.start != best.start)[best.known].any():
            example = written[best.known & (other.start != best.start)].iloc[0]
            raise CausalgridError(
                f"in dates such as {example!r}, the day cannot be told from the month. "
                "Set 'date_format', for example to '%d/%m/%Y' or '%m/%d/%Y'."
            )
    stray = np.logical_or.reduce([spans.known for spans in orders[:2]]) & ~best.known
    if stray.any():
        raise CausalgridError(
            f"{written[stray].iloc[0]!r} and {written[best.known].iloc[0]!r} put day and month in "
            "different orders. Write the column one way."
        )
    return plain.filled_from(best).filled_from(_in_formats(values, COARSE))


def _in_formats(values: pd.Series, formats: tuple[str, ...]) -> Spans:
    spans = _in_format(values, formats[0])
    for date_format in formats[1:]:
        if not spans.known.all():
            spans = spans.filled_from(_in_format(values, date_format))
    return spans


def _in_format(values: pd.Series, date_format: str) -> Spans:
    if "%d" in date_format and not re.search("%[YyG]", date_format):
        raise CausalgridError(f"'date_format' {date_format!r} is no format: it has no year.")
    if date_format in DIGITS:  # strptime would read 20071 as January
        values = values.where(values.str.len() == DIGITS[date_format])
    try:
        stamps = pd.to_datetime(
            values,
            format=date_format.replace("%z", ""),
            errors="coerce",
            exact="%z" not in date_format,
        )
    except (ValueError, re.error) as error:
        raise CausalgridError(f"'date_format' {date_format!r} is no format: {error}.") from None
    if "%y" in date_format:
        stamps = stamps.where(stamps.dt.year <= LAST_SHORT_YEAR, stamps - pd.DateOffset(years=100))
    start = stamps.to_numpy().astype("datetime64[D]")
    if date_format in MONTHS_IN:
        year = start.astype("datetime64[Y]").astype("datetime64[M]")
        months = np.timedelta64(MONTHS_IN[date_format], "M")
        later = MONTHS_IN[date_format] * (start.astype("datetime64[M]") - year)
        first = np.where(later < np.timedelta64(12, "M"), year + later, np.datetime64("NaT", "M"))
        return Spans(first.astype(start.dtype), (first + months).astype(start.dtype))
    return spans_from(start, date_format)


def spans_from(start: Days, date_format: str) -> Spans:
    """The day, month or year that each date stands for, by the finest part of its format."""
    if any(code in date_format for code in ("%d", "%j")):
        return Spans(start, start + DAY)
    has_month = any(code in date_format for code in ("%m", "%b", "%B"))
    length = np.timedelta64(1 if has_month else 12, "M")
    return Spans(start, (start.astype("datetime64[M]") + length).astype(start.dtype))
