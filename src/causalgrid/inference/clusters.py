"""Cluster-robust errors that hold with few or uneven clusters (Bell and McCaffrey, 2002)."""

from collections.abc import Sequence

import numpy as np

from causalgrid.arrays import Floats, Ints, sums_by
from causalgrid.inference.margins import Margins

FEWEST_CLUSTERS = 8
# Residuals cannot show the noise of an arm that rests on one or two clusters: it is fitted away.
FEWEST_TREATED = 2.5
MOST_LEVERAGE = 0.9


def cluster_variance(scores: Floats, leverage: Floats) -> tuple[float, float]:
    """CR2, and Satterthwaite's degrees of freedom. `leverage` is each cluster's share of the fit.

    >>> [round(v, 6) for v in cluster_variance(np.array([1.0, -1, 1, -1]), np.full(4, 0.25))]
    [5.333333, 3.0]
    """
    leverage = leverage.clip(0, MOST_LEVERAGE)
    ratios = leverage**2 / (1 - leverage)
    freedom = leverage.sum() ** 2 / (leverage @ leverage + ratios.sum() ** 2 - ratios @ ratios)
    return float(np.sum(scores**2 / (1 - leverage))), max(float(freedom), 1.0)


def clustered_margins(scores: Floats, leverage: Floats, ways: Sequence[Ints]) -> Margins:
    """Clustered one or two ways (Cameron, Gelbach and Miller, 2011), and never below either."""

    def variance_by(codes: Ints) -> tuple[float, float]:
        return cluster_variance(sums_by(codes, scores), sums_by(codes, leverage))

    variances, freedoms = zip(*map(variance_by, ways), strict=True)
    variance = max(variances)
    if len(ways) == 2:
        pairs = np.unique(ways[0] * (ways[1].max() + 1) + ways[1], return_inverse=True)[1]
        variance = max(variance, sum(variances) - variance_by(pairs)[0])
    return Margins.of_student(variance, min(freedoms))


def effective_count(shares: np.ndarray) -> float:
    """How many equal parts the shares are worth (Kish's effective size)."""
    return float(shares.sum() ** 2 / (shares @ shares)) if shares.any() else 0.0


def too_few(count: int, shares: np.ndarray, unit: str, fewest: int = FEWEST_CLUSTERS) -> str:
    """Why `count` clusters, with these `shares` of the estimate, allow no test; or nothing."""
    if count < fewest:
        return f"No test: an honest one needs {fewest} {unit}, and there are {count}."
    if (worth := effective_count(shares)) < FEWEST_TREATED:
        return (
            f"No test: the effect rests on about {worth:.2g} of the {unit}, whose own noise "
            "cannot be told from it. An honest test needs three."
        )
    return ""
