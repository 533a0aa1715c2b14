"""A panel's variables net of cell, period and further effects, by generalised least squares.

Each cell's level goes with its precision.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial

import numpy as np

from causalgrid.arrays import Bools, Floats, sums_by
from causalgrid.estimators.cell_regression import COLLINEAR
from causalgrid.estimators.fixed_effects.levels import Cells, Levels, Solver
from causalgrid.estimators.fixed_effects.products import NetProducts, net_products
from causalgrid.estimators.groupings import Groupings
from causalgrid.estimators.precision import Precision, Within
from causalgrid.estimators.series import Series
from causalgrid.parallel.chunks import over_cells
from causalgrid.parallel.tally import Tally

Further = Callable[[Series, Cells], Iterable[Floats]]


class Tile:
    """Some cells' variables as (variable, period, cell), which are 0 where any is missing."""

    def __init__(
        self, precision: Precision, further: Further | None, series: Series, cells: Cells
    ) -> None:
        self.rows, periods = series.observed(), len(series.outcome)
        self.values = np.array([*series.arrays, *(further(series, cells) if further else ())])
        self.profile, self.weights = cells.profile.astype(int), cells.weights
        known: Bools | None = self.rows
        if cells.onset.min() < periods:
            known = (np.arange(periods)[:, None] < cells.onset) & series.complete()
        self.count = np.full(len(self.weights), periods) if known is None else known.sum(axis=0)
        if known is not None:
            self.rows = series.complete() & (self.count > 0)
            self.values = np.where(self.rows, self.values, 0)
            self.weights, known = self.weights * (self.count > 0), known | (self.count == 0)
        self.gaps = precision.gaps(known)
        self.freedom = np.maximum(precision.rank - periods + self.count, 0)
        self.levels = np.zeros((len(self.values), 1, len(self.count)))
        if precision.absorbs_levels:  # large ones would cost digits
            inside = self.values if known is None else self.values * known
            self.levels = inside.sum(axis=1, keepdims=True) / np.maximum(self.count, 1)
            self.values -= self.levels

    def at_cells(self, effects: Floats) -> Floats:
        """(..., period, cell), from (..., profile, period)."""
        return (effects if effects.shape[-2] == 1 else effects[..., self.profile, :]).swapaxes(
            -1, -2
        )

    def by_profile(self, values: Floats, profiles: int) -> Floats:
        """(..., profile, period): the sums of (..., period, cell)."""
        if profiles == 1:
            return values.sum(axis=-1)[..., None, :]
        sums = [
            sums_by(self.profile, row, profiles) for row in values.reshape(-1, len(self.profile))
        ]
        return np.reshape(sums, (*values.shape[:-1], profiles)).swapaxes(-1, -2)


@dataclass(frozen=True)
class Absorbed(NetProducts):
    """Variables are in the order of `Series.arrays`, and `at` names their places."""

    precision: Precision
    further: Further | None
    at: Series

    def tile(self, series: Series, cells: Cells) -> Tile:
        return Tile(self.precision, self.further, series, cells)

    def net(self, tile: Tile, mix: Floats) -> Floats:
        """A linear combination of the variables less its effects, or several; 0 where missing."""
        net = np.tensordot(mix, tile.values, 1) - tile.at_cells(np.tensordot(mix, self.effects, 1))
        return net if tile.rows is None else net * tile.rows


def absorb(
    series: Series,
    cells: Cells,
    levels: Levels,
    precision: Precision | None = None,
    further: Further | None = None,
) -> tuple[Absorbed, Solver]:
    """`further` makes more covariates from a tile. By default, the noise is taken to be white."""
    precision = precision or Within(len(series.outcome))
    work = partial(_normal_equations, precision, further, levels.profiles)
    sums = over_cells(work, "absorbing fixed effects", series=series, cells=cells).sums
    totals, weight = sums["totals"], sums["weight"]
    if "lost" in sums or levels.codes:
        lost = sums["lost"] if "lost" in sums else np.zeros((1, *precision.root.shape))
        solver = levels.solver(precision.summed(weight, lost))
        effects = solver(totals)
    else:
        effects = sums["means"] / (weight[0] or 1)
        solver = partial(_balanced, precision, weight, levels)
    net, at = net_products(sums["products"], totals, effects), series.refilled(range(len(totals)))
    return Absorbed(**net, precision=precision, further=further, at=at), solver


def period_effects(absorbed: Absorbed) -> Series:
    """Of a fit with no further fixed effects, each as (period, 1) about its mean."""
    effects = absorbed.effects[:, 0] - absorbed.effects[:, 0].mean(axis=1, keepdims=True)
    # Effects that are only rounding error would act as random regressors.
    is_real = absorbed.squares - np.diag(absorbed.products) > COLLINEAR * absorbed.squares
    return absorbed.at.refilled((effects * is_real[:, None])[:, :, None])


def absorb_two_way(
    series: Series, weights: Floats | None = None, further: Further | None = None
) -> tuple[Absorbed, Cells]:
    """Cell and period effects alone."""
    periods, count = series.outcome.shape
    levels = Levels.of(Groupings(), periods, count)
    cells = levels.cells(np.ones(count) if weights is None else weights)
    return absorb(series, cells, levels, further=further)[0], cells


def within(absorbed: Absorbed, series: Series, cells: Cells) -> Floats:
    """(variable, period, cell): a tile's within transformation."""
    tile = absorbed.tile(series, cells)
    return absorbed.precision.whiten(tile.gaps.filled(absorbed.net(tile, np.eye(len(tile.values)))))


def _balanced(precision: Precision, weight: Floats, levels: Levels, totals: Floats) -> Floats:
    return levels.solver(weight[:, None, None] * precision.matrix)(totals)


def _normal_equations(
    precision: Precision, further: Further | None, profiles: int, series: Series, cells: Cells
) -> Tally:
    tile = Tile(precision, further, series, cells)
    filled = tile.gaps.filled(tile.values)
    white = (precision.whiten(filled) * np.sqrt(tile.weights)).reshape(len(filled), -1)
    means = tile.by_profile(filled * tile.weights, profiles)
    sums = {
        "products": white @ white.T,
        "means": means,
        "totals": precision.apply(means.swapaxes(1, 2)).swapaxes(1, 2),
        "weight": sums_by(tile.profile, tile.weights, profiles),
    }
    if tile.gaps.known is not None:
        sums["lost"] = tile.gaps.lost(tile.weights, tile.profile, profiles)
    return Tally(sums=sums)
