"""The figures that show estimates with their uncertainty."""

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from causalgrid.inference import ALPHA
from causalgrid.report.facts import labelled
from causalgrid.report.style import BLUE, GREY, VERMILION, WIDTH, new_figure
from causalgrid.results import HEADLINE
from causalgrid.summary import Summary


def ladder_figure(summary: Summary, fit: xr.Dataset) -> Figure:
    """Each rung's estimate and interval, against what it would be with no effect."""
    figure = new_figure(2.7)
    row = figure.subplots(1, len(summary.estimates), sharex=True, squeeze=False)[0]
    for axes, (rung, estimate) in zip(row, summary.estimates.items(), strict=True):
        colour = VERMILION if rung == HEADLINE else BLUE
        if f"{rung}_null" in fit:
            draws = fit[f"{rung}_null"].to_numpy()
            reach = np.abs(draws).max() or abs(estimate.effect) / 100 or 1
            counts, edges = np.histogram(draws, 25, (-reach, reach))
            axes.stairs(
                counts / counts.max(),
                edges,
                fill=True,
                facecolor="0.75",
                edgecolor=GREY,
                linewidth=0.5,
            )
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
            f"{rung}{' (headline)' * (rung == HEADLINE)}\n{text['effect']}, p: {text['p-value']}"
        )
        axes.set_title(title, fontweight="bold" if rung == HEADLINE else "normal")
        axes.set(ylim=(0, 1.2), yticks=[])
        axes.spines["left"].set_visible(False)
        axes.xaxis.set_major_locator(MaxNLocator(4))
    figure.supxlabel(f"{summary.question} (grey: estimates to expect with no effect)", fontsize=9)
    return figure


def curve_figure(summary: Summary, fit: xr.Dataset, panel: xr.Dataset) -> Figure:
    figure = new_figure(3.9, WIDTH * 0.8)
    axes, below = figure.subplots(2, sharex=True, height_ratios=[3.5, 1])
    for rung, colour, dashes in (("lscm", BLUE, "--"), (HEADLINE, VERMILION, "-")):
        doses, ave = fit[f"{rung}_dose"], fit[f"{rung}_ave"]
        axes.plot(doses, ave, dashes, color=colour, label=rung)
    for kind, label, strength in (("simultaneous_", "whole curve", 0.12), ("", "each dose", 0.2)):
        band = fit[f"{HEADLINE}_{kind}low"], fit[f"{HEADLINE}_{kind}high"]
        look = {"color": VERMILION, "alpha": strength, "linewidth": 0}
        axes.fill_between(doses, *band, label=f"95% band, {label}", **look)
    if contrast := summary.about["contrast"]:
        ends = np.interp(contrast, doses, ave)
        axes.plot(contrast, ends, "o", color=VERMILION, label="ends of the contrast")

    shown = [0, -1] if summary.about["is_binary"] else slice(None)
    cells, is_thin = (fit[f"{HEADLINE}_{key}"].to_numpy() for key in ("cells", "extrapolated"))
    step = float(doses[1] - doses[0])
    below.bar(doses[shown], cells[shown], 0.85 * step, color="0.7")
    for number, dose in enumerate(doses.to_numpy()[is_thin]):
        label = "under half of the cells:\nmostly extrapolated" * (number == 0)
        axes.axvspan(dose - step / 2, dose + step / 2, color="0.92", lw=0, zorder=0, label=label)
    if summary.about["is_binary"]:
        below.set_xticks([0, 1])
    treatment, outcome = (
        labelled(panel[summary.analysis[role]]) for role in ("treatment", "outcome")
    )
    axes.set_ylabel(f"mean {outcome}")
    below.set(xlabel=f"{treatment}, set for all cells used", ylabel="cells that\nspan the dose")
    below.yaxis.set_major_locator(MaxNLocator(2, integer=True))
    figure.legend(loc="outside right upper")
    return figure


def power_figure(summary: Summary, fit: xr.Dataset) -> Figure:
    figure = new_figure(3, WIDTH * 0.8)
    axes = figure.subplots()
    looks = {
        "naive": (GREY, ":"),
        "adjusted": (GREY, "-."),
        "lscm": (BLUE, "--"),
        HEADLINE: (VERMILION, "-"),
    }
    for rung in summary.calibration["false_alarms"]:
        colour, dashes = looks[rung]
        axes.plot(fit["planted"], fit[f"{rung}_power"], dashes, color=colour, label=rung)
    axes.axhline(ALPHA, color="black", linewidth=0.5, label="5%")
    axes.set(xlabel="planted effect", ylabel="panels in which it is significant", ylim=(0, 1.03))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    figure.legend(loc="outside right upper")
    return figure


def event_study_figure(summary: Summary) -> Figure:
    figure = new_figure(3, WIDTH * 0.8)
    axes = figure.subplots()
    rows = pd.DataFrame(summary.event_study, dtype=float)
    for after, part in rows.groupby(rows["periods_since"] >= 0):
        colour = VERMILION if after else GREY
        axes.vlines(part["periods_since"], part["low"], part["high"], color=colour)
        axes.plot(part["periods_since"], part["effect"], "o", color=colour, markersize=4)
    axes.axhline(0, color="black", linewidth=0.5)
    axes.set_xlabel(f"periods since {summary.analysis['treatment']} began")
    axes.set_ylabel(f"{summary.analysis['outcome']}, above its prediction")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    return figure


def groups_figure(summary: Summary) -> Figure:
    rows = pd.DataFrame(summary.groups[HEADLINE]["rows"])
    effect, low, high = rows[["effect", "low", "high"]].to_numpy(float).T
    figure = new_figure(1.2 + 0.2 * len(rows), WIDTH * 0.8)
    axes = figure.subplots()
    axes.hlines(rows.index, low, high, color=VERMILION)
    axes.plot(effect, rows.index, "o", color=VERMILION, markersize=4)
    axes.axvline(0, color="black", linewidth=0.5)
    axes.axvline(summary.headline.effect, color=GREY, linestyle="--", label="all cells")
    axes.set_yticks(rows.index, rows["group"].str[:40])
    axes.set(xlabel=summary.question, ylim=(len(rows) - 0.5, -0.5))
    figure.legend(loc="outside right upper")
    return figure
