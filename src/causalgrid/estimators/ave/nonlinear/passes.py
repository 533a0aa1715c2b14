"""The passes over the cells that a learner adds to their lines."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from causalgrid.arrays import Array, Floats, Ints, dot, inverse
from causalgrid.config.learners import Spline
from causalgrid.estimators.ave.nonlinear.terms import NonlinearTerms, NonlinearTile, PooledFit
from causalgrid.estimators.learners.learner import Learner
from causalgrid.estimators.series import Series
from causalgrid.parallel.tally import Tally


@dataclass(frozen=True)
class Draws:
    """Permutations to refit the learner on."""

    orders: Ints  # (draw, period)
    coefficients: Floats  # (draw, term): the nonlinear terms' pooled fit in each
    doses: Floats


class Cells(NamedTuple):
    shares: Floats
    block: Array  # on the map
    seeds: Array


@dataclass(frozen=True)
class Passes:
    """Each takes a tile of the series, and its `Cells`."""

    nonlinear: NonlinearTerms
    pooled: PooledFit
    learner: Learner
    guard: bool
    blocks: int

    def own(self, draws: Draws, series: Series, cells: Cells) -> Tally:
        """Each cell's own curve, and their sum in each of the `draws`."""
        tile, doses = NonlinearTile(self.nonlinear, series, cells.shares), self.nonlinear.doses
        residuals = tile.less(tile.y, self.pooled.coefficients)
        both = self._curves(tile, cells, np.array([residuals, *self._permuted(tile, draws)]), doses)
        curves = both[:, 0]
        sums = {"draws": both[:, 1:] @ tile.shares, "curves": self._by_block(tile, cells, curves)}
        if self.learner.is_linear_smoother:
            weights = self._weights(tile, cells) * tile.shares
            sums["of_terms"] = np.tensordot(tile.terms, weights, 2)
        heights = np.einsum("djc,j->dc", tile.heights(doses[-2:]), self.pooled.coefficients)
        slopes = {"own": self.nonlinear.slope(curves), "shared": self.nonlinear.slope(heights)}
        return Tally(slopes | {"mean": self.pooled.coefficients @ tile.means}, sums)

    def refits(self, draws: Draws, series: Series, cells: Cells) -> Tally:
        tile = NonlinearTile(self.nonlinear, series, cells.shares)
        curves = self._curves(tile, cells, np.array(self._permuted(tile, draws)), draws.doses)
        return Tally(sums={"draws": curves @ tile.shares})

    def scores(self, mix: Floats, series: Series, cells: Cells) -> Tally:
        """What is linear in the outcome: `mix` of the nonlinear terms, and a linear learner."""
        tile = NonlinearTile(self.nonlinear, series, cells.shares)
        residuals, noise = tile.less(tile.y, self.pooled.coefficients), self._noise(tile)
        weights = np.tensordot(mix, tile.terms, 1) * tile.shares
        errors = dot(weights, residuals)
        if self.learner.is_linear_smoother:
            weights += self._weights(tile, cells) * tile.shares
        tally = Tally({"error": errors}, {"products": weights @ noise.T})
        tally.sums["terms"] = tile.terms @ (noise * tile.shares).T
        tally.sums["by_block"] = self._by_block(tile, cells, np.sum(tile.terms * residuals, axis=1))
        tally.sums["carried"] = weights @ tile.net.x.values.T
        return tally

    def _noise(self, tile: NonlinearTile) -> Floats:
        """What the rung's test permutes."""
        coefficients, net, used = self.pooled.coefficients, tile.net, tile.shares > 0
        if self.guard:
            spare = inverse(net.freedom - 1, used & (net.freedom > 1))
            return tile.less(tile.y, coefficients) * np.sqrt(net.most_freedom * spare)
        # What the fit without the treatment leaves. Gaps stay in place, and take none of its size.
        coefficients = coefficients * ~self.nonlinear.basis.has_dose
        noise = tile.less(net.y.values, coefficients) - net.x.values * (coefficients @ tile.slopes)
        return noise * np.sqrt(len(noise) * inverse(tile.rows.sum(axis=0), used))

    def _permuted(self, tile: NonlinearTile, draws: Draws) -> list[Floats]:
        noise, pairs = self._noise(tile), zip(draws.orders, draws.coefficients, strict=True)
        return [tile.less(tile.netted(noise[order]), pooled) for order, pooled in pairs]

    def _curves(
        self, tile: NonlinearTile, cells: Cells, residuals: Floats, doses: Floats
    ) -> Floats:
        """(dose, outcome, cell)"""
        own = self.learner.own
        assert own is not None
        if not isinstance(own, Spline):
            return tile.own_curves(own, residuals, doses, cells.seeds.astype(int))
        coefficients = tile.own_coefficients(self.pooled.shrinker(own, tile.terms), residuals)
        return np.einsum("djc,ojc->doc", tile.off_line(doses), coefficients)

    def _weights(self, tile: NonlinearTile, cells: Cells) -> Floats:
        """Of each residual in its cell's own part of the effect, for a learner that has such."""
        own, ends = self.learner.own, self.nonlinear.doses[-2:]
        if isinstance(own, Spline):
            across = self.nonlinear.slope(tile.off_line(ends))
            mix = np.einsum("cij,jc->ic", self.pooled.shrinker(own, tile.terms), across)
            return np.einsum("jtc,jc->tc", tile.terms, mix)
        periods = len(tile.y)
        impulses = np.broadcast_to(np.eye(periods)[:, :, None], (periods, *tile.y.shape))
        return tile.netted(self.nonlinear.slope(self._curves(tile, cells, impulses, ends)))

    def _by_block(self, tile: NonlinearTile, cells: Cells, values: Floats) -> Floats:
        """(row, block), from (row, cell), each cell by its share."""
        block = cells.block.astype(int)
        sums = [np.bincount(block, row * tile.shares, self.blocks) for row in values]
        return np.reshape(sums, (len(values), self.blocks))
