"""The exact share of each pixel that each cell covers, as runs of pixels with the same share.

Each edge of a cell adds the signed area that it sweeps to the pixels that it crosses, and a running
sum along the row gives the coverage, as in font rendering. The work follows the cells' outlines,
so one method is exact for coarse pixels and fast for fine ones.
"""

from typing import Any, NamedTuple

import numpy as np
import shapely
from numba.cpython.unsafe.numbers import trailing_zeros

from causalgrid.arrays import Floats, Ints
from causalgrid.geodesy import Shapes, in_batches
from causalgrid.parallel.compiling import compiled


class Runs(NamedTuple):
    """In order of cell. Rows and columns count from the corner of the window."""

    cell: Ints
    row: Ints
    start: Ints
    stop: Ints
    share: Floats

    def pixels(self, width: int) -> tuple[Ints, Ints]:
        """Every pixel of every run, as its flat index in a window of this width, and its run."""
        lengths = self.stop - self.start
        run = np.repeat(np.arange(len(lengths), dtype=np.int32), lengths)
        pixel = (self.row * width + self.start - np.cumsum(lengths) + lengths)[run]
        return pixel + np.arange(len(run)), run


class Outlines:
    """Cells as straight edges, in the columns and rows of a raster."""

    def __init__(self, shapes: Shapes, to_pixels: tuple[float, ...]) -> None:
        """`to_pixels` holds the six terms of an affine transform."""
        self.edges, self.first_edge = edges_of(shapes, to_pixels)
        # (cell, 4): first column and row, and one past the last; empty for a cell with no shape.
        self.boxes = np.zeros((len(shapes), 4), np.int64)
        drawn = np.diff(self.first_edge) > 0
        if drawn.any():
            starts = self.first_edge[:-1][drawn]
            self.boxes[drawn, :2] = np.floor(np.minimum.reduceat(self.edges[:, :2], starts))
            self.boxes[drawn, 2:] = np.ceil(np.maximum.reduceat(self.edges[:, :2], starts))

    def reaching(self, window: tuple[int, int, int, int]) -> Ints:
        """The cells whose boxes reach into (left, top, right, bottom)."""
        low = np.maximum(self.boxes[:, :2], window[:2])
        return np.flatnonzero((low < np.minimum(self.boxes[:, 2:], window[2:])).all(axis=1))

    def runs(self, window: tuple[int, int, int, int], longest: int = 2**30) -> Runs:
        """With no run longer than `longest`. Cells count along those `reaching` the window."""
        cells = self.reaching(window)
        boxes = self.boxes[cells].clip(window[:2] * 2, window[2:] * 2)
        corner = np.array(window[:2])
        count, room = -1, 5 * np.sum(boxes[:, 2:] - boxes[:, :2]) + 64
        while count < 0:
            places, shares = np.empty((4, room), np.int32), np.empty(room)
            count = _runs(
                self.edges, self.first_edge, cells, boxes, corner, longest, places, shares
            )
            room *= 4
        cell, row, start, stop = places[:, :count]
        return Runs(cell, row, start, stop, shares[:count])


def edges_of(shapes: Shapes, to_pixels: tuple[float, ...]) -> tuple[Floats, Ints]:
    """(edge, 4), in order of shape, and where each shape's begin."""
    edges, counts = zip(*(_edges(part, to_pixels) for part in in_batches(shapes)), strict=True)
    return np.concatenate(edges), np.concatenate([[0], *counts]).cumsum()


def _edges(shapes: Shapes, to_pixels: tuple[float, ...]) -> tuple[Floats, Ints]:
    """(edge, 4), in order of shape, and how many each shape has."""
    parts, part_cell = shapely.get_parts(shapely.orient_polygons(shapes), return_index=True)
    rings, ring_part = shapely.get_rings(parts, return_index=True)
    points, point_ring = shapely.get_coordinates(rings, return_index=True)
    a, b, c, d, e, f = to_pixels[:6]
    x, y = points.T
    points = np.column_stack([a * x + b * y + c, d * x + e * y + f])
    joined = point_ring[1:] == point_ring[:-1]
    counts = np.bincount(part_cell[ring_part[point_ring[1:][joined]]], minlength=len(shapes))
    return np.hstack([points[:-1][joined], points[1:][joined]]), counts


