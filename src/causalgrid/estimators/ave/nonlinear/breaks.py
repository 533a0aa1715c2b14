"""The jumps and kinks that a spline would smooth over, and the error that doubt about them adds.

Each is found by least squares over all thresholds (Hansen, 2000, 2017), in the residuals binned by
dose. The error is that of model averaging (Buckland, Burnham and Augustin, 1997).
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from causalgrid.arrays import Floats, inverse
from causalgrid.estimators.ave.nonlinear.basis import Basis, Break
from causalgrid.estimators.ave.nonlinear.bend import Bend
from causalgrid.estimators.ave.nonlinear.terms import (
    Cells,
    NonlinearTerms,
    NonlinearTile,
    PooledFit,
)
from causalgrid.estimators.cell_regression import COLLINEAR
from causalgrid.estimators.series import Series
from causalgrid.inference.result import ALPHA, Z
from causalgrid.parallel.chunks import over_cells
from causalgrid.parallel.tally import Tally

THRESHOLDS, MOST_BREAKS = 4096, 8
# The prior: even odds of one more break, whose size has this many times its estimate's variance.
PRIOR_VARIANCE = 16
# A break joins the terms once it is this probable.
PROBABLE = 0.9


class Breaks(NamedTuple):
    found: tuple[Break, ...]
    doubt: Floats  # (dose, dose): the mean products of the curve's moves under other breaks


def thresholds_of(seen: Floats) -> Floats:
    """Midway between neighbouring doses, and for many doses at evenly spaced ranks."""
    distinct = np.unique(seen)
    between = (distinct[1:] + distinct[:-1]) / 2
    return between[:: 1 + len(between) // THRESHOLDS]


def find_breaks(bend: Bend, thresholds: Floats) -> Breaks:
    nonlinear, pooled, series, cells = bend.nonlinear, bend.pooled, bend.series, bend.cells
    doses, smooth = nonlinear.doses, replace(nonlinear.basis, knots=nonlinear.basis.knots[:1])
    # No bin may straddle an end of the contrast, or a jump in it could be on either side.
    thresholds = np.unique([*thresholds, *doses[-2:], *np.nextafter(doses[-2:], -np.inf)])
    work = partial(_binned, nonlinear, pooled, thresholds)
    bins = _Bins(thresholds, **over_cells(work, "finding breaks", series=series, cells=cells).sums)

    def scan(found: list[Break], without: Break | None = None) -> _Scan:
        # The noise is what all of them leave, or a break's own misfit would blur its place.
        noise = bins.noise(replace(smooth, breaks=tuple(found)))
        others = tuple(one for one in found if one != without)
        return bins.scan(replace(smooth, breaks=others), noise, doses)

    found: list[Break] = []
    for _ in range(MOST_BREAKS):
        if (further := scan(found)).none > 1 - PROBABLE:
            break
        found.append(further.best)
        # Each is placed anew beside the others, which may have made it needless.
        for one in found[::-1]:
            again = scan(found, one)
            found = [other for other in found if other != one]
            found += [again.best] if again.none <= 1 - PROBABLE else []
    doubt = sum((scan(found, one).doubt(one) for one in found), scan(found).doubt(None))
    return Breaks(tuple(found), doubt)


@dataclass(frozen=True)
class _Scan:
    """The candidates are a jump at each threshold, and then a kink at each."""

    thresholds: Floats
    none: float  # the probability of no further break
    probabilities: Floats  # (candidate,)
    sizes: Floats
    variances: Floats
    shapes: Floats  # (dose, candidate): how a break of size 1 moves the fitted curve

    @property
    def best(self) -> Break:
        by_kind = self.probabilities.reshape(2, -1)
        kind = by_kind.sum(axis=1).argmax()
        return Break(float(self.thresholds[by_kind[kind].argmax()]), bool(kind == 0))

    def doubt(self, chosen: Break | None) -> Floats:
        moves = np.column_stack([self.shapes * self.sizes, np.zeros(len(self.shapes))])
        probabilities = np.append(self.probabilities, self.none)
        products = np.zeros((len(moves), len(moves)))
        if chosen is None:
            products = self.shapes * self.probabilities * self.variances @ self.shapes.T
        else:
            place = np.searchsorted(self.thresholds, chosen.dose)
            moves -= moves[:, [place if chosen.is_jump else place + len(self.thresholds)]]
        # A jump is on one side of the contrast's end or the other, which is far from normal.
        squares = (moves[-1] - moves[-2]) ** 2
        reach = np.quantile(squares, 1 - ALPHA, weights=probabilities, method="inverted_cdf")
        widening = max(1, reach / Z**2 / (probabilities @ squares or 1))
        return products + widening * moves * probabilities @ moves.T


@dataclass(frozen=True)
class _Bins:
    """Sums over the observations between thresholds, of weights w, doses x and residuals r."""

    thresholds: Floats
    w: Floats
    wx: Floats
    wr: Floats
    ww: Floats
    wwr: Floats
    wwrr: Floats

    @property
    def doses(self) -> Floats:
        return self.wx * inverse(self.w, self.w > 0)

    def units(self, basis: Basis, doses: Floats) -> list[Floats]:
        """(term, bin) and (term, dose): a line and the terms, made orthonormal over the bins."""
        both, count = np.append(self.doses, doses), len(self.w)
        terms = np.array([np.ones(len(both)), both - basis.knots[0][0], *basis.of_dose(both)])
        weighted = terms[:, :count] * np.sqrt(self.w)
        scale = inverse(size := np.linalg.norm(weighted, axis=1), size > 0)[:, None]
        turn, lengths, _ = np.linalg.svd(weighted * scale, full_matrices=False)
        units = (turn * inverse(lengths, lengths > COLLINEAR)).T @ (terms * scale)
        return np.hsplit(units, [count])

    def noise(self, basis: Basis) -> Floats:
        units = self.units(basis, np.empty(0))[0]
        fitted = units @ self.wr @ units
        return (self.wwrr - 2 * fitted * self.wwr + fitted**2 * self.ww).clip(0)

    def scan(self, basis: Basis, noise: Floats, doses: Floats) -> _Scan:
        (units, at_doses), centre = self.units(basis, doses), self.wx.sum() / self.w.sum()
        x, places = self.doses - centre, self.thresholds - centre

        def times_candidates(values: Floats, power: int = 1) -> Floats:
            plain, once, twice = (_above(values * x**k) for k in range(3))
            kinks = once - places * plain
            return np.hstack([plain, kinks if power == 1 else twice - places * (once + kinks)])

        fitted = units @ self.wr @ units
        along, whole = times_candidates(units * self.w), times_candidates(self.w, 2)
        left = whole - np.sum(along**2, axis=0)
        spread = times_candidates(noise, 2) + np.sum(
            along * (units * noise @ units.T @ along - 2 * times_candidates(units * noise)), axis=0
        )
        is_new = (left > COLLINEAR * whole) & (spread > 0) & np.tile(_above(self.w) > 0, 2)
        sizes = times_candidates(self.wr - self.w * fitted) * inverse(left, is_new)
        variances = spread * inverse(left, is_new) ** 2

        beyond = doses[:, None] - self.thresholds
        shapes = np.hstack([beyond > 0, beyond.clip(0)]) - at_doses.T @ along
        # Half of the prior goes to the breaks that would move the effect, were they overlooked.
        harm = (shapes[-1] - shapes[-2]) ** 2 * variances
        prior = (1 / len(harm) + harm / (harm.sum() or 1)) / 2
        shrink = PRIOR_VARIANCE / (1 + PRIOR_VARIANCE)
        evidence = shrink * sizes**2 * inverse(variances, is_new) / 2
        evidence += np.log(prior / np.sqrt(1 + PRIOR_VARIANCE))
        none, *each = softmax(np.append(0, np.where(is_new, evidence, -np.inf)))
        return _Scan(self.thresholds, none, np.array(each), sizes, variances, shapes)


def _above(values: Floats) -> Floats:
    """(..., threshold): the sums of (..., bin) above each."""
    return np.cumsum(values[..., :0:-1], axis=-1)[..., ::-1]


def _binned(
    nonlinear: NonlinearTerms, pooled: PooledFit, thresholds: Floats, series: Series, cells: Cells
) -> Tally:
    tile = NonlinearTile(nonlinear, series, cells)
    w = np.broadcast_to(tile.weights, tile.rows.shape)[tile.rows]
    # A cell's other regressors take their share of a break, as they do of the noise.
    whole = tile.rows.sum(axis=0) * inverse(tile.net.freedom - 1.0, tile.net.freedom > 1)
    x, wr = (
        series.treatment[tile.rows],
        w * (tile.less(tile.y, pooled.coefficients) * whole)[tile.rows],
    )
    each = {"w": w, "wx": w * x, "wr": wr, "ww": w * w, "wwr": w * wr, "wwrr": wr * wr}
    where, count = np.searchsorted(thresholds, x), len(thresholds) + 1
    return Tally(sums={name: np.bincount(where, v, count) for name, v in each.items()})
