"""Variables of kind `terrain`: slope and ruggedness, for each pixel and then for each cell."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from affine import Affine
from scipy import ndimage

from causalgrid.arrays import Floats, Ints
from causalgrid.config.land import Terrain
from causalgrid.config.variables import Raster
from causalgrid.errors import CausalgridError
from causalgrid.geodesy import LONLAT, in_space, project
from causalgrid.io.rasters.tiles import Pixels, Tile, Window, check_tagged, sample_mosaic
from causalgrid.panel.grid.cells import Grid
from causalgrid.panel.periods import Periods
from causalgrid.panel.variables.prepared import Prepared
from causalgrid.panel.variables.raster import OpenRaster, summarise
from causalgrid.panel.zonal.stack import Mosaic, Stack, open_stack

# Over this distance, a map's scale changes by under 0.1%, but for near a pole.
EVEN_METRES = 2_000
# Rows are taken in strips of this many pixels, which stay in the processor's cache.
PIXELS_PER_STRIP = 2**17


def open_terrain(spec: Terrain, periods: Periods) -> Mosaic:
    first, *others = open_stack(spec, periods).mosaics
    if others:
        raise CausalgridError("it has several dates or bands. Give one map of elevations.")
    return first


def prepare_terrain(spec: Terrain, grid: Grid, periods: Periods) -> Prepared:
    elevations = open_terrain(spec, periods)
    measured = [(_measured(spec, tile, band, elevations), 0) for tile, band in elevations]
    shared = {key: getattr(spec, key) for key in ("statistic", "mask", "min_coverage")}
    zonal = Raster.model_construct(kind="raster", **shared)
    stack = Stack([measured], None, "degrees" if spec.measure == "slope" else "m")
    return summarise(zonal, OpenRaster(stack, None, None, None), grid, periods)


def _measured(spec: Terrain, tile: Tile, band: int, mosaic: Mosaic) -> Tile:
    """The tile with the measure as its pixels. At its rim, neighbours come from other tiles."""
    wider = replace(
        tile,
        transform=tile.transform @ Affine.translation(-1, -1),
        width=tile.width + 2,
        height=tile.height + 2,
    )
    others = [
        (copy, n) for one, n in mosaic if one is not tile for copy in one.near(tile.bounds[0])
    ]
    layers = [(tile, band), *others]

    def read(bands: Sequence[int], window: Window) -> Pixels:
        left, top, right, bottom = window
        heights, known = sample_mosaic(layers, wider, (left, top, right + 2, bottom + 2))
        check_tagged(tile, heights, known, spec.nodata)
        valid = known[:, :-2] & known[:, 1:-1] & known[:, 2:]
        valid = valid[..., :-2] & valid[..., 1:-1] & valid[..., 2:]
        values, rows = np.empty(valid.shape, np.float32), PIXELS_PER_STRIP // (right - left) + 8
        measure = _slopes_in(tile, window) if spec.measure == "slope" else _ruggedness
        for row in range(0, bottom - top, rows):
            strip = slice(row, row + rows)
            z = np.multiply(heights[0, row : row + rows + 2], spec.z_factor, dtype=np.float32)
            z[~known[0, row : row + rows + 2]] = 0
            values[0, strip] = measure(z, strip)
        return values, valid & np.isfinite(values)

    return replace(tile, read=read, band_names=[None], block=(1, *tile.block[1:]))


def _slopes_in(tile: Tile, window: Window) -> Callable[[np.ndarray, slice], Floats]:
    """Horn (1981), whose weights are Sobel's, in degrees, for some rows of the window."""
    terms, node = _metric(tile, window)

    def slopes(z: np.ndarray, rows: slice) -> Floats:
        across = ndimage.correlate1d(z[:-2] + 2 * z[1:-1] + z[2:], [-1 / 8, 0, 1 / 8])[:, 1:-1]
        down = ndimage.correlate1d(z[2:] - z[:-2], [1 / 8, 1 / 4, 1 / 8])[:, 1:-1]
        a, b, c = terms.take(node[rows], axis=1)
        rise = np.abs(across * (a * across + b * down) + c * down * down)
        return np.arctan(np.sqrt(rise)) * (180 / np.pi)

    return slopes


def _ruggedness(z: np.ndarray, rows: slice) -> Floats:
    """Riley, DeGloria and Elliot (1999): the root of the eight squared differences in height."""
    around = np.lib.stride_tricks.sliding_window_view(z, (len(z) - 2, z.shape[1] - 2))
    return np.sqrt(sum((one - around[1, 1]) ** 2 for row in around for one in row))


def _metric(tile: Tile, window: Window) -> tuple[Floats, Ints]:
    """(3, node, column or 1), and each row's node: from rises per pixel to those per metre.

    Pixels are narrower towards the poles, stretched in Mercator, and sheared in a sinusoidal map.
    """
    left, top, right, bottom = window
    by_row = tile.crs.is_geographic and not tile.transform.d
    step = 1 if by_row else max(1, int(EVEN_METRES / tile.pixel_metres))
    # Counted from the tile's corner, so that the windows change no value.
    columns, rows = (
        np.arange(left, left + 1 if by_row else right) // step,
        np.arange(top, bottom) // step,
    )
    column, row = np.meshgrid(*((np.unique(some) + 0.5) * step for some in (columns, rows)))

    def place(across: float, down: float) -> Floats:
        x, y = tile.transform @ (column + across, row + down)
        return in_space(*project(x, y, tile.crs, LONLAT))

    with np.errstate(invalid="ignore", divide="ignore"):
        a, b = place(0.5, 0) - place(-0.5, 0), place(0, 0.5) - place(0, -0.5)
        aa, ab, bb = (np.sum(one * other, axis=-1) for one, other in ((a, a), (a, b), (b, b)))
        terms = (np.array([bb, -2 * ab, aa]) / (aa * bb - ab**2)).astype(np.float32)
    return terms.take(columns - columns[0], axis=2), rows - rows[0]
