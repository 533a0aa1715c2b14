"""The fixed densities of an intervention: each cell's share of its events."""

import numpy as np

from causalgrid.arrays import Bools, Floats
from causalgrid.errors import CausalgridError, located
from causalgrid.estimators.intervention.sample import Sample

MOST_PAIRS, PAIRS_AT_ONCE = 10**10, 2**20


def densities(sample: Sample, cells: Bools) -> tuple[Floats, Floats]:
    """Those of both interventions, on these cells."""
    analysis = sample.analysis
    assert analysis.density
    with located("density"):
        amounts = _amounts(sample, analysis.density, cells)
        if analysis.smooth_km or (analysis.smooth_km is None and analysis.density_from):
            if sample.points is None:
                raise CausalgridError(
                    "smoothing needs every cell's place. Give 'x' and 'y', or set 'smooth_km: 0'."
                )
            points = sample.points[cells]
            km = analysis.smooth_km or _scotts_km(points, amounts)
            amounts = smoothed(amounts, points, sample.area[cells], km) if km else amounts
    shifted = amounts
    if analysis.towards and analysis.towards_km:
        with located("towards"):
            distance = _known(analysis.towards, sample.of_cells(analysis.towards)[cells])
        beyond = np.maximum(distance - distance[amounts > 0].min(), 0)
        shifted = amounts * np.exp(-beyond / analysis.towards_km)
    return amounts / amounts.sum(), shifted / shifted.sum()


def _amounts(sample: Sample, name: str, cells: Bools) -> Floats:
    values = sample.numbers(name)
    values = np.broadcast_to(values, (len(cells), values.shape[1]))
    if values.shape[1] > 1 and sample.for_density.any():
        values = values[:, sample.for_density]
    values = values[cells]
    seen = np.count_nonzero(~np.isnan(values), axis=1)
    amounts = _known(name, np.nansum(values, axis=1) / np.where(seen, seen, np.nan)) * seen.max()
    if (amounts < 0).any() or not amounts.any():
        raise CausalgridError(f"{name!r} must be 0 or more, and above 0 in some cell.")
    return amounts


def _known(name: str, values: Floats) -> Floats:
    if missing := np.count_nonzero(np.isnan(values)):
        raise CausalgridError(
            f"{name!r} is missing in {missing:,} cells. Fill them, or leave them out with 'keep'."
        )
    return values


def _scotts_km(points: Floats, counts: Floats) -> float:
    centred = points - np.average(points, axis=0, weights=counts)
    spread = np.sqrt(np.average(np.sum(centred**2, axis=1), weights=counts) / 2)
    return float(spread * max(counts.sum(), 1) ** (-1 / 6))


def smoothed(amounts: Floats, points: Floats, area: Floats, km: float) -> Floats:
    """Each cell's amount is spread by a Gaussian kernel, and none of it leaves the map."""
    from scipy.spatial.distance import cdist  # here, because it takes long to load

    sources, result = np.flatnonzero(amounts), np.zeros(len(amounts))
    if (pairs := len(sources) * len(points)) > MOST_PAIRS:
        raise CausalgridError(
            f"smoothing is for at most {MOST_PAIRS:,} pairs of cells, and there are {pairs:,}. Use "
            "larger cells, or set 'smooth_km: 0'."
        )
    for some in np.array_split(sources, min(pairs // PAIRS_AT_ONCE + 1, len(sources))):
        kernel = np.exp(cdist(points[some], points, "sqeuclidean") / (-2 * km**2))
        result += amounts[some] / (kernel @ area) @ kernel
    return result * area
