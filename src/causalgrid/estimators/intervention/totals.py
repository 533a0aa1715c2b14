"""A period's count of events: Poisson, times a gamma factor with a mean of 1.

`spread` is that factor's variance, which is one over its shape. With 0, the count is Poisson.
A lognormal factor has a longer tail.
"""

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import gammaln, wrightomega, xlogy

from causalgrid.arrays import Floats, ramp

# A spread that adds less than this share to the variance is taken as none.
NEGLIGIBLE = 1e-3
LEAST_SPREAD, MOST_SPREAD = 1e-9, 1e3
# Over these gains in log-likelihood, a lognormal factor takes over from a gamma.
GAINS = 0, 2
NODES, NODE_WEIGHTS = np.polynomial.hermite_e.hermegauss(16)

Spread = Floats | float


def log_probability(count: Floats, mean: Floats, spread: Spread) -> Floats:
    common = xlogy(count, mean) - gammaln(count + 1)
    if not np.any(spread):
        return common - mean
    rising = gammaln(count + 1 / spread) - gammaln(1 / spread) + count * np.log(spread)
    return common + rising - (count + 1 / spread) * np.log1p(spread * mean)


def lognormal_log_probability(count: Floats, mean: Floats, spread: Spread) -> Floats:
    """By Gauss and Hermite's quadrature, around the likeliest log of the factor."""
    variance = np.log1p(spread)
    reach = variance * (count - 0.5)
    pull = wrightomega(np.log(variance * mean) + reach)
    width = np.sqrt(variance / (1 + pull))

    def height(logs: Floats) -> Floats:
        return count * logs - mean * np.exp(logs) - (logs + variance / 2) ** 2 / (2 * variance)

    peak = height(reach - pull)
    around = np.exp(height(reach - pull + NODES[:, None] * width) - peak + NODES[:, None] ** 2 / 2)
    area = NODE_WEIGHTS @ around * width / np.sqrt(2 * np.pi * variance)
    return xlogy(count, mean) - gammaln(count + 1) + peak + np.log(area)


def fitted_lognormal(count: Floats, mean: Floats, spread: Spread) -> tuple[float, float]:
    """Its say beside a gamma factor, from 0 to 1; and the multiple of that spread that suits it.

    A gamma's weights on the rare, vast bursts of such counts were so large that they raised the
    estimate by 18%.
    """

    def loss(log_multiple: float) -> float:
        return -float(lognormal_log_probability(count, mean, spread * np.exp(log_multiple)).sum())

    best = minimize_scalar(loss, bounds=(-3, 5), method="bounded", options={"xatol": 1e-7})
    gain = -best.fun - log_probability(count, mean, spread).sum()
    return float(ramp(gain, *GAINS)), float(np.exp(best.x))


def variance_of(mean: Floats, spread: Spread) -> Floats:
    return mean * (1 + spread * mean)


def fitted_spread(count: Floats, mean: Floats, known: Spread = 0.0) -> float:
    """By maximum likelihood, beyond a spread that is already `known`."""
    least = max(NEGLIGIBLE / mean.mean(), LEAST_SPREAD)

    def loss(log_spread: float) -> float:
        return -float(log_probability(count, mean, known + np.exp(log_spread)).sum())

    bounds = np.log([least, max(MOST_SPREAD, 10 * least)])
    best = minimize_scalar(loss, bounds=bounds, method="bounded", options={"xatol": 1e-7}).x
    return float(np.exp(best)) if best > bounds[0] + 0.01 else 0.0
