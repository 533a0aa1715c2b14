"""The methods. Each supplies its effect, each row's share in its error, and the rows' weights."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from causalgrid.arrays import Floats
from causalgrid.errors import CausalgridError
from causalgrid.estimators.adjustment.nuisances import Nuisances
from causalgrid.estimators.learners import linear
from causalgrid.inference.result import TIE
from causalgrid.inference.scores import Dependence

SIGNS = -1, 1
MANY_PLACES = 50  # in degrees of freedom
DESCRIPTIONS = {
    "difference": "the arms' means; assumes a randomised treatment",
    "regression": "each arm's fit, averaged; assumes the outcome's model",
    "ipw": "weighted by the inverse propensity score; assumes the propensity's model",
    "matching": "matched on the propensity score, and corrected by the outcome's model",
    "dml": "cross-fitted and partially linear; assumes one slope in all rows",
    "aipw": "cross-fitted and doubly robust; assumes one of the two models",
}


@dataclass(frozen=True)
class Scored:
    effect: float
    scores: Floats | None  # None where the learner's own error is too large to ignore
    weights: Floats | None  # (row,), within each arm; None for a dose


def difference(data: Nuisances, on_treated: bool) -> Scored:
    weights = np.ones(len(data.y))
    return Scored(*_weighted_means(data, weights), weights)


def regression(data: Nuisances, on_treated: bool) -> Scored:
    target, (before, after) = _target(data, on_treated), data.outcomes
    if not data.learner.is_line:
        return Scored(
            float(target @ (after - before)), None, _inverse(data, data.propensity, on_treated)
        )
    # A line's mean prediction is a weighted mean of its arm's outcomes.
    weights, wanted = np.zeros(len(target)), target @ data.inputs
    for arm in data.arms:
        solver = linear.inverse_of(linear.products(data.inputs, arm))
        weights += arm * (data.inputs @ (solver @ wanted))
    return _doubly_robust(data, data.outcomes, weights, target)


def ipw(data: Nuisances, on_treated: bool) -> Scored:
    propensity = data.propensity
    weights = _inverse(data, propensity, on_treated)
    effect, scores = _weighted_means(data, weights)
    if not data.learner.is_line:
        return Scored(effect, None, weights)
    # The propensities are estimated, which takes out of the error what their own scores explain.
    turning = 1 - data.x if on_treated else propensity - data.x
    solver = linear.inverse_of(linear.products(data.inputs, propensity * (1 - propensity)))
    scores += (data.x - propensity) * (data.inputs @ (solver @ ((scores * turning) @ data.inputs)))
    return Scored(effect, scores, weights)


def matching(data: Nuisances, on_treated: bool) -> Scored:
    """Each row to the other arm's nearest in log odds, with replacement; ties share the match.

    The outcome's model makes up for what the matches still differ in.
    """
    log_odds = np.log(data.propensity) - np.log1p(-data.propensity)
    target = _target(data, on_treated)
    weights = target.copy()
    for arm in data.arms[: 2 - on_treated]:
        values, value, sizes = np.unique(
            log_odds[arm].round(10), return_inverse=True, return_counts=True
        )
        middles, others = (values[1:] + values[:-1]) / 2, np.sort(log_odds[~arm])
        below, above = (np.searchsorted(middles, others + side * TIE) for side in (-1, 1))
        is_between = below != above
        shares = target.max() / (sizes[below] + is_between * sizes[above])
        by_value = np.bincount(below, shares, len(values))
        weights[arm] += (by_value + np.bincount(above, shares * is_between, len(values)))[value]
    return _doubly_robust(data, data.outcomes, weights, target)


def aipw(data: Nuisances, on_treated: bool) -> Scored:
    target = _target(data, on_treated)
    weights = _inverse(data, data.bounded(data.held_out_propensity), on_treated) * target.max()
    return _doubly_robust(data, data.held_out_outcomes, weights, target)


def dml(data: Nuisances, on_treated: bool) -> Scored:
    """The partially linear model: what is left of the outcome, on what is left of the dose."""
    x, y = data.dose_left, data.y - data.held_out(data.y)
    if x @ x <= 1e-10 * len(x) * data.x.var():
        raise CausalgridError(f"{data.treatment_name!r} does not vary beyond the covariates.")
    effect = float(x @ y / (x @ x))
    return Scored(effect, x * (y - effect * x) / (x @ x), np.abs(x) if data.is_binary else None)


METHODS: dict[str, Callable[[Nuisances, bool], Scored]] = {
    method.__name__: method for method in (difference, regression, ipw, matching, dml, aipw)
}


def dependence_of(data: Nuisances, method: str, scored: Scored) -> Dependence:
    """With the method's weights on the outcomes, and the fit whose residuals its scores hold."""
    dependence = data.rows.dependence
    if dependence.is_independent or data.by_arm.fault:
        return data.by_arm
    if method == "dml" or scored.weights is None:
        weights = data.dose_left
        regressors = [data.x, weights]
    else:
        untreated, treated = (scored.weights @ arm for arm in data.arms)
        weights = scored.weights / np.where(data.treated, treated, -untreated)
        regressors = [data.x, weights] if method == "ipw" else [data.x]
        if is_in_sample(data, method):
            regressors = [data.inputs * arm[:, None] for arm in data.arms]
        if method != "regression" and has_many_places(data.by_arm):
            weights = data.x - data.x.mean()
    return dependence.resting_on(weights, regressors)


def has_many_places(by_arm: Dependence) -> bool:
    """If so, a place with a large inverse weight costs no more than an independent row would."""
    return by_arm.cluster is None and by_arm.freedom >= MANY_PLACES


def is_in_sample(data: Nuisances, method: str) -> bool:
    """A line that is fitted to all the rows leaves residuals that are too small."""
    return data.learner.is_line and method in ("regression", "matching")


def _target(data: Nuisances, on_treated: bool) -> Floats:
    """Each row's share in the population that the effect is about."""
    return data.x / data.x.sum() if on_treated else np.full(len(data.x), 1 / len(data.x))


def _inverse(data: Nuisances, propensity: Floats, on_treated: bool) -> Floats:
    return (propensity if on_treated else 1) / np.where(data.treated, propensity, 1 - propensity)


def _weighted_means(data: Nuisances, weights: Floats) -> tuple[float, Floats]:
    effect, scores = 0.0, np.zeros(len(weights))
    for sign, arm in zip(SIGNS, data.arms, strict=True):
        shares = weights * arm / (weights @ arm)
        effect += sign * (mean := float(shares @ data.y))
        scores += sign * shares * (data.y - mean)
    return effect, scores


def _doubly_robust(
    data: Nuisances, outcomes: list[Floats], weights: Floats, target: Floats
) -> Scored:
    before, after = outcomes
    missed = np.where(data.treated, data.y - after, before - data.y)
    parts = target * (after - before) + weights * missed
    return Scored(float(parts.sum()), parts - target * parts.sum(), weights)