# Coverage below this is rounding error.
NOTHING = 1e-9


@compiled(error_model="numpy")
def _runs(
    edges: Floats,
    first_edge: Ints,
    cells: Ints,
    boxes: Ints,
    corner: Ints,
    longest: int,
    places: Ints,
    shares: Floats,
) -> int:
    """Fill `places` and `shares`, and return the number of runs, or -1 if there is no room."""
    widths, heights = boxes[:, 2] - boxes[:, 0], boxes[:, 3] - boxes[:, 1]
    if not len(cells):
        return 0
    # How the coverage changes at each pixel of a cell's box, with a bit set where it does.
    changes = np.zeros(((widths + 2) * heights).max())
    changed = np.zeros((((widths + 1) // 64 + 1) * heights).max(), np.uint64)
    count = 0
    for index in range(len(cells)):
        cell, left, top = cells[index], boxes[index, 0], boxes[index, 1]
        width, height, words = widths[index], heights[index], (widths[index] + 1) // 64 + 1
        for edge in range(first_edge[cell], first_edge[cell + 1]):
            x0, y0 = edges[edge, 0] - left, edges[edge, 1] - top
            x1, y1 = edges[edge, 2] - left, edges[edge, 3] - top
            if y0 != y1 and min(y0, y1) < height and max(y0, y1) > 0:
                _sweep(changes, changed, width, height, words, x0, y0, x1, y1)
        for row in range(height):
            if count + width > len(shares):
                return -1
            changed[row * words + width // 64] |= np.uint64(1) << np.uint64(width % 64)
            covered, start = 0.0, 0
            for word in range(words):
                bits, changed[row * words + word] = changed[row * words + word], 0
                while bits:
                    column = 64 * word + np.int64(trailing_zeros(bits))  # type: ignore[call-arg]
                    bits &= bits - np.uint64(1)
                    while start < column and abs(covered) > NOTHING:
                        places[0, count], places[1, count] = index, top + row - corner[1]
                        places[2, count] = left + start - corner[0]
                        start = min(start + longest, column)
                        places[3, count], shares[count] = left + start - corner[0], abs(covered)
                        count += 1
                    covered += changes[row * (width + 2) + column]
                    changes[row * (width + 2) + column], start = 0.0, column
    return count


@compiled(error_model="numpy", fastmath={"nnan", "ninf"})
def _sweep(
    changes: Floats,
    changed: Any,
    width: int,
    height: int,
    words: int,
    x0: float,
    y0: float,
    x1: float,
    y1: float,
) -> None:
    """Add what one edge changes in the coverage, from each pixel to the next on its right."""
    sign, slope = np.sign(y1 - y0), (x1 - x0) / (y1 - y0)
    high, low = max(min(y0, y1), 0.0), min(max(y0, y1), height)
    for row in range(int(high), int(np.ceil(low))):
        upper, lower = max(high, row), min(low, row + 1.0)
        xa, xb = x0 + (upper - y0) * slope, x0 + (lower - y0) * slope
        x, end = min(xa, xb), max(xa, xb)
        rise, length = sign * (lower - upper), end - x
        while x < width:
            # What lies left of the box covers its first pixel whole.
            column = int(x) if x > 0 else 0
            reach = min(end, column + 1.0 if x >= 0 else 0.0)
            part = rise if reach - x == length else rise * (reach - x) / length
            passed = max((x + reach) / 2 - column, 0.0)
            for at, change in ((column, part * (1 - passed)), (column + 1, part * passed)):
                if change:
                    changes[row * (width + 2) + at] += change
                    changed[row * words + (at >> 6)] |= np.uint64(1) << np.uint64(at & 63)
            if reach >= end:
                break
            x = reach
