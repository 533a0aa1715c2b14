"""Numbers from text: decimal commas, thousands marks, and the usual words for missing."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from causalgrid.arrays import Floats
from causalgrid.errors import CausalgridError, OpenQuestion
from causalgrid.io.tables.dates import distinct_values

MISSING = ("", "na", "n/a", "nan", "null", "none", "#n/a", ".", "..", "...", "\u2026", ":")
# Some statistics offices print these for an exact zero, and others for no value.
DASHES = ("-", "--", "\u2013", "\u2014", "\u2212")
ROWS_TO_TRY = 100
_SPACING = "[ \u00a0\u202f'\u2019]"


def _form(decimal: str) -> str:
    mark, group = (r"\.", ",") if decimal == "." else (",", r"\.")
    whole = rf"[1-9]\d{{0,2}}(?:(?:{group}|{_SPACING})\d{{2,3}})*(?:{group}|{_SPACING})\d{{3}}|\d+"
    return rf"^[-+]?(?:(?:{whole})(?:{mark}\d*)?|{mark}\d+)(?:[eE][-+]?\d+)?$"


FORMS = {decimal: _form(decimal) for decimal in ".,"}


def parse_numbers(text: pa.ChunkedArray, decimal: str | None, delimiter: str = ",") -> Floats:
    """NaN where there is no number. Only the column's own values tell its decimal mark.

    >>> parse_numbers(pa.chunked_array([["1.234", "12,5"]]), None).tolist()
    [1234.0, 12.5]
    """
    if decimal != ",":
        try:
            _floats(text[:ROWS_TO_TRY])  # Arrow takes long to fail on a whole column of words
            values = _floats(text)
            if decimal or delimiter == "," or _shows_a_point(text[:ROWS_TO_TRY]):
                return values
            if not pc.any(pc.match_substring(text, ".")).as_py():
                return values
        except pa.ArrowInvalid:
            pass
    distinct, rows = distinct_values(text)
    return _spelled_numbers(pa.chunked_array([distinct]), decimal, delimiter)[rows]


def parse_degrees(text: pa.ChunkedArray) -> Floats:
    """No longitude or latitude has thousands, so any comma in one is its decimal mark."""
    try:
        _floats(text[:ROWS_TO_TRY])
        return _floats(text)
    except pa.ArrowInvalid:
        return parse_numbers(pc.replace_substring(text, ",", "."), ".")


def _shows_a_point(text: pa.ChunkedArray) -> bool:
    return bool(pc.any(pc.invert(pc.match_substring_regex(text, FORMS[","]))).as_py())


def _spelled_numbers(text: pa.ChunkedArray, given: str | None, delimiter: str) -> Floats:
    # A footnote's raised digit must not become one of the number's own.
    text = pc.replace_substring_regex(text, r"\p{No}", "?")
    text = pc.utf8_trim_whitespace(pc.utf8_normalize(text, "NFKC"))
    # A typographer's minus, and an accountant's: (1.5) or 1.5-
    text = pc.replace_substring_regex(text, "^(?:\u2212(.+)|\\((.+)\\)|(.+)-)$", r"-\1\2\3")
    fits = {mark: pc.match_substring_regex(text, form) for mark, form in FORMS.items()}
    decimal = given or _column_decimal(text, fits, delimiter)
    text = pc.if_else(fits[decimal], text, None)
    text = pc.replace_substring_regex(text, rf"^\+|{_SPACING}|[{'.,'.replace(decimal, '')}]", "")
    return _floats(pc.replace_substring(text, ",", "."))


def _floats(text: pa.ChunkedArray) -> Floats:
    return np.array(pc.cast(text, pa.float64()).to_numpy())


def _column_decimal(text: pa.ChunkedArray, fits: dict[str, pa.ChunkedArray], delimiter: str) -> str:
    dots = text.filter(pc.and_not(fits["."], fits[","]))
    commas = text.filter(pc.and_not(fits[","], fits["."]))
    if len(dots) and len(commas):
        raise CausalgridError(
            f"{dots[0].as_py()!r} has a decimal point and {commas[0].as_py()!r} a decimal comma. "
            "Write the column one way."
        )
    if len(dots) or len(commas):
        return "." if len(dots) else ","
    either = text.filter(fits[","])
    with_comma, with_dot = (either.filter(pc.match_substring(either, mark)) for mark in ",.")
    # Semicolons part the columns where a comma marks decimals. And a program that writes three
    # decimals writes them for every number.
    is_mixed = delimiter != "," and len(with_dot) < len(either.filter(pc.not_equal(either, "0")))
    if len(with_comma) or (len(with_dot) and (delimiter == ";" or is_mixed)):
        example, mark = (with_comma[0], "comma") if len(with_comma) else (with_dot[0], "dot")
        raise OpenQuestion(
            f"in {example.as_py()!r}, the {mark} may mark decimals or thousands. "
            "Set 'decimal' to ',' or '.'."
        )
    return "."
