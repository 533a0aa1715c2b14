"""A grid of the user's own areas, such as districts."""

import numpy as np
import shapely
from pyproj import CRS

from causalgrid.arrays import Bools, Floats
from causalgrid.config.base import Source
from causalgrid.errors import CausalgridError, listing, located
from causalgrid.geodesy import LONLAT, Shapes, areas_km2, in_batches, project_shapes
from causalgrid.io.vectors import mended
from causalgrid.panel.grid.buffers import buffered
from causalgrid.panel.grid.cells import Grid
from causalgrid.panel.grid.region import clip_cells
from causalgrid.panel.ledger import Ledger
from causalgrid.panel.variables.shapes import polygons_only, read_layers
from causalgrid.parallel.threads import in_threads

# Borders that were digitised twice overlap a little. More than this share of an area is a fault.
MOST_OVERLAP = 0.01
PER_BATCH = 2048


def read_areas(
    source: Source, id_column: str, buffer_km: float | None
) -> tuple[np.ndarray, Shapes, CRS]:
    """Ids, shapes and their CRS, in the order of the ids."""
    source.only_input()
    (layer,) = read_layers(source, Ledger("areas"), [id_column])
    with located(layer.path.name):
        ids = layer.table.labels(layer.table.require(id_column)).to_numpy(False).astype(str)
        filled = layer.kept | (ids != "")  # empty rows are no areas
        ids, shapes, placed = ids[filled], layer.shapes[filled], layer.kept[filled]
        shapes, crs = shapes if buffer_km else polygons_only(shapes), layer.crs
        distinct, counts = np.unique(ids, return_counts=True)
        if (ids == "").any():
            raise CausalgridError(
                f"{(ids == '').sum()} area(s) have no {id_column!r}. Give them one."
            )
        if (counts > 1).any():
            raise CausalgridError(
                f"areas share the {id_column} {listing(distinct[counts > 1])}. Merge them, give "
                "each its own id, or set 'id' to another column."
            )
        if not placed.all():
            raise CausalgridError(
                f"these have no area or place: {listing(ids[~placed])}. Remove them."
            )
        if buffer_km:
            shapes, crs = buffered(shapes, crs, buffer_km), LONLAT
        if (empty := ~(shapely.area(shapes) > 0)).any():
            raise CausalgridError(
                f"these have no area: {listing(ids[empty])}. Remove them, or set 'buffer_km' to "
                "take the land around points and lines."
            )
    order = np.argsort(ids)
    return ids[order].astype(object), shapes[order], crs


def areas_grid(
    ids: np.ndarray,
    whole: Shapes,
    own_crs: CRS,
    region: Shapes | None,
    crs: CRS,
    longitude: float,
    may_overlap: bool,
) -> Grid:
    whole = mended(project_shapes(whole, own_crs, own_crs, longitude))
    shapes, shares = whole, np.ones(len(ids))
    if region is not None:
        cells, shapes, shares = clip_cells(region, shapely.bounds(whole), whole.__getitem__)
        if not len(cells):
            raise CausalgridError("none of the areas overlaps the region. Check the CRS of each.")
        ids, whole = ids[cells], whole[cells]
    shapes = shapes if may_overlap else _without_overlaps(ids, shapes)

    def measure(some: Shapes) -> tuple[Floats, Shapes]:
        flat = project_shapes(some, own_crs, crs, longitude, straight=10_000)
        return areas_km2(some, own_crs, longitude), shapely.centroid(flat)

    measured = in_threads(measure, in_batches(shapes, PER_BATCH), "measuring areas")
    area_km2, centres = map(np.concatenate, zip(*measured, strict=True))
    return Grid(
        ids=ids,
        x=shapely.get_x(centres),
        y=shapely.get_y(centres),
        area_km2=area_km2,
        share_inside=shares,
        shapes=shapes,
        crs=crs,
        shapes_crs=own_crs,
        longitude=longitude,
        width_km=float(np.sqrt(np.median(area_km2))),
        side=None,
        may_overlap=may_overlap,
        region=region if may_overlap else None,
    )


def _share_land(pairs: Shapes) -> Bools:
    return shapely.relate_pattern(*pairs.T, "T********")


def _without_overlaps(ids: np.ndarray, shapes: Shapes) -> Shapes:
    """Slivers of overlap go to the later area, so that nothing is counted twice."""
    first, second = shapely.STRtree(shapes).query(shapes)
    first, second = first[first < second], second[first < second]
    pairs_near = in_batches(shapes[np.column_stack([first, second])], PER_BATCH)
    inner = np.concatenate([*in_threads(_share_land, pairs_near, "comparing areas")])
    first, second = first[inner], second[inner]
    shared = shapely.area(shapely.intersection(shapes[first], shapes[second]))
    large = shared > MOST_OVERLAP * shapely.area(shapes[[first, second]]).min(axis=0)
    if large.any():
        pairs = (f"{a} and {b}" for a, b in zip(ids[first[large]], ids[second[large]], strict=True))
        raise CausalgridError(
            f"these areas overlap: {listing(pairs, 5)}. Keep one level, or mend the borders. "
            "If they are meant to, set 'may_overlap: true'."
        )
    shapes = shapes.copy()
    for earlier, later in zip(first, second, strict=True):
        shapes[earlier] = shapes[earlier].difference(shapes[later])
    return shapes
