"""A raster of weights, as a density on pixels that divide those of another raster."""

from dataclasses import replace
from math import ceil

import numpy as np
from affine import Affine
from rasterio.crs import CRS

from causalgrid.arrays import Floats
from causalgrid.config.rasters import Weights
from causalgrid.errors import CausalgridError
from causalgrid.geodesy import same_crs, transformer, wrap_longitude
from causalgrid.io.rasters.tiles import Tile, Window, check_tagged
from causalgrid.panel.zonal.overlay import Overlay, pixel_areas, read_once
from causalgrid.panel.zonal.stack import Mosaic

Layer = tuple[Tile, int, list[tuple[Tile, list[int]]]]  # with its band, and the tiles before it

# Where two rasters' edges never meet, a cell is at least this many parts of pixels across.
PARTS_PER_CELL = 24
# Edges that are closer than this share of a pixel are the same edge.
SAME_EDGE = 1e-3
STORED_TOGETHER = 1, 256, 256


def layers_of(mosaic: Mosaic, overlay: Overlay) -> list[Layer]:
    return [
        (tile, mosaic[n][1], [(other, [mosaic[m][1]]) for m, other in others])
        for n, tile, others in overlay.placed([tile for tile, _ in mosaic])
    ]


def divided(tile: Tile, weights: Tile, cell_km: float) -> tuple[Tile, int, int]:
    """The tile with each pixel cut into columns and rows, so that a part holds one weight."""
    own, other = tile.pixel_metres, weights.pixel_metres
    parts = [ceil(max(own / other, PARTS_PER_CELL * own / (1000 * cell_km)))] * 2
    if _are_parallel(tile, weights):
        inside = ~tile.transform @ weights.transform
        for axis, edges in enumerate([(inside.a, inside.c), (inside.e, inside.f)]):
            tried = np.arange(1, max(parts[axis], 2 * ceil(1 / abs(edges[0]))) + 1)
            places = np.outer(tried, edges)
            meet = (np.abs(places - places.round()) < SAME_EDGE).all(axis=1)
            meet &= places[:, 0].round() != 0
            parts[axis] = int(tried[meet][0]) if meet.any() else parts[axis]
    across, down = parts
    transform = tile.transform @ Affine.scale(1 / across, 1 / down)
    width, height = tile.width * across, tile.height * down
    fine = replace(tile, transform=transform, width=width, height=height, block=STORED_TOGETHER)
    return fine, across, down


def density_on(
    onto: Tile, window: Window, layers: list[Layer], spec: Weights, longitude: float
) -> Floats:
    """The mean weight per km2 in each pixel of the window. No data is no weight.

    Tiles in degrees lie at the turn of the globe that is nearest to `longitude`.
    """
    shape, maps = (window[3] - window[1], window[2] - window[0]), []
    target = onto.transform @ Affine.translation(*window[:2])
    for tile, band, earlier in layers:
        if not (needed := _window_over(tile, onto, window, longitude)):
            continue
        values, valid = read_once(tile, [band], needed, earlier)
        check_tagged(tile, values, valid, spec.nodata)
        density = np.where(valid[0], values[0], 0)
        density = density.astype(np.result_type(density, np.float32), copy=False)
        if (lowest := density.min()) < 0:
            raise CausalgridError(
                f"{tile.path.name} holds {lowest:g}, and a weight cannot be negative. "
                "If it marks no data, set 'nodata' to it."
            )
        if spec.holds == "counts":
            density /= pixel_areas(tile, needed).astype(density.dtype)
        source = tile.transform @ Affine.translation(*needed[:2])
        if _are_parallel(tile, onto):
            inside = ~target @ source
            density = _averaged(density, inside.f, inside.e, shape[0])
            maps.append(_averaged(density.T, inside.c, inside.a, shape[1]).T)
        else:
            maps.append(
                _reprojected(density, source, _wrapped(tile, longitude), shape, target, onto)
            )
    return np.ascontiguousarray(sum(maps[1:], maps[0])) if maps else np.zeros(shape)


def _are_parallel(one: Tile, other: Tile) -> bool:
    turns = (tile.transform.b or tile.transform.d for tile in (one, other))
    return same_crs(one.crs, other.crs) and not any(turns)


def _window_over(tile: Tile, onto: Tile, window: Window, longitude: float) -> Window | None:
    """The pixels of `tile` that a window of `onto` may touch."""
    x, y = onto.corners(window)
    margin = -SAME_EDGE
    if not same_crs(tile.crs, onto.crs):
        move = transformer(onto.crs.srs, tile.crs.srs).transform_bounds
        box, margin = np.array(move(x.min(), y.min(), x.max(), y.max(), densify_pts=200)), 2
        if not np.isfinite(box).all():
            return 0, 0, tile.width, tile.height
        if tile.crs.is_geographic:
            west, east = wrap_longitude(box[[0, 2]], longitude)
            is_partial = west < east and box[2] - box[0] < 359
            box[[0, 2]] = (west, east) if is_partial else (longitude - 180, longitude + 180)
        x, y = box[[0, 2, 2, 0]], box[[1, 1, 3, 3]]
    places, size = np.array(~tile.transform @ (x, y)), [tile.width, tile.height]
    left, top = np.floor(places.min(axis=1) - margin).clip(0, size).astype(int).tolist()
    right, bottom = np.ceil(places.max(axis=1) + margin).clip(0, size).astype(int).tolist()
    return (left, top, right, bottom) if left < right and top < bottom else None


def _averaged(values: Floats, first: float, step: float, count: int) -> Floats:
    """Rows with edges at `first`, `first + step` and so on, averaged onto `count` unit rows."""
    from scipy.sparse import csr_array  # here, because few studies need it

    edges = first + step * np.arange(len(values) + 1)
    is_near = np.abs(edges - edges.round()) < SAME_EDGE * min(1, abs(step))
    edges = np.where(is_near, edges.round(), edges)
    if step < 0:
        edges, values = edges[::-1], values[::-1]
    if np.array_equal(edges, np.arange(count + 1)):
        return values
    cuts = np.union1d(edges.clip(0, count), np.arange(count + 1))
    cuts = cuts[(cuts >= edges[0]) & (cuts <= edges[-1])]
    pairs = cuts[:-1].astype(int), np.searchsorted(edges, cuts[:-1], "right") - 1
    return csr_array((np.diff(cuts).astype(values.dtype), pairs), (count, len(values))) @ values


def _wrapped(tile: Tile, longitude: float) -> CRS:
    """Or GDAL would find nothing beyond 180 degrees."""
    crs = CRS.from_wkt(tile.crs.to_wkt())
    return CRS.from_proj4(f"{crs.to_proj4()} +lon_wrap={longitude}") if crs.is_geographic else crs


def _reprojected(
    density: Floats, source: Affine, crs: CRS, shape: tuple[int, int], target: Affine, onto: Tile
) -> Floats:
    from rasterio.warp import Resampling, reproject

    result = np.zeros(shape)
    # With a rim of zeros, or a pixel that is partly beyond the edge would be filled to the brim.
    reproject(
        np.pad(density, 1),
        result,
        src_transform=source @ Affine.translation(-1, -1),
        src_crs=crs,
        dst_transform=target,
        dst_crs=onto.crs.to_wkt(),
        resampling=Resampling.average,
    )
    return result
