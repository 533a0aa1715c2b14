"""True distances from the centres of cells, found through straight lines in space."""

from functools import partial

import numpy as np
import shapely
from pyproj import CRS
from scipy.spatial import KDTree

from causalgrid.arrays import Floats, Ints
from causalgrid.geodesy import (
    EARTH,
    LONLAT,
    STRAIGHT_METRES,
    Shapes,
    in_batches,
    in_space,
    metres_per_unit,
    project,
)
from causalgrid.panel.grid.cells import Grid
from causalgrid.parallel.threads import in_threads, thread_count

SEGMENTS_TRIED = 8
PER_BATCH = 2048


def cells_within(grid: Grid, x: Floats, y: Floats, crs: CRS, km: float) -> tuple[Ints, Ints]:
    """Pairs of a point and a cell whose centre is within `km` of it."""
    (lon, lat), (cell_lon, cell_lat) = project(x, y, crs, LONLAT), grid.centres_lonlat()
    points, cells = KDTree(in_space(lon, lat)), KDTree(grid.centres_in_space)
    # A straight line is never longer than the way over the surface, so these hold every pair.
    pairs = points.sparse_distance_matrix(cells, 1000 * km, output_type="ndarray")
    point, cell = pairs["i"], pairs["j"]
    near = EARTH.inv(lon[point], lat[point], cell_lon[cell], cell_lat[cell])[2] <= 1000 * km
    return point[near], cell[near]


def distances_km(grid: Grid, shapes: Shapes, crs: CRS, so_far: Floats | None = None) -> Floats:
    """To the nearest shape, and 0 inside one; or `so_far`, where that is less."""
    found = in_threads(partial(_segments, crs), in_batches(shapes, PER_BATCH), "placing features")
    middles, along, areas = map(np.concatenate, zip(*found, strict=True))
    has_lines = bool(along.any())
    km = np.full(len(grid), np.nan) if so_far is None else so_far.copy()
    tree = KDTree(middles, leafsize=64, balanced_tree=False, compact_nodes=False)
    count = min(SEGMENTS_TRIED if has_lines else 1, len(middles))
    chords, tried = tree.query(
        grid.centres_in_space, k=range(1, count + 1), workers=thread_count.get()
    )
    # No way over the surface is shorter than the chord, so most cells need no second look.
    cells = np.flatnonzero(~(chords[:, 0] - STRAIGHT_METRES * has_lines > 1000 * km))
    centres, tried = grid.centres_in_space[cells], tried[cells]
    along = along[tried]
    offset = centres[:, None] - (middles[tried] - along / 2)
    share = np.sum(offset * along, axis=2) / np.maximum(np.sum(along**2, axis=2), 1e-12)
    misses = offset - np.clip(share, 0, 1)[..., None] * along
    nearest = centres - misses[np.arange(len(cells)), np.sum(misses**2, axis=2).argmin(axis=1)]
    a, b, up = nearest.T
    place = np.degrees([np.arctan2(b, a), np.arctan2(up, (1 - EARTH.es) * np.hypot(a, b))])
    lon, lat = grid.centres_lonlat()
    km[cells] = np.fmin(km[cells], EARTH.inv(lon[cells], lat[cells], *place)[2] / 1000)
    if not len(areas):
        return km
    x, y = project(grid.x, grid.y, grid.crs, crs)
    for turn in (0, -360, 360) if crs.is_geographic else (0,):
        km[shapely.STRtree(shapely.points(x + turn, y)).query(areas, "intersects")[1]] = 0
    return km


def _segments(crs: CRS, shapes: Shapes) -> tuple[Floats, Floats, Shapes]:
    """The middle of each short, straight piece, and the way along it; and the shapes' areas."""
    parts = shapes
    while (is_multiple := shapely.get_type_id(parts) >= shapely.GeometryType.MULTIPOINT).any():
        parts = np.concatenate([parts[~is_multiple], shapely.get_parts(parts[is_multiple])])
    is_area = shapely.get_dimensions(parts) == 2
    lines = np.concatenate([parts[~is_area], shapely.get_rings(parts[is_area])])
    lines = shapely.segmentize(lines, STRAIGHT_METRES / metres_per_unit(crs))
    vertices, line = shapely.get_coordinates(lines, return_index=True)
    starts = in_space(*project(vertices[:, 0], vertices[:, 1], crs, LONLAT))
    # Each vertex begins a segment; that of a point, or of a line's end, has no length.
    along = np.diff(starts, axis=0, append=starts[-1:])
    along[np.diff(line, append=-1) != 0] = 0
    return starts + along / 2, along, parts[is_area]
