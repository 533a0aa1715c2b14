"""The span of time that each value of a series stands for, from its stamp or its bounds."""

from dataclasses import dataclass

import cftime
import numpy as np

from causalgrid.arrays import DAY, Days, Floats, Ints

EPOCH = "days since 1970-01-01"
REAL_CALENDARS = ("standard", "gregorian", "proleptic_gregorian")
SHORTEST_MONTH = 27.5
SECOND = 1 / 86_400


@dataclass(frozen=True)
class Slices:
    """In real days since 1970. `length` is in the source's own calendar."""

    start: Floats
    stop: Floats
    length: Floats

    def __getitem__(self, index: np.ndarray) -> "Slices":
        return Slices(self.start[index], self.stop[index], self.length[index])


def day_numbers(dates: Days) -> Floats:
    return dates.astype("datetime64[s]").astype(float) * SECOND


def slices_of_dates(start: Days, stop: Days) -> Slices:
    """Years and months stand for themselves; single days are stamps, whose spacing decides."""
    first, last = day_numbers(start), day_numbers(stop)
    if (stop - start == DAY).all():
        return slices_of_stamps(first)
    return slices_of_bounds(first, last)


def slices_of_bounds(start: Floats, stop: Floats, calendar: str = "standard") -> Slices:
    # Bounds of months are often written up to the last day, and not past it.
    month_end = _month_starts(_months(stop, calendar) + 1, calendar)
    stop = np.where((stop - start >= 27) & (month_end - stop <= 1), month_end, stop)
    return Slices(_real_days(start, calendar), _real_days(stop, calendar), stop - start)


def slices_of_stamps(stamps: Floats, calendar: str = "standard") -> Slices:
    """A stamp anywhere in a day, month, quarter, half-year or year stands for all of it."""
    distinct, back = np.unique(stamps, return_inverse=True)
    gaps, months = np.diff(distinct), _months(distinct, calendar)
    if len(gaps) and gaps.min() >= SHORTEST_MONTH and np.diff(months).all():
        first, count = _whole_months(months, distinct - _month_starts(months, calendar))
        start, stop = _month_starts(first, calendar), _month_starts(first + count, calendar)
    else:
        step = np.sort(gaps)[(len(gaps) - 1) // 2] if len(gaps) else 1.0
        start = np.floor(distinct + SECOND) if step > 0.99 else distinct
        stop = start + (round(step) if step > 0.99 else step)
        if step >= 5 and np.ptp(gaps):
            # Thirds and sixths of months run to the month's end.
            month_end = _month_starts(months + 1, calendar)
            stop = np.where(month_end - stop <= 1, month_end, stop)
        stop[:-1] = np.where(gaps <= 1.5 * step, start[1:], stop[:-1])
    return slices_of_bounds(start, stop, calendar)[back]


def slices_beside(stamps: Floats, side: str, calendar: str) -> Slices:
    """Steps that "start" or "end" at their stamps."""
    distinct, back = np.unique(stamps, return_inverse=True)
    gaps, is_end = np.diff(distinct), side == "end"
    if gaps.min() >= SHORTEST_MONTH:
        # The end of a month is stamped with its last day, or with the first of the next.
        months = _months(distinct + (1.0 if is_end else 0), calendar)
        count = np.gcd.reduce(np.diff(months))
        first = months - count if is_end else months
        start, stop = _month_starts(first, calendar), _month_starts(first + count, calendar)
    else:
        step = np.sort(gaps)[(len(gaps) - 1) // 2]
        start, stop = (distinct - step, distinct.copy()) if is_end else (distinct, distinct + step)
        joined = gaps <= 1.5 * step
        if is_end:
            start[1:][joined] = stop[:-1][joined]
        else:
            stop[:-1][joined] = start[1:][joined]
    return slices_of_bounds(start, stop, calendar)[back]


def are_on_edges(stamps: Floats, calendar: str) -> bool:
    """Whether each stands where one day or month meets the next, and so may belong to either."""
    gap = np.diff(np.unique(stamps)).min()
    edges = _month_starts(_months(stamps, calendar), calendar) if gap >= SHORTEST_MONTH else None
    return bool(
        gap > 0.99 and np.allclose(stamps, np.round(stamps) if edges is None else edges, 0, SECOND)
    )


def widened(start: Floats, stop: Floats, calendar: str) -> tuple[Floats, Floats]:
    """Whole steps from CDO's bounds, which run from the first stamp of a mean to its last."""
    first, last = _months(start, calendar), _months(stop, calendar)
    order = np.argsort(start)
    gaps = (start[order][1:] - stop[order][:-1])[np.diff(start[order]) > 0]
    if len(gaps) and gaps.min() < SECOND:
        return start, stop
    are_years = ((first % 12 == 0) & (last - first == 11)).all()
    are_seasons = len(gaps) and gaps.min() >= SHORTEST_MONTH and gaps.max() < 32
    if (are_years or (are_seasons and np.median(last - first) >= 2)) and (
        stop - _month_starts(last, calendar) < 27
    ).all():
        return _month_starts(first, calendar), _month_starts(last + 1, calendar)
    # Days from hours, and longer steps from days or hours.
    day, end = np.floor(start + SECOND), np.floor(stop + SECOND) + 1
    if len(gaps) and np.median(gaps) <= 1 + SECOND:
        step = np.median(gaps) + SECOND
        is_whole = (start - day < step) & (end - stop <= step) & (stop - start >= 0.75 - SECOND)
        if (day[order][1:] >= end[order][:-1])[np.diff(start[order]) > 0].all():
            return np.where(is_whole, day, start), np.where(is_whole, end, stop)
    is_month = (stop - start >= 27) & (day == _month_starts(first, calendar))
    return np.where(is_month, day, start), stop


def _whole_months(months: Ints, day: Floats) -> tuple[Ints, int]:
    apart = np.gcd.reduce(np.diff(months))
    if apart % 12 == 0:
        return months - months % 12, 12
    if apart in (3, 6) and (day < 1).all():
        return months, apart
    if apart in (3, 6) and months[0] % apart:
        return months - months % apart, apart
    return months, 1


def _months(days: Floats, calendar: str) -> Ints:
    """Months since 1970."""
    if calendar in REAL_CALENDARS:
        return np.floor(days + SECOND).astype("datetime64[D]").astype("datetime64[M]").astype(int)
    dates = cftime.num2date(days + SECOND, EPOCH, calendar)
    return np.array([12 * (date.year - 1970) + date.month - 1 for date in dates])


def _month_starts(months: Ints, calendar: str) -> Floats:
    if calendar in REAL_CALENDARS:
        return months.astype("datetime64[M]").astype("datetime64[D]").astype(float)
    dates = [cftime.datetime(1970 + m // 12, m % 12 + 1, 1, calendar=calendar) for m in months]
    return np.asarray(cftime.date2num(dates, EPOCH, calendar), float)


def _real_days(days: Floats, calendar: str) -> Floats:
    """The same month of the real calendar, stretched to its length where the two differ."""
    if calendar in REAL_CALENDARS:
        return days
    months = _months(days, calendar)
    (own, own_next), (real, real_next) = (
        (_month_starts(months, name), _month_starts(months + 1, name))
        for name in (calendar, "standard")
    )
    return real + (days - own) * (real_next - real) / (own_next - own)
