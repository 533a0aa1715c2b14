"""The checks' figures, each drawn from its check's table."""

from textwrap import fill

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from causalgrid.report.facts import shortened
from causalgrid.report.figures.marks import intervals, period_ticks
from causalgrid.report.fonts import in_the_small_font
from causalgrid.report.style import BLUE, GREY, VERMILION, halves, key_above
from causalgrid.report.view import View

ROLES = ("treatment", VERMILION), ("outcome", BLUE)


def shared_course(view: View, figure: Figure) -> None:
    (steps, trends), rows = halves(figure), view.rows("shared_course")
    intervals(steps, rows["step"], rows, stressed=[len(rows) - 1])
    steps.plot(rows["effect"], rows.index, color=GREY, linewidth=0.8)
    _shade_the_headline(view, steps)
    for role, colour in ROLES:
        means = view.fit[f"{role}_by_period"].to_numpy()
        scores = (means - np.nanmean(means)) / (np.nanstd(means) or 1)
        trends.plot(scores, color=colour, label=shortened(getattr(view.summary.analysis, role), 20))
    period_ticks(trends, view.fit["period"].to_numpy())
    trends.set_ylabel("mean of cells, standardised")
    key_above(trends)


def leads(view: View, figure: Figure) -> None:
    axes, rows = figure.subplots(), view.rows("leads").iloc[:-1].astype(float)
    delays = rows["periods_later"]
    own = delays.isin(view.summary.analysis.lags)
    parts = {
        "before it: should be 0": (delays < 0, GREY),
        "the delay studied": (own, VERMILION),
        "other delays": ((delays >= 0) & ~own, BLUE),
    }
    for label, (chosen, colour) in parts.items():
        axes.vlines(delays[chosen], rows["low"][chosen], rows["high"][chosen], colour)
        axes.plot(delays[chosen], rows["effect"][chosen], "o", color=colour, label=label, ms=4)
    axes.axhline(0, color="black", linewidth=0.5)
    axes.set(xlabel="periods from the treatment to the outcome", ylabel=view.effect_label)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    key_above(axes)


def spillovers(view: View, figure: Figure) -> None:
    axes, rows = figure.subplots(), view.rows("spillovers")
    intervals(axes, rows["treatment_in"], rows, stressed=[len(rows) - 1])
    axes.set_xlabel(f"{view.effect_label}, of one more unit in each of these cells")


def influence(view: View, figure: Figure) -> None:
    axes, rows = figure.subplots(), view.rows("influence")
    # The town, and not the coordinates; older results have neither.
    towns = rows.reindex(columns=["place"], fill_value="")["place"].str.partition(";")[0]
    towns = towns.map(in_the_small_font)
    names = rows["kind"] + " " + rows["without"]
    intervals(
        axes, names + (", " + towns.str.removeprefix("centre: ")).where(towns != "", ""), rows
    )
    axes.set_ylabel("left out")
    _shade_the_headline(view, axes)


def dependence(view: View, figure: Figure) -> None:
    parts = [("serial_dependence", "periods_apart"), ("spatial_dependence", "neighbours")]
    both = halves(figure) if len(view.rows("spatial_dependence")) else [figure.subplots()]
    for axes, (check, key) in zip(both, parts, strict=False):
        rows = view.rows(check)
        if axes is not both[0]:
            axes.sharey(both[0])
        for name, colour in (("treatment", VERMILION), ("noise", BLUE)):
            axes.plot(rows.index, rows[name], "o-", color=colour, label=name, markersize=4)
        axes.axhline(0, color="black", linewidth=0.5)
        axes.set_xticks(rows.index, [fill(str(name), 14) for name in rows[key]])
        axes.set(xlabel=key.replace("_", " "), ylabel="correlation")
        axes.margins(x=0.15)
        key_above(axes)


def sensitivity(view: View, figure: Figure) -> None:
    axes, rows = figure.subplots(), view.rows("sensitivity")
    top = min(1, max(0.01, 2.5 * rows[["of_treatment", "of_outcome"]].to_numpy().max()))
    of_treatment = np.linspace(0, min(top, 0.999), 400)[1:]
    for (_, row), dashes in zip(rows[:2].iterrows(), ("-", "--"), strict=True):
        if size := row["of_treatment"]:
            # The bias is the same wherever `outcome * treatment / (1 - treatment)` is.
            needed = size**2 / max(1 - size, 1e-9) * (1 - of_treatment) / of_treatment
            label = row["confounder"].removeprefix("that ")
            axes.plot(of_treatment, needed, dashes, color=VERMILION, label=label)
    for (_, row), marker in zip(rows[2:].iterrows(), "os^Dv<>ph*" * len(rows), strict=False):
        place = row["of_treatment"], row["of_outcome"]
        axes.plot(*place, marker, color=BLUE, label=shortened(row["confounder"]), clip_on=False)
    axes.set(xlim=(0, top), xlabel="share of the treatment that a confounder explains")
    axes.set(ylim=(0, top), ylabel="share of the outcome")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    key_above(axes)


def placebos(view: View, figure: Figure) -> None:
    rows = view.rows("placebos")
    # Each has its own units.
    for number, (axes,) in enumerate(figure.subplots(len(rows), squeeze=False)):
        intervals(axes, [rows["placebo"][number]], rows.iloc[[number]])
    axes.set_xlabel(f"effect of {view.label('treatment')}, in the placebo's own units")


def grid(view: View, figure: Figure) -> None:
    rows = view.rows("grid").astype({"effect": float}).sort_values("effect", kind="stable")
    _variants(view, figure.subplots(), rows)


def location(view: View, figure: Figure) -> None:
    _variants(view, figure.subplots(), view.rows("location"))


def _variants(view: View, axes: Axes, rows: pd.DataFrame) -> None:
    intervals(axes, rows["variant"], rows, stressed=[rows.index.get_loc(0)])
    _shade_the_headline(view, axes)


def _shade_the_headline(view: View, axes: Axes) -> None:
    ci = view.summary.headline.ci
    if ci and np.isfinite(ci).all():
        axes.use_sticky_edges = False
        axes.axvspan(*ci, facecolor=VERMILION, alpha=0.1, zorder=0)
    axes.set_xlabel(f"{view.effect_label}; shaded: the headline's interval")
