"""True distances from the centres of cells, found through straight lines in space."""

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
    in_space,
    metres_per_unit,
    project,
)
from causalgrid.panel.grid.cells import Grid

SEGMENTS_TRIED = 8


def cells_within(grid: Grid, x: Floats, y: Floats, crs: CRS, km: float) -> tuple[Ints, Ints]:
    """Pairs of a point and a cell whose centre is within `km` of it."""
    (lon, lat), (cell_lon, cell_lat) = project(x, y, crs, LONLAT), grid.centres_lonlat()
    points, cells = KDTree(in_space(lon, lat)), KDTree(in_space(cell_lon, cell_lat))
    # A straight line is never longer than the way over the surface, so these hold every pair.
    pairs = points.sparse_distance_matrix(cells, 1000 * km, output_type="ndarray")
    point, cell = pairs["i"], pairs["j"]
    near = EARTH.inv(lon[point], lat[point], cell_lon[cell], cell_lat[cell])[2] <= 1000 * km
    return point[near], cell[near]


def distances_km(grid: Grid, shapes: Shapes, crs: CRS) -> Floats:
    """To the nearest shape, and 0 inside one."""
    parts = shapely.get_parts(shapely.get_parts(shapes))
    is_area = shapely.get_dimensions(parts) == 2
    lines = np.concatenate([parts[~is_area], shapely.get_rings(parts[is_area])])
    lines = shapely.segmentize(lines, STRAIGHT_METRES / metres_per_unit(crs))
    vertices, line = shapely.get_coordinates(lines, return_index=True)
    starts = in_space(*project(vertices[:, 0], vertices[:, 1], crs, LONLAT))
    # Each vertex begins a segment; that of a point, or of a line's end, has no length.
    along = np.diff(starts, axis=0, append=starts[-1:]) * (np.diff(line, append=-1) == 0)[:, None]

    lon, lat = grid.centres_lonlat()
    centres = in_space(lon, lat)
    tree = KDTree(starts + along / 2, balanced_tree=False, compact_nodes=False)
    tried = tree.query(centres, k=range(1, min(SEGMENTS_TRIED, len(starts)) + 1))[1]
    offset, along = centres[:, None] - starts[tried], along[tried]
    share = np.sum(offset * along, axis=2) / np.maximum(np.sum(along**2, axis=2), 1e-12)
    misses = offset - np.clip(share, 0, 1)[..., None] * along
    nearest = centres - misses[np.arange(len(grid)), np.sum(misses**2, axis=2).argmin(axis=1)]
    a, b, up = nearest.T
    latitude = np.arctan2(up, (1 - EARTH.es) * np.hypot(a, b))
    km = EARTH.inv(lon, lat, np.degrees(np.arctan2(b, a)), np.degrees(latitude))[2] / 1000

    x, y = project(grid.x, grid.y, grid.crs, crs)
    for turn in (0, -360, 360) if crs.is_geographic and is_area.any() else (0,):
        km[shapely.STRtree(shapely.points(x + turn, y)).query(parts[is_area], "intersects")[1]] = 0
    return km
