"""A study's periods. Dates are `datetime64[D]`, and every span ends just before its `stop`."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from causalgrid.arrays import Bools, Days, Floats, Ints
from causalgrid.config.frame import Time, step_length
from causalgrid.errors import CausalgridError

# Months, and the thirds of months that satellites use, differ in length by less than this factor.
UNEVEN = 1.5


@dataclass(frozen=True, eq=False)
class Periods:
    edges: Days  # one more than there are periods

    def __len__(self) -> int:
        return len(self.edges) - 1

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
        days = np.arange(self.edges[0], self.edges[-1])
        covered = np.logical_or.reduce([(days >= start) & (days < stop) for start, stop in spans])
        return np.logical_and.reduceat(covered, (self.starts - self.edges[0]).astype(int))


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
    edges = np.arange(first, stop.astype(first.dtype) + 1, count).astype("datetime64[D]")
    edges += start - first
    return edges[edges <= stop]


def periods_of(time: Time) -> Periods:
    edges = period_edges(*time.bounds(), *step_length(time.step))
    if len(edges) < 2:
        raise CausalgridError(
            f"time: {time.start} to {time.end} is less than one step ({time.step}). "
            "Lengthen the span or shorten the step."
        )
    return Periods(edges)


def is_ordered(time: pd.Index) -> bool:
    return time.dtype.kind in "iuf" or hasattr(time, "asi8")


def time_steps(time: pd.Index) -> Floats:
    if not is_ordered(time):
        return np.arange(len(time), dtype=float)
    return np.asarray(getattr(time, "asi8", time), dtype=float)
