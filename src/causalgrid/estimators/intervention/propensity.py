"""The intensity of events given the past: log-linear, and constant within each cell.

Counts are Poisson given a gamma factor that a period's cells share. The likelihood is then that of
the period's total, times that of its events' places, and is concave in the coefficients.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from causalgrid.arrays import Bools, Floats, sums_by
from causalgrid.errors import CausalgridError
from causalgrid.estimators.cell_regression import pooled_inverse
from causalgrid.estimators.intervention.regressors import Regressors
from causalgrid.estimators.intervention.totals import fitted_spread, log_probability

# Newton's method stops with this much log-likelihood left to gain.
CONVERGED, MOST_STEPS = 1e-12, 200
# Values of each regressor that are worked on at once, so that they stay in the processor's cache.
BLOCK = 2**14
TINY = 1e-300


class Likelihood:
    """Regressors are centred. Those of the periods alone come last, the intercept among them."""

    def __init__(self, data: Regressors) -> None:
        self.data, (cells, periods) = data, data.events.shape
        local = {name: v for name, v in data.columns.items() if len(v) > 1}
        shared = {name: v for name, v in data.columns.items() if len(v) == 1}
        self.names = [*local, *shared, "intercept"]
        self.centres = np.array([*(v.mean() for v in (local | shared).values()), 0])
        self.local = [*local.values()]
        self.shared = np.vstack([*(v - v.mean() for v in shared.values()), np.ones(periods)])
        self.offset = np.log(data.area)
        self.cell, self.period = np.nonzero(data.events)
        self.amount = data.events[self.cell, self.period]
        self.counts = self.by_period(np.ones(len(self.cell)))
        at_events = [
            np.broadcast_to(v, (cells, periods))[self.cell, self.period] for v in self.local
        ]
        sums = [
            self.by_period(v - centre) for v, centre in zip(at_events, self.centres, strict=False)
        ]
        self.sums = np.vstack([*sums, self.shared * self.counts])  # (regressor, period), at events

    def by_period(self, at_events: Floats) -> Floats:
        return sums_by(self.period, self.amount * at_events, self.data.events.shape[1])

    def _blocks(self) -> Iterator[slice]:
        step = max(BLOCK // len(self.counts), 1)
        return (slice(start, start + step) for start in range(0, len(self.offset), step))

    def intensity(self, slopes: Floats) -> Floats:
        """(cell, period): the events to expect."""
        local = len(self.local)
        of_cells = self.offset[:, None] - slopes[:local] @ self.centres[:local]
        pairs = [*zip(slopes, self.local, strict=False)]
        of_cells = of_cells + sum(slope * v for slope, v in pairs if v.shape[1] == 1)
        of_periods, result = slopes[local:] @ self.shared, np.empty(self.data.events.shape)
        for cells in self._blocks():
            logs = np.add(of_cells[cells], of_periods, out=result[cells])
            for slope, values in pairs:
                if values.shape[1] > 1:
                    logs += slope * values[cells]
            np.exp(np.minimum(logs, 300, out=logs), out=logs)
        return result

    def of_places(self, intensity: Floats) -> Floats:
        """(period,): the log-likelihood of the events' cells, given their number."""
        shares = intensity[self.cell, self.period] / (intensity.sum(axis=0) + TINY)[self.period]
        return self.by_period(np.log(shares + TINY))

    def moments(self, intensity: Floats, weights: Floats) -> tuple[Floats, Floats]:
        """Under the intensity: each period's means, and their covariances weighted and added up."""
        local, totals = len(self.local), intensity.sum(axis=0) + TINY
        sums, products = np.zeros((local, len(totals))), np.zeros((local, local))
        for cells in self._blocks() if local else ():
            mass = intensity[cells]
            block = np.empty((local, *mass.shape))
            for row, values, centre in zip(block, self.local, self.centres, strict=False):
                np.subtract(values[cells], centre, out=row)
            sums += np.einsum("kct,ct->kt", block, mass)
            block *= np.sqrt(mass * (weights / totals))
            products += (flat := block.reshape(local, -1)) @ flat.T
        means = sums / totals
        within = np.zeros((len(self.names),) * 2)
        within[:local, :local] = products - (means * weights) @ means.T
        return np.vstack([means, self.shared]), within


@dataclass(frozen=True)
class Propensity:
    likelihood: Likelihood
    slopes: Floats
    spread: float  # the variance of the gamma factor
    intensity: Floats  # (cell, period)
    totals: Floats  # (period,)
    means: Floats  # (regressor, period): the derivatives of the log of `totals`
    scores: Floats  # (regressor, period)
    covariance: Floats  # of the slopes, under the model

    @cached_property
    def leverage(self) -> Floats:
        """(period,): of each total on its own fit. They add up to the terms that totals decide."""
        reach = np.einsum("kt,kt->t", self.covariance @ self.means, self.means)
        return reach * self.totals / (1 + self.spread * self.totals)

    @property
    def uncentring(self) -> Floats:
        """The matrix that turns `slopes` into the coefficients of the regressors as given."""
        matrix = np.eye(len(self.slopes))
        matrix[-1] -= self.likelihood.centres
        return matrix


def fit_propensity(data: Regressors, has_bursts: bool) -> Propensity:
    likelihood = Likelihood(data)
    slopes = np.zeros(len(likelihood.names))
    slopes[-1] = np.log(likelihood.counts.mean() / data.area.sum())
    every = np.ones(len(likelihood.counts), bool)
    return _maximised(likelihood, slopes, has_bursts, every, CONVERGED)


def refitted(fit: Propensity, used: Bools) -> Propensity:
    """To these periods alone, and only as exactly as a check needs. It predicts all of them."""
    return _maximised(fit.likelihood, fit.slopes, bool(fit.spread), used, 0.01)


def _maximised(
    likelihood: Likelihood, slopes: Floats, has_bursts: bool, used: Bools, tolerance: float
) -> Propensity:
    counts, intensity = likelihood.counts, likelihood.intensity(slopes)

    def height(intensity: Floats) -> float:
        of_totals = log_probability(counts, intensity.sum(axis=0) + TINY, spread)
        return float((of_totals + likelihood.of_places(intensity))[used].sum())

    for _ in range(MOST_STEPS):
        totals = intensity.sum(axis=0) + TINY
        spread = fitted_spread(counts[used], totals[used]) if has_bursts else 0.0
        # The events to expect, once the period's total has shown how large its factor was.
        expected = used * totals * (1 + spread * counts) / (1 + spread * totals)
        means, information = likelihood.moments(intensity, expected)
        information += (means * expected / (1 + spread * totals)) @ means.T
        scores = used * likelihood.sums - means * expected
        covariance = pooled_inverse(information, np.diag(information) > 0)
        step = covariance @ (gradient := scores.sum(axis=1))
        if (gain := step @ gradient / 2) < tolerance:
            return Propensity(
                likelihood, slopes, spread, intensity, totals, means, scores, covariance
            )
        before, intensity = height(intensity), likelihood.intensity(slopes + step)
        # A very small gain is lost in rounding, and needs no such care.
        while gain > 1e-4 and height(intensity) < before + step @ gradient / 10:
            step, gain = step / 2, gain / 2
            intensity = likelihood.intensity(slopes + step)
        slopes = slopes + step
    raise CausalgridError(
        "The intensity of events has no best fit, as when covariates tell exactly where they fall. "
        "Use fewer covariates, and only such as are known before the period."
    )
