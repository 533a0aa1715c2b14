"""The figures of an intervention."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from causalgrid.report.figures.marks import intervals, period_ticks
from causalgrid.report.maps import DIVERGING
from causalgrid.report.style import BLUE, GREY, VERMILION, key_above
from causalgrid.report.view import View


def durations(view: View, figure: Figure) -> None:
    axes, rows = figure.subplots(), view.rows("effective_periods").astype(float)
    tested, untested = rows[rows["low"].notna()], rows[rows["low"].isna()]
    axes.vlines(tested["periods"], tested["low"], tested["high"], BLUE)
    axes.plot(tested["periods"], tested["effect"], "o", color=BLUE)
    if len(untested):
        axes.plot(untested["periods"], untested["effect"], "x", color=GREY, label="no test")
        key_above(axes)
    axes.axhline(0, color="black", linewidth=0.5)
    pairs = zip(rows["periods"], rows["effective_periods"], strict=True)
    axes.set_xticks(rows["periods"], [f"{periods:g}\n({size:,.0f})" for periods, size in pairs])
    axes.set_xlim(0, rows["periods"].max() + 1)
    axes.set(xlabel="periods of intervention (effective periods)", ylabel=view.effect_label)


def change(view: View, figure: Figure) -> None:
    assert view.canvas
    values, label = view.fit["change"].to_numpy(), f"change in {view.label('outcome')}"
    # Most cells have no outcome at all, and would set the range of the colours.
    values = np.where(values == 0, np.nan, values)
    view.canvas.paint(figure.subplots(), values, label, DIVERGING, blank="none, or not counted")


def moderator(view: View, figure: Figure) -> None:
    axes, rows = figure.subplots(), pd.DataFrame(view.summary.group_rows)
    intervals(axes, rows["group"], rows)
    axes.set(
        xlabel=f"{view.effect_label}, in one cell", ylabel=getattr(view.summary.analysis, "by", "")
    )


def run_weights(view: View, figure: Figure) -> None:
    axes, weights = figure.subplots(), view.fit["run_weight"].to_numpy()
    arms = view.summary.tables["interventions"]
    for shares, arm, colour in zip(weights.T, arms, (BLUE, VERMILION), strict=True):
        axes.plot(shares * len(shares), color=colour, linewidth=0.7, label=arm["intervention"])
    period_ticks(axes, view.fit["run_end"].to_numpy())
    axes.set_ylabel("weight, beside a mean of 1")
    key_above(axes)


def totals(view: View, figure: Figure) -> None:
    axes, rows = figure.subplots(), view.rows("totals")
    axes.plot(rows["observed"] / rows["periods"], "o", color=VERMILION, label="observed")
    axes.plot(rows["fitted"] / rows["periods"], color=BLUE, label="fitted")
    period_ticks(axes, rows["from"].to_numpy())
    axes.set(ylabel=f"{view.summary.analysis.treatment} in a period", ylim=(0, None))
    key_above(axes)


def earlier_balance(view: View, figure: Figure) -> None:
    axes, rows = figure.subplots(), view.rows("earlier_balance")
    intervals(axes, rows["earlier"], rows)
    axes.set_xlabel("difference (standard deviations)")


def hidden_confounding(view: View, figure: Figure) -> None:
    axes, rows = figure.subplots(), view.rows("hidden_confounding")
    axes.fill_between(
        rows["gamma"], rows["least_effect"], rows["greatest_effect"], fc=BLUE, alpha=0.3
    )
    axes.axhline(0, color="black", linewidth=0.5)
    axes.set(xlabel="factor by which a period's propensity may be wrong", ylabel=view.effect_label)
