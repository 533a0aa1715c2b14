"""Marks that several figures share."""

from collections.abc import Iterable
from textwrap import fill

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from causalgrid.arrays import Floats
from causalgrid.report.facts import shortened
from causalgrid.report.style import BLUE, VERMILION
from causalgrid.results import format_estimate

# An interval is cut short once it is this many times as long as the span of all the shorter ones.
TOO_WIDE = 4


def intervals(
    axes: Axes, names: Iterable[str], rows: pd.DataFrame, stressed: Iterable[int] = ()
) -> None:
    """A line for each row's `effect`, `low` and `high`, from the top down.

    An arrow marks one that runs off the scale.
    """
    effect, low, high = rows.reindex(columns=["effect", "low", "high"]).to_numpy(float).T
    places, stressed = np.arange(len(rows)), set(stressed)
    colours = np.array([VERMILION if place in stressed else BLUE for place in places])
    left, right = _window(effect, low, high)
    axes.hlines(places, low.clip(left, right), high.clip(left, right), [*colours])
    axes.scatter(np.where(effect.clip(left, right) == effect, effect, np.nan), places, 18, colours)
    for end, is_cut, arrow in ((left, low < left, "<"), (right, high > right, ">")):
        if is_cut.any():
            axes.scatter(
                np.full(is_cut.sum(), end), places[is_cut], 24, colours[is_cut], marker=arrow
            )
    for place in places[np.isnan(effect)]:
        axes.text(0.01, place, "no estimate", va="center", transform=axes.get_yaxis_transform())
    axes.axvline(0, color="black", linewidth=0.5)
    axes.set_yticks(places, [_in_two_lines(name) for name in names])
    axes.locator_params(axis="x", nbins=5)
    axes.set_ylim(len(rows) - 0.5, -0.5)


def with_numbers(axes: Axes, names: Iterable[str], rows: pd.DataFrame) -> None:
    """Each row's estimate and interval, under its name."""
    labels = []
    for name, (effect, *ci) in zip(names, rows[["effect", "low", "high"]].to_numpy(), strict=True):
        shown, interval = format_estimate(effect, (*ci,))
        numbers = f"\n{shown} ({'no interval' if interval == 'none' else interval})"
        labels.append(shortened(name, 30) + ("" if np.isnan(effect) else numbers))
    axes.set_yticks(range(len(labels)), labels)


def _window(effect: Floats, low: Floats, high: Floats) -> tuple[float, float]:
    """It holds 0 and the shorter half of the intervals, and then each that is not far longer."""
    known = ~np.isnan(effect)
    points = np.column_stack([np.fmin(low, effect), effect, np.fmax(high, effect)])[known]
    sides = np.abs(np.diff(points))
    # A one-sided interval counts by its closed side.
    widths = np.where(np.isinf(sides).any(axis=1), 2 * sides.min(axis=1), sides.sum(axis=1))
    ends = [0.0, *points[widths == 0, 1]]
    order = [row for row in np.argsort(widths) if widths[row]]
    for rank, row in enumerate(order):
        if 2 * rank < len(order) or widths[row] <= TOO_WIDE * np.ptp(ends):
            ends += filter(np.isfinite, points[row])
    room = (TOO_WIDE - 1) / 2 * (np.ptp(ends) or 1)
    return min(ends) - room, max(ends) + room


def _in_two_lines(name: str) -> str:
    return fill(shortened(name, 52), 28)


def period_ticks(axes: Axes, labels: np.ndarray) -> None:
    ticks = np.arange(0, len(labels), -(-len(labels) // (5 if len(labels[0]) < 6 else 3)))
    axes.set_xticks(ticks, labels[ticks])
