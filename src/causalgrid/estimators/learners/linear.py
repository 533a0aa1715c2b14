"""Unpenalised least squares and logistic regression, on inputs that hold a constant."""

import numpy as np
from scipy.special import expit

from causalgrid.arrays import Floats
from causalgrid.estimators.cell_regression import COLLINEAR, pooled_inverse

ROWS_PER_BLOCK = 8192  # a block stays in the processor's cache
ROWS_FOR_A_START = 20_000
MOST_STEPS = 50
SETTLED = 1e-8
# Where a category is always treated, the fit runs off for ever. This is far enough to show that.
LARGEST_LOG_ODDS = 30


def products(inputs: Floats, weights: np.ndarray) -> Floats:
    blocks = (slice(at, at + ROWS_PER_BLOCK) for at in range(0, len(inputs), ROWS_PER_BLOCK))
    return sum((inputs[rows].T * weights[rows]) @ inputs[rows] for rows in blocks)  # type: ignore[return-value]


def inverse_of(matrix: Floats) -> Floats:
    """Of `products`. An input that is constant in these rows gets no slope."""
    means = matrix[0, 1:] / matrix[0, 0]
    centred = matrix[1:, 1:] - matrix[0, 0] * np.outer(means, means)
    solver = pooled_inverse(centred, np.diag(centred) > COLLINEAR * np.diag(matrix)[1:])
    centring = np.column_stack([-means, np.eye(len(means))])
    inverse = centring.T @ solver @ centring
    inverse[0, 0] += 1 / matrix[0, 0]
    return inverse


def propensities(log_odds: Floats) -> Floats:
    return expit(log_odds.clip(-LARGEST_LOG_ODDS, LARGEST_LOG_ODDS))


def logistic(inputs: Floats, y: Floats, weights: np.ndarray, start: Floats | None = None) -> Floats:
    """By Newton's method, which keeps its curvature for as long as the steps shrink fast.

    On a million rows and ten covariates, `aipw` takes 1.4 s with this, 2.5 s with SciPy's
    trust-exact and 3.1 s with scikit-learn's newton-cholesky, for the same estimate to 1e-9.
    scikit-learn also takes 0.8 s to load, where a fit on 10,000 rows takes 0.02 s.
    """
    if start is None and (every := len(y) // ROWS_FOR_A_START) > 1:
        sample = np.asfortranarray(inputs[::every])
        start = logistic(sample, y[::every], weights[::every]).clip(-5, 5)
    slopes = np.zeros(inputs.shape[1]) if start is None else start
    solver, step, last = None, np.zeros_like(slopes), np.inf
    for _ in range(MOST_STEPS):
        p = propensities(inputs @ slopes)
        gradient = ((y - p) * weights) @ inputs
        if gradient @ step < -last:  # the last step went far past the peak
            step, last = step / 2, last / 2
            slopes = slopes - step
            continue
        if solver is None or gradient @ solver @ gradient > last / 100:
            solver = inverse_of(products(inputs, p * (1 - p) * weights))
        step = solver @ gradient
        slopes, last = slopes + step, float(gradient @ step)
        if last < SETTLED**2 * len(y):
            break
    return slopes
