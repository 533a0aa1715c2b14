"""The outcome that treated cells would have had, from the cells that are not treated yet.

Borusyak, Jaravel and Spiess (2024): fit cell and period effects on untreated observations alone,
and compare each treated one with its prediction. Arrays are (period, cell).
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from causalgrid.arrays import Bools, Floats
from causalgrid.estimators.cell_regression import COLLINEAR, pooled_inverse
from causalgrid.estimators.series import Series
from causalgrid.parallel.chunks import over_cells
from causalgrid.parallel.tally import Tally

# A period's effect rests on at least this many untreated cells, or the period is left out.
FEWEST_CONTROLS = 5


class Tile:
    """Some cells, each with its own coefficients on `basis`, fitted while it is untreated."""

    def __init__(self, basis: Floats, periods: Bools, series: Series, eligible: Floats) -> None:
        dose = series.treatment
        rows = series.complete() & periods[:, None] & (eligible > 0)
        self.basis, self.dose = basis, np.where(rows, dose, 0)
        self.series = [np.where(rows, values, 0) for values in (series.outcome, *series.controls)]
        untreated = rows & (self.dose == 0)
        size = basis.shape[1]
        grams = untreated.T @ (basis[:, :, None] * basis[:, None]).reshape(len(basis), -1)
        grams = grams.reshape(-1, size, size)
        # Beyond a constant, the fit is extrapolated, so it needs periods to spare.
        self.fitted = (untreated.sum(axis=0) >= 2 * size - 1) & (
            np.linalg.det(grams) > COLLINEAR**2
        )
        self.inverses = np.linalg.inv(np.where(self.fitted[:, None, None], grams, np.eye(size)))
        self.untreated, self.treated = untreated & self.fitted, (self.dose > 0) & self.fitted
        # Periods since the first treated one; meaningless in cells that have none.
        self.age = np.arange(len(dose))[:, None] - (dose > 0).argmax(axis=0)

    def left(self, values: Floats) -> Floats:
        """What each cell's own fit leaves, in its treated periods too."""
        return (values - self._fit(values * self.untreated)) * (self.untreated | self.treated)

    def passed_on(self, weights: Floats) -> Floats:
        """The weights on the values that `weights` on what is left of them amount to."""
        return weights - self._fit(weights) * self.untreated

    def overlap(self) -> Floats:
        roots = np.linalg.cholesky(self.inverses)
        parts = np.tensordot(self.basis, roots, (1, 1)) * self.untreated[:, :, None]
        parts = parts.reshape(len(self.basis), -1)
        return np.diag(self.untreated.sum(axis=1)) - parts @ parts.T

    def _fit(self, values: Floats) -> Floats:
        return self.basis @ np.einsum("cij,jc->ic", self.inverses, self.basis.T @ values)


@dataclass(frozen=True)
class Imputation:
    basis: Floats  # (period, column)
    periods: Bools  # those with enough untreated cells
    solver: Floats  # (period, period): from sums over cells to period effects
    effects: Floats  # (outcome and covariates, period)
    slopes: Floats  # (covariate,)
    slope_solver: Floats  # (covariate, covariate)

    def tile(self, series: Series, eligible: Floats) -> tuple[Tile, Floats, Floats]:
        """The tile, its outcome less the prediction, and its covariates net of the effects."""
        tile = Tile(self.basis, self.periods, series, eligible)
        pairs = zip(tile.series, self.effects, strict=True)
        outcome, *others = (tile.left(values - effect[:, None]) for values, effect in pairs)
        covariates = np.reshape(others, (len(others), *outcome.shape))
        return tile, outcome - np.tensordot(self.slopes, covariates, 1), covariates

    def weights(self, tile: Tile, covariates: Floats, target: Floats, totals: Floats) -> Floats:
        """The weight of every outcome in `sum(target * (outcome - prediction))`.

        `totals` is the sum of `target_totals` over all tiles.
        """
        by_period, by_covariate = np.split(totals, [len(self.basis)])
        through_periods = tile.left(
            np.broadcast_to((self.solver @ by_period)[:, None], target.shape)
        )
        through_slopes = np.tensordot(self.slope_solver @ by_covariate, covariates, 1)
        return tile.passed_on(target) - (through_periods + through_slopes) * tile.untreated


def target_totals(tile: Tile, covariates: Floats, target: Floats) -> Floats:
    return np.concatenate([tile.passed_on(target).sum(axis=1), np.tensordot(covariates, target, 2)])


def fit_imputation(series: Series, eligible: Bools, basis: Floats) -> Imputation:
    """Only `eligible` cells take part."""
    parts = {"series": series, "eligible": eligible}

    def controls(**parts: Any) -> Tally:
        return Tally(
            sums={"count": Tile(basis, np.ones(len(basis), bool), **parts).untreated.sum(axis=1)}
        )

    periods = (
        over_cells(controls, "finding untreated cells", **parts).sums["count"] >= FEWEST_CONTROLS
    )

    def normal_equations(**parts: Any) -> Tally:
        tile = Tile(basis, periods, **parts)
        totals = [(tile.left(values) * tile.untreated).sum(axis=1) for values in tile.series]
        return Tally(sums={"overlap": tile.overlap(), "totals": np.array(totals)})

    sums = over_cells(normal_equations, "finding period effects", **parts).sums
    solver, count = np.linalg.pinv(sums["overlap"], COLLINEAR, hermitian=True), len(series.controls)
    model = Imputation(
        basis, periods, solver, sums["totals"] @ solver, np.zeros(count), np.eye(count)
    )
    if not count:
        return model

    def products(**parts: Any) -> Tally:
        tile, outcome, covariates = model.tile(**parts)
        flat = covariates[:, tile.untreated]
        raw = [np.sum(tile.left(values) ** 2 * tile.untreated) for values in tile.series[1:]]
        return Tally(
            sums={"cc": flat @ flat.T, "cy": flat @ outcome[tile.untreated], "raw": np.array(raw)}
        )

    sums = over_cells(products, "fitting covariates", **parts).sums
    slope_solver = pooled_inverse(sums["cc"], np.diag(sums["cc"]) > COLLINEAR * sums["raw"])
    return replace(model, slopes=slope_solver @ sums["cy"], slope_solver=slope_solver)
