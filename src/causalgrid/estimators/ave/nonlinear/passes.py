"""The passes over the cells that a learner adds to the LSCM estimator and its test."""

from dataclasses import dataclass

import numpy as np

from causalgrid.arrays import Array, Floats, Ints, inverse
from causalgrid.config.learners import Spline
from causalgrid.estimators.ave.nonlinear.terms import (
    Cells,
    NonlinearTerms,
    NonlinearTile,
    PooledFit,
)
from causalgrid.estimators.learners.learner import Learner
from causalgrid.estimators.series import Series
from causalgrid.parallel.tally import Tally


@dataclass(frozen=True)
class Draws:
    """Permutations to refit the learner on."""

    orders: Ints  # (draw, period)
    coefficients: Floats  # (draw, term): the nonlinear terms' pooled fit in each
    doses: Floats


@dataclass(frozen=True)
class Passes:
    """Each takes a tile of the series, its `Cells`, and their `block` on the map."""

    nonlinear: NonlinearTerms
    pooled: PooledFit
    learner: Learner
    blocks: int

    def own(self, draws: Draws, series: Series, cells: Cells, block: Array) -> Tally:
        """Each cell's own curve, and their sum in each of the `draws`."""
        tile, doses = NonlinearTile(self.nonlinear, series, cells), self.nonlinear.doses
        residuals = tile.less(tile.y, self.pooled.coefficients)
        both = self._curves(tile, np.array([residuals, *self._permuted(tile, draws)]), doses)
        curves = both[:, 0]
        sums = {"draws": both[:, 1:] @ tile.shares, "curves": self._by_block(tile, block, curves)}
        if self.learner.is_linear_smoother:
            weights = self._weights(tile) * tile.shares
            sums["of_terms"] = np.tensordot(tile.terms, weights, 2)
        return Tally(tile.added(self.nonlinear, self.pooled, curves), sums)

    def refits(self, draws: Draws, series: Series, cells: Cells, block: Array) -> Tally:
        tile = NonlinearTile(self.nonlinear, series, cells)
        curves = self._curves(tile, np.array(self._permuted(tile, draws)), draws.doses)
        return Tally(sums={"draws": curves @ tile.shares})

    def scores(self, mix: Floats, series: Series, cells: Cells, block: Array) -> Tally:
        """What is linear in the outcome: `mix` of the nonlinear terms, and a linear learner."""
        tile = NonlinearTile(self.nonlinear, series, cells)
        residuals, noise = tile.less(tile.y, self.pooled.coefficients), self._noise(tile)
        weights = np.tensordot(mix, tile.terms, 1) * tile.shares
        if self.learner.is_linear_smoother:
            weights += self._weights(tile) * tile.shares
        tally = Tally(sums={"products": weights @ noise.T})
        tally.sums["terms"] = tile.terms @ (noise * tile.shares).T
        tally.sums["by_block"] = self._by_block(tile, block, np.sum(tile.terms * residuals, axis=1))
        tally.sums["carried"] = weights @ tile.net.x.values.T
        return tally

    def _noise(self, tile: NonlinearTile) -> Floats:
        """What the fit without the treatment leaves. Gaps stay in place, and take none of it."""
        net, used = tile.net, tile.shares > 0
        coefficients = self.pooled.coefficients * ~self.nonlinear.basis.has_dose
        noise = tile.less(net.y.values, coefficients) - net.x.values * (coefficients @ tile.slopes)
        return noise * np.sqrt(len(noise) * inverse(tile.rows.sum(axis=0), used))

    def _permuted(self, tile: NonlinearTile, draws: Draws) -> list[Floats]:
        noise, pairs = self._noise(tile), zip(draws.orders, draws.coefficients, strict=True)
        return [tile.less(tile.netted(noise[order]), pooled) for order, pooled in pairs]

    def _curves(self, tile: NonlinearTile, residuals: Floats, doses: Floats) -> Floats:
        return tile.own_curves(self.learner, self.pooled, residuals, doses)

    def _weights(self, tile: NonlinearTile) -> Floats:
        """Of each residual in its cell's own part of the effect, for a learner that has such."""
        own, ends = self.learner.own, self.nonlinear.doses[-2:]
        if isinstance(own, Spline):
            across = self.nonlinear.slope(tile.off_line(ends))
            mix = np.einsum("cij,jc->ic", self.pooled.shrinker(own, tile.terms), across)
            return np.einsum("jtc,jc->tc", tile.terms, mix)
        periods = len(tile.y)
        impulses = np.broadcast_to(np.eye(periods)[:, :, None], (periods, *tile.y.shape))
        return tile.netted(self.nonlinear.slope(self._curves(tile, impulses, ends)))

    def _by_block(self, tile: NonlinearTile, block: Array, values: Floats) -> Floats:
        """(row, block), from (row, cell), each cell by its share."""
        sums = [np.bincount(block.astype(int), row * tile.shares, self.blocks) for row in values]
        return np.reshape(sums, (len(values), self.blocks))
