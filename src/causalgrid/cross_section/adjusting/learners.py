"""The learners of an outcome, and of the chance of treatment."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from causalgrid.arrays import Bools, Floats
from causalgrid.cross_section.adjusting import linear
from causalgrid.errors import CausalgridError, suggestion
from causalgrid.threads import thread_count

Predictor = Callable[[Floats], Floats]

NAMES = "linear", "random_forest", "lightgbm"
MOST_ROUNDS, PATIENCE = 100, 8
HELD_BACK = 6  # one row in this many says when boosting should stop
MOST_ROWS_PER_TREE = 50_000


@dataclass(frozen=True)
class Learner:
    """Inputs are (row, column), and start with a constant."""

    name: str
    seed: int
    regressor: Any = None
    classifier: Any = None

    @property
    def is_linear(self) -> bool:
        return self.name == "linear"

    def fit(self, inputs: Floats, y: Floats, rows: Bools, is_chance: bool = False) -> Predictor:
        """On these `rows`. With `is_chance`, `y` is 0 or 1, and its chance is predicted."""
        if self.is_linear and is_chance:
            slopes = linear.logistic(inputs, y, rows)
            return lambda new: linear.chances(new @ slopes)
        if self.is_linear:
            slopes = linear.inverse_of(linear.products(inputs, rows)) @ ((y * rows) @ inputs)
            return lambda new: new @ slopes
        y = y[rows]
        if inputs.shape[1] == 1 or np.ptp(y) == 0:
            return lambda new: np.full(len(new), y.mean())
        fit = self._boosted if self.name == "lightgbm" else self._by_scikit_learn
        predict = fit(inputs[rows, 1:], y, is_chance)
        return lambda new: predict(new[:, 1:])

    def _boosted(self, inputs: Floats, y: Floats, is_chance: bool) -> Predictor:
        import lightgbm

        threads: dict[str, Any] = {"num_threads": thread_count.get()}
        parameters = threads | {"verbosity": -1, "deterministic": True, "force_col_wise": True}
        parameters |= {"num_leaves": int(np.clip(len(y) // 150, 4, 31)), "seed": self.seed % 2**31}
        parameters |= {"min_data_in_leaf": int(np.clip(len(y) // 10, 2, 20)), "max_bin": 127}
        mean, spread = (0, 1) if is_chance else (y.mean(), y.std())
        y, back = (
            (y - mean) / spread,
            np.random.default_rng(self.seed).permutation(len(y)) % HELD_BACK == 0,
        )
        train = lightgbm.Dataset(inputs[~back], y[~back])
        model = lightgbm.train(
            {**parameters, "objective": "binary" if is_chance else "l2"},
            train,
            MOST_ROUNDS,
            valid_sets=[train.create_valid(inputs[back], y[back])],
            callbacks=[lightgbm.early_stopping(PATIENCE, verbose=False)],
        )
        return lambda new: mean + spread * np.asarray(model.predict(new, **threads))

    def _by_scikit_learn(self, inputs: Floats, y: Floats, is_chance: bool) -> Predictor:
        from sklearn.base import clone, is_classifier

        model = self.classifier if is_chance and self.classifier is not None else self.regressor
        model = _forest(len(y), is_chance) if self.name == "random_forest" else clone(model)
        unseeded = (
            n for n, v in model.get_params().items() if n.endswith("random_state") and v is None
        )
        model.set_params(**dict.fromkeys(unseeded, self.seed))
        try:
            model.fit(
                inputs, y.astype(int) if is_classifier(model) and np.isin(y, (0, 1)).all() else y
            )
        except ValueError as error:
            raise CausalgridError(
                f"The learner {self.name} cannot fit these data: {error}"
            ) from error
        if not is_classifier(model):
            # On one thread, so that the trees are summed in one order.
            return (model.set_params(n_jobs=1) if self.name == "random_forest" else model).predict
        if len(model.classes_) != 2 or not hasattr(model, "predict_proba"):
            raise CausalgridError(
                f"{self.name} is a classifier, which can give only the chance of a 0/1 variable. "
                "Give learner=(regressor, classifier)."
            )
        return lambda new: model.predict_proba(new)[:, 1]


def learner_of(given: Any, seed: int) -> Learner:
    """From a name, a scikit-learn model, or a pair of a regressor and a classifier."""
    if isinstance(given, str):
        if given not in NAMES:
            raise CausalgridError(f"There is no learner {given!r}. {suggestion(given, NAMES)}")
        return Learner(given, seed)
    models = given if isinstance(given, tuple) else (given,)
    if len(models) > 2 or any(isinstance(m, type) or not hasattr(m, "predict") for m in models):
        raise CausalgridError(
            f"The learner {given!r} is neither a name, a scikit-learn model, nor a pair of them."
        )
    return Learner(type(models[0]).__name__, seed, *models)


def _forest(rows: int, is_chance: bool) -> Any:
    from sklearn.ensemble import RandomForestRegressor

    # Small leaves would give chances near 0 and 1, and so wild weights.
    leaf = max(5, int(min(rows, MOST_ROWS_PER_TREE) ** 0.5 / (2 if is_chance else 10)))
    sample = min(rows, MOST_ROWS_PER_TREE)
    return RandomForestRegressor(
        min_samples_leaf=leaf, max_samples=sample, n_jobs=thread_count.get()
    )
