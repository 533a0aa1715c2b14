"""Borusyak, Jaravel and Spiess (2024), by the guard's imputation with white noise."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from causalgrid.arrays import Bools, Floats, dot, inverse, sums_by
from causalgrid.errors import CausalgridError
from causalgrid.estimators.ave.imputation import Model, Treated
from causalgrid.estimators.did.contrast import MOST_AGES, NO_CONTROLS, Contrast, Fitted
from causalgrid.estimators.did.sample import Sample
from causalgrid.estimators.fixed_effects.absorb import absorb
from causalgrid.estimators.fixed_effects.levels import Levels
from causalgrid.estimators.precision import Precision, Within
from causalgrid.estimators.series import Series

MOST_VALUES = 2**28  # of all the columns of a fit
MOST_LEADS = 10
# The probe is of the order of 1, and rounding leaves about 1e-10 of it.
UNEXPLAINED = 1e-5


def fit_imputation(sample: Sample) -> Fitted:
    if sample.analysis.controls == "never_treated":
        raise CausalgridError(
            "imputation fits every untreated observation, those of cells not yet treated too. "
            "Leave out 'controls'."
        )
    if degree := sample.design.groupings.trend_degree:
        is_short = (sample.known & ~sample.treated).sum(axis=0) <= degree
        sample = sample.without(is_short, "in cells with too few untreated periods for a trend")
    fit = UntreatedFit(sample) if sample.treated.any() else None
    if fit is None or not (compared := sample.treated & fit.is_predictable).any():
        raise CausalgridError(
            "No treated observation can be predicted from the untreated ones. Use coarser "
            "'fixed_effects', or leave out a covariate that marks the treatment."
        )

    def events() -> Iterator[tuple[int, Contrast]]:
        yield from _leads(sample)
        for age in range(min(MOST_AGES + 1, sample.periods)):
            if (shares := sample.shares_at(age, compared)).any():
                yield age, fit.contrast(shares)

    headline = fit.contrast(sample.shares(compared))
    counted = sample.counting(sample.treated & ~compared, NO_CONTROLS)
    return Fitted(counted, headline, events, fit.residuals)


def two_way_residuals(sample: Sample) -> Floats:
    design = replace(sample.design, traits={})
    return UntreatedFit(replace(sample, design=design, categories=())).residuals


class UntreatedFit:
    """A covariate that is constant in each cell has a slope, or its categories a level, by period.

    The `further` columns come last, and any that repeats the earlier ones is left out.
    """

    def __init__(self, sample: Sample, further: tuple[Bools, ...] = ()) -> None:
        self.sample, design, periods = sample, sample.design, sample.periods
        amounts, time = sample.amounts(), np.arange(periods)[:, None]
        count = len(design.covariates) + len(amounts) * (periods - 1)
        if (count + 2) * design.outcome.size > MOST_VALUES:
            raise CausalgridError(
                f"The covariates make {count:,} columns, as those that never change have one for "
                "each period. That is too many for imputation on this panel: use fewer."
            )
        columns = [*design.covariates.values()]
        columns += [(time == period) * one for one in amounts for period in range(1, periods)]
        by_period = {name: (codes[None], time) for name, codes in sample.codes().items()}
        effects = design.groupings.fixed_effects | {f"{n}^time": f for n, f in by_period.items()}
        levels = Levels.of(replace(design.groupings, fixed_effects=effects), *design.outcome.shape)
        cells = levels.cells(sample.weights, sample.onset)
        series = Series((_probe(sample, levels, columns),), design.outcome, (*columns, *further))
        self.precision = _precision(design.steps, design.groupings.trend_degree)
        fit, self.solver = absorb(series, cells, levels, self.precision)
        self.kept = fit.independent(fit.at.controls)
        mixes = np.array([fit.residual(at, self.kept) for at in (fit.at.treatment, fit.at.outcome)])
        everywhere = Treated(0, np.ones((levels.profiles, periods), bool))
        self.model = Model(fit, everywhere, mixes, fit.inverse(self.kept))
        self.tile, net, predicted = self.model.net(series, cells)
        unexplained, self.effects = (net - predicted) * sample.treated
        self.is_predictable = np.abs(unexplained) < UNEXPLAINED
        self.residuals = self.precision.apply(predicted[1])

    def contrast(self, shares: Floats) -> Contrast:
        tile, model, onset = self.tile, self.model, self.sample.onset
        own = self.precision.apply(tile.gaps.solve(shares))
        effects, mix = model.through_the_fit(model.totals(tile, own), self.solver)
        of_controls = self._weights(tile.at_cells(effects) + model.fit.net(tile, mix))
        effect, untreated = np.vdot(shares, self.effects), dot(own - of_controls, self.residuals)
        # Their Theorem 3 takes the effects about the mean of each cohort in each period, which
        # leaves nothing of the noise in a cohort of one.
        about_cohorts = untreated.copy()
        for period in np.flatnonzero(shares.any(axis=1)):
            here, found = shares[period], self.effects[period]
            sizes = sums_by(onset, here**2)
            means = sums_by(onset, here**2 * found) * inverse(sizes, sizes > 0)
            about_cohorts += here * (found - means[onset])
        scores = untreated + dot(shares, self.effects - effect)
        return Contrast(float(effect), shares, own, of_controls, scores, about_cohorts)

    def slope(self, column: int, shares: Floats) -> Contrast:
        """Of a column that marks the observations which have these shares."""
        net = self.model.fit.net(self.tile, self.model.slope_solver[column])
        weights, is_marked = self._weights(net), shares.any(axis=0)
        effect, scores = -self.model.mixes[1, column], dot(weights, self.residuals)
        return Contrast(float(effect), shares, weights * is_marked, -weights * ~is_marked, scores)

    def _weights(self, fitted: Floats) -> Floats:
        return self.precision.apply(self.tile.gaps.filled(fitted)) * self.tile.weights


def _leads(sample: Sample) -> Iterator[tuple[int, Contrast]]:
    """Their Test 1: a regression on the untreated observations, from the last such period."""
    reach = min(MOST_LEADS, MOST_VALUES // 4 // sample.known.size)
    is_placed = sample.known & sample.adopts & sample.is_dated
    marks = {age: is_placed & (sample.ages == age) for age in range(-2, -reach - 1, -1)}
    marks = {age: marked for age, marked in marks.items() if marked.any()}
    if not marks:
        return
    fit = UntreatedFit(sample, (*marks.values(), is_placed & (sample.ages < -reach)))
    columns = fit.model.fit.at.controls[-len(marks) - 1 : -1]
    for age, column in sorted(zip(marks, columns, strict=True)):
        if column in fit.kept:
            yield age, fit.slope(column, sample.shares_at(age, sample.known))


def _probe(sample: Sample, levels: Levels, columns: list[Floats]) -> Floats:
    """An outcome that the model fits exactly. Where it is not predicted, no outcome can be."""
    rng = np.random.default_rng(0)
    probe = np.zeros(sample.known.shape) + rng.normal(size=(sample.periods, 1))
    for codes in levels.codes:
        probe += rng.normal(size=codes.max() + 1)[codes][levels.profile].T
    for column in columns:
        known = column[sample.known]
        probe += rng.normal() * (column - known.mean()) / (known.std() or 1)
    return probe


def _precision(steps: Floats, degree: int) -> Precision:
    if not degree:
        return Within(len(steps))
    trends = np.linalg.qr(np.vander(steps, degree + 1))[0]
    return Precision(np.eye(len(steps)) - trends @ trends.T, len(steps) - degree - 1)
