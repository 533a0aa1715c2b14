"""Numbers from text: decimal commas, thousands marks, and the usual words for missing."""

import re
from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from causalgrid.arrays import Floats
from causalgrid.errors import CausalgridError
from causalgrid.io.tables.dates import distinct_values

MISSING = [
    "",
    "na",
    "n/a",
    "nan",
    "null",
    "none",
    "#n/a",
    ".",
    "..",
    "...",
    "-",
    "\u2013",
    "\u2014",
]
ROWS_TO_TRY = 100
_SPACING = "[ \u00a0\u202f'\u2019]"


def _form(decimal: str) -> str:
    mark, group = (r"\.", ",") if decimal == "." else (",", r"\.")
    whole = rf"[1-9]\d{{0,2}}(?:(?:{group}|{_SPACING})\d{{2,3}})*(?:{group}|{_SPACING})\d{{3}}|\d+"
    return rf"^[-+]?(?:(?:{whole})(?:{mark}\d*)?|{mark}\d+)(?:[eE][-+]?\d+)?$"


FORMS = {decimal: _form(decimal) for decimal in ".,"}


def evident_decimal(texts: Iterable[str]) -> str | None:
    """The decimal mark, if some values can be read only with it and none only with the other.

    >>> evident_decimal(["1,234", "12,5"]), evident_decimal(["1,234"])
    (',', None)
    """
    fits = ([mark for mark in FORMS if re.match(FORMS[mark], text.strip())] for text in texts)
    marks = {fit[0] for fit in fits if len(fit) == 1}
    return marks.pop() if len(marks) == 1 else None


def parse_numbers(text: pa.ChunkedArray, given: str | None, elsewhere: str | None) -> Floats:
    """NaN where there is no number. `elsewhere` is the decimal mark of the other columns."""
    if "," not in (given, elsewhere):
        try:
            _floats(text[:ROWS_TO_TRY])  # Arrow takes long to fail on a whole column of words
            return _floats(text)
        except pa.ArrowInvalid:
            pass
    distinct, rows = distinct_values(text)
    return _spelled_numbers(pa.chunked_array([distinct]), given, elsewhere)[rows]


def _spelled_numbers(text: pa.ChunkedArray, given: str | None, elsewhere: str | None) -> Floats:
    text = pc.utf8_trim_whitespace(pc.utf8_normalize(text, "NFKC"))
    # A typographer's minus, and an accountant's: (1.5) or 1.5-
    text = pc.replace_substring_regex(text, "^(?:\u2212(.+)|\\((.+)\\)|(.+)-)$", r"-\1\2\3")
    fits = {mark: pc.match_substring_regex(text, form) for mark, form in FORMS.items()}
    decimal = given or _column_decimal(text, fits, elsewhere)
    text = pc.if_else(fits[decimal], text, None)
    text = pc.replace_substring_regex(text, rf"^\+|{_SPACING}|[{'.,'.replace(decimal, '')}]", "")
    return _floats(pc.replace_substring(text, ",", "."))


def _floats(text: pa.ChunkedArray) -> Floats:
    return np.array(pc.cast(text, pa.float64()).to_numpy())


def _column_decimal(
    text: pa.ChunkedArray, fits: dict[str, pa.ChunkedArray], elsewhere: str | None
) -> str:
    dots = text.filter(pc.and_not(fits["."], fits[","]))
    commas = text.filter(pc.and_not(fits[","], fits["."]))
    if len(dots) and len(commas):
        raise CausalgridError(
            f"{dots[0].as_py()!r} has a decimal point and {commas[0].as_py()!r} a decimal comma. "
            "Write the column one way."
        )
    if len(dots) or len(commas):
        return "." if len(dots) else ","
    open_cases = text.filter(pc.and_(fits[","], pc.match_substring(text, ",")))
    if len(open_cases) and not elsewhere:
        raise CausalgridError(
            f"in {open_cases[0].as_py()!r}, the comma may mark decimals or thousands. "
            "Set 'decimal' to ',' or '.'."
        )
    return elsewhere or "."
