"""A user's scikit-learn regressor, for one cell."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from causalgrid.arrays import Floats
from causalgrid.errors import CausalgridError
from causalgrid.estimators.learners.problem import Problem
from causalgrid.parallel.threads import one_openmp_thread


@dataclass(frozen=True)
class Regressor:
    model: Any
    is_positive: bool = False  # it takes only outcomes above 0
    is_linear: bool = False  # in the outcome, and it fits many outcomes at once
    seconds_per_fit: float = 0.0

    def seconds(self, outcomes: int) -> float:
        return self.seconds_per_fit * (1 if self.is_linear else outcomes)

    def solve(self, problems: Sequence[Problem]) -> list[Floats]:
        return [self._predict(*problem) for problem in problems]

    def _predict(self, inputs: Floats, outcomes: Floats, at: Floats, seed: int) -> Floats:
        from sklearn.base import clone

        names = self.model.get_params(deep=True).items()
        settings = {name: 1 for name, _ in names if name.endswith(("n_jobs", "thread_count"))}
        settings |= {n: seed for n, value in names if n.endswith("random_state") and value is None}

        def fit(target: Floats) -> Floats:
            model = clone(self.model).set_params(**settings)
            return np.reshape(model.fit(inputs, target).predict(at), (len(at), -1))

        lift = 2 * np.abs(outcomes).max(axis=0) * self.is_positive
        targets = [outcomes] if self.is_linear and outcomes.shape[1] > 1 else (outcomes + lift).T
        try:
            with one_openmp_thread():
                fitted = np.hstack([fit(target) for target in targets]) - lift
        except (ValueError, TypeError) as error:
            raise CausalgridError(
                f"The learner cannot fit a cell of {len(inputs)} periods: {error}"
            ) from error
        if not np.isfinite(fitted).all():
            raise CausalgridError("The learner predicts values that are not numbers. Check it.")
        return fitted

    def tried_on(self, inputs: Floats) -> "Regressor":
        """With what a few fits on one cell's (period, input) show of it."""
        pair = np.random.default_rng(0).standard_normal((len(inputs), 2))
        outcomes = np.column_stack([pair, pair @ [2, -3]])
        try:
            self._predict(inputs, outcomes[:, :1], inputs, 0)
        except CausalgridError:
            if self.is_positive:
                raise
            return replace(self, is_positive=True).tried_on(inputs)
        start = time.perf_counter()
        fitted = self._predict(inputs, outcomes, inputs, 0)
        tried = replace(self, seconds_per_fit=(time.perf_counter() - start) / 3)
        if self.is_positive or not np.allclose(fitted[:, :2] @ [2, -3], fitted[:, 2], 0, 1e-9):
            return tried
        # A tree that fits every period exactly is linear there, but not between them.
        between, linear = (inputs + np.roll(inputs, 1, axis=0)) / 2, replace(tried, is_linear=True)
        try:
            by_weights = linear._predict(inputs, np.eye(len(inputs)), between, 0) @ outcomes
        except CausalgridError:
            return tried  # it takes one outcome at a time
        is_same = np.allclose(by_weights, self._predict(inputs, outcomes, between, 0), 0, 1e-9)
        return linear if is_same else tried
