"""Lines and points against the edges of cells, which may overlap.

A line along a border is in the cell east or north of it.
"""

import numpy as np
import shapely
from pyproj import CRS
from scipy.spatial import KDTree

from causalgrid.arrays import Bools, Floats, Ints
from causalgrid.geodesy import (
    LONLAT,
    STRAIGHT_METRES,
    Shapes,
    in_space,
    metres_per_unit,
    project,
    wrap_longitude,
)
from causalgrid.panel.grid.cells import Grid
from causalgrid.panel.grid.locate import NUDGE_METRES
from causalgrid.panel.zonal.runs import edges_of
from causalgrid.parallel.compiling import compiled
from causalgrid.parallel.threads import in_threads

# Lines are looked up in pieces of this many segments, so that a long one meets only near cells.
SEGMENTS_PER_PIECE = 16
LINES_PER_TASK = 2**13
CELLS_PER_TASK = 2**10
# A line that ends on a border reaches this far into the next cell by rounding.
LEAST_KM = 1e-7


class Crossings:
    def __init__(self, grid: Grid) -> None:
        self.grid, self.tree = grid, shapely.STRtree(grid.shapes)
        self.edges, self.first_edge = edges_of(grid.shapes, (1, 0, 0, 0, 1, 0))

    def lengths(self, lines: Shapes, crs: CRS) -> tuple[Ints, Ints, Floats]:
        """Lines, cells that they run through, and the km there. A pair may come several times."""

        def work(first: int) -> tuple[Ints, Ints, Floats]:
            line, cell, km = self._lengths(lines[first : first + LINES_PER_TASK], crs)
            return line + first, cell, km

        found = in_threads(work, range(0, len(lines) or 1, LINES_PER_TASK), "measuring lines")
        line, cell, km = map(np.concatenate, zip(*found, strict=True))
        return line, cell, km

    def _lengths(self, lines: Shapes, crs: CRS) -> tuple[Ints, Ints, Floats]:
        segments, line, km = self._segments(lines, crs)
        if not len(line):
            return line, line, km
        place = np.arange(len(line)) - np.searchsorted(line, line)
        firsts = np.flatnonzero(place % SEGMENTS_PER_PIECE == 0)
        low = np.minimum.reduceat(np.minimum(segments[:, :2], segments[:, 2:]), firsts)
        high = np.maximum.reduceat(np.maximum(segments[:, :2], segments[:, 2:]), firsts)
        piece, cell = self.tree.query(shapely.box(*low.T, *high.T))
        bounds, boxes = np.append(firsts, len(line)), np.hstack([low, high])
        inside = _inside(segments, km, bounds, boxes, piece, cell, self.edges, self.first_edge)
        some = inside > LEAST_KM
        return line[firsts[piece[some]]], cell[some], inside[some]

    def _segments(self, lines: Shapes, crs: CRS) -> tuple[Floats, Ints, Floats]:
        """(segment, 4) in the CRS of the cells, the line of each, and its km."""
        grid = self.grid
        dense = shapely.segmentize(lines, STRAIGHT_METRES / metres_per_unit(crs))
        points, line = shapely.get_coordinates(dense, return_index=True)
        x, y = np.ascontiguousarray(points.T)
        with np.errstate(invalid="ignore"):
            steps = np.diff(in_space(*project(x, y, crs, LONLAT)), axis=0)
            km = np.sqrt(np.einsum("sd,sd->s", steps, steps)) / 1000
            x, y = project(x, y, crs, grid.shapes_crs)
            x = wrap_longitude(x, grid.longitude) if grid.shapes_crs.is_geographic else x
            unit = metres_per_unit(grid.shapes_crs)
            points = np.column_stack([x, y]) + NUDGE_METRES / unit
            # On the far side of the Earth, a map has no place for a segment, or tears it apart.
            is_sound = np.abs(np.diff(x)) + np.abs(np.diff(y)) < 1000 * STRAIGHT_METRES / unit
        at = np.flatnonzero((line[1:] == line[:-1]) & is_sound & (km > 0))
        return np.hstack([points[at], points[at + 1]]), line[at], km[at]


