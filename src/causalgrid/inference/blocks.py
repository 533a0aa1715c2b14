"""Compact blocks of a map."""

import numpy as np

from causalgrid.arrays import Floats, Ints


def compact_blocks(locations: Floats, halvings: int) -> Ints:
    """Label cells by halving the map along its longer side, into equally many cells each time."""
    blocks = [np.lexsort(locations.T)]
    for _ in range(halvings):
        halves = []
        for cells in blocks:
            here = locations[cells]
            along = cells[np.argsort(here[:, np.ptp(here, axis=0).argmax()], kind="stable")]
            halves += [along[: len(along) // 2], along[len(along) // 2 :]]
        blocks = [cells for cells in halves if cells.size]
    labels = np.empty(len(locations), int)
    for label, cells in enumerate(blocks):
        labels[cells] = label
    return labels
