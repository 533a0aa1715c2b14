"""The figures that show data and effects cell by cell."""

from textwrap import fill

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from causalgrid.arrays import Floats
from causalgrid.diagnostics.cells_used import UNLIKE
from causalgrid.report.facts import shortened
from causalgrid.report.figures.marks import period_ticks
from causalgrid.report.maps import DIVERGING, SEQUENTIAL, Canvas
from causalgrid.report.style import BLUE, GREY, VERMILION, halves, new_figure
from causalgrid.report.view import View

MOST_MARKS = 1500


def overlay(view: View, figure: Figure) -> None:
    """Where, and when, treatment and outcome are high."""
    doses, outcomes = (view.fit[f"{role}_by_cell"].to_numpy() for role in ("treatment", "outcome"))
    treatment, outcome = (f"mean {view.label(role)}" for role in ("treatment", "outcome"))
    space, time = figure.subfigures(1, 2, squeeze=False)[0]
    axes = {"space": space.subplots(), **time.subplot_mosaic([["treatment"], ["outcome"]])}
    if view.canvas:
        view.canvas.paint(axes["space"], outcomes, outcome, SEQUENTIAL)
        _mark_doses(axes["space"], view.canvas, doses, treatment)
    else:
        axes["space"].scatter(doses, outcomes, 14, BLUE, alpha=0.7, linewidths=0, rasterized=True)
        axes["space"].set(xlabel=treatment, ylabel=outcome, title="Each cell's means")
    for role, colour in (("treatment", VERMILION), ("outcome", BLUE)):
        axes[role].plot(view.fit[f"{role}_by_period"], color=colour, marker=".", markersize=4)
        axes[role].set_title(fill(f"{view.label(role)}, mean of cells", 45))
        period_ticks(axes[role], view.fit["period"].to_numpy())


def effects(view: View, figure: Figure) -> None:
    """The effect in each cell that counted."""
    own = np.where(view.of_headline("used"), view.of_headline("effect"), np.nan)
    used, axes = own[~np.isnan(own)], _beside_a_map(view, figure)
    if view.canvas:
        view.canvas.paint(axes[0], own, view.effect_label, DIVERGING, blank="not counted")
        axes[1].set_box_aspect(0.9)
    low, high = np.percentile(used, [1, 99]) if len(used) > 100 else (used.min(), used.max())
    span = (low, high) if high - low > 1e-9 * abs(high) else (low - 0.5, high + 0.5)
    counts, edges = np.histogram(np.clip(used, *span), int(np.clip(len(used) ** 0.5, 8, 40)), span)
    axes[-1].stairs(counts, edges, fill=True, color="0.75")
    axes[-1].axvline(view.summary.headline.effect, color=VERMILION, label="their weighted mean")
    extremes = " (extremes in the end bars)" if len(used) > 100 else ""
    axes[-1].set(xlabel=f"effect in the cell{extremes}", ylabel="cells")
    axes[-1].yaxis.set_major_locator(MaxNLocator(integer=True))
    axes[-1].legend()


def cell_weights(view: View, figure: Figure) -> None:
    """Each cell's part in the headline, and how that adds up."""
    used, axes = view.of_headline("used"), _beside_a_map(view, figure)
    weights = view.of_headline("weight")
    if view.canvas:
        relative = np.where(used, weights * used.sum(), np.nan)
        view.canvas.paint(
            axes[0], relative.round(9), "weight (1: the mean)", SEQUENTIAL, "not counted"
        )
        axes[1].set_box_aspect(0.9)
    shares = np.cumsum([0, *np.sort(weights[used])[::-1]])
    shown = np.unique(np.linspace(0, len(shares) - 1, 400).astype(int))
    axes[-1].plot(shown, shares[shown], color=VERMILION, label="the headline")
    axes[-1].plot([0, used.sum()], [0, 1], "--", color=GREY, label="equal weights")
    axes[-1].set(xlabel="cells, the heaviest first", ylabel="their share of the weight")
    axes[-1].yaxis.set_major_formatter(PercentFormatter(1))
    axes[-1].legend(loc="lower right")


def cells_used(view: View, figure: Figure) -> None:
    axes, rows = _beside_a_map(view, figure), view.rows("cells_used")
    if view.canvas:
        view.canvas.mark(axes[0], view.of_headline("used"), "counted", "not counted")
        axes[1].set_box_aspect(min(1, 0.15 + 0.1 * len(rows)))
    axes[-1].barh(rows.index, rows["difference_sd"], 0.6, color=BLUE)
    axes[-1].set_yticks(rows.index, [shortened(name, 20) for name in rows["variable"]])
    for place, colour in ((-UNLIKE, GREY), (0, "black"), (UNLIKE, GREY)):
        axes[-1].axvline(place, color=colour, linewidth=0.5, linestyle="--" if place else "-")
    axes[-1].set_xlabel("cells counted, less all cells (standard deviations)")
    axes[-1].invert_yaxis()


def variable_figure(canvas: Canvas, values: Floats, label: str) -> Figure:
    figure = new_figure(4, 3.6)
    canvas.paint(figure.subplots(), values, label, SEQUENTIAL)
    return figure


def _beside_a_map(view: View, figure: Figure) -> list[Axes]:
    return halves(figure) if view.canvas else [figure.subplots()]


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
