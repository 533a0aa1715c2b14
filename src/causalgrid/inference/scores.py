"""Inference on scores: an estimate's error is a sum over rows, which may depend on each other."""

from dataclasses import dataclass
from functools import reduce

import numpy as np
from scipy.special import stdtr, stdtrit

from causalgrid.arrays import Bools, Floats, Ints
from causalgrid.inference.hac import driscoll_kraay
from causalgrid.inference.result import TAILS, TestResult, intersection_union
from causalgrid.inference.spatial import spatial_margins

FEWEST_GROUPS = 8
FEWEST_PERIODS = 5


@dataclass(frozen=True)
class Dependence:
    """Rows are independent; or in clusters; or at places, which on a panel have periods."""

    rows: int
    cluster: Ints | None = None
    places: Floats | None = None  # (cell, axis)
    cell: Ints | None = None
    period: Ints | None = None

    @property
    def is_independent(self) -> bool:
        return self.cluster is None and self.places is None

    @property
    def description(self) -> str:
        if self.period is not None:
            return "Errors allow for dependence over space and over time."
        if self.places is not None:
            return "Errors allow for spatial dependence."
        if self.cluster is not None:
            return f"Errors allow for dependence within {self.cluster.max() + 1:,} clusters."
        return "Errors assume independent rows."

    @property
    def fault(self) -> str:
        """Why there can be no honest test, if that is so."""
        for groups, kind in ((self.cluster, "clusters"), (self.cell, "places")):
            if groups is not None and (count := _count(groups)) < FEWEST_GROUPS:
                return (
                    f"No test: an honest one needs {FEWEST_GROUPS} {kind}, and there are {count}."
                )
        return ""

    def among(self, rows: Bools) -> "Dependence":
        cluster, cell, period = (
            v if v is None else v[rows] for v in (self.cluster, self.cell, self.period)
        )
        return Dependence(int(rows.sum()), cluster, self.places, cell, period)

    def sandwich(self, scores: Floats, fitted: int) -> tuple[Floats, int]:
        """The covariance of the sums of (row, score), and its degrees of freedom.

        It allows for clusters or cells, but no more. `fitted` parameters took from the residuals.
        """
        group = self.cell if self.cluster is None else self.cluster
        spare = max(self.rows - fitted, 1)
        if group is None:
            return scores.T @ scores * self.rows / spare, spare
        count = _count(group)
        sums = np.array([np.bincount(group, column) for column in scores.T])
        # A cell's own mean takes nothing from the sum over that cell.
        spare += _count(self.cell) * (self.period is not None) if self.cell is not None else 0
        return sums @ sums.T * count / max(count - 1, 1) * (self.rows - 1) / spare, count - 1

    def covariance(self, scores: Floats, fitted: int) -> tuple[Floats, int]:
        """As `sandwich`, but widened as far as the most dependent score needs."""
        covariance, freedom = self.sandwich(scores, fitted)
        if self.places is None or self.fault:
            return covariance, freedom
        pairs = zip(scores.T, np.diag(covariance), strict=True)
        plain = [(self.test(0, one, fitted).error, t_test(0, v, freedom).error) for one, v in pairs]
        return covariance * max([1.0, *((a / b) ** 2 for a, b in plain if b > 0)]), freedom

    def test(self, effect: float, scores: Floats, fitted: int) -> TestResult:
        """The most cautious of the tests that apply."""
        if self.fault:
            return TestResult(note=self.fault)
        tests = []
        if self.places is None or self.cluster is not None:
            covariance, freedom = self.sandwich(scores[:, None], fitted)
            tests.append(t_test(effect, covariance.item(), freedom))
        if self.places is not None and self.cell is not None:
            present = np.bincount(self.cell, minlength=len(self.places)) > 0
            sums = np.bincount(self.cell, scores, len(self.places))[present]
            places = self.places[present] if self.places.shape[1] == 2 else None
            leverage = np.bincount(self.cell, minlength=len(self.places))[present] / len(scores)
            tests.append(spatial_margins(sums.astype(float), leverage, places).test(effect))
        if self.period is not None and _count(self.period) >= FEWEST_PERIODS:
            sums = np.bincount(self.period, scores)
            tests.append(t_test(effect, driscoll_kraay(sums)[0], len(sums) - 1))
        return reduce(intersection_union, tests)


def _count(groups: Ints) -> int:
    return int(np.count_nonzero(np.bincount(groups)))


def t_test(effect: float, variance: float, freedom: int) -> TestResult:
    """Student's test and interval, from any variance."""
    error = max(variance, 0) ** 0.5 or 1e-15 * (abs(effect) or 1e-100)
    reaches = (error * float(stdtrit(freedom, 1 - tail)) for tail in TAILS)
    limits = {tail: (effect - r, effect + r) for tail, r in zip(TAILS, reaches, strict=True)}
    greater, less = (float(stdtr(freedom, sign * effect / error)) for sign in (-1, 1))
    return TestResult(greater, less, limits)
