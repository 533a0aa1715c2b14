"""The figures of a border design."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from causalgrid.report.figures.adjusting import MOST_COVARIATES
from causalgrid.report.figures.marks import intervals
from causalgrid.report.maps import DIVERGING
from causalgrid.report.style import BLUE, VERMILION, key_above
from causalgrid.report.view import View


def jump(view: View, figure: Figure) -> None:
    axes, bins, lines = figure.subplots(), view.rows("support"), view.fit["border_lines"].to_numpy()
    sizes = 6 + 30 * bins["count"] / bins["count"].max()
    sides = ("untreated", BLUE, bins["distance"] < 0), ("treated", VERMILION, bins["distance"] >= 0)
    for (name, colour, own), line in zip(sides, lines, strict=True):
        axes.scatter(bins["distance"][own], bins["mean"][own], sizes[own], colour, alpha=0.6, lw=0)
        axes.plot(*line.T, color=colour, label=name)
    axes.axvspan(lines[0, 0, 0], lines[1, 1, 0], facecolor="0.95", zorder=0)
    axes.axvline(0, color="black", linewidth=0.5)
    axes.set(xlabel=view.label("treatment"), ylabel=view.label("outcome"))
    key_above(axes)


def weights(view: View, figure: Figure) -> None:
    assert view.canvas
    values = view.fit["border_weight"].to_numpy()
    values = np.where(values == 0, np.nan, 100 * values)
    view.canvas.paint(figure.subplots(), values, "weight (%)", DIVERGING, blank="not counted")


def bandwidths(view: View, figure: Figure) -> None:
    axes, rows = figure.subplots(), view.rows("bandwidths")
    names = [f"{width:,.4g}" for width in rows["bandwidth"]]
    intervals(axes, names, rows, np.flatnonzero(rows["times"] == 1).tolist())
    axes.set(xlabel=view.effect_label, ylabel="bandwidth")


def placebo_borders(view: View, figure: Figure) -> None:
    axes, rows = figure.subplots(), view.rows("placebo_borders")
    rows = pd.concat([rows, pd.DataFrame(view.summary.term_rows).assign(distance=0.0)])
    rows = rows.sort_values("distance")
    names = [f"{at:+,.4g}" if at else "the border" for at in rows["distance"]]
    intervals(axes, names, rows, np.flatnonzero(rows["distance"] == 0).tolist())
    axes.set(xlabel=f"jump in {view.label('outcome')}", ylabel=view.label("treatment"))


def covariate_balance(view: View, figure: Figure) -> None:
    axes, rows = figure.subplots(), view.rows("covariate_balance")
    rows = rows.sort_values("p_value", kind="stable").head(MOST_COVARIATES)
    ends = rows[["effect", "low", "high"]].astype(float)
    intervals(axes, rows["covariate"], ends.div(rows["standard_deviation"].astype(float), axis=0))
    axes.set_xlabel("jump at the border (standard deviations)")
