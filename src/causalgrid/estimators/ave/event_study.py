"""The outcome above its prediction, by periods since a cell's dose first changed."""

from functools import partial

import numpy as np
import pandas as pd

from causalgrid.arrays import Floats, Ints
from causalgrid.estimators.ave.cells import Fits
from causalgrid.estimators.ave.imputation import Imputation, Model
from causalgrid.estimators.ave.uncertainty import like_the_headline
from causalgrid.estimators.fixed_effects.absorb import Tile
from causalgrid.estimators.fixed_effects.levels import Cells
from causalgrid.estimators.series import Series
from causalgrid.inference.clusters import effective_count
from causalgrid.parallel.chunks import over_cells
from causalgrid.parallel.tally import Tally

MOST_AGES = 15
# With fewer cells, Student's factor alone would make an interval jump from its neighbour's.
FEWEST_CELLS = 5


def event_study(imputation: Imputation, fits: Fits) -> pd.DataFrame:
    """Before the change, it is the outcome above the cell's mean then, net of the fixed effects.

    Cells count as in the headline, and those whose dose fell count with their sign turned.
    """
    model, adoption = imputation.model, imputation.adoption
    reach = min(MOST_AGES, len(adoption.design.steps) - 1)
    ages = np.arange(-reach, reach + 1)
    parts = adoption.parts | {"shares": imputation.shares}
    sums = over_cells(partial(_totals, model, ages), "comparing periods", **parts).sums
    effects, mixes = model.through_the_fit(sums, imputation.solver)
    work = partial(_scores, model, ages, effects, mixes)
    found, rows = over_cells(work, "comparing periods", **parts).cells, []
    for age, share, own, passed in zip(
        ages, *(found[k].T for k in ("share", "own", "passed")), strict=True
    ):
        if share.any():
            mean, weights = own.sum() / share.sum(), share / share.sum()
            margins = like_the_headline(
                fits, (own - passed) / share.sum() - mean * weights, weights
            )
            is_known = margins and effective_count(weights) >= FEWEST_CELLS
            half = margins.half_width if margins and is_known else np.nan
            rows.append((int(age), mean, mean - half, mean + half))
    return pd.DataFrame(rows, columns=["periods_since", "effect", "low", "high"])


def _targets(
    model: Model, ages: Ints, series: Series, cells: Cells, shares: Floats
) -> tuple[np.ndarray, np.ndarray, Floats]:
    """For each (age, cell): its period, whether that is treated, and its signed share, or 0."""
    changes, complete = model.treated.changes(series, cells), series.complete()
    period, cell = (ages[:, None] + cells.onset).astype(int), np.arange(len(shares))
    at = period.clip(0, len(changes) - 1)
    is_after = np.broadcast_to(ages[:, None] >= 0, at.shape)
    signs = np.where(is_after, np.sign(changes)[at, cell], np.sign(changes.sum(axis=0)))
    return at, is_after, signs * shares * ((at == period) & complete[at, cell])


def _totals(model: Model, ages: Ints, series: Series, cells: Cells, shares: Floats) -> Tally:
    # Only the cells that count have a part in these sums.
    used = np.flatnonzero(shares > 0) if shares.any() else np.arange(1)
    series, cells = series.map(lambda v: v[:, used]), Cells(*(part[used] for part in cells))
    tile, (at, _, signed) = (
        model.fit.tile(series, cells),
        _targets(model, ages, series, cells, shares[used]),
    )
    totals = []
    for age, periods, weights in zip(ages, at, signed, strict=True):
        target = np.zeros(series.outcome.shape)
        target[periods, np.arange(len(used))] = weights
        if age >= 0:
            target = model.fit.precision.apply(tile.gaps.solve(target))
        else:
            target -= weights * _mean_weights(tile)
        totals.append(model.totals(tile, target))
    return Tally(sums={key: np.array([one[key] for one in totals]) for key in totals[0]})


def _mean_weights(tile: Tile) -> Floats:
    known = np.ones(tile.values.shape[1:]) if tile.gaps.known is None else tile.gaps.known
    return known / known.sum(axis=0)


def _scores(
    model: Model,
    ages: Ints,
    effects: Floats,
    mixes: Floats,
    series: Series,
    cells: Cells,
    shares: Floats,
) -> Tally:
    tile, (_, outcome), (_, predicted) = model.net(series, cells)
    at, is_after, signed = _targets(model, ages, series, cells, shares)
    cell, before = np.arange(len(shares)), np.sum(outcome * _mean_weights(tile), axis=0)
    own = signed * (outcome[at, cell] - np.where(is_after, predicted[at, cell], before))
    pull = model.fit.precision.apply(predicted) * tile.weights
    variables = model.fit.net(tile, np.eye(len(tile.values)))
    passed = mixes @ np.sum(variables * pull, axis=1)
    for profile in np.unique(tile.profile):
        members = tile.profile == profile
        passed[:, members] += effects[:, profile] @ pull[:, members]
    return Tally({"share": np.abs(signed).T, "own": own.T, "passed": passed.T})
