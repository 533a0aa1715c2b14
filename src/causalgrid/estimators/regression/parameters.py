"""How many parameters a regression is charged for, by fixest's default rule."""

from collections.abc import Sequence

import numpy as np

from causalgrid.arrays import Ints, sums_by
from causalgrid.errors import CausalgridError
from causalgrid.estimators.regression.absorbing import Effect
from causalgrid.estimators.regression.equations import Fit
from causalgrid.estimators.regression.partitions import Partition


def parameters(fit: Fit, slopes: int, clusters: Sequence[Partition] = ()) -> int:
    """A fixed effect that is nested in a cluster costs nothing, but for its trends."""
    count = slopes + 1
    for effect, levels in levels_used(fit):
        is_nested = any(_is_nested(fit, effect.partition, cluster) for cluster in clusters)
        count += levels * effect.grouping.degree + (0 if is_nested else levels - 1)
    if count >= fit.census.rows:
        raise CausalgridError(f"{fit.census.rows:,} rows are too few for {count:,} parameters.")
    return count


def levels_used(fit: Fit) -> list[tuple[Effect, int]]:
    """Each fixed effect once, with its highest trend, and the number of its levels."""
    absorbing, census = fit.sample.absorbing, fit.census
    found = {}
    for effect, codes in zip(absorbing.shared, absorbing.levels.codes, strict=True):
        levels = np.count_nonzero(sums_by(codes.ravel(), census.counts.ravel()))
        found[effect.name] = effect, int(levels)
    if own := absorbing.of_cells:
        found[own.name] = own, int(census.cells.sum())
    return [pair for name, pair in found.items() if name]


def _is_nested(fit: Fit, effect: Partition, cluster: Partition) -> bool:
    if effect.is_within_cells and cluster.is_fixed_in_time:
        return True
    if cluster.is_within_cells and fit.census.cells.sum() > effect.most_groups:
        return False
    return all(
        effect.is_nested_in(cluster, *some) for some in _telling(fit, effect.crossed(cluster))
    )


def _telling(fit: Fit, both: Partition) -> list[tuple[Ints, Ints]]:
    """Observations that show whether one partition is nested in the other."""
    periods, cells = np.flatnonzero(fit.census.counts.any(axis=0)), np.flatnonzero(fit.census.cells)
    if both.by_observation is None:
        return [(periods, cells[:1].repeat(len(periods))), (periods[:1].repeat(len(cells)), cells)]
    is_known = np.ones(both.shape, bool) & fit.census.cells
    for codes in both.factors:
        is_known &= codes >= 0
    period, cell = np.nonzero(is_known)
    return [(period, cell)]
