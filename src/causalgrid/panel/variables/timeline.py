"""From a source's slices of time to the study's periods."""

from collections.abc import Iterable

import numpy as np

from causalgrid.arrays import Array, Floats, Ints
from causalgrid.config.variables import OverTime
from causalgrid.errors import CausalgridError
from causalgrid.io.stamps import Slices, day_numbers
from causalgrid.panel.periods import Periods
from causalgrid.parallel.streaming import by_cells, zeros

MINUTE = 1 / 1440
# Months and years differ in length by less than this factor.
COARSER = 1.15


class Timeline:
    """`needed` lists the slices to read; `combine` turns their values into periods'."""

    def __init__(
        self, slices: Slices, periods: Periods, spec: OverTime, may_be_flow: bool = False
    ) -> None:
        """`slices` are distinct, and in order. What `may_be_flow` is not repeated unasked."""
        self.slices, self.spec = slices, spec
        self.edges = edges = day_numbers(periods.edges)
        if periods.is_all_time:
            self.edges = edges = np.array([slices.start[0], slices.stop[-1]])
            if (slices.start[1:] > slices.stop[:-1] + MINUTE).any():
                raise CausalgridError(
                    "the study has no 'time', and its dates have gaps. Keep one date, or an "
                    "unbroken run of them; or give a 'time'."
                )
        if (slices.start[1:] < slices.stop[:-1] - MINUTE).any():
            raise CausalgridError(
                "its dates overlap, as a year and its months would. Give one kind."
            )
        # Every pair of a slice and a period that share time.
        first = np.maximum(np.searchsorted(edges, slices.start + MINUTE, "right") - 1, 0)
        stop = np.minimum(np.searchsorted(edges, slices.stop - MINUTE), len(periods))
        counts = np.maximum(stop - first, 0)
        self.slice = np.repeat(np.arange(len(counts)), counts)
        self.period = np.repeat(stop - np.cumsum(counts), counts) + np.arange(counts.sum())
        self.overlap = np.minimum(slices.stop[self.slice], edges[self.period + 1]) - np.maximum(
            slices.start[self.slice], edges[self.period]
        )
        lengths = slices.stop - slices.start
        wholes = np.maximum(lengths[self.slice], np.diff(edges)[self.period])
        coarser = bool(np.median(lengths) > COARSER * periods.days)
        # A flow is split among the periods that it reaches, and a level is repeated.
        if coarser and spec.amount == "flow" and spec.combined_by != "sum":
            raise CausalgridError(
                f"'over_time: {spec.combined_by}' would repeat a flow's total in each shorter "
                "period. Set 'over_time: sum' to split it by days."
            )
        coarser = coarser and spec.amount != "flow"
        self.is_sampled = coarser or bool((wholes - self.overlap < MINUTE).all())
        self.is_whole = (
            np.bincount(self.period, self.overlap, len(periods)) > np.diff(edges) - MINUTE
        )
        self.needed = self._needed()
        self._check(coarser, may_be_flow and not spec.amount)

    def combine(self, batches: Iterable[tuple[Ints, Floats]], cells: int) -> Array:
        """(cell, period), from batches of slices and their (slice, cell) values."""
        if self.is_sampled:
            rows, used = zeros(len(self.needed), cells), self.slices[self.needed]
            for slices, values in batches:
                rows[np.searchsorted(self.needed, slices)] = values
            bounds = used.start, used.stop
        else:
            rows, bounds = self._totals(batches, cells), (self.edges[:-1], self.edges[1:])
        periods = len(self.edges) - 1
        return by_cells(lambda part: self._sampled(rows[:, part], *bounds).T, cells, periods)

    def _totals(self, batches: Iterable[tuple[Ints, Floats]], cells: int) -> Array:
        """(period, cell)"""
        reduce = {"min": np.minimum, "max": np.maximum}.get(str(self.spec.combined_by))
        start = {"min": np.inf, "max": -np.inf}.get(str(self.spec.combined_by), 0.0)
        totals = zeros(len(self.is_whole), cells)
        for period, is_whole in enumerate(self.is_whole):
            totals[period] = start if is_whole else np.nan
        weights = self.overlap / (self.slices.stop - self.slices.start)[self.slice]
        if self.spec.combined_by == "mean":
            weights = weights * self.slices.length[self.slice]
            weights /= np.bincount(self.period, weights)[self.period]
        for slices, values in batches:
            pairs = np.flatnonzero(np.isin(self.slice, slices))
            for period in np.unique(self.period[pairs]):
                here = pairs[self.period[pairs] == period]
                block = values[np.searchsorted(slices, self.slice[here])]
                if reduce:
                    totals[period] = reduce(totals[period], reduce.reduce(block))
                else:
                    totals[period] += np.einsum("s,sc->c", weights[here], block)
        return totals

    def _needed(self) -> Ints:
        if not self.is_sampled:
            return np.unique(self.slice[self.is_whole[self.period]])
        if not self.spec.fill:
            return np.unique(self.slice)
        # Filling also draws on the slices just before and after the study.
        first = np.searchsorted(self.slices.stop, self.edges[0], "right") - 1
        last = np.searchsorted(self.slices.start, self.edges[-1])
        reaches = self.slices.start[0] < self.edges[-1] and self.slices.stop[-1] > self.edges[0]
        return np.arange(max(first, 0), min(last + 1, len(self.slices.start)) if reaches else 0)

    def _check(self, coarser: bool, may_be_flow: bool) -> None:
        if coarser and (may_be_flow or not self.spec.fill or self.spec.combined_by == "sum"):
            stock = "'amount: stock' and " if may_be_flow else ""
            raise CausalgridError(
                "its values are further apart than the study's step. Set 'amount: flow' if each is "
                "a total over its time, such as rain or burned area, to split it by days. Set "
                f"{stock}'fill' to hold or linear, without 'over_time', if it is a level, such as "
                "population. Or use a longer step."
            )
        if not self.is_sampled and not self.spec.combined_by:
            raise CausalgridError(
                "a period of the study holds more than one of its values, or parts of them. "
                "Set 'over_time' to mean, sum, min or max."
            )
        if not len(self.needed):
            first, last = np.array([self.slices.start[0], self.slices.stop[-1] - MINUTE]).astype(
                int
            )
            raise CausalgridError(
                f"its values, from {np.datetime64(int(first), 'D')} to "
                f"{np.datetime64(int(last), 'D')}, cover no whole period. Check 'time'."
            )

    def _sampled(self, values: Floats, start: Floats, stop: Floats) -> Floats:
        """(period, cell): the value at the middle of each period. No fill passes the last value."""
        middles = (_in_months(self.edges[:-1]) + _in_months(self.edges[1:])) / 2
        start, stop = _in_months(start), _in_months(stop)
        latest = np.searchsorted(start, middles, "right") - 1
        inside = (latest >= 0) & (middles < stop[latest])
        own = np.where(inside[:, None], values[latest], np.nan)
        if not self.spec.fill:
            return own
        centres = (start + stop) / 2
        if self.spec.fill == "linear":
            latest = np.searchsorted(centres, middles, "right") - 1
        # For each cell, the nearest slices with a value, on either side of each period.
        count, place = len(values), np.arange(len(values))[:, None]
        known = ~np.isnan(values)
        earlier = np.maximum.accumulate(np.where(known, place, -1))
        later = np.minimum.accumulate(np.where(known, place, count)[::-1])[::-1]
        before = np.vstack([np.full_like(earlier[:1], -1), earlier])[latest + 1]
        after = np.vstack([later, np.full_like(later[:1], count)])[latest + 1]
        between = (before >= 0) & (after < count)
        before, after = np.maximum(before, 0), np.minimum(after, count - 1)
        filled = np.take_along_axis(values, before, 0)
        if self.spec.fill == "linear":
            share = (middles[:, None] - centres[before]) / np.where(
                between, centres[after] - centres[before], 1
            )
            filled = filled + share * (np.take_along_axis(values, after, 0) - filled)
        return np.where(between, filled, own)


def _in_months(days: Floats) -> Floats:
    """Time in months, on which years and quarters are evenly spaced."""
    months = np.floor(days).astype("datetime64[D]").astype("datetime64[M]")
    bounds = np.array([months, months + np.timedelta64(1, "M")])
    first, following = bounds.astype("datetime64[D]").astype(float)
    return months.astype(float) + (days - first) / (following - first)
