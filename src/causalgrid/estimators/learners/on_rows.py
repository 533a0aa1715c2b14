"""The learners of an outcome, and of the propensity of treatment."""

from collections.abc import Callable
from typing import Any

import numpy as np

from causalgrid.arrays import Bools, Floats
from causalgrid.errors import CausalgridError, suggestion
from causalgrid.estimators.learners import linear
from causalgrid.estimators.learners.learner import Learner, learner_of
from causalgrid.parallel.threads import thread_count

Predictor = Callable[[Floats], Floats]

NAMES = "linear", "random_forest", "lightgbm"
MOST_ROUNDS, PATIENCE, RATE = 60, 8, 0.2
HELD_BACK = 6  # one row in this many says when boosting should stop
MOST_ROWS_PER_TREE = 50_000


def fit_on_rows(
    learner: Learner, seed: int, inputs: Floats, y: Floats, rows: Bools, is_binary: bool = False
) -> Predictor:
    """Inputs start with a constant. A 0/1 `y` that `is_binary` gets a predicted probability."""
    if learner.model is not None:
        return _by_the_users(learner, seed, inputs[rows, 1:], y[rows], is_binary)
    if is_binary:
        slopes = linear.logistic(inputs, y, rows)
    else:
        slopes = linear.inverse_of(linear.products(inputs, rows)) @ ((y * rows) @ inputs)
    link = linear.propensities if is_binary else np.asarray
    if learner.is_line or inputs.shape[1] == 1 or np.ptp(y[rows]) == 0:
        return lambda new: link(new @ slopes)
    # Trees start from the line. Alone they would shrink it, and leave confounding behind.
    inputs, y = inputs[rows], y[rows]
    if learner.name == "lightgbm":
        more = _boosted(seed, inputs[:, 1:], y, inputs @ slopes, is_binary)
        return lambda new: link(new @ slopes + more(new[:, 1:]))
    more = _forest(seed, inputs[:, 1:], y - link(inputs @ slopes), is_binary)
    return lambda new: link(new @ slopes) + more(new[:, 1:])


def _boosted(seed: int, inputs: Floats, y: Floats, start: Floats, is_binary: bool) -> Predictor:
    import lightgbm

    threads: dict[str, Any] = {"num_threads": thread_count.get()}
    parameters = threads | {"verbosity": -1, "deterministic": True, "force_col_wise": True}
    parameters |= {"num_leaves": int(np.clip(len(y) // 100, 4, 31)), "seed": seed % 2**31}
    parameters |= {"min_data_in_leaf": int(np.clip(len(y) // 40, 2, 20)), "max_bin": 127}
    parameters |= {"objective": "binary" if is_binary else "l2", "lambda_l2": 1 + 2 * is_binary}
    parameters["learning_rate"] = RATE
    spread = 1 if is_binary else (np.std(y - start) or 1)
    y, start = (y, start) if is_binary else ((y - start) / spread, np.zeros(len(start)))
    back = np.random.default_rng(seed).permutation(len(y)) % HELD_BACK == 0
    train = lightgbm.Dataset(inputs[~back], y[~back], init_score=start[~back])
    model = lightgbm.train(
        parameters,
        train,
        MOST_ROUNDS,
        valid_sets=[train.create_valid(inputs[back], y[back], init_score=start[back])],
        callbacks=[lightgbm.early_stopping(PATIENCE, verbose=False)],
    )
    return lambda new: spread * np.asarray(model.predict(new, raw_score=True, **threads))


def _forest(seed: int, inputs: Floats, y: Floats, is_binary: bool) -> Predictor:
    from sklearn.ensemble import RandomForestRegressor

    # Small leaves would give propensities near 0 and 1, and so wild weights.
    sample = min(len(y), MOST_ROWS_PER_TREE)
    leaf = max(5, int(sample**0.5 / (1 if is_binary else 10)))
    options = {"max_samples": sample, "n_jobs": thread_count.get(), "random_state": seed}
    forest = RandomForestRegressor(min_samples_leaf=leaf, **options).fit(inputs, y)
    return forest.set_params(n_jobs=1).predict  # so that the trees are summed in one order


def _by_the_users(
    learner: Learner, seed: int, inputs: Floats, y: Floats, is_binary: bool
) -> Predictor:
    from sklearn.base import clone, is_classifier

    if not inputs.shape[1] or np.ptp(y) == 0:
        return lambda new: np.full(len(new), y.mean())
    model = clone(
        learner.classifier if is_binary and learner.classifier is not None else learner.model
    )
    unset = [name for name, value in model.get_params().items() if value is None]
    model.set_params(**{name: seed for name in unset if name.endswith("random_state")})
    if is_classifier(model) and not (np.isin(y, (0, 1)).all() and hasattr(model, "predict_proba")):
        raise CausalgridError(
            f"{learner.name} is a classifier, which gives only the probability of a 0/1 variable, "
            "by predict_proba. Give learner=(regressor, classifier)."
        )
    try:
        model.fit(inputs, y.astype(int) if is_classifier(model) else y)
    except ValueError as error:
        raise CausalgridError(
            f"The learner {learner.name} cannot fit these data: {error}"
        ) from error
    if is_classifier(model):
        return lambda new: model.predict_proba(new[:, 1:])[:, 1]
    return lambda new: np.ravel(model.predict(new[:, 1:]))


def rows_learner(given: Any) -> Learner:
    if isinstance(given, str | dict) and given not in NAMES:
        raise CausalgridError(f"There is no learner {given!r}. {suggestion(given, NAMES)}")
    return learner_of(given)
