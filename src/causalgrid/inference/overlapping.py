"""A test of a sum over periods whose terms come from overlapping windows."""

import numpy as np

from causalgrid.arrays import Floats
from causalgrid.inference.result import TestResult, Z, intersection_union
from causalgrid.inference.scores import t_test


def moving_sum(values: Floats, span: int) -> Floats:
    """Over each period and those just before it. The first few have fewer terms."""
    return np.convolve(values, np.ones(span))[: len(values)]


def overlapping_test(effect: float, scores: Floats, lags: int, shift: float = 0) -> TestResult:
    """`scores` has one for each period, and those over `lags` apart are uncorrelated.

    All covariances up to there count in full, unless their sum is negative. A few large scores make
    the variance itself uncertain, so the degrees of freedom are Satterthwaite's. The interval is
    longer on the side of the scores' long tail, and holds that of `effect + shift` too.
    """
    around = np.convolve(scores, np.ones(2 * lags + 1))[lags : lags + len(scores)]
    variance = max(float(scores @ around), float(scores @ scores))
    if not variance > 0:
        return TestResult(note="No test: the outcome does not vary.")
    error = variance**0.5
    squares = moving_sum(scores / error, lags + 1) ** 2
    # For normal scores, the ratio is a third of the periods.
    freedom = min(3 * squares.sum() ** 2 / (squares @ squares), len(scores)) / (2 * lags + 1)
    # The first term of the Cornish-Fisher expansion of a studentised mean.
    skewness = float(np.clip(scores / error @ (around / error) ** 2, -1, 1))
    moves = np.array([shift, error * skewness * (2 * Z**2 + 1) / 6])
    lowest, highest = (
        t_test(effect + float(move.sum()), variance, max(freedom, 1))
        for move in (np.minimum(moves, 0), np.maximum(moves, 0))
    )
    return intersection_union(lowest, highest)
