"""Compact blocks of a map, and an order of groups that owes nothing to their names."""

from collections.abc import Sequence

import numpy as np

from causalgrid.arrays import Floats, Ints, sums_by

# Standardised values that are this close differ only by rounding.
ROUNDING = 1e-9


def compact_blocks(locations: Floats, halvings: int, marks: Floats) -> Ints:
    """Label cells by halving the map between its farthest ends, into equally many cells each time.

    Mirroring the map, turning it or reordering its cells keeps the labels. Where it is symmetric,
    the (cell, column) `marks` tell its sides apart: the first column that can.
    """
    places, marks = locations - locations.mean(axis=0), _standardised(marks)
    places = places / (np.linalg.norm(places, axis=1).max() or 1)
    towards_marks = places @ (places.T @ marks) / len(places)
    blocks = [_order(np.hstack([towards_marks, marks]))]
    precedence = np.argsort(blocks[0])
    for _ in range(halvings):
        halves = []
        for cells in blocks:
            here = places[cells]
            start = _farthest(here, here.mean(axis=0))
            along = here @ (_farthest(here, start) - start)
            for half in np.array_split(cells[_order(along[:, None])], 2):
                halves.append(half[np.argsort(precedence[half])])
        blocks = [cells for cells in halves if cells.size]
    return _labels(blocks)


def blocks_along_axes(locations: Floats, halvings: int) -> Ints:
    """Label cells by halving the map along its longer axis, into equally many cells each time."""
    blocks = [np.lexsort(locations.T)]
    for _ in range(halvings):
        halves = []
        for cells in blocks:
            here = locations[cells]
            along = cells[np.argsort(here[:, np.ptp(here, axis=0).argmax()], kind="stable")]
            halves += [along[: len(along) // 2], along[len(along) // 2 :]]
        blocks = [cells for cells in halves if cells.size]
    return _labels(blocks)


def z_order(locations: Floats) -> Ints:
    """Each cell's place along Morton's curve, on which neighbours mostly stay together."""
    ranks = np.array([np.unique(axis, return_inverse=True)[1] for axis in locations.T])
    place = np.zeros(len(locations), np.int64)
    for bit in range(int(ranks.max()).bit_length()):
        place |= ((ranks[0] >> bit & 1) << 2 * bit) | ((ranks[1] >> bit & 1) << 2 * bit + 1)
    return place


def group_means(group: Ints, columns: list[Floats]) -> Floats:
    """(group, column)"""
    return np.column_stack([sums_by(group, v) for v in columns]) / np.bincount(group)[:, None]


def order_by(marks: Floats) -> Ints:
    """The order of (item, column) marks, by the first column that differs, in whatever units."""
    return _order(_standardised(marks))


def _standardised(marks: Floats) -> Floats:
    centred = marks - marks.mean(axis=0)
    spreads = centred.std(axis=0)
    standard = centred / np.where(spreads > ROUNDING * np.abs(marks).max(axis=0), spreads, np.inf)
    return standard * np.where(np.mean(standard**3, axis=0) < -ROUNDING, -1, 1)


def _order(keys: Floats) -> Ints:
    """Ties, up to rounding, go to the next column, and in the end keep their order."""
    ranks = np.zeros(len(keys), int)
    for key in keys.T:
        order = np.lexsort((key, ranks))
        is_new = (np.diff(key[order]) > ROUNDING) | (np.diff(ranks[order]) > 0)
        ranks[order] = np.append(0, np.cumsum(is_new))
        if is_new.all():
            break
    return np.argsort(ranks, kind="stable")


def _farthest(places: Floats, origin: Floats) -> Floats:
    distances = np.linalg.norm(places - origin, axis=1)
    return places[np.argmax(distances > distances.max() - ROUNDING)]


def _labels(blocks: Sequence[Ints]) -> Ints:
    labels = np.empty(sum(map(len, blocks)), int)
    for label, cells in enumerate(blocks):
        labels[cells] = label
    return labels
