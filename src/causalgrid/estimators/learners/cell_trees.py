"""Forests and boosted trees in each cell, grown by LightGBM for many cells and outcomes at once."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from causalgrid.arrays import Floats, Ints
from causalgrid.config.learners import LightGbm, RandomForest
from causalgrid.estimators.learners.problem import Problem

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
}
MOST_BINS = 63
# Cells share a model while it stays this small; beyond that, its trees cost more than its set-up.
MOST_ROWS, MOST_CLASSES = 400, 12
SECONDS_PER_TREE = 2e-5


@dataclass(frozen=True)
class Trees:
    spec: RandomForest | LightGbm
    is_linear = False

    def seconds(self, outcomes: int) -> float:
        return SECONDS_PER_TREE * outcomes * self.spec.n_estimators

    def solve(self, problems: Sequence[Problem]) -> list[Floats]:
        answers: dict[int, Floats] = {}
        for shape in {problem.outcomes.shape for problem in problems}:
            alike = [n for n, problem in enumerate(problems) if problem.outcomes.shape == shape]
            size = max(1, min(MOST_ROWS // shape[0], MOST_CLASSES // shape[1]))
            for group in (alike[first : first + size] for first in range(0, len(alike), size)):
                answers |= zip(group, self._together([problems[n] for n in group]), strict=True)
        return [answers[n] for n in range(len(problems))]

    def _together(self, problems: list[Problem]) -> list[Floats]:
        """Most of a small fit's time goes into setting a model up, so these share one.

        Each outcome of each cell is a "class", with its own trees, and no weight in other cells.
        """
        from lightgbm import Booster, Dataset

        outcomes = np.array([problem.outcomes.T for problem in problems])  # (cell, outcome, period)
        cells, count, periods = outcomes.shape
        # LightGBM keeps gradients in single precision.
        size = np.abs(outcomes).max(axis=2, keepdims=True)
        targets, own = outcomes / np.where(size, size, 1), np.eye(cells)[:, None, :, None]
        seen, at = zip(*map(_as_bins, problems), strict=True)
        parameters = PARAMETERS | self._limits(periods) | {"num_class": cells * count}
        table = Dataset(np.vstack(seen), np.zeros(cells * periods, np.float32), params=parameters)
        model, rounds = Booster(parameters, table), self.spec.n_estimators

        def spread(values: Floats) -> np.ndarray:
            return (own * values[:, :, None]).astype(np.float32).ravel()

        ones, wanted = spread(np.ones(targets.shape)), spread(targets)

        def boosted(fitted: Floats, _: Any) -> tuple[Any, Any]:
            return ((fitted.ravel("F") - wanted) * ones).astype(np.float32), ones

        def bagged(*_: Any) -> tuple[Any, Any]:
            # As gradient and Hessian, these make each leaf the mean of a bootstrap sample.
            counts = np.tile(next(samples), cells * count)
            return -counts * wanted, counts * ones

        if is_forest := isinstance(self.spec, RandomForest):
            draws = [_bootstrap(problem.seed, rounds, periods) for problem in problems]
            samples = iter(np.hstack(draws).astype(np.float32))
        for _ in range(rounds):
            model.update(fobj=bagged if is_forest else boosted)
        # Many points fall in the same bins, and every class is evaluated at each.
        points, place = _distinct(np.vstack(at))
        fitted = np.reshape(
            model.predict(points, raw_score=True, num_threads=1), (-1, cells, count)
        )
        fitted = fitted * size[:, :, 0] / (rounds if is_forest else 1)
        places = np.split(place, np.cumsum([len(part) for part in at[:-1]], dtype=int))
        return [fitted[rows, cell] for cell, rows in enumerate(places)]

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


def _as_bins(problem: Problem) -> tuple[Floats, Floats]:
    """Inputs and points by their place among the cell's values, which is all that a tree sees."""
    both = np.vstack([problem.inputs, problem.at])
    for column, values in zip(both.T, problem.inputs.T, strict=True):
        distinct = np.unique(values)
        rank = np.searchsorted((distinct[1:] + distinct[:-1]) / 2, column)
        column[:] = 1 + rank * MOST_BINS // max(len(distinct), MOST_BINS)
    return both[: len(problem.inputs)], both[len(problem.inputs) :]


def _distinct(points: Floats) -> tuple[Floats, Ints]:
    whole_rows = points.astype(np.uint8).view(f"V{points.shape[1]}").ravel()
    _, first, place = np.unique(whole_rows, return_index=True, return_inverse=True)
    return points[first], place


def _bootstrap(seed: int, trees: int, periods: int) -> Ints:
    """(tree, period): how often each period is drawn."""
    drawn = np.random.default_rng(seed).integers(periods, size=(trees, periods))
    drawn += periods * np.arange(trees)[:, None]
    return np.bincount(drawn.ravel(), minlength=drawn.size).reshape(drawn.shape)
