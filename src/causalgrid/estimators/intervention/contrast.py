"""Hájek's estimator: the difference of two weighted means, over runs of periods.

Series are on all the panel's periods. A run is filed under its last period, and has a weight of 0
if the run or its outcome is not wholly seen.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from causalgrid.arrays import Bools, Floats
from causalgrid.estimators.cell_regression import pooled_inverse
from causalgrid.estimators.intervention.ratios import Arms
from causalgrid.estimators.intervention.regressors import Regressors
from causalgrid.estimators.intervention.sample import Sample
from causalgrid.inference.overlapping import moving_sum, overlapping_test
from causalgrid.inference.result import TestResult

MOST_LEVERAGE, ROUNDING = 0.7, 1e-12
SHIFTS = 2  # that the interval holds, as one undoes only about half of the bias


@dataclass(frozen=True)
class Runs:
    data: Regressors
    periods: int
    lag: int
    used: Bools

    @classmethod
    def of(cls, sample: Sample, data: Regressors, periods: int, has_outcome: Bools) -> "Runs":
        lag = sample.analysis.lag
        is_whole = moving_sum(data.periods.astype(float), periods) == periods
        used = is_whole & sample.unbroken(periods - 1, lag) & np.roll(has_outcome, -lag)
        return cls(data, periods, lag, used)

    def summed(self, by_period: Floats) -> Floats:
        """(run used,): over each one's periods, of a series of the fitted periods."""
        return moving_sum(self.data.on_the_panel(by_period), self.periods)[self.used]

    def later(self, values: Floats, by: int) -> Floats:
        """On the last axis, the value so many periods after each run's last; 0 for those unused."""
        return np.where(self.used, np.roll(values, -by, axis=-1), 0)

    def within(self, by_period: Floats) -> Floats:
        """(series and period of the run, run), from (series, fitted period)."""
        whole = self.data.on_the_panel(by_period)
        return np.vstack([self.later(whole, -back) for back in range(self.periods)])

    def weights(self, logs: Floats) -> tuple[Floats, float]:
        """Each run's share, and the log of the weights' mean. All are 0 if no run is possible."""
        logs, shares = self.summed(logs), np.zeros(len(self.used))
        if np.isinf(highest := logs.max()):
            return shares, -np.inf
        shares[self.used] = np.exp(logs - highest)
        return shares / shares.sum(), float(highest + np.log(shares.sum() / len(logs)))

    def expected_size(self, log_second_moments: Floats) -> float:
        """The effective number of periods that the fitted model leads one to expect."""
        return float(np.exp(-self.summed(log_second_moments)).sum())

    def over_their_periods(self, of_runs: Floats) -> Floats:
        """(fitted period,): the sum over the runs that hold each."""
        return moving_sum(of_runs[::-1], self.periods)[::-1][self.data.periods]


def effective_size(weights: Floats) -> float:
    return float(weights.sum() ** 2 / (weights @ weights)) if weights.any() else 0.0


@dataclass(frozen=True)
class Mean:
    value: float
    scores: Floats  # (period,): each one's share in its error
    shift: float  # what would be added had the weights met the interventions' expected events

    def __sub__(self, other: "Mean") -> "Mean":
        return Mean(self.value - other.value, self.scores - other.scores, self.shift - other.shift)


@dataclass(frozen=True)
class Contrast:
    """The second intervention in place of the first, for one duration."""

    runs: Runs
    arms: Arms

    @cached_property
    def weights(self) -> list[Floats]:
        return [self.runs.weights(ratio.logs)[0] for ratio in self.arms.ratios]

    @cached_property
    def _shortfalls(self) -> list[Floats]:
        """For each arm, the weights on the runs that give its `shift`.

        A sample often lacks the rare runs that would have large weights. The weighted events then
        fall short of the intervention's, and a regression on the events says what that costs.
        """
        runs = self.runs
        surprises = runs.within(self.arms.surprises)
        surprises -= runs.used * surprises[:, runs.used].mean(axis=1, keepdims=True)
        products = surprises @ surprises.T
        slopes = pooled_inverse(products, np.diag(products) > 0) @ surprises
        pairs = zip(self.arms.ratios, self.weights, strict=True)
        return [-(runs.within(ratio.surprises) @ weights) @ slopes for ratio, weights in pairs]

    def mean(self, arm: int, values: Floats, sizes: Floats | float = 1.0) -> Mean:
        """The weighted sum of each run's `values`, over that of its `sizes`."""
        runs, weights = self.runs, self.weights[arm]
        if not (total := float(np.sum(weights * sizes))):
            return Mean(np.nan, np.zeros(len(weights)), 0)
        value = float(weights @ values) / total
        residuals = (values - value * sizes) / total
        residuals[np.abs(residuals) <= ROUNDING * np.abs(values) / total] = 0
        scores = weights * residuals
        # The fit takes up chance imbalances, so an estimated propensity makes the error smaller.
        gradient = self.arms.ratios[arm].derivatives @ runs.over_their_periods(scores)
        of_the_fit = runs.data.on_the_panel(gradient @ self.arms.influence)
        scores += moving_sum(of_the_fit, runs.periods) / runs.periods
        # As in a jackknife: heavy runs have pulled the mean, and the fit, towards themselves.
        on_the_mean = moving_sum(weights * sizes / total, runs.periods)
        on_the_mean = moving_sum(on_the_mean[::-1], runs.periods)[::-1] / runs.periods
        on_the_fit = moving_sum(runs.data.on_the_panel(self.arms.fit.leverage), runs.periods + 1)
        for leverage in (on_the_mean, on_the_fit):
            scores /= 1 - np.minimum(leverage, MOST_LEVERAGE)
        return Mean(value, scores, float(self._shortfalls[arm] @ residuals))

    def change(self, values: Floats, sizes: Floats | float = 1.0) -> Mean:
        return self.mean(1, values, sizes) - self.mean(0, values, sizes)

    def test(self, mean: Mean) -> TestResult:
        lags = self.runs.periods + self.runs.lag - 1
        return overlapping_test(mean.value, mean.scores, lags, SHIFTS * mean.shift)


def numbers_of(effect: float, test: TestResult) -> dict[str, float]:
    """A row of a table, with NaN where there is no test."""
    low, high = test.ci() or (np.nan, np.nan)
    p_value = np.nan if (found := test.p_value()) is None else found
    return {"effect": effect, "low": low, "high": high, "p_value": p_value}
