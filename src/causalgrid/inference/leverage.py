"""How much of an estimate rests on each cluster, and how much of its noise the fit hides.

After Bell and McCaffrey (2002), along the estimate's own weights. No outcome enters.
"""

from dataclasses import dataclass, replace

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
    shares: Floats  # (group,): of the estimate's variance, were the rows independent
    hidden: Floats  # (group,): the share of its own variance that the fit takes from its score
    freedom: float  # Satterthwaite's
    group: Ints | None = None  # (row,), with no number left out

    @classmethod
    def of(cls, group: Ints, weights: Floats, regressors: Floats, by_period: bool) -> "Leverage":
        """Of `weights @ outcome`, with the residuals of a fit to (row, column) `regressors`.

        `by_period` says that the fit has each period's mean too.
        """
        group = (np.cumsum(np.bincount(group) > 0) - 1)[group]
        weights = weights / (np.linalg.norm(weights) or 1)
        shares = sums_by(group, weights**2)
        sums = np.column_stack([sums_by(group, weights * column) for column in regressors.T])
        fitted = sums @ whitening(regressors.T @ regressors)
        absorbed = by_period * np.bincount(group) / len(group)
        found = cls.of_sums(shares, shares, fitted, absorbed, sums_by(group, weights) ** 2)
        return replace(found, group=group)

    @classmethod
    def of_sums(
        cls, shares: Floats, sizes: Floats, fitted: Floats, absorbed: Floats, alike: Floats
    ) -> "Leverage":
        """From sums over each group.

        `shares` is the variance that it gives the estimate, and `sizes` the same where the fit's
        weights are the inverse variances. `fitted` is (group, column): the products of the
        estimate's weights with orthonormal regressors. `absorbed` is the share that fixed effects
        hide, and `alike` the variance that the group would give if its rows moved as one.
        """
        total, size = shares.sum() or 1, sizes.sum() or 1
        shares, taken = shares / total, dot(fitted.T, fitted.T)
        hidden = (taken * inverse(sizes, sizes > 1e-20 * size) + absorbed).clip(0, MOST_LEVERAGE)
        # The corrected scores have the variances `shares`, and covary through the fit.
        fitted = fitted / np.sqrt(size * (1 - hidden))[:, None]
        between = np.sum((fitted.T @ fitted) ** 2) - np.sum((taken / size / (1 - hidden)) ** 2)
        freedom = 1 / (shares @ shares + between or 1)
        if_alike = (1 - CORRELATION) * shares + CORRELATION * alike / total
        if if_alike.any():
            freedom = min(freedom, cluster_variance(shares, if_alike / if_alike.sum())[1])
        return cls(shares, hidden, max(float(freedom), 1.0))

    def fault(self, unit: str, fewest: int = FEWEST_CLUSTERS) -> str:
        """Why there can be no honest test, if that is so."""
        count = len(self.shares)
        if count >= fewest and self.shares @ self.hidden < HIDDEN:
            return ""
        return too_few(count, self.shares, unit, fewest)

    def sums(self, scores: Floats) -> Floats:
        """Each group's sum of scores, at the size that it would have had but for the fit."""
        sums = scores if self.group is None else sums_by(self.group, scores)
        return sums / np.sqrt(1 - self.hidden)


def whitening(products: Floats) -> Floats:
    """It turns columns with these products into orthonormal ones."""
    scale = inverse(np.sqrt(np.diag(products)), np.diag(products) > 0)
    strengths, vectors = np.linalg.eigh(products * np.outer(scale, scale))
    kept = strengths > 1e-10
    return scale[:, None] * vectors[:, kept] / np.sqrt(strengths[kept])
