"""The figures of an adjustment for observed confounders."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from causalgrid.analyses.matching import roles_in
from causalgrid.estimators.adjustment.overlap import BINS, UNBALANCED
from causalgrid.estimators.matching.record import LEFT_OUT, Role
from causalgrid.report.facts import shortened
from causalgrid.report.maps import DIVERGING, MISSING, SEQUENTIAL
from causalgrid.report.style import BLUE, GREY, VERMILION, halves, key_above
from causalgrid.report.view import View

MOST_COVARIATES = 25


def balance(view: View, figure: Figure) -> None:
    axes, rows = figure.subplots(), view.rows("balance")
    worst = rows[["before", "after"]].abs().max(axis=1).nlargest(MOST_COVARIATES).index
    rows, places = rows.loc[worst], np.arange(len(worst))
    axes.axvspan(-UNBALANCED, UNBALANCED, facecolor="0.93", zorder=0)
    axes.plot(rows["before"], places, "o", color=GREY, fillstyle="none", label="before")
    axes.plot(rows["after"], places, "o", color=VERMILION, markersize=4, label="after")
    axes.set_yticks(places, [shortened(name, 30) for name in rows["covariate"]])
    is_binary = view.summary.about.is_binary or "matches" in view.summary.checks
    label = (
        "treated less untreated (standard deviations)" if is_binary else "correlation with the dose"
    )
    axes.set(xlabel=label, ylim=(len(places) - 0.5, -0.5))
    key_above(axes)


def matches(view: View, figure: Figure) -> None:
    """Where the matched cells are, and the treated ones that found no match."""
    assert view.canvas
    roles, weights = roles_in(view.fit), view.fit["match_weight"].to_numpy()
    kinds = {
        "treated, matched": (roles == Role.MATCHED, VERMILION),
        "treated, no match": (np.isin(roles, LEFT_OUT), "black"),
        "control": (roles == Role.CONTROL, BLUE),
        "buffer": (roles == Role.IN_BUFFER, "#f0e442"),
        "not used": (np.ones(len(roles), bool), MISSING),
    }
    kinds = {label: kind for label, kind in kinds.items() if kind[0].any()}
    codes, axes = np.argmax([where for where, _ in kinds.values()], axis=0), halves(figure)
    view.canvas.classify(axes[0], codes, {label: colour for label, (_, colour) in kinds.items()})
    of_controls = np.where(roles == Role.CONTROL, weights, np.nan)
    view.canvas.paint(axes[1], of_controls, "a control's weight", SEQUENTIAL, "no control")


def overlap(view: View, figure: Figure) -> None:
    axes, rows = figure.subplots(), view.rows("overlap")
    for arm, colour in (("untreated", BLUE), ("treated", VERMILION)):
        axes.stairs(
            rows[arm] / rows[arm].sum(), BINS, fill=True, color=colour, alpha=0.5, label=arm
        )
    axes.set(xlabel="propensity score", ylabel="share of the arm", xlim=(0, 1))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    key_above(axes)


def uplift(view: View, figure: Figure) -> None:
    (mean, total), rows = halves(figure), view.rows("heterogeneity")
    mean.plot(rows["share"], rows["uplift"], color=VERMILION)
    mean.axhline(view.summary.headline.effect, color=GREY, linestyle="--")
    mean.set(title="Uplift", ylabel=f"their mean {view.effect_label}")
    total.plot([0, *rows["share"]], [0, *rows["qini"]], color=VERMILION, label="best first")
    total.plot([0, *rows["share"]], [0, *rows["random"]], "--", color=GREY, label="at random")
    total.set(title="Qini", ylabel="gain for each row of the whole")
    total.legend()
    for axes in (mean, total):
        axes.set_xlabel("share of the rows treated")
        axes.xaxis.set_major_formatter(PercentFormatter(1))


def predicted(view: View, figure: Figure) -> None:
    """Each cell's or row's effect, as the other folds predict it."""
    effects, label = view.fit["predicted"].to_numpy(), f"predicted {view.effect_label}"
    axes = halves(figure) if view.canvas else [figure.subplots()]
    if view.canvas:
        view.canvas.paint(axes[0], effects, label, DIVERGING, blank="no overlap, or not counted")
        axes[1].set_box_aspect(0.9)
    known = effects[~np.isnan(effects)]
    reach = max(np.ptp(known), 1e-6 * np.abs(known).max(), 1e-12) / 100
    span = known.min() - reach, known.max() + reach
    axes[-1].stairs(*np.histogram(known, 40, span), fill=True, color="0.75")
    axes[-1].set(xlabel=label, ylabel="count")
