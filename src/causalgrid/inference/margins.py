"""How far an estimate may be from the truth, at each level of confidence."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr, ndtri, stdtr, stdtrit

from causalgrid.arrays import Floats
from causalgrid.inference.result import NULL_QUANTILES, TAILS, TestResult, Z

# Margins are kept at these points of the normal distribution, and are nearly straight between.
POINTS = np.array([0, 0.5, 1, 1.3, -ndtri(TAILS[1]), Z, 2.25, 2.576, 2.9, 3.3, 4, 5, 6])
KNOTS = 40


@dataclass(frozen=True)
class Margins:
    """The half widths of symmetric intervals. Tests and intervals are both read from them."""

    widths: Floats  # at each of POINTS

    @classmethod
    def of_student(cls, variances: ArrayLike, freedom: float, weights: ArrayLike = 1) -> "Margins":
        """Of Student's distribution, or of a mixture of them with these variances.

        >>> round(Margins.of_student(4.0, 10).half_width, 3)
        4.456
        """
        errors, quantiles = np.sqrt(np.ravel(variances)), -stdtrit(freedom, ndtr(-POINTS))
        if np.ptp(errors) <= 1e-9 * errors.max():
            return cls(errors.max() * quantiles.clip(0))
        knots = np.geomspace(errors.min() * quantiles[1], errors.max() * quantiles[-1], KNOTS)
        tails = stdtr(freedom, -np.divide.outer(knots, errors)) @ np.ravel(weights)
        widths = np.exp(np.interp(POINTS, -ndtri(np.maximum(tails, 1e-300)), np.log(knots)))
        return cls(np.where(POINTS > 0, widths, 0))

    @classmethod
    def mean(cls, parts: Iterable[tuple[float, "Margins"]]) -> "Margins":
        """Of a weighted mean of estimates, however closely their errors move together."""
        return cls(np.sum([weight * margins.widths for weight, margins in parts], axis=0))

    @property
    def half_width(self) -> float:
        """Of the 95% interval."""
        return float(np.interp(Z, POINTS, self.widths))

    def scaled(self, factor: float) -> "Margins":
        return Margins(factor * self.widths)

    def widest(self, other: "Margins") -> "Margins":
        """Those of the intersection-union test, which rejects only what both tests reject."""
        return Margins(np.maximum(self.widths, other.widths))

    def z_value(self, effect: float) -> float:
        """The normal deviate with the same p-value as this estimate has."""
        # Where nothing is left but rounding, that is all the uncertainty that there is.
        widths = np.maximum(self.widths, 1e-15 * (abs(effect) or 1e-100) * POINTS)
        if abs(effect) <= widths[-1]:
            return float(np.interp(abs(effect), widths, POINTS))
        return float(POINTS[-1] + np.log(abs(effect) / widths[-1]))

    def test(self, effect: float) -> TestResult:
        tail = float(ndtr(-self.z_value(effect)))
        greater, less = (tail, 1 - tail) if effect > 0 else (1 - tail, tail)
        reaches = np.interp(-ndtri(TAILS), POINTS, self.widths).tolist()
        limits = {t: (effect - r, effect + r) for t, r in zip(TAILS, reaches, strict=True)}
        normal = ndtri(NULL_QUANTILES)
        null = np.sign(normal) * np.interp(np.abs(normal), POINTS, self.widths)
        return TestResult(greater, less, limits, null)
