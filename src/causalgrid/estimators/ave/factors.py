"""Hidden drivers that act unevenly across the map, by interactive fixed effects (Bai, 2009)."""

import numpy as np

from causalgrid.arrays import Floats
from causalgrid.estimators.cell_regression import COLLINEAR

# A factor is kept if it lies above a gap this many times the median of the next gaps...
WIDE_GAP = 3
GAPS_COMPARED = 12
# ...or is one of the first few, and this many times the median eigenvalue. Memory in the noise
# closes the gaps, and can hide a driver.
STRONG = 2
MOST_WITHOUT_A_GAP = 4
# Independent cells that the map must hold for each factor.
CELLS_PER_FACTOR = 10
MOST_ROUNDS = 50
ROUGHLY, SETTLED = 1e-2, 1e-8
# Each round leaps to where the turns would end, but trusts no more feedback than this.
LONGEST_LEAP = 0.6
MOST_LEVERAGE = 10.0
# With more periods, finding all the eigenvectors in every round would take most of the time.
LONG = 600


def hidden_factors(xx: Floats, xy: Floats, yy: Floats, most: int) -> tuple[Floats, float]:
    """(factor, period): what leads in `outcome - slope * treatment`, and their leverage.

    The arguments are the period-by-period products of treatment and outcome. Factors of the
    outcome alone would absorb part of the effect, so slope and factors are fitted in turn. An
    error in the slope then feeds back through the factors: the leverage is how much it grows.
    """
    if np.trace(xx) == 0:
        return np.empty((0, len(xx))), 1.0
    cross, xy = xy, (xy + xy.T) / 2

    def left_by(slope: float) -> Floats:
        return yy - 2 * slope * xy + slope**2 * xx

    def refit(slope: float, count: int) -> tuple[float, Floats]:
        factors = _leading(left_by(slope), count)[1]
        variation = _trace_beside(factors, xx)
        return (_trace_beside(factors, xy) / variation if variation > 0 else slope), factors

    slope = np.trace(xy) / np.trace(xx)
    scale = np.sqrt(max(np.trace(yy) / np.trace(xx) - slope**2, COLLINEAR * slope**2))

    def settle(slope: float, count: int, tolerance: float) -> tuple[float, Floats, float]:
        """The slope that its own factors give back, those factors, and the feedback between."""
        nudge = 1e-4 * scale
        for _ in range(MOST_ROUNDS):
            refitted, factors = refit(slope, count)
            feedback = (refit(slope + nudge, count)[0] - refitted) / nudge
            if abs(refitted - slope) <= tolerance * scale:
                break
            slope += (refitted - slope) / (1 - np.clip(feedback, 0, LONGEST_LEAP))
        return slope, factors, feedback

    rough = settle(slope, most, ROUGHLY)[0]
    strengths, vectors = _leading(left_by(rough), len(xx))
    count = _standing_out(strengths, most)
    # Where neighbours are so alike that the map holds few independent cells, factors would be
    # those cells' own noise, and what is left would understate it.
    taken, rest = vectors[:count], cross - rough * xx
    rest -= taken.T @ (taken @ rest)
    chance = np.sum((rest - (rest @ taken.T) @ taken) ** 2)
    if chance > 0:
        independent = _trace_beside(taken, xx) * strengths[count:].sum() / chance
        count = min(count, int(independent / CELLS_PER_FACTOR))
    if count == 0:
        return np.empty((0, len(xx))), 1.0
    _, factors, feedback = settle(slope, count, SETTLED)
    return factors, 1 / float(np.clip(1 - feedback, 1 / MOST_LEVERAGE, 1))


def _leading(products: Floats, count: int) -> tuple[Floats, Floats]:
    """The largest eigenvalues, and their (factor, period) vectors, but for mere rounding."""
    if count < LONG < len(products) and products.any():
        from scipy.sparse.linalg import eigsh  # here, because few panels are so long

        start = np.random.default_rng(0).standard_normal(len(products))
        strengths, vectors = eigsh(products, count, which="LA", v0=start)
    else:
        strengths, vectors = np.linalg.eigh(products)
    real = strengths > COLLINEAR * strengths[-1]
    return strengths[real][::-1][:count], vectors.T[real][::-1][:count]


def _trace_beside(factors: Floats, products: Floats) -> float:
    return np.trace(products) - np.sum(factors @ products * factors)


def _standing_out(strengths: Floats, most: int) -> int:
    strong = int(np.sum(strengths > STRONG * np.median(strengths))) if len(strengths) else 0
    return max(above_a_gap(strengths, most), min(strong, most, MOST_WITHOUT_A_GAP))


def above_a_gap(strengths: Floats, most: int) -> int:
    """How many eigenvalues lie above the last gap that is wide for noise."""
    gaps = -np.diff(np.log(strengths))
    wide = [
        count
        for count in range(1, min(most, len(gaps) - 2) + 1)
        if gaps[count - 1] > WIDE_GAP * np.median(gaps[count : count + GAPS_COMPARED])
    ]
    return max(wide, default=0)
