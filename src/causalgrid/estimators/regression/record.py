"""What a regression returns."""

import re
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy.special import stdtr

from causalgrid.arrays import Floats
from causalgrid.errors import joined, listing
from causalgrid.estimators.regression.coefficients import Coefficients
from causalgrid.estimators.regression.data import Data
from causalgrid.estimators.regression.errors import Uncertainty
from causalgrid.estimators.regression.first_stage import FirstStage
from causalgrid.estimators.regression.negative_weights import NegativeWeights
from causalgrid.estimators.regression.parameters import levels_used
from causalgrid.inference.result import ALPHA
from causalgrid.results import (
    TERM_COLUMNS,
    RowsEstimate,
    Specification,
    aligned,
    format_estimate,
    format_p,
    percentage,
)

COLUMNS = pd.Index([*TERM_COLUMNS, "conventional_p_value"])


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class RegressionEstimate(RowsEstimate):
    """`effect` is the first treatment's slope, or the sum of its lags'; for Poisson, in log points.

    `terms` has a row for each slope. `standard_error` and `conventional_p_value` are fixest's. The
    interval and `p_value` also allow for few or uneven clusters.
    """

    terms: pd.DataFrame
    covariance: pd.DataFrame | None  # of the terms; None for the default errors of a panel
    dropped: dict[str, int]  # rows, by reason
    collinear: tuple[str, ...]  # the terms that are left out
    levels: dict[str, int] = field(default_factory=dict)  # of each fixed effect
    negative_weights: float | None = None  # for a lasting treatment, their share of treated rows
    of_negative_weights: str = ""  # the same in words
    first_stage_f: float | None = None
    is_weak: bool = False  # and so the interval and the p-value are Anderson and Rubin's
    anderson_rubin: list[tuple[float, float]] | None = None  # the effects that their test accepts
    overidentification_p_value: float | None = None  # that several instruments agree
    first_stage_rests_on: str = ""

    def __repr__(self) -> str:
        if len(self.terms) == 1:
            return super().__repr__()
        rows = [["term", "effect", "95% interval", "p-value"]]
        for term, effect, _, low, high, p_value, _ in self.terms.itertuples():
            numbers = format_estimate(effect, (low, high))
            rows.append([term, *numbers, format_p(None if np.isnan(p_value) else p_value)])
        return "\n".join([super().__repr__(), "", *aligned(rows)])


