"""The terms of a regression, of `fixed_effects` and of `cluster`: parsed, and never evaluated."""

import re
from collections.abc import Container, Iterable
from typing import NamedTuple

from causalgrid.errors import CausalgridError

# Groupings that every panel of dates has, unless a variable or the time column has that name.
CALENDAR = {"year": "year", "month": "month", "calendar_year": "year", "calendar_month": "month"}
_GROUPING = re.compile(r"([^\[\]]+)(?:\[\s*([^\[\],^]+?)\s*(,\s*\2\s*\^\s*2\s*)?\])?\s*")


class Grouping(NamedTuple):
    """Each combination of the `factors` has a level, and a polynomial `along` a variable."""

    factors: tuple[str, ...]
    along: str = ""
    degree: int = 0

    @property
    def names(self) -> list[str]:
        return [*self.factors, *filter(None, [self.along])]


def parse_grouping(term: str, variables: Container[object] = ()) -> Grouping:
    """One of the `variables` that has this very name wins.

    >>> parse_grouping("cell[time, time^2]"), parse_grouping("province^time").factors
    (Grouping(factors=('cell',), along='time', degree=2), ('province', 'time'))
    """
    if term in variables:
        return Grouping((term,))
    match = _GROUPING.fullmatch(term)
    if not match or not all(factors := tuple(name.strip() for name in match[1].split("^"))):
        raise CausalgridError(
            f"{term!r} is not a grouping. Give a variable, a pair such as province^time, or in "
            """'fixed_effects' a trend, in quotes: "cell[time]" or "cell[time, time^2]"."""
        )
    return Grouping(factors, match[2] or "", bool(match[2]) + bool(match[3]))


def parse_clusters(terms: list[str], variables: Container[object] = ()) -> dict[str, Grouping]:
    if len(terms) > 2:
        raise CausalgridError("'cluster' names one grouping, or two for two-way errors.")
    parsed = {term: parse_grouping(term, variables) for term in terms}
    for term in (term for term, grouping in parsed.items() if grouping.degree):
        raise CausalgridError(f"{term!r} is not a grouping: a trend belongs in 'fixed_effects'.")
    return parsed


def variables_in(terms: Iterable[str]) -> list[str]:
    names = (name for term in terms for name in parse_grouping(term).names)
    return [name for name in dict.fromkeys(names) if name not in ("cell", "time")]


def with_period_slopes(fixed_effects: Iterable[str], names: Iterable[str]) -> list[str]:
    return [*dict.fromkeys([*fixed_effects, *(f"time[{name}]" for name in names)])]


def parse_product(term: str, variables: Container[object] = ()) -> tuple[str, ...]:
    """The variables that a term multiplies. One of the `variables` with this very name wins.

    >>> parse_product("temp : poor"), parse_product("a:b", ["a:b"])
    (('temp', 'poor'), ('a:b',))
    """
    factors = (term,) if term in variables else tuple(name.strip() for name in term.split(":"))
    if not all(factors):
        raise CausalgridError(f"{term!r} is no term. Give a name, or a product such as temp:poor.")
    return factors
