"""Whether cells of a grid lie across the border, as where distances are from their centres."""

import numpy as np

from causalgrid.estimators.border.cross_section import CrossSection
from causalgrid.results import Check

# A centre within this share of a cell's width of the border has much of its cell beyond it.
CLOSE = 0.25
# Of the cells within one width. A border that is drawn at random gives CLOSE.
TOLERATED = 0.05


def straddling(rows: CrossSection) -> Check | None:
    """Only for places that are evenly spaced."""
    if rows.places is None:
        return None
    from scipy.spatial import KDTree  # here, because it takes long to load

    apart, neighbours = KDTree(rows.places).query(rows.places, k=[2, 3, 4, 5])
    spacing = np.median(apart[:, 0])
    if not spacing or np.mean(np.abs(apart[:, 0] / spacing - 1) < 0.01) < 0.8:
        return None
    # In the distance's units, which need not be those of the places.
    width = np.median(np.abs(rows.distance[neighbours] - rows.distance[:, None]).max(axis=1))
    close, near = (np.sum(np.abs(rows.distance) < share * width) for share in (CLOSE, 1))
    if close <= TOLERATED * near:
        return Check("pass", "The grid's cells keep clear of the border.")
    return Check(
        "warn",
        f"{close:,} cells of the grid straddle the border. If the outcome is of a whole cell, and "
        f"not of its centre, they shrink the jump. Set 'donut' to {width / 2:.2g}.",
    )
