"""What a table of regressions says about a rung that fits each cell."""

import numpy as np

from causalgrid.config.terms import parse_grouping
from causalgrid.errors import joined
from causalgrid.estimators.ave.cells import Fits
from causalgrid.estimators.ave.rungs import Fitted, Rung
from causalgrid.estimators.ave.strategy import Assumption
from causalgrid.estimators.design import Design
from causalgrid.estimators.groupings import combined
from causalgrid.results import Specification

TRENDS = {1: "cell[time]", 2: "cell[time, time^2]"}
# It stands for the series, other than trends, on which the guard gave each cell its own slopes.
FACTORS = "cell[common factors]"


def term_of(design: Design) -> str:
    if design.terms:
        return f"{design.treatment_name} (total)"
    return f"{design.treatment_name} (lag {design.lag})" if design.lag else design.treatment_name


def about_traits(design: Design) -> str:
    """That covariates which never change do nothing, and how to make them."""
    terms = [parse_grouping(term).names for term in design.groupings.fixed_effects]
    if not (idle := [name for name in design.traits if not any(name in t for t in terms)]):
        return ""
    term = f"{idle[0]}^time" if idle[0] in design.categories else f'"time[{idle[0]}]"'
    return (
        f"Each cell's level absorbs what never changes, so adjusting for {joined(idle)} does "
        f"nothing. For an effect of its own in each period, add {term} to 'fixed_effects'."
    )


def errors_of(design: Design, rung: Rung) -> str:
    if rung != "guarded":
        return f"by permuting {'cells' if rung == 'across_cells' else 'periods'}"
    return "clustered" if design.coordinates is None else "clustered, and widened for space"


def specification_of(fitted: Fitted, weights: str | None) -> Specification:
    design, fits, rung = fitted.design, fitted.fits, fitted.rung
    errors, clusters = errors_of(design, rung), {}
    if fitted.resampling.alternative != "two-sided":
        errors += ", one-sided"
    controls = (*design.covariates,)
    if rung == "across_cells":
        fixed_effects, controls, weights = ["time"], (*controls, *design.traits), None
    elif rung == "lscm":
        fixed_effects = ["cell"]
    else:
        fixed_effects, clusters = _fixed_effects(design, fits), _clusters(design, fits)
        if fits.strategy.corrects_feedback:
            controls += ("earlier outcome", "earlier treatment")
        if fits.assumption is Assumption.PAST_OUTCOMES:
            controls += ("earlier outcomes",)
    return Specification(
        outcome=design.outcome_name,
        observations=int(fits.observations.sum()),
        errors=errors,
        fixed_effects=tuple(fixed_effects),
        clusters=clusters,
        weights=weights,
        family=design.family,
        controls=controls,
        estimand=_estimand(fitted),
        is_rate=design.is_rate,
    )


def _estimand(fitted: Fitted) -> str:
    if fitted.curved and (doses := fitted.contrast):
        return f"the slope between the doses {doses[0]:.3g} and {doses[1]:.3g} ({fitted.learner})"
    if fitted.design.rings:
        return "the effect of treating all cells"
    if fitted.fits.strategy.imputes and not fitted.design.terms:
        return "the mean effect over the treated periods"
    return ""


def _fixed_effects(design: Design, fits: Fits) -> list[str]:
    # Under selection, a cell's earlier outcomes stand in for its level.
    levels = ["time"] if fits.assumption is Assumption.PAST_OUTCOMES else ["cell", "time"]
    trends = {"trend", "squared trend"} & set(fits.shared)
    slopes = [TRENDS[len(trends)]] if trends else []
    if set(fits.shared) - trends:
        slopes.append(FACTORS)
    return [*levels, *design.groupings.fixed_effects, *slopes]


def _clusters(design: Design, fits: Fits) -> dict[str, int]:
    """Those stated, or else the cells, among the cells in the fit."""
    in_fit = fits.observations > 0
    counts = {}
    for term, factors in design.groupings.clusters.items():
        codes = combined(factors)
        counts[term] = len(np.unique(codes[:, in_fit] if codes.shape[1] > 1 else codes))
    return counts or {"cell": int(in_fit.sum())}
