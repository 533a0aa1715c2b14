"""Inference on scores: an estimate's error is a sum over rows, which may depend on each other."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property, reduce

import numpy as np
from scipy.special import stdtr, stdtrit

from causalgrid.arrays import Bools, Floats, Ints
from causalgrid.inference.clusters import MOST_LEVERAGE
from causalgrid.inference.hac import driscoll_kraay
from causalgrid.inference.leverage import Leverage
from causalgrid.inference.result import TAILS, TestResult, intersection_union
from causalgrid.inference.spatial import spatial_margins

FEWEST_PERIODS = 5


@dataclass(frozen=True)
class Dependence:
    """Rows are independent; or in clusters; or in cells, which on a panel have periods."""

    rows: int
    cluster: Ints | None = None
    places: Floats | None = None  # (cell, 2), if known
    cell: Ints | None = None
    period: Ints | None = None
    fit: tuple[Floats, Floats, bool] | None = None  # see `resting_on`; by default, of a mean

    @property
    def is_independent(self) -> bool:
        return self.cluster is None and self.cell is None

    @property
    def description(self) -> str:
        if self.period is not None and self.places is None:
            return "Errors allow for dependence over time, and for shocks that cells share."
        if self.period is not None:
            return "Errors allow for dependence over space and over time."
        if self.places is not None:
            return "Errors allow for spatial dependence."
        if self.cluster is not None:
            return f"Errors allow for dependence within {self.cluster.max() + 1:,} clusters."
        return "Errors assume independent rows."

    def resting_on(
        self, weights: Floats, regressors: Iterable[Floats] = (), by_period: bool = False
    ) -> "Dependence":
        """For the estimate `weights @ outcome`, whose residuals are from these columns and a mean.

        `by_period` says that on a panel each period has its own mean.
        """
        if self.is_independent:
            return self
        columns = np.column_stack([np.ones(self.rows), *regressors])
        return replace(self, fit=(weights, columns, by_period and self.period is not None))

    @cached_property
    def _leverages(self) -> dict[str, Leverage]:
        fit = self.fit or (np.ones(self.rows), np.ones((self.rows, 1)), False)
        groupings = {"clusters": self.cluster, "places": self.cell}
        return {unit: Leverage.of(v, *fit) for unit, v in groupings.items() if v is not None}

    @property
    def fault(self) -> str:
        """Why there can be no honest test, if that is so."""
        return next(filter(None, (one.fault(unit) for unit, one in self._leverages.items())), "")

    @property
    def freedom(self) -> float:
        """The degrees of freedom that clusters or cells leave; 0 if they allow no test."""
        freedoms = [one.freedom for one in self._leverages.values()]
        return 0 if self.fault else min(freedoms, default=np.inf)

    def among(self, rows: Bools) -> "Dependence":
        cluster, cell, period = (
            v if v is None else v[rows] for v in (self.cluster, self.cell, self.period)
        )
        return Dependence(int(rows.sum()), cluster, self.places, cell, period)

    def sandwich(self, scores: Floats, fitted: int) -> tuple[Floats, float]:
        """The covariance of the sums of (row, score), and its degrees of freedom.

        It allows for clusters or cells, but no more. `fitted` parameters took from the residuals.
        """
        if self.is_independent:
            spare = max(self.rows - fitted, 1)
            return scores.T @ scores * self.rows / spare, spare
        leverage = next(iter(self._leverages.values()))
        sums = np.array([leverage.sums(column) for column in scores.T])
        return sums @ sums.T, leverage.freedom

    def covariance(self, scores: Floats, fitted: int) -> tuple[Floats, float]:
        """As `sandwich`, but widened as far as the most dependent score needs."""
        covariance, freedom = self.sandwich(scores, fitted)
        if self.cell is None or self.fault:
            return covariance, freedom
        pairs = zip(scores.T, np.diag(covariance), strict=True)
        plain = [(self.test(0, one, fitted).error, t_test(0, v, freedom).error) for one, v in pairs]
        return covariance * max([1.0, *((a / b) ** 2 for a, b in plain if b > 0)]), freedom

    def test(self, effect: float, scores: Floats, fitted: int) -> TestResult:
        """The most cautious of the tests that apply."""
        if self.fault:
            return TestResult(note=self.fault)
        covariance, freedom = self.sandwich(scores[:, None], fitted)
        tests = [t_test(effect, covariance.item(), freedom)]
        if self.places is not None and self.cell is not None:
            cells = self._leverages["places"]
            # The spatial test corrects for the leverage that it is given, which `sums` includes.
            sums = cells.sums(scores) * np.sqrt(1 - cells.shares.clip(0, MOST_LEVERAGE))
            places = self.places[np.flatnonzero(np.bincount(self.cell))]
            tests.append(spatial_margins(sums, cells.shares, places).test(effect))
        if self.period is not None and _count(self.period) >= FEWEST_PERIODS:
            sums = np.bincount(self.period, scores)
            tests.append(t_test(effect, driscoll_kraay(sums), len(sums) - 1))
        return reduce(intersection_union, tests)


def weakest(candidates: Iterable[Dependence]) -> Dependence:
    """For an estimate with several parts: that of the part which rests on the fewest clusters."""
    return min(candidates, key=lambda one: one.freedom)


def _count(groups: Ints) -> int:
    return int(np.count_nonzero(np.bincount(groups)))


def t_test(effect: float, variance: float, freedom: float) -> TestResult:
    """Student's test and interval, from any variance."""
    error = max(variance, 0) ** 0.5 or 1e-15 * (abs(effect) or 1e-100)
    reaches = (error * float(stdtrit(freedom, 1 - tail)) for tail in TAILS)
    limits = {tail: (effect - r, effect + r) for tail, r in zip(TAILS, reaches, strict=True)}
    greater, less = (float(stdtr(freedom, sign * effect / error)) for sign in (-1, 1))
    return TestResult(greater, less, limits)
