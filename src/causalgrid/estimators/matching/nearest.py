"""Nearest neighbours with replacement, in which ties share and the order of cells plays no part."""

from typing import NamedTuple

import numpy as np

from causalgrid.arrays import Bools, Floats, Ints, inverse, sums_by
from causalgrid.estimators.cell_regression import COLLINEAR
from causalgrid.estimators.learners.linear import LARGEST_LOG_ODDS, logistic
from causalgrid.parallel.threads import thread_count

SPARE = 3  # further points that are looked at, in case they tie with the last
TIED = 1e-9  # in standard deviations


class Pairs(NamedTuple):
    """Controls with the same covariates are one point, and a pair is with all of them."""

    treated: Ints  # (pair,): a place among the treated
    point: Ints
    distance: Floats
    share: Floats  # of the treated cell's weight
    point_of: Ints  # (control,)


def mahalanobis(covariates: Floats) -> Floats:
    """(cell, axis): coordinates in which the plain distance is Mahalanobis's."""
    centred = covariates - covariates.mean(axis=0)
    varies = np.ptp(covariates, axis=0) > 0
    standard = centred[:, varies] / centred[:, varies].std(axis=0)
    strengths, axes = np.linalg.eigh(standard.T @ standard / len(standard))
    is_real = strengths > COLLINEAR
    return standard @ (axes[:, is_real] / np.sqrt(strengths[is_real]))


def propensity_logit(covariates: Floats, is_treated: Bools) -> Floats:
    """(cell, 1), in its standard deviations."""
    inputs = np.column_stack([np.ones(len(covariates)), mahalanobis(covariates)])
    slopes = logistic(inputs, is_treated.astype(float), np.ones(len(inputs)))
    return mahalanobis((inputs @ slopes).clip(-LARGEST_LOG_ODDS, LARGEST_LOG_ODDS)[:, None])


def nearest(
    places: Floats, groups: Ints, is_treated: Bools, count: int, caliper: float | None
) -> Pairs:
    """`places` is (cell, axis). A pair is within one of the `groups`."""
    from scipy.spatial import KDTree  # here, because it takes long to load

    # One tree serves all groups, as they lie further apart than any match.
    reach = 2 * float(np.linalg.norm(places, axis=1).max()) + 1
    points = np.column_stack([places.round(10), 2 * reach * groups])
    controls = points[~is_treated]
    keys = controls @ np.random.default_rng(0).uniform(1, 2, points.shape[1])
    _, first, point_of, sizes = np.unique(
        keys, return_index=True, return_inverse=True, return_counts=True
    )
    tree = KDTree(controls[first], balanced_tree=False)
    # Queries that follow each other then visit the same leaves, which halves their time.
    order = KDTree(points[is_treated], 64, balanced_tree=False).indices
    distance, point = tree.query(
        points[is_treated][order],
        [*range(1, count + SPARE + 1)],
        distance_upper_bound=min(caliper or reach, reach) + TIED,
        workers=thread_count.get(),
    )
    sizes = np.append(sizes, 0)[point]
    is_needed = (sizes > 0) & (np.cumsum(sizes, axis=1) - sizes < count)
    last = np.max(distance, axis=1, where=is_needed, initial=-1)
    row, column = np.nonzero(distance <= last[:, None] + TIED)
    totals = sums_by(row, sizes[row, column], len(order))
    share = sizes[row, column] * inverse(totals, totals > 0)[row]
    return Pairs(order[row], point[row, column], distance[row, column], share, point_of)
