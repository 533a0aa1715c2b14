"""Stretches of a border, found from the rows' places alone. Each reaches over both sides."""

import numpy as np

from causalgrid.arrays import Bools, Floats, Ints, sums_by

# Into 8. Testing on 4 as well widened the intervals by up to a half, and few needed it.
HALVINGS = 3


def stretches(places: Floats, is_treated: Bools, shares: Floats) -> Ints:
    """Each row's stretch. They are compact, and hold about equal sums of `shares`."""
    from scipy.spatial import KDTree  # here, because it takes long to load

    # The treated rows that are nearest to an untreated one trace the border.
    treated = places[is_treated]
    trace = treated[np.unique(KDTree(treated, balanced_tree=False).query(places[~is_treated])[1])]
    trace = np.unique(trace, axis=0)
    nearest = KDTree(trace).query(places)[1]
    shares, stretch = sums_by(nearest, shares, len(trace)), np.zeros(len(trace), int)
    for _ in range(HALVINGS):
        stretch *= 2
        for number in np.unique(stretch):
            members = np.flatnonzero(stretch == number)
            stretch[members] += _is_in_far_half(trace[members], shares[members])
    return stretch[nearest]


def _is_in_far_half(places: Floats, shares: Floats) -> Bools:
    """Along their longest axis."""
    centred = places - places.mean(axis=0)
    order = np.argsort(centred @ np.linalg.eigh(centred.T @ centred)[1][:, -1], kind="stable")
    is_far = np.empty(len(order), bool)
    is_far[order] = np.cumsum(shares[order]) - shares[order] / 2 > shares.sum() / 2
    return is_far
