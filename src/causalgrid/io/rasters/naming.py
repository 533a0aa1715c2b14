"""Dates in the names of files and bands."""

import re
from collections.abc import Sequence
from datetime import datetime

import numpy as np

from causalgrid.arrays import DAY
from causalgrid.errors import CausalgridError
from causalgrid.io.producers import Chirps, Dmsp
from causalgrid.io.tables.dates import Spans, spans_from

CODES = {
    "%Y": r"(?:18|19|20|21)\d\d",
    "%y": r"\d\d",
    "%m": "(?:0[1-9]|1[0-2])",
    "%d": "(?:0[1-9]|[12]\\d|3[01])",
    "%j": r"[0-3]\d\d",
    "%b": "[A-Za-z]{3}",
    "%B": "[A-Za-z]{3,9}",
}
# Finest first. Names are matched with '-', '.', '_' and '/' alike.
USUAL = ("A%Y%j", "%Y-%m-%d", "%Y%m%d", "%Y%j", "%Y-%m", "%Y%m", "%Y-%b", "%b-%Y", "%Y")


def dates_in_names(names: Sequence[str], date_format: str | None) -> Spans | None:
    """The date that tells the names apart, or None if there is none.

    >>> dates_in_names(["v2020_pop_2007.tif", "v2020_pop_2010.tif"], None).start.astype(str)
    array(['2007-01-01', '2010-01-01'], dtype='<U28')
    """
    if parts := _parts_of_months(names, date_format):
        return parts
    if "F" not in (date_format or ""):
        names = [Dmsp.SATELLITE.sub("F-", name) for name in names]
    for form in [date_format] if date_format else USUAL:
        form = _alike(form)
        pattern = re.sub("%.", lambda code: CODES.get(code[0], r"\d+"), re.escape(form))
        found = [_dates(re.findall(rf"(?<!\d){pattern}(?!\d)", _alike(n)), form) for n in names]
        if date_format and not all(found):
            name = names[[bool(dates) for dates in found].index(False)]
            raise CausalgridError(f"{name!r} holds no date like 'date_format', {date_format!r}.")
        columns = list(dict.fromkeys(zip(*found, strict=False)))
        varying = [dates for dates in columns if len(set(dates)) > 1] or columns[
            : bool(date_format)
        ]
        if len(varying) > 1:
            raise CausalgridError(
                f"{names[0]!r} holds more than one date. Set 'date_format' to the one that counts, "
                "with the text beside it, such as 'rain_%Y'."
            )
        if varying:
            return spans_from(np.array(varying[0], "datetime64[D]"), form)
    return None


def _parts_of_months(names: Sequence[str], date_format: str | None) -> Spans | None:
    """Dekads or pentads, as in 1981.01.2."""
    lengths = dict(Chirps.PART_DAYS)
    if date_format not in lengths and (date_format or not all(map(Chirps.NAME.search, names))):
        return None
    pattern = rf"(?<!\d)({CODES['%Y']})-?({CODES['%m']})-?([1-6])(?!\d)"
    found = [match for name in names if (match := re.search(pattern, _alike(name)))]
    if not date_format and (len(found) < len(names) or len({m[0] for m in found}) < 2):
        return None
    months = np.array([f"{match[1]}-{match[2]}" for match in found], "datetime64[M]")
    part = np.array([match[3] for match in found], int)
    if not date_format and part.max() <= 3 and len(set(months)) == 1:
        raise CausalgridError(
            f"{names[0]!r} is part of a month. Set 'date_format' to dekad or pentad."
        )
    days = lengths[date_format or ("dekad" if part.max() <= 3 else "pentad")]
    if len(found) < len(names) or part.max() > 30 // days:
        raise CausalgridError(f"not every name holds a {date_format}, as 1981.01.2 does.")
    start = months.astype("datetime64[D]") + (part - 1) * days * DAY
    month_end = (months + np.timedelta64(1, "M")).astype(start.dtype)
    return Spans(start, np.where(part * days == 30, month_end, start + days * DAY))


def _alike(text: str) -> str:
    return re.sub(r"[._/\\ ]", "-", text)


def _dates(texts: list[str], form: str) -> list[datetime]:
    dates = []
    for text in texts:
        try:
            dates.append(datetime.strptime(text, form))
        except (ValueError, re.error):
            continue  # digits that only look like a date, such as a version
    return dates
