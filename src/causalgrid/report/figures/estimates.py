"""The figures that show estimates with their uncertainty."""

from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from causalgrid.analyses.summary import MOST_TERMS
from causalgrid.arrays import Floats
from causalgrid.inference.result import ALPHA
from causalgrid.report.figures.marks import intervals, with_numbers
from causalgrid.report.style import BLUE, GREY, VERMILION, key_above
from causalgrid.report.view import View

# On one scale, an interval this many times as short as another is little more than a dot.
MOST_UNLIKE = 20


def ladder(view: View, figure: Figure) -> None:
    """Each rung's estimate and interval, against what it would be with no effect."""
    summary = view.summary
    rungs = [*summary.estimates]
    # Rungs in other units get a scale of their own.
    parts = [[*part] for _, part in groupby(rungs, summary.is_in_logs)]
    ratios = [len(part) for part in parts]
    column = figure.subplots(len(parts), squeeze=False, height_ratios=ratios)[:, 0]
    for axes, part in zip(column, parts, strict=True):
        estimates = [summary.estimates[rung] for rung in part]
        numbers = [(one.effect, *(one.ci or (np.nan, np.nan))) for one in estimates]
        rows = pd.DataFrame(numbers, columns=["effect", "low", "high"])
        stressed = [at for at, rung in enumerate(part) if rung == summary.headline_method]
        names = [f"{rung} (headline)" if at in stressed else rung for at, rung in enumerate(part)]
        intervals(axes, names, rows, stressed)
        with_numbers(axes, names, rows)
        left, right = axes.get_xlim()
        # The null's draws may widen the scale, but not so far as to flatten the intervals.
        limits = left - (right - left) / 2, right + (right - left) / 2
        for place, rung in enumerate(part):
            if f"{rung}_null" in view.fit:
                _null(axes, view.fit[f"{rung}_null"].to_numpy(), place, limits)
        axes.set_xlabel(f"effect on {view.outcome_label(part[0])}")


def _null(axes: Axes, draws: Floats, place: int, limits: tuple[float, float]) -> None:
    draws = draws[np.isfinite(draws)]
    if reach := np.abs(draws).max(initial=0):
        counts, edges = np.histogram(draws, 25, (-reach, reach))
        heights = place + 0.4 - 0.8 * counts / counts.max()
        look: Any = {"fill": True, "fc": "0.82", "zorder": 0}
        axes.stairs(heights, edges.clip(*limits), baseline=place + 0.4, **look)


def terms(view: View, figure: Figure) -> None:
    """Each coefficient with its interval. Terms in very different units get their own scales."""
    rows, axes = pd.DataFrame(view.summary.term_rows[:MOST_TERMS]), figure.subplots()
    numbers = rows[["effect", "low", "high"]].astype(float)
    reach = numbers.abs().where(np.isfinite(numbers)).max(axis=1)
    is_rescaled = reach.max() > MOST_UNLIKE * reach[reach > 0].min()
    drawn = numbers.div(reach.where(reach > 0, 1), axis=0) if is_rescaled else numbers
    intervals(axes, rows["term"].astype(str), drawn)
    with_numbers(axes, rows["term"].astype(str), numbers)
    if is_rescaled:
        axes.set(xticks=[0], xlim=(-1.1, 1.1))
    scales = "\n(each term on its own scale)" if is_rescaled else ""
    axes.set_xlabel(f"coefficient, for {view.label('outcome')}{scales}")


def posterior(view: View, figure: Figure) -> None:
    axes, draws = figure.subplots(), view.fit["posterior"].to_numpy()
    axes.stairs(*np.histogram(draws, 50), fill=True, color=BLUE, alpha=0.7)
    axes.axvline(0, color="black", linewidth=0.5)
    axes.set(xlabel=view.effect_label, ylabel="posterior draws")


def curve(view: View, figure: Figure) -> None:
    axes, below = figure.subplots(2, sharex=True, height_ratios=[3.5, 1])
    about, headline = view.summary.about_cells, view.summary.headline.method
    doses, ave = view.of_headline("dose"), view.of_headline("ave")
    if headline != "lscm" and "lscm_ave" in view.fit and not view.summary.is_rate:
        axes.plot(view.fit["lscm_dose"], view.fit["lscm_ave"], "--", color=BLUE, label="lscm")
    axes.plot(doses, ave, color=VERMILION, label=headline)
    for kind, label, strength in (("simultaneous_", "whole curve", 0.12), ("", "each dose", 0.2)):
        band = view.of_headline(f"{kind}low"), view.of_headline(f"{kind}high")
        axes.fill_between(doses, *band, label=f"95% band, {label}", fc=VERMILION, alpha=strength)
    if contrast := about.contrast:
        ends = np.interp(contrast, doses, ave)
        axes.plot(contrast, ends, "o", color=VERMILION, label="ends of the contrast")

    shown, step = [0, -1] if about.is_binary else slice(None), doses[1] - doses[0]
    below.bar(doses[shown], view.of_headline("cells")[shown], 0.85 * step, color="0.7")
    for number, dose in enumerate(doses[view.of_headline("extrapolated")]):
        label = "mostly extrapolated" if number == 0 else ""
        axes.axvspan(dose - step / 2, dose + step / 2, fc="0.92", zorder=0, label=label)
    if about.is_binary:
        below.set_xticks([0, 1])
    label = view.label("outcome")
    if view.summary.is_rate:
        label = f"{view.summary.analysis.outcome} as an amount,\nwere what stands not to shrink"
    axes.set_ylabel(f"mean {label}")
    below.set_xlabel(f"{view.label('treatment')}, set for all cells used")
    below.set_ylabel("cells that\nspan the dose")
    below.yaxis.set_major_locator(MaxNLocator(2, integer=True))
    key_above(axes)


def power(view: View, figure: Figure) -> None:
    axes = figure.subplots()
    looks = {"naive": (GREY, ":"), "adjusted": (GREY, "-."), "lscm": (BLUE, "--")}
    assert view.summary.calibration
    for rung in (r for r in view.summary.calibration["false_alarms"] if f"{r}_power" in view.fit):
        colour, dashes = looks.get(rung, (VERMILION, "-"))
        axes.plot(view.fit["planted"], view.fit[f"{rung}_power"], dashes, color=colour, label=rung)
    axes.axhline(ALPHA, color="black", linewidth=0.5, label="5%")
    axes.set(xlabel="planted effect", ylabel="panels in which it is significant", ylim=(0, 1.03))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    key_above(axes)


def event_study(view: View, figure: Figure) -> None:
    axes, rows = figure.subplots(), pd.DataFrame(view.summary.event_study, dtype=float)
    for after, part in rows.groupby(rows["periods_since"] >= 0):
        colour = VERMILION if after else GREY
        axes.vlines(part["periods_since"], part["low"], part["high"], color=colour)
        axes.plot(part["periods_since"], part["effect"], "o", color=colour, markersize=4)
    axes.axhline(0, color="black", linewidth=0.5)
    axes.set_xlabel(f"periods since {view.label('treatment')} began")
    axes.set_ylabel(f"{view.outcome_label(view.summary.headline_method)},\nabove its prediction")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))


def groups(view: View, figure: Figure) -> None:
    axes, rows = figure.subplots(), pd.DataFrame(view.summary.group_rows)
    intervals(axes, rows["group"], rows)
    axes.axvline(
        view.summary.headline.effect, color=VERMILION, linestyle="--", label="all together"
    )
    axes.set_xlabel(view.effect_label)
    key_above(axes)
