"""A treatment that answers earlier outcomes, as conflict does.

That biases each slope twice. If the outcome has memory, its past is a confounder, so the outcome
and treatment just before enter the fit. And a cell's means hold its future, which biases by the
order of 1 / periods: the weights are therefore changed until any steady dependence of later
treatment on earlier noise cancels (Mikusheva and Sølvsten, 2025). The half-panel jackknife removes
the same term, but a half of a short panel has no room for the shared regressors.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from causalgrid.arrays import Array, Floats, Ints, dot, inverse
from causalgrid.estimators.ave.cells import Fits, Status, shares_of
from causalgrid.estimators.ave.common_factors import Shared, find_shared, net_of_groupings
from causalgrid.estimators.ave.dose_paths import DosePaths, capped
from causalgrid.estimators.ave.noise import SPARE
from causalgrid.estimators.ave.reach import doses_of, marks, on_slopes, terms_in
from causalgrid.estimators.ave.strategy import Strategy
from causalgrid.estimators.ave.uncertainty import (
    by_observation,
    guarded_margins,
    needs_observations,
    sum_from,
    tested,
)
from causalgrid.estimators.cell_regression import Regressors, pooled_inverse
from causalgrid.estimators.design import Design, Terms
from causalgrid.estimators.fixed_effects.absorb import absorb_two_way, period_effects
from causalgrid.estimators.series import Series, missing_with
from causalgrid.inference.panel_scores import PanelScores, off_weights, score_sums
from causalgrid.inference.result import TestResult
from causalgrid.parallel.chunks import over_cells
from causalgrid.parallel.tally import Tally

FEWEST_PERIODS = 7
MOST_LEADS = 10
ROUNDS = 2


def has_room(design: Design) -> bool:
    return len(rows_with_a_past(design)) >= FEWEST_PERIODS


def rows_with_a_past(design: Design) -> Ints:
    """The rows whose periods back to just before the treatment are all there."""
    return design.rows_reaching(-design.lag - 1, 0)


@dataclass(frozen=True)
class _Model:
    """The treatment, the past and the covariates all have pooled slopes."""

    shared: Shared  # its covariates are those of the design, and then the past
    turn: Floats  # (period, period)

    def net(self, series: Series, weights: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        """(regressor, period, cell) and their instruments, the outcome, and each cell's freedom."""
        basis, effects = (
            Regressors(series.observed(), shared=self.shared.columns),
            self.shared.period_effects,
        )
        pairs = zip(series.arrays, effects.arrays, strict=True)
        net = series.refilled(basis.residual(*pair).values for pair in pairs)
        regressors = np.array([net.treatment, *net.controls])
        turned = [basis.residual(self.turn.T @ values).values * weights for values in regressors]
        return regressors, np.array(turned), net.outcome, series.complete().sum(axis=0) - basis.rank

    def moments(self, series: Series, weights: Floats) -> Tally:
        regressors, instruments, outcome, _ = self.net(series, weights)
        flat, x = instruments.reshape(len(regressors), -1), regressors[0]
        sums = {"zx": flat @ regressors.reshape(len(flat), -1).T, "zy": flat @ outcome.ravel()}
        return Tally({"variation": dot(x, x), "rows": series.complete().sum(axis=0)}, sums)

    def scores(self, slopes: Floats, mix: Floats, each: bool, **parts: Any) -> Tally:
        regressors, instruments, outcome, freedom = self.net(**parts)
        residuals = outcome - np.tensordot(slopes, regressors, 1)
        weights = np.tensordot(mix, instruments, 1)
        noise = off_weights(residuals, weights)
        tally = score_sums(weights, noise, freedom - 1.0, dot(weights, residuals))
        tally.cells.update(by_observation(weights, residuals) if each else {})
        return tally


class Past(NamedTuple):
    outcome: Array
    treatment: Array


def past_of(design: Design, rows: Ints) -> Past:
    """The outcome and the treatment just before the treatment of these rows."""
    return Past(design.outcome[rows - design.lag - 1], design.treatment[rows - 1])