def record_of(
    found: Coefficients,
    errors: Uncertainty,
    stage: FirstStage | None = None,
    negative: NegativeWeights | None = None,
) -> RegressionEstimate:
    fit, model, terms = found.fit, found.fit.sample.model, found.fit.sample.terms
    count, estimates = len(found.regressors), found.estimates
    labels = pd.Index(terms.labels(found.regressors), name="term")
    table = np.full((len(estimates), len(COLUMNS)), np.nan)
    table[:, 0], covariance = estimates, None
    for row, test in zip(table, errors.tests, strict=True):
        if interval := test.ci():
            row[1:5] = test.error, *interval, test.p_value()
    if errors.conventional is not None:
        covariance = _positive(errors.conventional[-count:, -count:])
        table[:, 1] = np.sqrt(np.diag(found.contrasts @ covariance @ found.contrasts.T).clip(0))
        table[:, 5] = 2 * stdtr(errors.freedom, -np.abs(estimates) / table[:, 1].clip(1e-150))
    if stage and stage.is_weak:
        table[:, 2:5] = np.nan
        table[0, 2:5] = (
            *(stage.hull or (np.nan, np.nan)),
            np.nan if stage.p_value is None else stage.p_value,
        )
    table[np.isnan(table[:, 4]), 5] = np.nan
    effect, error, low, high, p_value, usual = (None if np.isnan(n) else float(n) for n in table[0])
    assert effect is not None
    ci = None if low is None or high is None else (low, high)

    statistics = {"First-stage F": stage.f} if stage else {}
    if not stage and model.family == "gaussian":
        residual, products = found.moments.residuals[0], fit.net.products
        name = "Within R²" if model.fixed_effects else "R²"
        statistics[name] = float(1 - residual @ products @ residual / products[-1, -1])
    sentences = [
        errors.tests[0].note,
        percentage(effect, ci) if model.family == "poisson" else "",
        f"The effect is the sum of {round(found.contrasts[0].sum())} lags."
        if len(table) > count
        else "",
        _other_terms(found),
        stage.sentence.strip() if stage else "",
        errors.sentence,
        "" if stage and stage.is_weak else _conventional(p_value, usual),
        fit.census.sentence(),
        f"Collinear, and left out: {listing(found.collinear)}." if found.collinear else "",
        *(f"Categories of {name} are measured from {base}." for name, base in terms.bases.items()),
        negative.sentence() if negative else "",
    ]
    how = (
        "two-stage least squares"
        if stage
        else "Poisson regression"
        if model.family == "poisson"
        else "least squares"
    )
    effects = (
        f", with fixed effects of {joined(model.fixed_effects)}" if model.fixed_effects else ""
    )
    assumes = "the instruments act only through the treatment" if stage else "no other confounder"
    return RegressionEstimate(
        method="regression",
        description=f"{how}{effects}; assumes {'that ' if stage else ''}{assumes}",
        scope="the effect in the rows whose treatment the instruments move"
        if stage
        else "the process behind the rows, weighted by variation",
        effect=effect,
        ci=ci,
        p_value=p_value,
        standard_error=error,
        cells_used=int(fit.census.cells.sum()),
        rows_used=fit.census.rows,
        rows_dropped=sum(fit.census.dropped.values()),
        note=" ".join(filter(None, sentences)),
        terms=pd.DataFrame(table[-count:], labels, COLUMNS),
        covariance=None if covariance is None else pd.DataFrame(covariance, labels, labels),
        specification=Specification(
            outcome=model.outcome,
            observations=fit.census.rows,
            errors=errors.label,
            fixed_effects=tuple(_by_role(term, fit.sample.data) for term in model.fixed_effects),
            clusters={_by_role(term, fit.sample.data): n for term, n in errors.clusters.items()},
            family=model.family,
            weights=model.weights,
            statistics=statistics,
        ),
        dropped=fit.census.account(),
        collinear=tuple(found.collinear),
        levels={effect.name: levels for effect, levels in levels_used(fit)},
        negative_weights=negative.share if negative else None,
        of_negative_weights=negative.sentence() if negative else "",
        first_stage_f=stage.f if stage else None,
        is_weak=bool(stage and stage.is_weak),
        anderson_rubin=stage.accepted if stage else None,
        overidentification_p_value=stage.overidentification_p_value if stage else None,
        first_stage_rests_on=stage.rests_on if stage else "",
    )


def _positive(covariance: Floats) -> Floats:
    """Two-way and Conley's errors can give a negative variance, which fixest takes out so."""
    scale = np.sqrt(np.abs(np.diag(covariance))).clip(1e-150)
    if np.linalg.eigvalsh(covariance / np.outer(scale, scale))[0] > -1e-9:
        return covariance
    strengths, vectors = np.linalg.eigh(covariance)
    return vectors * strengths.clip(0) @ vectors.T


def _other_terms(found: Coefficients) -> str:
    """A variable that also stands in a product has no one effect."""
    first, others = found.fit.sample.terms.columns[0].term, found.beside_the_first()
    return (
        f"It is the coefficient of {first} alone, which also enters {joined(others)}."
        if others
        else ""
    )


def _conventional(ours: float | None, usual: float | None) -> str:
    """A reader who has the published column will look for its p-value."""
    if (
        ours is None
        or usual is None
        or (ours < max(2 * usual, 0.001) and (ours <= ALPHA) == (usual <= ALPHA))
    ):
        return ""
    return f"The conventional p-value is {format_p(usual)}; ours allows for small samples."


def _by_role(term: str, data: Data) -> str:
    """With a panel's id and time columns as `cell` and `time`, so that a table's columns agree."""
    if data.steps is None or (term in data.values and term not in data.axes):
        return term
    return re.sub(
        r"[^\^\[\], ][^\^\[\],]*", lambda name: data.axes.get(name[0].strip(), name[0]), term
    )
