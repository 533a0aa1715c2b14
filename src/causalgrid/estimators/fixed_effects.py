"""The one place that absorbs fixed effects: by weighted, generalised least squares, in one pass.

Each cell's level goes with its precision. The effects that cells share are solved for from normal
equations, which gaps cannot distort. Cells with the same groupings share a profile, and so a path
of effects over time.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from causalgrid.arrays import Array, Bools, Floats, Ints, sums_by
from causalgrid.errors import CausalgridError
from causalgrid.estimators.cell_regression import COLLINEAR, pooled_inverse
from causalgrid.estimators.groupings import Groupings, combined
from causalgrid.estimators.precision import Precision, Within
from causalgrid.estimators.series import Series
from causalgrid.parallel.chunks import over_cells
from causalgrid.parallel.tally import Tally

MOST_ENTRIES = 2**25  # of the normal equations of further fixed effects
RIDGE = 1e-11  # dummies repeat each other, and any solution will do

Further = Callable[[Series, "Cells"], Iterable[Floats]]
Solver = Callable[[Floats], Floats]


class Cells(NamedTuple):
    weights: Array
    profile: Array
    onset: Array  # the first period that stays out of the fit


@dataclass(frozen=True)
class Levels:
    """The fixed effects that cells share."""

    profile: Ints  # (cell,)
    codes: list[Ints]  # for each term beyond the period, (profile, period)

    @classmethod
    def of(cls, groupings: Groupings, periods: int, cells: int) -> "Levels":
        terms = groupings.fixed_effects
        if not terms:
            return cls(np.zeros(cells, int), [])
        by_cell = [codes for factors in terms.values() for codes in factors if codes.shape[1] > 1]
        paths = np.vstack([np.zeros((1, cells), int), *by_cell])
        _, first, profile = np.unique(paths, axis=1, return_index=True, return_inverse=True)
        if len(first) * periods**2 > MOST_ENTRIES:
            raise CausalgridError(
                f"'fixed_effects' parts the cells into {len(first):,} sets, and with {periods:,} "
                f"periods at most {MOST_ENTRIES // periods**2:,} are fitted. Use coarser groupings."
            )
        codes = map(combined, groupings.taking(first, axis=1).fixed_effects.values())
        return cls(profile, [np.broadcast_to(term, (periods, len(first))).T for term in codes])

    @property
    def profiles(self) -> int:
        return len(self.codes[0]) if self.codes else 1

    def cells(self, weights: Floats, onset: Array = np.inf) -> Cells:
        return Cells(weights, self.profile, np.broadcast_to(onset, weights.shape))

    def solver(self, blocks: Floats) -> Solver:
        """From (..., profile, period) totals to effects, given each profile's summed precision."""
        # Here, because they take longer to load than many fits take.
        from scipy import linalg, sparse

        profiles, periods, _ = blocks.shape
        ridge = RIDGE * (np.einsum("ptt->", blocks) / periods or 1)
        dummies: Any
        if self.codes:
            from scipy.sparse.linalg import splu

            terms = [*self.codes, np.tile(np.arange(periods), profiles)]
            rows, ones = np.arange(profiles * periods), np.ones(profiles * periods)
            dummies = sparse.hstack([sparse.csr_array((ones, (rows, t.ravel()))) for t in terms])
            whole = sparse.bsr_array((blocks, np.arange(profiles), np.arange(profiles + 1)))
            normal = dummies.T @ whole @ dummies
            ridged = sparse.csc_array(normal + ridge * sparse.eye_array(normal.shape[0]))
            solve = splu(ridged, "MMD_AT_PLUS_A", diag_pivot_thresh=0).solve
        else:
            dummies, normal = None, blocks[0]
            solve = partial(linalg.lu_solve, linalg.lu_factor(normal + ridge * np.eye(periods)))

        def effects(totals: Floats) -> Floats:
            right = totals.reshape(-1, profiles * periods).T
            right = right if dummies is None else dummies.T @ right
            found = solve(right)
            found += solve(right - normal @ found)  # takes back what the ridge did
            return (found if dummies is None else dummies @ found).T.reshape(totals.shape)

        return effects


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
class Absorbed:
    """Variables are in the order of `Series.arrays`, and `at` names their places."""

    precision: Precision
    further: Further | None
    at: Series
    effects: Floats  # (variable, profile, period)
    products: Floats  # (variable, variable): whitened, and net of the effects
    squares: Floats  # (variable,): the same, before the effects

    def tile(self, series: Series, cells: Cells) -> Tile:
        return Tile(self.precision, self.further, series, cells)

    def net(self, tile: Tile, mix: Floats) -> Floats:
        """A linear combination of the variables less its effects, or several; 0 where missing."""
        net = np.tensordot(mix, tile.values, 1) - tile.at_cells(np.tensordot(mix, self.effects, 1))
        return net if tile.rows is None else net * tile.rows

    def inverse(self, regressors: Iterable[int]) -> Floats:
        """Of the products of these variables; 0 for the others, and for those that are absorbed."""
        counts = np.isin(np.arange(len(self.squares)), [*regressors])
        return pooled_inverse(self.products, counts & self.is_left)

    @property
    def is_left(self) -> Bools:
        return np.diag(self.products) > COLLINEAR * self.squares

    def residual(self, variable: int, regressors: Iterable[int]) -> Floats:
        """The mix of the variables that is what these regressors leave of that one."""
        slopes = self.inverse(regressors) @ self.products[variable]
        return np.eye(len(slopes))[variable] - slopes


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
    products = sums["products"] - np.tensordot(totals, effects, ((1, 2), (1, 2)))
    at, squares = series.refilled(range(len(totals))), np.diag(sums["products"])
    return Absorbed(precision, further, at, effects, (products + products.T) / 2, squares), solver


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
        sums["lost"] = np.zeros((profiles, *precision.root.shape))
        for profile in np.unique(tile.profile):
            sums["lost"][profile] = tile.gaps.lost(tile.weights * (tile.profile == profile))
    return Tally(sums=sums)
