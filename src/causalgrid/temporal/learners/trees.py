"""Forests and boosted trees for one cell, grown by LightGBM for many outcomes at once."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from causalgrid.arrays import Floats
from causalgrid.config.learners import LightGbm, RandomForest

# LightGBM's own limits, such as 20 rows in a leaf and 3 in a bin, are for far longer tables.
PARAMETERS = {
    "objective": "none",
    "metric": "none",
    "verbosity": -1,
    "num_threads": 1,
    "deterministic": True,
    "force_col_wise": True,
    "enable_bundle": False,
    "feature_pre_filter": False,
    "min_data_in_bin": 1,
    "min_data_in_leaf": 0,
    "max_bin": 63,
}
SECONDS_PER_MODEL, SECONDS_PER_TREE = 4e-4, 1.5e-5


@dataclass(frozen=True)
class Trees:
    spec: RandomForest | LightGbm
    is_linear = False

    def seconds(self, outcomes: int) -> float:
        return SECONDS_PER_MODEL + SECONDS_PER_TREE * outcomes * self.spec.n_estimators

    def predict(self, inputs: Floats, outcomes: Floats, at: Floats, seed: int) -> Floats:
        """From (period, input) and (period, outcome), the (point, outcome) fits at (point, input).

        Each outcome is one "class" of a model, with its own trees: most of a small fit's time goes
        into setting the model up.
        """
        from lightgbm import Booster, Dataset

        # LightGBM gives 0 a bin of its own, and keeps gradients in single precision.
        low, span = inputs.min(axis=0), np.ptp(inputs, axis=0)
        inputs, at = (1 + (values - low) / np.where(span, span, 1) for values in (inputs, at))
        size = np.abs(outcomes).max(axis=0)
        targets = np.asfortranarray(outcomes / np.where(size, size, 1))
        parameters = PARAMETERS | self._limits(len(inputs)) | {"num_class": outcomes.shape[1]}
        model = Booster(parameters, Dataset(inputs, targets[:, 0], params=parameters))
        ones, rounds = np.ones(targets.shape, np.float32, "F"), self.spec.n_estimators

        def boosted(fitted: Floats, _: Any) -> tuple[Any, Any]:
            return fitted.ravel("F") - targets.ravel("F"), ones.ravel("F")

        def bagged(*_: Any) -> tuple[Any, Any]:
            # As gradient and Hessian, these make each leaf the mean of a bootstrap sample.
            counts = np.bincount(rng.integers(len(ones), size=len(ones)), minlength=len(ones))
            return (-counts * targets.T).ravel(), (counts * ones.T).ravel()

        if is_forest := isinstance(self.spec, RandomForest):
            rng = np.random.default_rng(seed)
        for _ in range(rounds):
            model.update(fobj=bagged if is_forest else boosted)
        fitted = np.reshape(model.predict(at, raw_score=True, num_threads=1), (len(at), -1))
        return fitted * size / (rounds if is_forest else 1)

    def _limits(self, periods: int) -> dict[str, Any]:
        spec = self.spec
        if isinstance(spec, RandomForest):
            leaf, leaves = spec.min_samples_leaf, min(2**spec.max_depth, periods)
            own = {"learning_rate": 1.0}
        else:
            leaf, leaves = spec.min_child_samples, spec.num_leaves
            own = {"learning_rate": spec.learning_rate, "lambda_l2": spec.reg_lambda}
        # Rows count by their Hessian, which is how often they are in the sample.
        least = (leaf or int(periods**0.5)) - 0.5
        shape = {"num_leaves": max(2, leaves), "max_depth": spec.max_depth or -1}
        return {**own, **shape, "min_sum_hessian_in_leaf": least}
