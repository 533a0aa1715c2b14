"""The time axis of a NetCDF: its stamps or bounds, as days since 1970."""

import re
from dataclasses import dataclass

import cftime
import numpy as np
import pyarrow as pa
import xarray as xr

from causalgrid.arrays import Floats
from causalgrid.errors import CausalgridError
from causalgrid.io.stamps import EPOCH, REAL_CALENDARS, day_numbers
from causalgrid.io.tables.dates import parse_dates

DECODED_FROM = "decoded_from"  # for times that xarray has decoded, the units that they had
COUNTED = re.compile(r"(month|year)s? since (\d+)(?:-(\d+))?")
OFFSET = re.compile(r"( since \S+(?:\s+\d+:[\d:.]+)?)\s+[+-]\d\d?(?::?\d\d)?$|(:\d\d)[+-][\d:]+$")


@dataclass(frozen=True)
class TimeAxis:
    days: Floats  # (band,) stamps or (band, 2) bounds, in days since 1970 of `calendar`
    calendar: str = "standard"
    lost_bounds: str | None = None  # the name of bounds that it speaks of, and does not hold


def is_time(coordinate: xr.DataArray) -> bool:
    about = coordinate.attrs
    return (
        str(coordinate.name).lower() in ("time", "year", "date")
        or about.get("axis") == "T"
        or about.get("standard_name") == "time"
        or " since " in str(about.get("units"))
    )


def as_written(units: str) -> str:
    """Without an offset from UTC, which would move midnight to another day.

    >>> as_written("days since 2010-01-01 00:00 +07:00"), as_written("days since 2010-01-01")
    ('days since 2010-01-01 00:00', 'days since 2010-01-01')
    """
    return OFFSET.sub(r"\1\2", units.strip())


def time_axis(dataset: xr.Dataset, time: str, in_utc: bool = False) -> TimeAxis:
    about = dataset[time].attrs
    units, calendar = str(about.get("units", "")), str(about.get("calendar", "standard")).lower()
    # Months are counted alike in all calendars.
    is_real = calendar in REAL_CALENDARS or " since " not in units or COUNTED.match(units)
    named, bounds = about.get("bounds"), _bounds(dataset, time)
    values = dataset[time].values
    if bounds:
        ends = np.sort(dataset[bounds].transpose(time, ...).values, axis=-1)
        # Bounds of no length say no more than stamps.
        values = ends if np.ptp(ends, axis=-1).any() else values
    try:
        days = _days(values, units if in_utc else as_written(units), calendar)
    except (ValueError, TypeError, OverflowError):
        raise CausalgridError(
            f"its {time!r} holds neither years nor dates. Give it units such as '{EPOCH}'."
        ) from None
    if not in_utc and as_written(first := about.get(DECODED_FROM, EPOCH)) != first:
        days += _days(np.zeros(1), as_written(first), calendar) - _days(
            np.zeros(1), first, calendar
        )
    return TimeAxis(days, "standard" if is_real else calendar, None if bounds else named)


def _bounds(dataset: xr.Dataset, time: str) -> str | None:
    """The variable that `bounds` names; or else the one that has their shape and such a name."""
    if (named := dataset[time].attrs.get("bounds")) in dataset.variables:
        return named
    found = [
        str(name)
        for name, one in dataset.variables.items()
        if re.search("bo?u?nd", str(name).lower())
        and "clim" not in str(name).lower()
        and one.ndim == 2
        and one.size == 2 * one.sizes.get(time, 0)
    ]
    return found[0] if len(found) == 1 else None


def _days(values: np.ndarray, units: str, calendar: str) -> Floats:
    if counted := COUNTED.match(units):
        months = values * (12.0 if counted[1] == "year" else 1.0)
        months = months + 12 * (int(counted[2]) - 1970) + int(counted[3] or 1) - 1
        return _of_months(months)
    if " since " in units:
        dates = cftime.num2date(values, units, calendar)
        return np.asarray(cftime.date2num(dates, EPOCH, calendar), float)
    if (np.abs(values - 2000.0) < 500).all():
        return _of_months(12 * (values - 1970.0))
    # Such as 201001 or 20100131, to which CDO adds the time of day as a fraction.
    whole, fraction = np.divmod(values.astype(float), 1)
    digits = pa.chunked_array([whole.ravel().astype(int).astype(str)])
    if not (spans := parse_dates(digits)).known.all():
        raise ValueError
    return day_numbers(spans.start).reshape(values.shape) + fraction


def _of_months(months: Floats) -> Floats:
    """From months since 1970. A stamp stands at the start of its month."""
    whole = np.floor(months + 1e-3).astype(int)
    start, stop = (day_numbers(m.astype("datetime64[M]")) for m in (whole, whole + 1))
    return start if months.ndim == 1 else start + np.round((months - whole) * (stop - start))
