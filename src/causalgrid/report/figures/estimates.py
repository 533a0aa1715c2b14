"""The figures that show estimates with their uncertainty."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from causalgrid.analyses.summary import MOST_TERMS
from causalgrid.inference.result import ALPHA
from causalgrid.report.figures.marks import intervals
from causalgrid.report.style import BLUE, GREY, VERMILION
from causalgrid.report.view import View
from causalgrid.results import format_estimate

# On one scale, an interval this many times as short as another is little more than a dot.
MOST_UNLIKE = 20


def ladder(view: View, figure: Figure) -> None:
    """Each rung's estimate and interval, against what it would be with no effect."""
    estimates = view.summary.estimates
    if not view.is_by_cell:
        numbers = [(one.effect, *(one.ci or (np.nan, np.nan))) for one in estimates.values()]
        rows = pd.DataFrame(numbers, columns=["effect", "low", "high"])
        intervals(axes := figure.subplots(), estimates, rows, stressed=[len(rows) - 1])
        axes.set_xlabel(view.effect_label)
        return
    row = figure.subplots(1, len(estimates), squeeze=False)[0]
    for axes in row[1 : len(row) - view.summary.has_mixed_units]:
        axes.sharex(row[0])
    for axes, (rung, estimate) in zip(row, estimates.items(), strict=True):
        is_headline = estimate is view.summary.headline
        colour = VERMILION if is_headline else BLUE
        if f"{rung}_null" in view.fit:
            draws = view.fit[f"{rung}_null"].to_numpy()
            reach = np.abs(draws).max() or abs(estimate.effect) / 100 or 1
            counts, edges = np.histogram(draws, 25, (-reach, reach))
            axes.stairs(counts / counts.max(), edges, fill=True, fc="0.75", ec=GREY, linewidth=0.5)
        if estimate.ci:
            # An open end is drawn as far out as the other, and then some.
            reach = 1.5 * np.abs(np.subtract(estimate.ci, estimate.effect)).min()
            ends = np.where(
                np.isinf(estimate.ci), estimate.effect + reach * np.sign(estimate.ci), estimate.ci
            )
            axes.plot(ends, [1.1, 1.1], color=colour, linewidth=2.5, solid_capstyle="butt")
        axes.plot([estimate.effect] * 2, [0, 1.1], color=colour, marker="o", markevery=[1])
        text = estimate.as_text()
        title = (
            f"{rung}{' (headline)' if is_headline else ''}\n{text['effect']}, p: {text['p-value']}"
        )
        axes.set_title(title, fontweight="bold" if is_headline else "normal")
        axes.set(ylim=(0, 1.2), yticks=[])
        axes.spines["left"].set_visible(False)
        axes.xaxis.set_major_locator(MaxNLocator(4))
    label = view.effect_label
    if view.summary.has_mixed_units:
        label = f"effect on {view.label('outcome')}; the headline's is on its rate, in log points"
    figure.supxlabel(f"{label} (grey: estimates to expect were it zero)", fontsize=9)


def terms(view: View, figure: Figure) -> None:
    """Each coefficient with its interval. Terms in very different units get their own scales."""
    rows, axes = pd.DataFrame(view.summary.term_rows[:MOST_TERMS]), figure.subplots()
    numbers = rows[["effect", "low", "high"]].astype(float)
    reach = numbers.abs().where(np.isfinite(numbers)).max(axis=1)
    is_rescaled = reach.max() > MOST_UNLIKE * reach[reach > 0].min()
    drawn = numbers.div(reach.where(reach > 0, 1), axis=0) if is_rescaled else numbers
    intervals(axes, rows["term"].astype(str), drawn)
    for place, (effect, low, high) in enumerate(numbers.to_numpy()):
        shown, interval = format_estimate(effect, (low, high))
        text = f"{shown} ({'no interval' if interval == 'none' else interval})"
        axes.text(1.02, place, text, va="center", transform=axes.get_yaxis_transform())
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
        label = "under half of the cells:\nmostly extrapolated" if number == 0 else ""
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
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1))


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
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1))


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
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1))
