"""The figures of a difference in differences."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from causalgrid.report.figures import estimates
from causalgrid.report.figures.marks import period_ticks
from causalgrid.report.style import BLUE, GREY, VERMILION, key_above
from causalgrid.report.view import View


def event_study(view: View, figure: Figure) -> None:
    """With its simultaneous band, if it has one."""
    estimates.event_study(view, figure)
    axes, rows = figure.axes[0], pd.DataFrame(view.summary.event_study, dtype=float)
    if "simultaneous_low" not in rows:
        return
    ages, low, high = rows["periods_since"], rows["simultaneous_low"], rows["simultaneous_high"]
    colours = [VERMILION if age >= 0 else GREY for age in ages]
    axes.use_sticky_edges = False
    axes.bar(ages, high - low, 0.6, low, color=colours, alpha=0.2, zorder=0)
    if ages.min() < 0:
        axes.plot(-1, 0, "o", color=GREY, markerfacecolor="white", markersize=4)
    axes.set_ylabel(view.effect_label)


def trend_bounds(view: View, figure: Figure) -> None:
    axes, rows = figure.subplots(), view.rows("trend_bounds")
    colours = [BLUE if multiple else VERMILION for multiple in rows["multiple"]]
    axes.vlines(rows["multiple"], rows["low"], rows["high"], colours, linewidth=3)
    axes.axhline(0, color="black", linewidth=0.5)
    axes.set_xticks(rows["multiple"], [f"{multiple:g}" for multiple in rows["multiple"]])
    axes.set_xlabel("drift allowed in each period, as a multiple of the largest earlier step")
    axes.set_ylabel(view.effect_label)


def synthetic_control(view: View, figure: Figure) -> None:
    cohorts = view.rows("synthetic_control").groupby("cohort", sort=False)
    panels = figure.subplots(len(cohorts), sharex=True, squeeze=False)[:, 0]
    for axes, (cohort, rows) in zip(panels, cohorts, strict=True):
        periods, cells = rows["period"].to_numpy(), rows["cells"].iloc[0]
        axes.plot(rows["treated"].to_numpy(), color=VERMILION, label="treated")
        axes.plot(rows["synthetic"].to_numpy(), "--", color=BLUE, label="synthetic control")
        axes.axvline(np.argmax(periods == cohort) - 0.5, color="black", linewidth=0.5)
        axes.set_title(f"{cells:,} {'cell' if cells == 1 else 'cells'}, treated from {cohort}")
        axes.set_ylabel(view.label("outcome"))
        period_ticks(axes, periods)
    figure.legend(handles=panels[0].lines[:2], ncols=2, loc="outside upper center")


def synthetic_height(view: View) -> float:
    rows = view.rows("synthetic_control")
    return 1.4 + 1.6 * rows["cohort"].nunique() if len(rows) else 0


def placebo_test(view: View, figure: Figure) -> None:
    axes, effect = figure.subplots(), view.summary.headline.effect
    placebos = view.rows("placebo_test")["placebo"].to_numpy()
    reach = 1.05 * max(np.abs(placebos).max(), abs(effect)) or 1
    axes.stairs(
        *np.histogram(placebos, 25, (-reach, reach)), fill=True, fc="0.75", label="placebos"
    )
    axes.axvline(effect, color=VERMILION, label="the treated")
    axes.set(xlabel=view.effect_label, ylabel="placebos")
    axes.locator_params(axis="y", integer=True)
    key_above(axes)
