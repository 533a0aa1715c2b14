"""How much of an estimate rests on each cluster, and how much of its noise the fit hides.

After Bell and McCaffrey (2002), along the estimate's own weights. No outcome enters.
"""

from dataclasses import dataclass

import numpy as np

from causalgrid.arrays import Floats, Ints, dot, inverse, sums_by
from causalgrid.inference.clusters import (
    FEWEST_CLUSTERS,
    MOST_LEVERAGE,
    cluster_variance,
    too_few,
)

# Were a cluster's rows this correlated, large clusters would count for more than their rows do.
CORRELATION = 0.1
# Below this leverage a heavy cluster's noise still shows, as when one row has a large weight.
HIDDEN = 1 / 3


@dataclass(frozen=True)
class Leverage:
    group: Ints  # (row,), with no number left out
    shares: Floats  # (group,): of the estimate's variance, were the rows independent
    hidden: Floats  # (group,): the share of its own variance that the fit takes from its score
    freedom: float  # Satterthwaite's

    @classmethod
    def of(cls, group: Ints, weights: Floats, regressors: Floats, by_period: bool) -> "Leverage":
        """Of `weights @ outcome`, with the residuals of a fit to (row, column) `regressors`.

        `by_period` says that the fit has each period's mean too.
        """
        group = (np.cumsum(np.bincount(group) > 0) - 1)[group]
        weights = weights / (np.linalg.norm(weights) or 1)
        shares = sums_by(group, weights**2)
        sums = np.column_stack([sums_by(group, weights * column) for column in regressors.T])
        fitted = sums @ _whitening(regressors.T @ regressors)
        taken = dot(fitted.T, fitted.T)
        hidden = taken * inverse(shares, shares > 1e-20)
        hidden = (hidden + by_period * np.bincount(group) / len(group)).clip(0, MOST_LEVERAGE)
        # The corrected scores have the variances `shares`, and covary through the fit.
        fitted /= np.sqrt(1 - hidden)[:, None]
        between = np.sum((fitted.T @ fitted) ** 2) - np.sum((taken / (1 - hidden)) ** 2)
        freedom = 1 / (shares @ shares + between or 1)
        if_alike = (1 - CORRELATION) * shares + CORRELATION * sums_by(group, weights) ** 2
        if if_alike.any():
            freedom = min(freedom, cluster_variance(shares, if_alike / if_alike.sum())[1])
        return cls(group, shares, hidden, max(float(freedom), 1.0))

    def fault(self, unit: str) -> str:
        """Why there can be no honest test, if that is so."""
        count = len(self.shares)
        if count >= FEWEST_CLUSTERS and self.shares @ self.hidden < HIDDEN:
            return ""
        return too_few(count, self.shares, unit)

    def sums(self, scores: Floats) -> Floats:
        """Each group's sum of scores, at the size that it would have had but for the fit."""
        return sums_by(self.group, scores) / np.sqrt(1 - self.hidden)


def _whitening(products: Floats) -> Floats:
    """It turns columns with these products into orthonormal ones."""
    scale = inverse(np.sqrt(np.diag(products)), np.diag(products) > 0)
    strengths, vectors = np.linalg.eigh(products * np.outer(scale, scale))
    kept = strengths > 1e-10
    return scale[:, None] * vectors[:, kept] / np.sqrt(strengths[kept])
