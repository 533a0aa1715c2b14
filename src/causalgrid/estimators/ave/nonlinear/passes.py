"""The passes over the cells that a learner adds to their lines."""

from dataclasses import dataclass

import numpy as np

from causalgrid.arrays import Floats, Ints, dot, inverse
from causalgrid.config.learners import Spline
from causalgrid.estimators.ave.nonlinear.terms import NonlinearTerms, NonlinearTile, PooledFit
from causalgrid.estimators.ave.nonlinear.trial import Learner
from causalgrid.inference.intersection_union import Scores, score_products
from causalgrid.parallel.tally import Tally


@dataclass(frozen=True)
class Draws:
    """Permutations to refit the learner on."""

    orders: Ints  # (draw, period)
    coefficients: Floats  # (draw, term): the shared bend that each has by chance
    doses: Floats


@dataclass(frozen=True)
class Passes:
    """Tiles are of the series, and of each cell's share, block on the map, and seed."""

    nonlinear: NonlinearTerms
    pooled: PooledFit
    learner: Learner
    guard: bool
    blocks: int

    def own(self, draws: Draws, *arrays: Floats) -> Tally:
        """Each cell's own curve, and their sum in each of the `draws`."""
        tile, doses = NonlinearTile(self.nonlinear, arrays), self.nonlinear.doses
        residuals = tile.less(tile.y, self.pooled.coefficients)
        both = self._curves(tile, np.array([residuals, *self._permuted(tile, draws)]), doses)
        curves = both[:, 0]
        sums = {"draws": both[:, 1:] @ tile.shares, "curves": self._by_block(tile, curves)}
        if self.learner.is_linear:
            weights = self._weights(tile) * tile.shares
            sums["of_terms"] = np.tensordot(tile.terms, weights, 2)
        heights = np.einsum("djc,j->dc", tile.heights(doses[-2:]), self.pooled.coefficients)
        slopes = {"own": self.nonlinear.slope(curves), "shared": self.nonlinear.slope(heights)}
        return Tally(slopes | {"mean": self.pooled.coefficients @ tile.means}, sums)

    def refits(self, draws: Draws, *arrays: Floats) -> Tally:
        tile = NonlinearTile(self.nonlinear, arrays)
        curves = self._curves(tile, np.array(self._permuted(tile, draws)), draws.doses)
        return Tally(sums={"draws": curves @ tile.shares})

    def scores(self, mix: Floats, *arrays: Floats) -> Tally:
        """What is linear in the outcome: `mix` of the shared bend's terms, and a linear learner."""
        tile = NonlinearTile(self.nonlinear, arrays)
        residuals, noise = tile.less(tile.y, self.pooled.coefficients), self._noise(tile)
        weights = np.tensordot(mix, tile.terms, 1) * tile.shares
        errors = dot(weights, residuals)
        if self.learner.is_linear:
            weights += self._weights(tile) * tile.shares
        tally = score_products(Scores(weights, noise, errors))
        tally.sums["terms"] = tile.terms @ (noise * tile.shares).T
        tally.sums["by_block"] = self._by_block(tile, np.sum(tile.terms * residuals, axis=1))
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

    def _curves(self, tile: NonlinearTile, residuals: Floats, doses: Floats) -> Floats:
        """(dose, outcome, cell)"""
        own = self.learner.own
        assert own is not None
        if not isinstance(own, Spline):
            return tile.own_curves(own, residuals, doses, tile.more[1].astype(int))
        coefficients = tile.own_coefficients(self.pooled.shrinker(own, tile.terms), residuals)
        return np.einsum("djc,ojc->doc", tile.off_line(doses), coefficients)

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

    def _by_block(self, tile: NonlinearTile, values: Floats) -> Floats:
        """(row, block), from (row, cell), each cell by its share."""
        block = tile.more[0].astype(int)
        sums = [np.bincount(block, row * tile.shares, self.blocks) for row in values]
        return np.reshape(sums, (len(values), self.blocks))
