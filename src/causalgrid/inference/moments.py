"""A permutation test without draws: the exact variance and skewness of its distribution."""

from math import comb

import numpy as np
from scipy.special import gammainc, gammaincc, gammaincinv

from causalgrid.arrays import Floats, Ints
from causalgrid.inference.result import NULL_QUANTILES, TAILS, TestResult

# A gamma curve this symmetric is a normal one, to every digit that is shown.
LEAST_SKEW = 1e-4
ROUNDS = 12


def totals(values: Floats, sizes: Ints) -> Floats:
    """Of each stratum, where the values stand stratum by stratum."""
    sums = np.zeros(len(sizes))
    sums[sizes > 0] = np.add.reduceat(values, (np.cumsum(sizes) - sizes)[sizes > 0])
    return sums


def power_sums(x: Floats, y: Floats, sizes: Ints) -> Floats:
    """[i, j, stratum]: the sum of `x**i * y**j`, up to the third degree. They add over chunks."""
    sums, squares = np.zeros((4, 4, len(sizes))), (x * x, y * y)
    sums[0, 0] = sizes
    for powers, term in {(1, 0): x, (0, 1): y, (2, 0): squares[0], (0, 2): squares[1]}.items():
        sums[powers] = totals(term, sizes)
    for powers, a, b in (
        *(((1, 1), x, y), ((3, 0), squares[0], x), ((2, 1), squares[0], y)),
        *(((1, 2), x, squares[1]), ((0, 3), y, squares[1])),
    ):
        sums[powers] = totals(a * b, sizes)
    return sums


def about_the_means(sums: Floats) -> Floats:
    """The same sums, had x and y been centred in each stratum."""
    powers = np.arange(4)
    ways = np.array([[comb(i, k) for k in powers] for i in powers])[:, :, None]
    exponents = np.maximum(powers[:, None] - powers, 0)[:, :, None]
    x, y = (ways * (-s / np.maximum(sums[0, 0], 1)) ** exponents for s in (sums[1, 0], sums[0, 1]))
    return np.einsum("iks,jls,kls->ijs", x, y, sums)


def moment_test(sums: Floats) -> tuple[float, TestResult]:
    """The strata's mean slope, by size, and its test under permutation within them.

    `sums` are about the means. The curve through the moments is Pearson's type III: rare treatments
    and long-tailed outcomes leave the distribution skewed even in large panels.
    """
    n, xx, xxx = sums[0, 0], sums[2, 0], sums[3, 0]
    scale = n / n.sum() / xx
    effect = float(scale @ sums[1, 1])
    # Both moments are polynomials in how far the effect under test is below 0.
    second = np.array([xx, 2 * sums[1, 1], sums[0, 2]]) @ (scale**2 * xx / (n - 1))
    cubes = scale**3 * xxx * n / ((n - 1) * np.maximum(n - 2, 1))
    third = np.array([xxx, 3 * sums[2, 1], 3 * sums[1, 2], sums[0, 3]]) @ cubes
    if second[-1] <= 0:
        return effect, TestResult(note="No test: the outcome does not vary within strata.")

    def shape(tested: Floats) -> tuple[Floats, Floats]:
        spread = np.sqrt(np.polyval(second, -tested).clip(np.finfo(float).eps * second[-1]))
        skew = np.polyval(third, -tested) / spread**3
        return spread, np.copysign(np.abs(skew).clip(LEAST_SKEW), skew)

    def quantile(tested: Floats, shares: Floats) -> Floats:
        spread, skew = shape(tested)
        gamma = gammaincinv(4 / skew**2, np.where(skew > 0, shares, 1 - shares))
        return spread * (gamma * skew / 2 - 2 / skew)

    shares = np.array([(1 - tail, tail) for tail in TAILS])
    ends = np.full(shares.shape, effect)
    for _ in range(ROUNDS):
        ends = effect - quantile(ends, shares)
    (spread,), (skew,) = shape(np.zeros(1))
    point = max(0.0, (effect / spread + 2 / skew) * 2 / skew)
    below, above = gammainc(4 / skew**2, point), gammaincc(4 / skew**2, point)
    greater, less = (above, below) if skew > 0 else (below, above)
    limits = {tail: (low, high) for tail, (low, high) in zip(TAILS, ends.tolist(), strict=True)}
    null = quantile(np.zeros(1), NULL_QUANTILES)
    return effect, TestResult(float(greater), float(less), limits, null)
