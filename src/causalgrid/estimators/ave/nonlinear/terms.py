"""The nonlinear terms' pooled fit, and each cell's own. Arrays end in (period, cell)."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from causalgrid.arrays import Bools, Floats, Ints, dot, inverse
from causalgrid.config.learners import Spline
from causalgrid.estimators.ave.common_factors import Shared
from causalgrid.estimators.ave.nonlinear.basis import Basis
from causalgrid.estimators.ave.nonlinear.trial import FEWEST_PERIODS
from causalgrid.estimators.cell_regression import COLLINEAR, pooled_inverse
from causalgrid.estimators.learners.cell_regressor import Regressor
from causalgrid.estimators.learners.cell_trees import Trees
from causalgrid.estimators.learners.problem import Problem
from causalgrid.estimators.series import Series
from causalgrid.parallel.tally import Tally


@dataclass(frozen=True)
class NonlinearTerms:
    """The terms, and what is partialled out of them."""

    basis: Basis
    shared: Shared
    term_effects: tuple[Floats, ...]  # each (period, 1), which the guard subtracts
    doses: Floats  # of the curve, and then the two ends of the contrast

    def slope(self, curves: Floats) -> Floats:
        """Across the contrast, of curves whose first axis is the doses."""
        return (curves[-1] - curves[-2]) / (self.doses[-1] - self.doses[-2])

    def sums(self, series: Series, shares: Floats) -> Tally:
        tile = NonlinearTile(self, series, shares)
        flat = (tile.terms * np.sqrt(tile.shares)).reshape(len(tile.terms), tile.y.size)
        return Tally(
            sums={
                "products": flat @ flat.T,
                "with_outcome": flat @ (tile.y * np.sqrt(tile.shares)).ravel(),
                "spread": tile.spread @ tile.shares,
                "heights": tile.heights(self.doses) @ tile.shares,
                "off_line": tile.off_line(self.doses) @ tile.shares,
                "periods": tile.rows.sum(axis=0) @ tile.shares,
            }
        )


@dataclass(frozen=True)
class PooledFit:
    products: Floats  # (term, term): those of the mean cell
    solver: Floats
    coefficients: Floats  # (term,)
    heights: Floats  # (dose, term): each term's mean over cells, were all given that dose
    off_line: Floats  # (dose, term): the same, less the lines that the cells would fit to it
    periods: float  # of the mean cell

    @classmethod
    def solved(cls, sums: dict[str, Any]) -> "PooledFit":
        products = sums["products"]
        solver = pooled_inverse(products, np.diag(products) > COLLINEAR * sums["spread"])
        fitted = solver @ sums["with_outcome"]
        return cls(products, solver, fitted, sums["heights"], sums["off_line"], sums["periods"])

    def shrinker(self, spline: Spline, terms: Floats) -> Floats:
        """(cell, term, term): from a cell's products with its residuals to its own coefficients."""
        counts = np.diag(self.solver) > 0
        size = np.sqrt(inverse(np.diag(self.products), counts))
        scale = np.outer(size, size)
        by_cell = np.ascontiguousarray(terms.transpose(2, 0, 1))
        products = by_cell @ by_cell.transpose(0, 2, 1)
        products += self.products * spline.penalty / self.periods
        return np.linalg.inv(products * scale + COLLINEAR * np.eye(len(size))) * scale


class NonlinearTile:
    """Some cells' outcome `y` and `terms`, net of each cell's line and its other regressors."""

    def __init__(self, nonlinear: NonlinearTerms, series: Series, shares: Floats) -> None:
        self.basis, self.net = nonlinear.basis, nonlinear.shared.remove(series)
        net, count = self.net, len(nonlinear.basis.knots)
        self.rows: Bools = np.ones(series.outcome.shape, bool) if net.rows is None else net.rows
        self.shares = shares * (net.x.squares > 0)
        self.inputs = [series.treatment, *series.controls[: count - 1]]
        self.to_slope = net.x.values * inverse(net.x.squares, net.x.squares > 0)
        self.y = self._off_dose(net.y.values)

        raw = self.basis.terms(series)
        self.terms = np.empty(raw.shape)
        self.means, self.slopes, self.spread = np.empty((3, len(raw), raw.shape[2]))
        for n, (term, effect) in enumerate(zip(raw, nonlinear.term_effects, strict=True)):
            left = net.basis.residual(term, effect)
            self.terms[n], self.means[n] = self._off_dose(left.values), left.mean
            self.slopes[n], self.spread[n] = dot(self.to_slope, left.values), left.squares
        factors = self.basis.of_covariates(self.inputs[1:], self.rows.shape)
        self.factors = np.sum(factors, 1, where=self.rows) / np.maximum(self.rows.sum(axis=0), 1)

    def heights(self, doses: Floats) -> Floats:
        """(dose, term, cell): each term's mean over a cell's periods, at each dose."""
        return self.basis.of_dose(doses).T[:, :, None] * self.factors

    def off_line(self, doses: Floats) -> Floats:
        distances = doses[:, None, None] - self.net.x.mean
        return self.heights(doses) - self.means - self.slopes * distances

    def less(self, values: Floats, coefficients: Floats) -> Floats:
        """Without the nonlinear terms, at these coefficients."""
        return values - np.tensordot(coefficients, self.terms, 1)

    def netted(self, values: Floats) -> Floats:
        return self._off_dose(self.net.basis.residual(values).values)

    def own_coefficients(self, shrinker: Floats, residuals: Floats) -> Floats:
        """(outcome, term, cell): each cell's own spline through (outcome, period, cell)."""
        products = np.einsum("jtc,otc->cjo", self.terms, residuals)
        return (shrinker @ products).transpose(2, 1, 0)

    def own_curves(
        self, own: Trees | Regressor, residuals: Floats, doses: Floats, seeds: Ints
    ) -> Floats:
        """(dose, outcome, cell): the learner's curve through the residuals, less its own line.

        Beyond a cell's doses, the learner's part stays as it last was.
        """
        curves = np.zeros((len(doses), len(residuals), len(self.shares)))
        inputs, problems = np.stack(self.inputs, axis=-1), {}
        for cell in np.flatnonzero((self.shares > 0) & (self.rows.sum(axis=0) >= FEWEST_PERIODS)):
            rows = self.rows[:, cell]
            seen, outcomes = inputs[rows, cell], residuals[:, rows, cell].T
            given = np.tile(seen if len(self.inputs) > 1 else seen[:1], (len(doses), 1, 1))
            given[:, :, 0] = doses.clip(seen[:, 0].min(), seen[:, 0].max())[:, None]
            at = np.concatenate([seen, given.reshape(-1, len(self.inputs))])
            if outcomes.any():
                problems[cell] = Problem(seen, outcomes, at, int(seeds[cell]))
        for cell, fitted in zip(problems, own.solve([*problems.values()]), strict=True):
            rows = self.rows[:, cell]
            within, at = fitted[: rows.sum()], fitted[rows.sum() :]
            line = np.outer(doses - self.net.x.mean[cell], self.to_slope[rows, cell] @ within)
            at = at.reshape(len(doses), -1, len(residuals)).mean(axis=1)
            curves[:, :, cell] = at - within.mean(axis=0) - line
        return curves

    def _off_dose(self, values: Floats) -> Floats:
        return values - self.net.x.values * dot(self.to_slope, values)
