"""The cell of each point. A point on a border belongs to the cell east or north of it."""

from collections.abc import Callable

import numpy as np
import shapely
from pyproj import CRS

from causalgrid.arrays import Floats, Ints
from causalgrid.geodesy import in_batches, metres_per_unit, project, wrap_longitude
from causalgrid.panel.grid.cells import Grid
from causalgrid.parallel.threads import in_threads

OUTSIDE, UNDECIDED = -1, -2
# Moving every point this little to the north-east takes it off any border.
NUDGE_METRES = np.array([1e-6, 0.618e-6])
# A point this near the region is on its border, which bends slightly when it is projected.
ON_BORDER_METRES = 0.05
# With this many points, it pays to settle most of them by a table of small bins.
MANY_POINTS = 200_000
BINS_ALONG = 3000
POINTS_PER_PIECE = 2**17
FEW_CORNERS = 16


def locate(grid: Grid, x: Floats, y: Floats, crs: CRS) -> Ints:
    """The position in the grid of each point's cell, or OUTSIDE."""
    unit = metres_per_unit(grid.shapes_crs)
    by_bins = _bin_table(grid) if len(x) >= MANY_POINTS else None

    def settle(piece: slice) -> tuple[Ints, Floats, Floats]:
        east, north = _nudged(grid, x[piece], y[piece], crs)
        if by_bins:
            cells = by_bins(east, north)
        else:
            cells = np.where(np.isfinite(east) & np.isfinite(north), UNDECIDED, OUTSIDE)
        return cells, east[cells == UNDECIDED], north[cells == UNDECIDED]

    pieces = [slice(at, at + POINTS_PER_PIECE) for at in range(0, len(x) + 1, POINTS_PER_PIECE)]
    cells, east, north = map(
        np.concatenate, zip(*in_threads(settle, pieces, "placing events"), strict=True)
    )
    cells[cells == UNDECIDED] = _by_shapes(grid, east, north, ON_BORDER_METRES / unit)
    return cells


def cells_holding(grid: Grid, x: Floats, y: Floats, crs: CRS) -> tuple[Ints, Ints]:
    """Pairs of a point and a cell that holds it."""
    if not grid.may_overlap:
        cells = locate(grid, x, y, crs)
        return np.flatnonzero(cells != OUTSIDE), cells[cells != OUTSIDE]
    from causalgrid.panel.grid.crossings import points_inside  # loading Numba takes a while

    return points_inside(grid, *_nudged(grid, x, y, crs))


def _nudged(grid: Grid, x: Floats, y: Floats, crs: CRS) -> tuple[Floats, Floats]:
    east, north = project(x, y, crs, grid.shapes_crs)
    if grid.shapes_crs.is_geographic:
        east = wrap_longitude(east, grid.longitude)
    unit = metres_per_unit(grid.shapes_crs)
    return east + NUDGE_METRES[0] / unit, north + NUDGE_METRES[1] / unit


def _by_shapes(grid: Grid, x: Floats, y: Floats, tolerance: float) -> Ints:
    tree = shapely.STRtree(grid.shapes)
    batches = zip(in_batches(x), in_batches(y), strict=True)
    return np.concatenate([_in_tree(grid, tree, *batch, tolerance) for batch in batches])


def _in_tree(grid: Grid, tree: shapely.STRtree, x: Floats, y: Floats, tolerance: float) -> Ints:
    points = shapely.points(x, y)
    point, cell = tree.query(points)
    # Indexing a shape pays only where it has many corners, and a million indexes fill the memory.
    near = grid.shapes[np.unique(cell)]
    shapely.prepare(near[shapely.get_num_coordinates(near) > FEW_CORNERS])
    holds = shapely.intersects_xy(grid.shapes[cell], x[point], y[point])
    cells = np.full(len(x), OUTSIDE)
    np.maximum.at(cells, point[holds], cell[holds])
    left = np.flatnonzero(cells == OUTSIDE)
    point, cell = tree.query(points[left], predicate="dwithin", distance=tolerance)
    np.maximum.at(cells, left[point], cell)
    return cells


def _bin_table(grid: Grid) -> Callable[[Floats, Floats], Ints]:
    """A function that decides points whose bin lies wholly in one cell, or clear of all."""
    from causalgrid.panel.zonal.runs import NOTHING, Outlines  # loading Numba takes a while

    bounds = shapely.total_bounds(grid.shapes)
    size = np.ptp(bounds.reshape(2, 2), axis=0).max() / BINS_ALONG
    if grid.side and grid.side >= size:
        size = grid.side / min(8, grid.side // size)  # then no bin straddles two squares
    corner = np.floor(bounds[:2] / size) - 2
    width, height = (np.ceil(bounds[2:] / size) + 2 - corner).astype(int)
    outlines = Outlines(grid.shapes, (1 / size, 0, -corner[0], 0, 1 / size, -corner[1]))
    window = 0, 0, width, height
    runs = outlines.runs(window)
    bins, run = runs.pixels(width)

    table = np.full(height * width, OUTSIDE, np.int32)
    touched = np.zeros(height * width, bool)
    touched[bins] = True
    for step in (1, width):
        touched |= np.roll(touched, step) | np.roll(touched, -step)
    table[touched] = UNDECIDED
    table[bins] = np.where(
        runs.share > 1 - NOTHING, outlines.reaching(window)[runs.cell], UNDECIDED
    )[run]

    def decide(x: Floats, y: Floats) -> Ints:
        # Points beyond the table, and those with no place at all, fall in its empty rim.
        column = np.fmax(np.fmin(x / size - corner[0], width - 1), 0).astype(int)
        row = np.fmax(np.fmin(y / size - corner[1], height - 1), 0).astype(int)
        return table[row * width + column]

    return decide
