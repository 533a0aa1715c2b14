"""The nonlinear terms' pooled fit, and each cell's own. Arrays end in (period, cell)."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from causalgrid.arrays import Array, Bools, Floats, dot, inverse
from causalgrid.config.learners import Spline
from causalgrid.estimators.ave.common_factors import Shared
from causalgrid.estimators.ave.nonlinear.basis import Basis
from causalgrid.estimators.ave.nonlinear.trial import FEWEST_PERIODS
from causalgrid.estimators.cell_regression import COLLINEAR, pooled_inverse
from causalgrid.estimators.learners.cell_regressor import Regressor
from causalgrid.estimators.learners.cell_trees import Trees
from causalgrid.estimators.learners.learner import Learner
from causalgrid.estimators.learners.problem import Problem
from causalgrid.estimators.series import Series
from causalgrid.parallel.tally import Tally


class Cells(NamedTuple):
    shares: Floats  # in the average
    weights: Floats  # in the pooled fit
    profile: Array  # of the fixed effects
    seeds: Array


@dataclass(frozen=True)
class NonlinearTerms:
    """The terms, and what is partialled out of them."""

    basis: Basis
    effects: Floats  # (variable and then term, profile, period): the guard's fixed effects
    columns: Floats  # (period, column), orthonormal: each cell has its own coefficients on them
    doses: Floats  # of the curve, and then the two ends of the contrast

    def slope(self, curves: Floats) -> Floats:
        """Across the contrast, of curves whose first axis is the doses."""
        return (curves[-1] - curves[-2]) / (self.doses[-1] - self.doses[-2])

    def sums(self, series: Series, cells: Cells) -> Tally:
        tile = NonlinearTile(self, series, cells)
        flat = (tile.terms * np.sqrt(tile.weights)).reshape(len(tile.terms), tile.y.size)
        return Tally(
            sums={
                "products": flat @ flat.T,
                "with_outcome": flat @ (tile.y * np.sqrt(tile.weights)).ravel(),
                "spread": tile.spread @ tile.weights,
                "heights": tile.heights(self.doses) @ tile.shares,
                "off_line": tile.off_line(self.doses) @ tile.shares,
                "periods": tile.rows.sum(axis=0) @ tile.weights,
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

    def __init__(self, nonlinear: NonlinearTerms, series: Series, cells: Cells) -> None:
        effects, own = nonlinear.effects, len(series.arrays)
        effects = effects if effects.shape[1] == 1 else effects[:, cells.profile.astype(int)]
        effects = effects.swapaxes(1, 2)
        self.net = Shared(series.refilled(effects[:own]), nonlinear.columns).remove(series)
        self.basis, self.seeds = nonlinear.basis, cells.seeds.astype(int)
        net, count = self.net, len(nonlinear.basis.knots)
        self.rows: Bools = np.ones(series.outcome.shape, bool) if net.rows is None else net.rows
        self.shares, self.weights = cells.shares, cells.weights * (net.x.squares > 0)
        self.inputs = [series.treatment, *series.controls[: count - 1]]
        self.to_slope = net.x.values * inverse(net.x.squares, net.x.squares > 0)
        self.y = self._off_dose(net.y.values)

        raw = self.basis.terms(series)
        self.terms = np.empty(raw.shape)
        self.means, self.slopes, self.spread = np.empty((3, len(raw), raw.shape[2]))
        for n, (term, effect) in enumerate(zip(raw, effects[own:], strict=True)):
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

    def own_curves(
        self, learner: Learner, pooled: PooledFit, residuals: Floats, doses: Floats
    ) -> Floats:
        """(dose, outcome, cell): the learner's fit to (outcome, period, cell), less its line."""
        assert learner.own is not None
        if not isinstance(learner.own, Spline):
            return self._refitted(learner.own, residuals, doses)
        products = np.einsum("jtc,otc->cjo", self.terms, residuals)
        coefficients = (pooled.shrinker(learner.own, self.terms) @ products).transpose(2, 1, 0)
        return np.einsum("djc,ojc->doc", self.off_line(doses), coefficients)

    def _refitted(self, own: Trees | Regressor, residuals: Floats, doses: Floats) -> Floats:
        """Beyond a cell's doses, the learner's part stays as it last was."""
        curves = np.zeros((len(doses), len(residuals), len(self.shares)))
        inputs, problems = np.stack(self.inputs, axis=-1), {}
        for cell in np.flatnonzero((self.weights > 0) & (self.rows.sum(axis=0) >= FEWEST_PERIODS)):
            rows = self.rows[:, cell]
            seen, outcomes = inputs[rows, cell], residuals[:, rows, cell].T
            given = np.tile(seen if len(self.inputs) > 1 else seen[:1], (len(doses), 1, 1))
            given[:, :, 0] = doses.clip(seen[:, 0].min(), seen[:, 0].max())[:, None]
            at = np.concatenate([seen, given.reshape(-1, len(self.inputs))])
            if outcomes.any():
                problems[cell] = Problem(seen, outcomes, at, int(self.seeds[cell]))
        for cell, fitted in zip(problems, own.solve([*problems.values()]), strict=True):
            rows = self.rows[:, cell]
            within, at = fitted[: rows.sum()], fitted[rows.sum() :]
            line = np.outer(doses - self.net.x.mean[cell], self.to_slope[rows, cell] @ within)
            at = at.reshape(len(doses), -1, len(residuals)).mean(axis=1)
            curves[:, :, cell] = at - within.mean(axis=0) - line
        return curves

    def added(self, nonlinear: NonlinearTerms, pooled: PooledFit, own: Floats) -> dict[str, Floats]:
        """What the pooled terms and its `own` curve add to each cell's effect and mean outcome."""
        heights = np.einsum("djc,j->dc", self.heights(nonlinear.doses[-2:]), pooled.coefficients)
        slopes = {"own": nonlinear.slope(own), "shared": nonlinear.slope(heights)}
        return slopes | {"mean": pooled.coefficients @ self.means}

    def _off_dose(self, values: Floats) -> Floats:
        return values - self.net.x.values * dot(self.to_slope, values)
