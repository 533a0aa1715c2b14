"""Each row's own expected effect: the S-, T-, X- and DR-learners (Künzel et al., 2019)."""

from collections.abc import Callable

import numpy as np

from causalgrid.arrays import Bools, Floats
from causalgrid.estimators.adjustment.nuisances import Nuisances
from causalgrid.estimators.learners.on_rows import Predictor

# The DR-learner's targets are as wild as its weights, and it only ranks and predicts.
LEAST_PROPENSITY = 0.05
PARTS = 3


def s(data: Nuisances, rows: Bools) -> Predictor:
    model = data.fit(np.c_[data.inputs, data.x], data.y, rows)
    return lambda new: model(np.c_[new, np.ones(len(new))]) - model(np.c_[new, np.zeros(len(new))])


def t(data: Nuisances, rows: Bools) -> Predictor:
    before, after = _arms(data, rows)
    return lambda new: after(new) - before(new)


def x(data: Nuisances, rows: Bools) -> Predictor:
    inputs, (before, after) = data.inputs, _arms(data, rows)
    gains = np.empty(len(data.y))
    untreated, treated = data.arms
    gains[treated] = data.y[treated] - before(inputs[treated])
    gains[untreated] = after(inputs[untreated]) - data.y[untreated]
    of_untreated, of_treated = (data.fit(inputs, gains, rows & arm) for arm in data.arms)
    propensity = data.fit(inputs, data.x, rows, is_binary=True)

    def predict(new: Floats) -> Floats:
        # Where few are treated, the untreated outcome is well known, and so their gains are.
        share = propensity(new).clip(0, 1)
        return share * of_untreated(new) + (1 - share) * of_treated(new)

    return predict


def dr(data: Nuisances, rows: Bools) -> Predictor:
    inputs, targets = data.inputs, np.zeros(len(data.y))
    part = np.empty(len(rows), int)
    part[data.order] = np.random.default_rng(data.seed).permutation(len(rows)) % PARTS
    for number in range(PARTS):
        train, here = rows & (part != number), rows & (part == number)
        before, after = (model(inputs[here]) for model in _arms(data, train))
        propensity = data.fit(inputs, data.x, train, is_binary=True)(inputs[here])
        propensity, y = data.bounded(propensity, LEAST_PROPENSITY), data.y[here]
        missed = np.where(
            data.treated[here], (y - after) / propensity, (before - y) / (1 - propensity)
        )
        targets[here] = after - before + missed
    # A mean of fits to different rows, since one fit follows the targets' noise.
    models = [data.fit(inputs, targets, rows & (part != number)) for number in range(PARTS)]
    return lambda new: np.mean([model(new) for model in models], axis=0)


META_LEARNERS: dict[str, Callable[[Nuisances, Bools], Predictor]] = {
    method.__name__: method for method in (s, t, x, dr)
}


def _arms(data: Nuisances, rows: Bools) -> list[Predictor]:
    return [data.fit(data.inputs, data.y, rows & arm) for arm in data.arms]