def fit_with_feedback(whole: Design, paths: DosePaths) -> Fits:
    whole, rows = net_of_groupings(whole, paths.varies), rows_with_a_past(whole)
    past, design = past_of(whole, rows), whole.in_periods(rows)
    if whole.terms:
        *earlier, last = _earlier_doses(whole, rows)
        past = past._replace(treatment=last)
        design = replace(
            design, covariates=design.covariates | {f" {n}": v for n, v in enumerate(earlier)}
        )
    outcome = missing_with(design.outcome, *past)
    weights = design.cell_weights * capped(paths.cells["variation"] * (design.cell_weights > 0))
    weights = weights if design.rings else weights * paths.varies

    # The shared series are those of what the past leaves, which the first round estimates.
    of_outcome, of_treatment = 0.0, 0.0
    for _ in range(ROUNDS):
        left = outcome - of_outcome * past.outcome - of_treatment * past.treatment
        step = replace(design, outcome=left)
        shared = find_shared(step, spare=len(rows) // 2 - SPARE - len(design.series.controls))
        parts: dict[str, Any] = {"series": step.series.adding(past), "weights": weights}
        effects = period_effects(absorb_two_way(**parts)[0])
        model = _Model(replace(shared, period_effects=effects), _turn(shared.columns))
        tally = over_cells(model.moments, "correcting for feedback", **parts)
        solver = pooled_inverse(tally.sums["zx"], np.diag(tally.sums["zx"]) != 0)
        slopes = solver @ tally.sums["zy"]
        of_outcome, of_treatment = slopes[-len(past) :] + np.array([of_outcome, of_treatment])

    cells, variation = paths.fresh(), tally.cells["variation"]
    cells["status"][paths.varies & (variation == 0)] = Status.COLLINEAR
    by = variation * weights * inverse(design.cell_weights, design.cell_weights > 0)
    shares = shares_of(step, cells, guard=True, by=by)
    involved = (weights > 0) & (tally.cells["rows"] > 0) if design.rings else shares > 0
    observations = tally.cells["rows"] * involved

    def scored(terms: Terms) -> tuple[float, Tally]:
        effect, gradient = _carried(design, terms, slopes, of_outcome)
        work = partial(model.scores, slopes, gradient @ solver, needs_observations(design))
        return effect, over_cells(work, "testing", **parts)

    effect, tally = scored(terms_in(design))
    sums = {t: sum_from(design, *scored(t), involved, shared.magnification) for t in design.sums}
    scores = PanelScores.of(tally, involved, design.coordinates, shared.magnification)
    own = scores.scores * inverse(shares, shares > 0)
    cells["effect"] = np.where(shares > 0, effect + own - shares @ own, np.nan)
    fits = Fits(
        effect,
        TestResult(),
        cells,
        shares,
        len(rows),
        observations,
        Strategy.FEEDBACK,
        shared.names,
        scores=scores.scores,
        columns=shared.columns,
        sums=sums,
    )
    return tested(fits, guarded_margins(design, tally, scores, shares))


def _earlier_doses(design: Design, rows: Ints) -> list[Array]:
    """Those that acted on the earlier outcome, and are no term already."""
    doses, step = doses_of(design), design.lag + 1
    return [
        dose[rows - step] for (ring, lag), dose in doses.items() if (ring, lag + step) not in doses
    ]


def _carried(design: Design, terms: Terms, slopes: Floats, memory: float) -> tuple[float, Floats]:
    """The sum of these terms' effects, and its gradient in the slopes.

    With the earlier outcome held fixed, a slope lacks what that outcome carries on of the effect
    at a shorter delay.
    """
    every, step = terms_in(design), design.lag + 1
    shorter = np.array([[(ring, lag - step) == other for other in every] for ring, lag in every])
    carrying = np.linalg.inv(np.eye(len(every)) - memory * shorter)
    weights, gradient = marks(design, terms) @ carrying, np.zeros(len(slopes))
    effects = carrying @ np.append(slopes[0] - slopes[1 : len(every)].sum(), slopes[1 : len(every)])
    gradient[: len(every)] = on_slopes(weights)
    gradient[-len(Past._fields)] = weights @ shorter @ effects
    return float(marks(design, terms) @ effects), gradient


def _turn(columns: Floats) -> Floats:
    """T such that `M @ T @ M` sums to 0 along each diagonal that pairs noise with later treatment.

    M is the projection that removes the constant and the shared columns.
    """
    periods = len(columns)
    rest = np.eye(periods) - 1 / periods - columns @ columns.T
    leads = range(1, 1 + min(MOST_LEADS, round(np.trace(rest)) // 2))
    shifts = [np.eye(periods, k=-lead) for lead in leads]

    def diagonals(matrix: Floats) -> list[float]:
        return [np.trace(matrix, -lead) for lead in leads]

    system = np.transpose([diagonals(rest @ shift @ rest) for shift in shifts])
    amounts = np.linalg.lstsq(system, np.negative(diagonals(rest)))[0]
    return np.eye(periods) + np.tensordot(amounts, shifts, 1)
