"""Grids of equal cells: squares, hexagons, and squares in degrees."""

import numpy as np
import shapely
from pyproj import CRS

from causalgrid.arrays import Floats, Ints
from causalgrid.config.frame import GridSpec
from causalgrid.errors import CausalgridError
from causalgrid.geodesy import (
    METRES_PER_DEGREE,
    Shapes,
    areas_km2,
    metres_per_unit,
    straight_metres,
)
from causalgrid.panel.grid.cells import Grid
from causalgrid.panel.grid.region import clip_cells
from causalgrid.panel.limits import MOST_CELLS, check_size

# Corners, in halves of the distance between columns, and in parts of that between rows. Whole
# numbers, so that neighbours compute their shared corners to the same bits.
SQUARE = np.array([(0, 0), (2, 0), (2, 1), (0, 1)]), 1
HEXAGON = np.array([(0, -2), (1, -1), (1, 1), (0, 2), (-1, 1), (-1, -1)]), 3
REMEDY = "Use larger cells or a longer step; 'cell_size_km' is in kilometres."


def lattice_grid(spec: GridSpec, region: Shapes, crs: CRS, longitude: float, periods: int) -> Grid:
    side = spec.cell_size_degrees or 1000 * (spec.cell_size_km or 0) / metres_per_unit(crs)
    _check_size(spec, region, side, periods)
    hexagons = spec.shape == "hexagon"
    corners, parts = HEXAGON if hexagons else SQUARE
    across = side * (2 / np.sqrt(3)) ** 0.5 if hexagons else side
    up = side**2 / across if hexagons else side
    unit = np.array([across / 2, up / parts])

    column, row = _candidates(region, across, up, margin=int(hexagons) + (spec.shift > 0))
    origins = np.column_stack([2 * column + (row % 2) * hexagons, parts * row])
    # Few binary digits, so that shared corners still come out the same.
    origins = origins + np.array([2, parts]) * round(spec.shift * 2**16) / 2**16
    bounds = np.hstack([origins + corners.min(axis=0), origins + corners.max(axis=0)])
    cells, shapes, shares = clip_cells(
        region,
        bounds * np.tile(unit, 2),
        lambda cells: shapely.polygons((origins[cells, None] + corners) * unit),
    )
    x, y = ((origins[cells] + corners.mean(axis=0)) * unit).T
    ids: Ints = np.arange(len(cells))
    width_km = spec.cell_size_km
    if width_km is None:
        ids = _prio_ids(x - spec.shift * side, y - spec.shift * side, side)
        width_km = side * METRES_PER_DEGREE / 1000 * np.sqrt(np.median(np.cos(np.radians(y))))
    return Grid(
        ids=ids,
        x=x,
        y=y,
        area_km2=areas_km2(shapes, crs, longitude, straight_metres(width_km)),
        share_inside=shares,
        shapes=shapes,
        crs=crs,
        shapes_crs=crs,
        longitude=longitude,
        width_km=float(width_km),
        side=None if hexagons or spec.shift else side,
    )


def _check_size(spec: GridSpec, region: Shapes, side: float, periods: int) -> None:
    check_size(max(region.area / side**2, region.length / side / 4), periods, REMEDY)
    west, south, east, north = region.bounds
    size = spec.cell_size_km or 0
    if size >= 1000 or (size >= 200 and side > 2 * max(east - west, north - south)):
        raise CausalgridError(
            f"cells of {size:,g} km would hold this region in about "
            f"{max(1, region.area / side**2):,.0f}. 'cell_size_km' is in kilometres: for "
            f"{size:,g} metres, write {size / 1000:g}, which gives about "
            f"{1e6 * region.area / side**2:,.0f} cells."
        )
    if spec.cell_size_degrees and abs(180 / side - round(180 / side)) > 1e-6:
        raise CausalgridError(f"{side} degrees do not divide 180. Use such as 0.1, 0.25 or 0.5.")


def _candidates(region: Shapes, across: float, up: float, margin: int) -> tuple[Ints, Ints]:
    """Columns and rows, row by row from the south-west, that may overlap a part of the region."""
    boxes = np.floor(shapely.bounds(shapely.get_parts(region)) / [across, up, across, up])
    boxes = np.unique(boxes.astype(int) + margin * np.array([-1, -1, 1, 1]), axis=0)
    west, south = boxes[:, :2].min(axis=0)
    width = boxes[:, 2].max() - west + 1
    count = np.prod(boxes[:, 2:] - boxes[:, :2] + 1.0, axis=1).sum()
    if count > 10 * MOST_CELLS:
        check_size(count, 1, REMEDY)
    keys = [
        np.add.outer(
            width * np.arange(s - south, n - south + 1), np.arange(w, e + 1) - west
        ).ravel()
        for w, s, e, n in boxes
    ]
    row, column = np.divmod(np.unique(np.concatenate(keys)), width)
    return column + west, row + south


def _prio_ids(longitude: Floats, latitude: Floats, side: float) -> Ints:
    """From 1 in the far south-west of the world, row by row."""
    row, column = (latitude + 90) // side, ((longitude + 180) % 360) // side
    return (row * round(360 / side) + column + 1).astype(int)