def points_inside(grid: Grid, x: Floats, y: Floats) -> tuple[Ints, Ints]:
    """Pairs of a point, in the CRS of the cells, and a cell that holds it."""
    known = np.flatnonzero(np.isfinite(x + y))
    tree = KDTree(np.column_stack([x, y])[known], 64, balanced_tree=False, compact_nodes=False)

    def work(first: int) -> tuple[Ints, Ints]:
        shapes = grid.shapes[first : first + CELLS_PER_TASK]
        low, high = np.hsplit(shapely.bounds(shapes), 2)
        near = tree.query_ball_point(
            (low + high) / 2, (high - low).max(axis=1) / 2, np.inf, return_sorted=False
        )
        point = np.concatenate([np.array(some, int) for some in near])
        cell = np.repeat(np.arange(len(shapes)), [*map(len, near)])
        holds = _holds(tree.data[point], cell, *edges_of(shapes, (1, 0, 0, 0, 1, 0)))
        return known[point[holds]], cell[holds] + first

    found = in_threads(work, range(0, len(grid), CELLS_PER_TASK), "placing events")
    point, cell = map(np.concatenate, zip(*found, strict=True))
    return point, cell


@compiled()
def _holds(points: Floats, cells: Ints, edges: Floats, first_edge: Ints) -> Bools:
    holds = np.zeros(len(cells), np.bool_)
    for pair in range(len(cells)):
        x, y, winding = points[pair, 0], points[pair, 1], 0
        for edge in edges[first_edge[cells[pair]] : first_edge[cells[pair] + 1]]:
            winding += _winding(edge[0] - x, edge[1] - y, edge[2] - x, edge[3] - y)
        holds[pair] = winding != 0
    return holds


@compiled()
def _winding(ax: float, ay: float, bx: float, by: float) -> int:
    """What the edge from a to b adds to the winding number of the origin."""
    if (ay <= 0) != (by <= 0) and (ax * by > ay * bx) == (by > ay):
        return 1 if by > ay else -1
    return 0


@compiled(error_model="numpy")
def _inside(
    segments: Floats,
    km: Floats,
    bounds: Ints,
    boxes: Floats,
    pieces: Ints,
    cells: Ints,
    edges: Floats,
    first_edge: Ints,
) -> Floats:
    """The km of each piece in its cell. Rings run anticlockwise, and holes clockwise."""
    totals = np.zeros(len(pieces))
    near = np.empty(np.diff(first_edge).max(), np.int64)
    for pair in range(len(pieces)):
        piece, cell, count = pieces[pair], cells[pair], 0
        for edge in range(first_edge[cell], first_edge[cell + 1]):
            # Only an edge level with the piece can cross it, or a ray from it to the east.
            ay, by = edges[edge, 1], edges[edge, 3]
            near[count] = edge
            count += max(ay, by) >= boxes[piece, 1] and min(ay, by) <= boxes[piece, 3]
        for at in range(bounds[piece], bounds[piece + 1]):
            x, y = segments[at, 0], segments[at, 1]
            dx, dy, share = segments[at, 2] - x, segments[at, 3] - y, 0.0
            for edge in near[:count]:
                ax, ay = edges[edge, 0] - x, edges[edge, 1] - y
                bx, by = edges[edge, 2] - x, edges[edge, 3] - y
                # Whether the segment starts inside, and then each way in or out.
                share += _winding(ax, ay, bx, by)
                a_side, b_side = dx * ay - dy * ax, dx * by - dy * bx
                if (a_side <= 0) != (b_side <= 0):
                    along = (ax * by - ay * bx) / (b_side - a_side)
                    if 0 < along < 1:
                        share += along - 1 if b_side > a_side else 1 - along
            totals[pair] += share * km[at]
    return totals
