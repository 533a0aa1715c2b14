"""A study's region and areas, and the part of each cell that lies inside the region."""

from collections.abc import Callable

import numpy as np
import shapely
from pyproj import CRS

from causalgrid.arrays import Floats, Ints
from causalgrid.config.base import Source
from causalgrid.errors import CausalgridError
from causalgrid.geodesy import LONLAT, Shapes, project_shapes, same_crs
from causalgrid.io.vectors import mended
from causalgrid.panel.ledger import Ledger
from causalgrid.panel.variables.shapes import polygons_only, read_layers

# A part this small, as a share of its cell, is rounding along a shared edge.
SLIVER = 1e-8
CELLS_PER_LEAF = 256


def read_region(region: Source | tuple[float, float, float, float]) -> tuple[Shapes, CRS]:
    if not isinstance(region, Source):
        west, south, east, north = region
        east = east + 360 if east < west else east  # across the antimeridian
        return np.array([shapely.box(west, south, east, north)]), LONLAT
    layers = list(read_layers(region, Ledger("shapes")))
    crs = layers[0].crs
    shapes = np.concatenate([polygons_only(layer.shapes[layer.kept]) for layer in layers])
    if not all(same_crs(layer.crs, crs) for layer in layers):
        raise CausalgridError("its files are in different CRSs. Save them as one file.")
    if not (shapely.area(shapes) > 0).any():
        raise CausalgridError(f"{layers[0].path.name} holds no polygons. Give the region's area.")
    return shapes[shapely.area(shapes) > 0], crs


def as_one(shapes: Shapes, source: CRS, target: CRS, longitude: float) -> Shapes:
    """The union of the shapes, in `target`."""
    moved = project_shapes(shapes, source, target, longitude, straight=500)
    if not np.isfinite(shapely.total_bounds(moved)).all():
        raise CausalgridError("the region reaches beyond the grid's 'crs'. Leave 'crs' out.")
    return shapely.union_all(mended(moved))


def parts_inside(cells: Shapes, polygons: Shapes) -> tuple[Ints, Shapes, Floats]:
    """The cells that overlap the polygon beside them, their parts inside it, and their shares."""
    shapely.prepare(polygons)
    at = np.flatnonzero(shapely.intersects(polygons, cells))
    cells, polygons = cells[at], polygons[at]
    inside, cut = cells.copy(), ~shapely.covers(polygons, cells)
    shapely.destroy_prepared(polygons)
    inside[cut] = polygons_only(shapely.intersection(cells[cut], polygons[cut]))
    share = shapely.area(inside) / shapely.area(cells)
    return at[share > SLIVER], inside[share > SLIVER], share[share > SLIVER]


def clip_cells(
    region: Shapes, bounds: Floats, outlines: Callable[[Ints], Shapes]
) -> tuple[Ints, Shapes, Floats]:
    """The cells that overlap the region, their parts inside it, and those parts' shares.

    The region is cut down as the cells are halved, so no cell meets more of it than is near.
    """
    found: list[tuple[Ints, Shapes, Floats]] = [
        (np.zeros(0, int), np.zeros(0, object), np.zeros(0))
    ]
    pending = [(region, np.arange(len(bounds)))]
    while pending:
        part, cells = pending.pop()
        low, high = bounds[cells, :2].min(axis=0), bounds[cells, 2:].max(axis=0)
        frame = shapely.box(*low, *high)
        if not frame.covers(shapely.envelope(part)):
            part = polygons_only(shapely.intersection(part, frame))[0]
        if part.area == 0:
            continue
        if part.covers(frame):
            found.append((cells, outlines(cells), np.ones(len(cells))))
        elif len(cells) > CELLS_PER_LEAF:
            along = np.argsort(bounds[cells, (high - low).argmax()], kind="stable")
            pending += [(part, half) for half in np.array_split(cells[along], 2)]
        else:
            at, inside, share = parts_inside(outlines(cells), np.full(len(cells), part))
            found.append((cells[at], inside, share))
    cells, shapes, shares = (np.concatenate(parts) for parts in zip(*found, strict=True))
    order = np.argsort(cells)
    return cells[order], shapes[order], shares[order]
