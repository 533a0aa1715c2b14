"""Try a learner on some cells, to see that it can work on the panel."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from causalgrid.arrays import Floats
from causalgrid.config.learners import Curved, Spline
from causalgrid.errors import CausalgridError
from causalgrid.estimators.design import Design
from causalgrid.estimators.learners.cell_regressor import Regressor
from causalgrid.estimators.learners.cell_trees import Trees
from causalgrid.estimators.learners.learner import Learner, learner_of
from causalgrid.estimators.learners.problem import Problem

# A cell with fewer periods keeps its line and the pooled nonlinear terms.
FEWEST_PERIODS = 6
CELLS_TRIED = 32
ROUNDING = 1e-6


def cell_learner(given: Any) -> Learner:
    learner = learner_of(given)
    if learner.is_for_rows_only:
        raise CausalgridError(
            f"The learner {given!r} is neither a name nor a scikit-learn regressor. Give such as "
            "'spline' or Ridge(), with its parentheses."
        )
    return learner


def tried_on(learner: Learner, sample: Design) -> Learner:
    """The learner, or a line if it can fit nothing else. `sample` holds cells that count."""
    own = learner.own
    if own is None or isinstance(own, Spline) or (isinstance(own, Trees) and _is_default(own)):
        return learner
    cells = list(islice(_cells(sample), CELLS_TRIED))
    if cells and isinstance(own, Regressor):
        own = own.tried_on(cells[0][0])
    if not any(_moves(own, *cell) for cell in cells):
        raise CausalgridError(
            f"The learner {learner.name} cannot move with the treatment: on {len(sample.steps)} "
            "periods it stays flat even where the treatment explains the whole outcome. Allow "
            "smaller leaves or less shrinkage, or use the defaults of 'lightgbm' or 'spline'."
        )
    is_curved = isinstance(own, Trees) or any(_is_nonlinear(own, *cell) for cell in cells[:4])
    return replace(learner, own=own if is_curved else None)


def _is_default(trees: Trees) -> bool:
    return trees.spec.model_dump(exclude_defaults=True).keys() <= Curved.model_fields.keys()


def _cells(sample: Design) -> Iterator[tuple[Floats, float]]:
    """Each cell's (period, input), and its outcome's spread; the longest first."""
    rows, inputs = sample.series.complete(), np.array([sample.treatment, *sample.series.controls])
    for cell in np.argsort(-rows.sum(axis=0), kind="stable"):
        outcome = sample.outcome[rows[:, cell], cell]
        if len(outcome) >= FEWEST_PERIODS and np.ptp(outcome):
            yield inputs[:, rows[:, cell], cell].T, outcome.std()


def _moves(own: Trees | Regressor, inputs: Floats, spread: float) -> bool:
    dose = inputs[:, :1]
    ends = np.array([inputs, inputs])
    ends[0, :, 0], ends[1, :, 0] = dose.min(), dose.max()
    planted = (dose - dose.mean()) / dose.std() * spread
    low, high = np.split(own.solve([Problem(inputs, planted, np.concatenate(ends))])[0], 2)
    return bool(np.mean(high - low) > ROUNDING * spread)


def _is_nonlinear(own: Regressor, inputs: Floats, spread: float) -> bool:
    inputs = inputs.copy()
    inputs[:, 0] = np.linspace(inputs[:, 0].min(), inputs[:, 0].max(), len(inputs))
    scores = (inputs - inputs.mean(axis=0)) / np.where(inputs.std(axis=0), inputs.std(axis=0), 1)
    planted = (scores + scores**2).sum(axis=1, keepdims=True)
    (fitted,) = own.solve([Problem(inputs, (planted - planted.mean()) * spread, inputs)])
    line = np.column_stack([np.ones(len(inputs)), scores])
    return bool(np.abs(fitted - line @ np.linalg.lstsq(line, fitted)[0]).max() > ROUNDING * spread)
