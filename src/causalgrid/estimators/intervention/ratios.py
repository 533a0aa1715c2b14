"""How much likelier each period's events are under an intervention than under the fitted model."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import logsumexp

from causalgrid.arrays import Floats
from causalgrid.estimators.intervention.propensity import TINY, Propensity
from causalgrid.estimators.intervention.totals import (
    Spread,
    fitted_lognormal,
    fitted_spread,
    log_probability,
    lognormal_log_probability,
)

STEP = 1e-3  # of central differences, in logs


@dataclass(frozen=True)
class Ratio:
    """One intervention, in each fitted period."""

    name: str
    logs: Floats
    derivatives: Floats  # (parameter, period): of `logs`, by the model's slopes and then spreads
    events: Floats  # those to expect on the map
    log_second_moments: Floats  # of the ratio, given the past; infinite if it has none
    surprises: Floats  # (statistic, period): of the events, less their means under the intervention


@dataclass(frozen=True)
class Arms:
    """Two interventions: the second in place of the first."""

    fit: Propensity
    ratios: tuple[Ratio, Ratio]
    influence: Floats  # (parameter, period): each period's share in the error of the model
    surprises: Floats  # as a ratio's, but under the model


class Scaling:
    """Multiples of the fitted intensity in a zone, which may be the whole map.

    Events outside the zone stay as they are, and tell of the period's gamma factor. The zone may
    also have bursts of its own.
    """

    def __init__(self, fit: Propensity, has_bursts: bool) -> None:
        likelihood, zone = fit.likelihood, fit.likelihood.data.zone
        self.fit, self.counts = fit, likelihood.counts
        self.inside, self.means = fit.totals, fit.means
        self.other_counts = self.outside = np.zeros(len(fit.totals))
        self.other_means, self.own_spread = fit.means, 0.0
        if zone is not None and not zone.all():
            self.counts = likelihood.by_period(zone[likelihood.cell].astype(float))
            self.other_counts = likelihood.counts - self.counts
            self.inside, self.outside = (fit.intensity[z].sum(axis=0) + TINY for z in (zone, ~zone))
            self.means, self.other_means = (
                likelihood.moments(fit.intensity * z[:, None], self.outside)[0]
                for z in (zone, ~zone)
            )
            self.own_spread = fitted_spread(self.counts, *self.law()) if has_bursts else 0.0
        mean, spread = self.law()
        self.lognormal, self.multiple = (
            fitted_lognormal(self.counts, mean, spread) if np.any(spread) else (0.0, 1.0)
        )

    def law(
        self, inside: float = 1, outside: float = 1, spread: float = 1, own: float = 1
    ) -> tuple[Floats, Spread]:
        """The mean and spread of the zone's count, with each of the fit's parts times a factor."""
        shared = spread * self.fit.spread
        seen = 1 + shared * self.other_counts
        mean = inside * self.inside * seen / (1 + shared * outside * self.outside)
        return mean, shared / seen + own * self.own_spread

    def modelled(self, scale: float = 1, multiple: float = 1, **factors: float) -> Floats:
        """The log probability of the zone's counts."""
        mean, spread = self.law(**factors)
        gamma = log_probability(self.counts, scale * mean, spread)
        if not self.lognormal:
            return gamma
        return gamma + self.lognormal * (self._if_lognormal(scale * mean, multiple) - gamma)

    def _if_lognormal(self, mean: Floats, factor: float) -> Floats:
        """Its multiple was fitted last, so it makes up for any error in the other spreads."""
        spread = self.law()[1] * self.multiple * factor
        return lognormal_log_probability(self.counts, mean, spread)

    def logs(self, scale: float, **factors: float) -> Floats:
        return self.modelled(scale, **factors) - self.modelled(**factors)

    def log_second_moments(self, scale: float) -> Floats:
        """Those of a gamma factor stand in for a lognormal's."""
        mean, spread = self.law()
        if not np.any(spread):
            return mean * (scale - 1) ** 2
        share = (1 + spread * mean) / (1 + spread * scale * mean)
        rest = 1 + spread * mean * (1 - (scale * share) ** 2)
        return np.where(rest > 0, np.log(share**2 / np.maximum(rest, TINY)) / spread, np.inf)

    def ratio(self, scale: float) -> Ratio:
        def by(part: str) -> Floats:
            return _derivative(lambda factor: self.logs(scale, **{part: factor}))

        of_slopes = by("inside") * self.means + by("outside") * self.other_means
        return Ratio(
            f"{scale:g} times",
            self.logs(scale),
            np.vstack([of_slopes, by("spread"), by("own"), by("multiple")]),
            scale * self.inside + self.outside,
            self.log_second_moments(scale),
            self._surprises(scale),
        )

    def _surprises(self, scale: float) -> Floats:
        return (self.counts - scale * self.law()[0])[None]

    def arms(self, first: float, second: float) -> Arms:
        own = _derivative(lambda factor: log_probability(self.counts, *self.law(own=factor)))
        tail = np.zeros(len(own))
        if self.lognormal:
            tail = _derivative(partial(self._if_lognormal, self.law()[0]))
        ratios = self.ratio(first), self.ratio(second)
        return Arms(self.fit, ratios, _influence(self.fit, own, tail), self._surprises(1))


