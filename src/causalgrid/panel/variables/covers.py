"""Which periods a record of events covers: no events is 0, but no record is missing."""

import numpy as np

from causalgrid.arrays import DAY, Bools, Days
from causalgrid.config.frame import Span
from causalgrid.errors import CausalgridError
from causalgrid.panel.periods import Periods

# Events that would fall this rarely by chance into only the periods that they do show a gap.
IMPLAUSIBLE = 1e-4

Extent = tuple[np.datetime64, np.datetime64]


def covered_periods(
    periods: Periods, covers: list[Span] | None, extents: list[Extent], events: float
) -> Bools:
    """`extents` are each file's first day and the day after its last, which hold `events`."""
    if covers:
        covered = periods.inside([span.bounds() for span in covers])
        if not covered.any():
            raise CausalgridError("'covers' holds no whole period of the study. Check its dates.")
        return covered
    reached = np.zeros(len(periods), bool)
    days = 0.0
    for start, stop in _merged(extents):
        reached |= (periods.stops > start) & (periods.starts < stop)
        days += periods.days * np.ceil((stop - start).astype(int) / periods.days)
    # Each stretch is judged alone: the quiet days between many daily files are no gap.
    edges = np.flatnonzero(np.diff(reached, prepend=True, append=True)).reshape(-1, 2)
    for first, stop in edges if days else ():
        empty = (stop - first) * periods.days
        if _is_implausible(events, days, empty):
            labels = periods.labels
            stretch = labels[first] + (f" to {labels[stop - 1]}" if stop - first > 1 else "")
            spans = ", ".join(f"{{start: {a}, end: {b - DAY}}}" for a, b in _merged(extents)[:4])
            raise CausalgridError(
                f"there are no events at all in {stretch}, which their rate elsewhere makes "
                "implausible. Set 'covers' to the spans that the data cover, so that other periods "
                f"are missing and not 0. The events themselves span [{spans}]."
            )
    return np.ones(len(periods), bool)


def check_whole_periods(periods: Periods, extents: list[Extent], days: Days) -> None:
    """Refuse a record that leaves out a part of a period which is busy in its other years."""
    if not extents:
        return
    spans, days = np.array(_merged(extents)), np.sort(days)
    bounds = [periods.edges[0], *spans.ravel(), periods.edges[-1]]
    for gap_start, gap_stop in zip(bounds[::2], bounds[1::2], strict=True):
        # The periods in which the record stops, and starts again.
        for at in np.unique(periods.index(np.array([gap_start, gap_stop - DAY]))):
            if not 0 <= at < len(periods):
                continue
            start, stop = max(gap_start, periods.starts[at]), min(gap_stop, periods.stops[at])
            empty, whole = stop - start, periods.stops[at] - periods.starts[at]
            if not whole / 10 < empty < whole:
                continue
            if (usual := _usual_count(start, stop, spans, days)) > -np.log(IMPLAUSIBLE):
                named = ", ".join(f"{{start: {a}, end: {b - DAY}}}" for a, b in spans[:4])
                raise CausalgridError(
                    f"there are no events from {start} to {stop - DAY}, where other years have "
                    f"about {usual:,.0f}, so {periods.labels[at]} would be undercounted. Set "
                    f"'covers' to the spans that the data cover. The events span [{named}]."
                )


def _usual_count(start: np.datetime64, stop: np.datetime64, spans: Days, days: Days) -> float:
    """The median count of events on the same days, in the five nearest years that have a record."""
    shifts = np.round(365.25 * np.array(sorted(range(-50, 51), key=abs)[1:])).astype("m8[D]")
    first, last = start + shifts, stop + shifts
    slack = (stop - start) // 10  # a record starts with its first event, and not on a round date
    recorded = (first[:, None] + slack >= spans[:, 0]) & (last[:, None] - slack <= spans[:, 1])
    counts = (np.searchsorted(days, last) - np.searchsorted(days, first))[recorded.any(axis=1)]
    return float(np.median(counts[:5])) if len(counts) else 0.0


def partial_ends(periods: Periods, extents: list[Extent], events: float) -> list[str]:
    """Notes on a record that starts or stops well within a period. Seasons may do that too."""
    start, stop = min(start for start, _ in extents), max(stop for _, stop in extents)
    notes = []
    for verb, day in (("start", start), ("end", stop - DAY)):
        (at,) = periods.index(np.array([day]))
        if 0 <= at < len(periods):
            empty = (
                start - periods.starts[at] if verb == "start" else periods.stops[at] - stop
            ).astype(int)
            if empty > periods.days / 10 and _is_implausible(
                events, (stop - start).astype(int), empty
            ):
                notes.append(
                    f"The events {verb} on {day}, within the period {periods.labels[at]}. If the "
                    "data do too, that period is undercounted: set 'covers'."
                )
    return notes


def _is_implausible(events: float, days: float, empty_days: float) -> bool:
    return bool(events * np.log(days / (days + empty_days)) < np.log(IMPLAUSIBLE))


def _merged(extents: list[Extent]) -> list[Extent]:
    merged: list[Extent] = []
    for start, stop in sorted(extents):
        if merged and start <= merged[-1][1]:
            merged[-1] = (merged[-1][0], max(stop, merged[-1][1]))
        else:
            merged.append((start, stop))
    return merged
