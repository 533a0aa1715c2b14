"""Rings of neighbours around each cell."""

from typing import Any

import numpy as np

from causalgrid.arrays import Floats, Ints

# Where the rings end: on a lattice, by distance; among areas of uneven size, by rank.
RADII = {"adjacent cells": 1.5, "2 cells away": 2.9, "3 to 5 cells away": 5.05}
COUNTS = {"nearest 6": 6.0, "next 12": 18.0, "next 24": 42.0}
MOST_WITHIN_REACH = 100
# A ring that holds much of the map has the same dose around every cell.
MOST_OF_THE_MAP = 0.4


def rings_around(places: Floats, cells: Ints) -> dict[str, Any]:
    """By name, a sparse (one of `cells`, any cell) matrix that marks each ring's members."""
    # Here, because they take long to load.
    from scipy.sparse import csr_array
    from scipy.spatial import KDTree

    tree, count = KDTree(places), min(MOST_WITHIN_REACH, len(places) - 1)
    nearest = tree.query(places[cells], k=[2])[0]
    low, spacing, high = np.quantile(nearest, [0.1, 0.5, 0.75])
    is_lattice = 0 < high < 1.25 * low
    reach = max(RADII.values()) * spacing if is_lattice else np.inf
    apart, other = tree.query(places[cells], k=count + 1, distance_upper_bound=reach)
    measure = apart / spacing if is_lattice else np.broadcast_to(np.arange(count + 1), apart.shape)
    rings: dict[str, Any] = {}
    inner = 0.0
    for name, outer in (RADII if is_lattice else COUNTS).items():
        row, column = np.nonzero((measure > inner) & (measure <= outer) & (other != cells[:, None]))
        if rings and np.mean(np.sum(measure <= outer, axis=1)) > MOST_OF_THE_MAP * len(places):
            break
        shape = len(cells), len(places)
        rings[name] = csr_array((np.ones(len(row)), (row, other[row, column])), shape)
        inner = outer
    return rings
