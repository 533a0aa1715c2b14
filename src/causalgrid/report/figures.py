"""The figures that show data and effects cell by cell."""

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from causalgrid.arrays import Floats
from causalgrid.overview import Overview, overview_of
from causalgrid.periods import period_labels
from causalgrid.report.facts import labelled
from causalgrid.report.maps import Canvas
from causalgrid.report.style import BLUE, VERMILION, new_figure
from causalgrid.results import HEADLINE
from causalgrid.summary import Summary

MOST_MARKS = 1500


def overlay_figure(summary: Summary, panel: xr.Dataset, canvas: Canvas | None) -> Figure:
    """Where, and when, treatment and outcome are high."""
    treatment, outcome = (panel[summary.analysis[role]] for role in ("treatment", "outcome"))
    seen = {"treatment": overview_of(treatment), "outcome": overview_of(outcome)}
    doses, outcomes = seen["treatment"].mean, seen["outcome"].mean
    figure = new_figure(5.2 if canvas else 4)
    axes = figure.subplot_mosaic(
        [["space", "treatment"], ["space", "outcome"]], width_ratios=[1.4, 1]
    )
    if canvas:
        canvas.paint(axes["space"], outcomes, f"mean {labelled(outcome)}", "YlGnBu")
        _mark_doses(axes["space"], canvas, doses, f"mean {labelled(treatment)}")
    else:
        axes["space"].scatter(doses, outcomes, 14, BLUE, alpha=0.7, linewidths=0, rasterized=True)
        axes["space"].set(xlabel=f"mean {labelled(treatment)}", ylabel=f"mean {labelled(outcome)}")
        axes["space"].set_title("Each cell's means")
    labels = period_labels(panel["time"].to_numpy())
    ticks = np.arange(0, len(labels), -(-len(labels) // (5 if len(labels[0]) < 6 else 3)))
    for role, data, colour in (("treatment", treatment, VERMILION), ("outcome", outcome, BLUE)):
        axes[role].plot(seen[role].period_mean, color=colour, marker=".", markersize=4)
        axes[role].set_title(f"{labelled(data)}, mean of cells")
        axes[role].set_xticks(ticks, [labels[tick] for tick in ticks])
    return figure


def effects_figure(summary: Summary, fit: xr.Dataset, canvas: Canvas | None) -> Figure:
    """The effect in each cell that counted."""
    effects = fit[f"{HEADLINE}_effect"].where(fit[f"{HEADLINE}_used"]).to_numpy()
    used = effects[~np.isnan(effects)]
    figure = new_figure(5.2 if canvas else 3.2)
    if canvas:
        space, axes = figure.subplots(1, 2, width_ratios=[1.4, 1])
        canvas.paint(space, effects, "effect in the cell", "PuOr_r", blank="not counted")
        axes.set_box_aspect(0.9)
    else:
        axes = figure.subplots()
    low, high = np.percentile(used, [1, 99]) if len(used) > 100 else (used.min(), used.max())
    span = (low, high) if high - low > 1e-9 * abs(high) else (low - 0.5, high + 0.5)
    axes.hist(np.clip(used, *span), int(np.clip(len(used) ** 0.5, 8, 40)), span, color="0.75")
    axes.axvline(summary.headline.effect, color=VERMILION, label="their mean")
    axes.set(
        xlabel="effect in the cell" + " (extremes in the end bars)" * (len(used) > 100),
        ylabel="cells",
    )
    axes.yaxis.set_major_locator(MaxNLocator(integer=True))
    axes.legend()
    return figure


def variable_figure(data: xr.DataArray, seen: Overview, canvas: Canvas) -> Figure:
    figure = new_figure(3.7, 3.2)
    label = ("mean " if "time" in data.dims else "") + labelled(data)
    canvas.paint(figure.subplots(), seen.mean, label, "YlGnBu")
    return figure


def _mark_doses(axes: Axes, canvas: Canvas, doses: Floats, label: str) -> None:
    """Circles whose area grows with the dose, on the cells with the highest."""
    least, most = np.nanmin(doses), np.nanmax(doses)
    marked = np.flatnonzero(doses > least)
    if not len(marked):
        return
    if len(marked) > MOST_MARKS:
        marked = marked[np.argsort(doses[marked], kind="stable")[-MOST_MARKS:]]
        label += f", highest {MOST_MARKS:,} cells"
    largest = np.clip(90_000 / len(doses), 8, 160)
    look = {"facecolors": "none", "edgecolors": VERMILION, "linewidths": 0.7}
    sizes = largest * (doses[marked] - least) / (most - least)
    axes.scatter(canvas.x[marked], canvas.y[marked], sizes, **look)  # type: ignore[arg-type]
    keys = [
        axes.scatter([], [], largest * share, label=f"{least + share * (most - least):.3g}", **look)  # type: ignore[arg-type]
        for share in (0.2, 0.6, 1)
    ]
    axes.legend(handles=keys, title=label, ncols=3, loc="lower center", bbox_to_anchor=(0.5, 1))
