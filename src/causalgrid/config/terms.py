"""The terms of `fixed_effects` and `cluster`. They are parsed, and never evaluated."""

from collections.abc import Iterable

from causalgrid.errors import CausalgridError

TRENDS = {"cell[time]": 1, "cell[time,time^2]": 2}


def trend_degree(term: str) -> int:
    """Of the polynomial that a term gives each cell; 0 if it is no such term.

    >>> trend_degree("cell[time, time^2]"), trend_degree("province^time")
    (2, 0)
    """
    return TRENDS.get(term.replace(" ", ""), 0)


def factors_of(term: str) -> list[str]:
    factors = [name.strip() for name in term.split("^")]
    if not all(factors) or set(term) & set("[]"):
        raise CausalgridError(
            f"{term!r} is not a grouping. Give a variable, a pair such as province^time, or in "
            """'fixed_effects' a trend, in quotes: "cell[time]" or "cell[time, time^2]"."""
        )
    return factors


def variables_in(terms: Iterable[str]) -> list[str]:
    names = (name for term in terms if not trend_degree(term) for name in factors_of(term))
    return [name for name in dict.fromkeys(names) if name not in ("cell", "time")]
