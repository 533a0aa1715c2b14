"""Marks that several figures share."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from causalgrid.report.facts import shortened
from causalgrid.report.style import BLUE, VERMILION


def intervals(
    axes: Axes, names: Iterable[str], rows: pd.DataFrame, stressed: Iterable[int] = ()
) -> None:
    """A line for each row's `effect`, `low` and `high`, from the top down."""
    effect, low, high = rows.reindex(columns=["effect", "low", "high"]).to_numpy(float).T
    places, stressed = np.arange(len(rows)), set(stressed)
    colours = [VERMILION if place in stressed else BLUE for place in places]
    # An open end is drawn well past all the others.
    known = np.array([0, *effect, *low, *high])
    reach = 2 * np.abs(known[np.isfinite(known)]).max()
    low, high = low.clip(-reach), high.clip(None, reach)
    axes.hlines(places, low, high, colours)
    axes.scatter(effect, places, 18, colours, zorder=3)
    for place in places[np.isnan(effect)]:
        axes.text(0.01, place, "no estimate", va="center", transform=axes.get_yaxis_transform())
    axes.axvline(0, color="black", linewidth=0.5)
    axes.set_yticks(places, [shortened(name) for name in names])
    axes.locator_params(axis="x", nbins=5)
    axes.set_ylim(len(rows) - 0.5, -0.5)


def period_ticks(axes: Axes, labels: np.ndarray) -> None:
    ticks = np.arange(0, len(labels), -(-len(labels) // (5 if len(labels[0]) < 6 else 3)))
    axes.set_xticks(ticks, labels[ticks])