class Density:
    """A Poisson number of events, which fall on the cells in fixed shares."""

    def __init__(self, whole_map: Scaling, shares: Floats) -> None:
        fit, likelihood = whole_map.fit, whole_map.fit.likelihood
        self.fit, self.shares = fit, shares
        with np.errstate(divide="ignore"):
            self.rest = likelihood.by_period(np.log(shares[likelihood.cell]))
        self.rest -= likelihood.of_places(fit.intensity) + whole_map.modelled()
        # The second moment of one event's ratio.
        self.each_event = shares**2 @ (1 / np.maximum(fit.intensity, 1e-100)) * fit.totals

    def logs(self, rate: float) -> Floats:
        return log_probability(self.fit.likelihood.counts, np.full(1, rate), 0) + self.rest

    def log_second_moments(self, rate: float) -> Floats:
        """A sum over the counts. It is cut far out, where the ratio is already of no use."""
        stride = max(rate**0.5 // 2, 1)
        counts = np.arange(0, 4 * rate + 50, stride)[:, None]
        logs = 2 * log_probability(counts, np.full(1, rate), 0) + counts * np.log(self.each_event)
        logs -= log_probability(counts, self.fit.totals, self.fit.spread)
        return np.maximum(logsumexp(logs, axis=0) + np.log(stride), 0)


def fixed_arms(densities: list[Density], rates: list[float]) -> Arms:
    first, second = densities
    fit, likelihood = first.fit, first.fit.likelihood
    # An event counts as 1, and by how much more the second density favours its cell.
    favour = (second.shares - first.shares) / (second.shares + first.shares + TINY)
    marks = np.array([np.ones(len(favour)), favour])
    seen = np.array([likelihood.by_period(mark[likelihood.cell]) for mark in marks])

    def ratio(density: Density, rate: float, remark: str) -> Ratio:
        return Ratio(
            f"{rate:g} a period{remark}",
            density.logs(rate),
            -np.vstack([fit.scores, _spread_score(fit)]),
            np.full(len(fit.totals), rate),
            density.log_second_moments(rate),
            seen - rate * (marks @ density.shares)[:, None],
        )

    ratios = (
        ratio(first, rates[0], ""),
        ratio(second, rates[-1], ", shifted" if favour.any() else ""),
    )
    return Arms(fit, ratios, _influence(fit), seen - marks @ fit.intensity)


def _influence(fit: Propensity, *other_scores: Floats) -> Floats:
    spreads = [score / (score @ score or 1) for score in (_spread_score(fit), *other_scores)]
    return np.vstack([fit.covariance @ fit.scores, *spreads])


def _spread_score(fit: Propensity) -> Floats:
    counts = fit.likelihood.counts
    return _derivative(lambda factor: log_probability(counts, fit.totals, factor * fit.spread))


def _derivative(function: Callable[[float], Floats]) -> Floats:
    """By the log of a factor, at 1."""
    return (function(np.exp(STEP)) - function(np.exp(-STEP))) / (2 * STEP)
