"""An effect by delay, and by distance."""

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from causalgrid.report.figures.marks import intervals
from causalgrid.report.style import BLUE, GREY, VERMILION, halves, key_above
from causalgrid.report.view import View


def lags(view: View, figure: Figure) -> None:
    each, running = halves(figure)
    running.sharey(each)
    rows, checked = pd.DataFrame(view.summary.lags).astype(float), view.rows("leads").iloc[:-1]
    leads, delays = rows[rows["lag"] < 0], rows[rows["lag"] >= 0]
    if leads.empty and len(checked):
        leads = checked.astype(float).rename(columns={"periods_later": "lag"}).query("lag < 0")
    for part, colour, label in (
        (leads, GREY, "leads: should be 0"),
        (delays, BLUE, "at each delay"),
    ):
        if len(part):
            each.vlines(part["lag"], part["low"], part["high"], colour)
            each.plot(part["lag"], part["effect"], "o", color=colour, label=label, markersize=4)
    running.fill_between(
        delays["lag"], delays["total_low"], delays["total_high"], facecolor=VERMILION, alpha=0.15
    )
    running.plot(
        delays["lag"], delays["total"], "o-", color=VERMILION, label="running total", markersize=4
    )
    for axes in (each, running):
        axes.set_ylabel(view.effect_label)
        axes.axhline(0, color="black", linewidth=0.5)
        axes.set_xlabel("periods after the treatment")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        key_above(axes)


def rings(view: View, figure: Figure) -> None:
    axes, headline = figure.subplots(), view.summary.headline
    total = dict(
        zip(("effect", "low", "high"), (headline.effect, *(headline.ci or ())), strict=False)
    )
    rows = pd.DataFrame([*view.summary.rings, {"treatment_in": "all cells"} | total])
    intervals(axes, rows["treatment_in"], rows, stressed=[len(rows) - 1])
    axes.set_xlabel(f"{view.effect_label}, of one more unit in each of these cells")
