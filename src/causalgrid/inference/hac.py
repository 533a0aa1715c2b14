"""The products of scores that are alike over time, or over space, as in fixest 0.14."""

import numpy as np

from causalgrid.arrays import Floats

EARTH_KM = 6376  # the radius that fixest uses
# By default, Conley's errors reach no more cells than this, so their cost grows only with the map.
MOST_SPACINGS = 20
# Places are compared in compact batches of about this many.
BATCH = 64


def default_lags(periods: int) -> int:
    return int(periods**0.25)


def bartlett_products(by_period: Floats, lags: int, power: int = 1) -> Floats:
    """Of (score, period), over all pairs of periods, under a power of Bartlett's weights."""
    products = by_period @ by_period.T
    for lag in range(1, min(lags + 1, by_period.shape[1])):
        pairs = by_period[:, lag:] @ by_period[:, :-lag].T
        products += (1 - lag / (lags + 1)) ** power * (pairs + pairs.T)
    return products


def driscoll_kraay(by_period: np.ndarray) -> float:
    """The variance of a sum over periods that are like their neighbours."""
    periods = len(by_period)
    return (
        bartlett_products(by_period[None], default_lags(periods)).item() * periods / (periods - 1)
    )


def default_cutoff_km(lonlat: Floats) -> float:
    from scipy.spatial import KDTree  # here, because it takes long to load

    points = _on_the_sphere(lonlat)
    spacing = (
        np.median(KDTree(points).query(points[:: len(points) // 1000 + 1], k=[2])[0]) or np.inf
    )
    reach = min(np.linalg.norm(np.ptp(points, axis=0)) / 10, MOST_SPACINGS * spacing)
    return float(f"{EARTH_KM * reach:.1g}")


def conley_products(scores: Floats, lonlat: Floats, cutoff_km: float) -> Floats:
    """Of (score, place), over all pairs of places within the cutoff. `lonlat` is (place, 2)."""
    from scipy.spatial import KDTree

    points = _on_the_sphere(lonlat)
    chord = 2 * np.sin(min(cutoff_km / EARTH_KM, np.pi) / 2)
    # A balanced tree's order falls into compact batches when it is halved again and again.
    order = KDTree(points, BATCH, compact_nodes=False).indices
    count = 2 ** max(int(np.ceil(np.log2(len(order) / BATCH))), 0)
    edges = np.arange(count + 1) * len(order) // count
    slots = edges[:-1, None] + np.arange(np.diff(edges).max())
    members = order[np.minimum(slots, edges[1:, None] - 1)]
    places, values = points[members], scores.T[members] * (slots < edges[1:, None])[..., None]
    centres, totals = places.mean(axis=1), values.sum(axis=1)
    radii = np.linalg.norm(places - centres[:, None], axis=2).max(axis=1)
    products = np.zeros((len(scores),) * 2)
    for at in range(count):
        # Each pair of batches once. Those that lie wholly within reach need no distances.
        apart, slack = np.linalg.norm(centres[at:] - centres[at], axis=1), radii[at:] + radii[at]
        is_inside = apart + slack < chord
        is_inside[0] = False
        near = at + np.flatnonzero((apart - slack <= chord) & ~is_inside)
        cosines = places[at] @ places[near].reshape(-1, 3).T
        np.greater_equal(cosines, 1 - chord**2 / 2 - 1e-15, out=cosines)
        cosines[:, : places.shape[1]] /= 2
        products += values[at].T @ (cosines @ values[near].reshape(-1, len(scores)))
        products += np.outer(totals[at], is_inside @ totals[at:])
    return products + products.T


def _on_the_sphere(lonlat: Floats) -> Floats:
    lon, lat = np.radians(lonlat.T)
    points = np.column_stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)])
    # Turned to lie flat along the axes, so that a tree's boxes hold them tightly.
    return points @ np.linalg.eigh(np.cov(points.T, bias=True))[1]
