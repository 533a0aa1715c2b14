"""The kind `ate`: the average effect under observed confounding, by every method."""

from dataclasses import replace

import xarray as xr

from causalgrid.analyses.on_rows import (
    rows_methods,
    rows_of,
    rows_reach,
    screen_rows,
    summary_of,
    testable,
)
from causalgrid.analyses.registry import Findings, Kind
from causalgrid.analyses.summary import Summary
from causalgrid.config.analyses import Adjusting, Ate
from causalgrid.estimators.adjustment.ate import by_all_methods, chosen_method
from causalgrid.estimators.adjustment.nuisances import Nuisances
from causalgrid.estimators.learners.learner import learner_of
from causalgrid.estimators.rows import Rows
from causalgrid.results import AteEstimate

METHODS = {
    "difference": "the difference in means",
    "regression": "a regression in each arm",
    "ipw": "normalised inverse probability weighting",
    "matching": "bias-corrected matching on the propensity score, with replacement",
    "aipw": "cross-fitted augmented inverse probability weighting",
    "dml": "double machine learning in the partially linear model",
}


def analyse(panel: xr.Dataset, analysis: Ate, dag: object) -> Findings:
    data = nuisances(rows := rows_of(panel, analysis), analysis)
    method = chosen_method(data, analysis.method, analysis.target)
    comparison = by_all_methods(data, analysis.target)
    estimates = {name: without_concerns(one) for name, one in comparison.estimates.items()}
    headline = estimates.pop(method)
    checks = testable(headline) | headline.checks | {"agreement": comparison.agreement}
    return summary_of(panel, rows, analysis, headline, [*estimates.values()], checks), xr.Dataset()


def nuisances(rows: Rows, analysis: Adjusting) -> Nuisances:
    roles = analysis.treatment, analysis.outcome, analysis.covariates
    return Nuisances(rows, *roles, learner_of(analysis.learner), analysis.seed, analysis.folds)


def without_concerns(estimate: AteEstimate) -> AteEstimate:
    """A report shows those as checks."""
    return replace(estimate, note=estimate.short_note)


def methods(summary: Summary, analysis: Adjusting, more: str = "") -> list[str]:
    method = METHODS[summary.headline_method]
    how = f"by {method}, with the learner {analysis.learner} and {analysis.folds} folds{more}"
    return rows_methods(summary, how)


def reach(summary: Summary, analysis: Adjusting) -> list[str]:
    caveat = "It is causal only if the covariates hold every confounder."
    return [*rows_reach(summary, analysis), caveat]


KIND = Kind(analyse=analyse, screen=screen_rows, methods=methods, reach=reach)
