"""The variance of a sum of scores that are alike over time, or over space, as in fixest 0.14."""

import numpy as np

from causalgrid.arrays import Floats

EARTH_KM = 6376  # the radius that fixest uses
# By default, Conley's errors reach no more cells than this, so their cost grows only with the map.
MOST_SPACINGS = 20


def driscoll_kraay(by_period: np.ndarray) -> tuple[float, int]:
    """The variance of a sum over periods that are like their neighbours, and its lags."""
    periods = len(by_period)
    lags = int(periods**0.25)
    apart = np.abs(np.subtract.outer(np.arange(periods), np.arange(periods)))
    variance = by_period @ np.maximum(1 - apart / (lags + 1), 0) @ by_period
    return float(variance * periods / (periods - 1)), lags


def conley(scores: Floats, lonlat: Floats, cutoff_km: float | None) -> tuple[float, float]:
    """The variance of a sum over the cells at (cell, 2) `lonlat`, and the cutoff."""
    from scipy.spatial import KDTree  # here, because it takes long to load

    lon, lat = np.radians(lonlat.T)
    points = np.column_stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)])
    # Turned to lie flat along the axes, so that the tree's boxes hold them tightly.
    points = points @ np.linalg.eigh(np.cov(points.T, bias=True))[1]
    tree = KDTree(points)
    if cutoff_km is None:
        spacing = np.median(tree.query(points[:: len(points) // 1000 + 1], k=[2])[0]) or np.inf
        reach = min(np.linalg.norm(np.ptp(points, axis=0)) / 10, MOST_SPACINGS * spacing)
        cutoff_km = float(f"{EARTH_KM * reach:.1g}")
    chord = 2 * np.sin(min(cutoff_km / EARTH_KM, np.pi) / 2)
    return float(tree.count_neighbors(tree, chord, weights=scores)), cutoff_km
