"""A grid laid over raster tiles: the windows worth reading, and each cell's pixels in them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import shapely

from causalgrid.arrays import Floats, Ints
from causalgrid.geodesy import LONLAT, Shapes, in_space, metres_per_unit, project, zone_km2
from causalgrid.io.rasters.tiles import Pixels, Tile, Window, sample
from causalgrid.panel.grid.cells import Grid
from causalgrid.panel.zonal.runs import Outlines, Runs

PIXELS_PER_READ = 2**23
# Over this distance, the true area of projected pixels changes so evenly that it is interpolated.
EVEN_METRES = 2_000


@dataclass(frozen=True)
class Cover:
    """The pixels of each cell in one window. `runs.cell` counts along `cells`."""

    cells: Ints
    runs: Runs
    pixel_km2: Floats  # (run,)


class Overlay:
    def __init__(self, grid: Grid) -> None:
        self.grid = grid
        self._shapes: dict[str, tuple[Shapes, Floats]] = {}
        self._outlines: dict[object, tuple[Ints, Outlines]] = {}
        self._tiles: dict[object, Tile] = {}
        # A file for each period asks for the same windows again and again.
        self._cover = lru_cache(8)(self._new_cover)

    def windows(self, tile: Tile) -> list[Window]:
        """Whole blocks, so that each is decoded once, cut down to the cells in them."""
        boxes = self._on(tile)[1].boxes.clip(0, [tile.width, tile.height] * 2)
        boxes = boxes[(boxes[:, :2] < boxes[:, 2:]).all(axis=1)]
        if not len(boxes):
            return []
        (left, top), (right, bottom) = boxes[:, :2].min(axis=0), boxes[:, 2:].max(axis=0)
        bands, rows, columns = tile.block
        across = columns * max(1, PIXELS_PER_READ // (bands * rows * columns))
        down = rows * max(1, PIXELS_PER_READ // (bands * rows * min(across, right - left)))
        down = min(down, max(1, 16 * PIXELS_PER_READ // min(across, right - left)))
        windows = []
        for y in range(top - top % rows, bottom, down):
            in_strip = boxes[(boxes[:, 1] < y + down) & (boxes[:, 3] > y)]
            for x in range(left - left % columns, right, across):
                here = in_strip[(in_strip[:, 0] < x + across) & (in_strip[:, 2] > x)]
                if len(here):
                    x0, y0 = np.maximum(here[:, :2].min(axis=0), [x, y]).tolist()
                    x1, y1 = np.minimum(here[:, 2:].max(axis=0), [x + across, y + down]).tolist()
                    windows.append((x0, y0, x1, y1))
        return windows

    def placed(self, tiles: Sequence[Tile]) -> Iterator[tuple[int, Tile, list[tuple[int, Tile]]]]:
        """The tiles that reach the cells, by number, each with the earlier ones it may overlap."""
        near = [
            (n, copy) for n, tile in enumerate(tiles) for copy in tile.near(self.grid.longitude)
        ]
        near = [(n, tile) for n, tile in near if self.windows(tile)]
        for at, (number, tile) in enumerate(near):
            yield number, tile, [(n, other) for n, other in near[:at] if other.may_overlap(tile)]

    def cover(self, tile: Tile, window: Window) -> Cover:
        return self._cover(tile.lattice, window)

    def _new_cover(self, lattice: object, window: Window) -> Cover:
        tile = self._tiles[lattice]
        cells, outlines = self._on(tile)
        if _is_in_rows_of_latitude(tile):
            runs = outlines.runs(window)
            areas = _row_areas(tile, window)[runs.row]
        else:
            step = _pixels_in(EVEN_METRES, tile)
            runs = outlines.runs(window, longest=step)
            middles = (runs.start + runs.stop - 1) / 2
            areas = _projected_areas(tile, window, runs.row, middles, step)
        return Cover(cells[outlines.reaching(window)], runs, areas)

    def _on(self, tile: Tile) -> tuple[Ints, Outlines]:
        """The cells that may touch the tile, and their outlines in its pixels."""
        if tile.lattice not in self._outlines:
            if tile.crs.srs not in self._shapes:
                shapes = self.grid.shapes_in(tile.crs)
                self._shapes[tile.crs.srs] = shapes, self._sound_bounds(shapes, tile)
            shapes, bounds = self._shapes[tile.crs.srs]
            corners = tile.corners()
            touches = (bounds[:, :2] < corners.max(axis=1)) & (bounds[:, 2:] > corners.min(axis=1))
            cells = np.flatnonzero(touches.all(axis=1))
            self._tiles[tile.lattice] = tile
            self._outlines[tile.lattice] = cells, Outlines(shapes[cells], (~tile.transform)[:6])
        return self._outlines[tile.lattice]

    def _sound_bounds(self, shapes: Shapes, tile: Tile) -> Floats:
        """NaN for a cell that the raster's CRS cannot hold, or tears across its edge."""
        with np.errstate(invalid="ignore"):
            own_km = shapely.length(self.grid.shapes) * metres_per_unit(self.grid.shapes_crs) / 1000
            new_km = shapely.length(shapes) * metres_per_unit(tile.crs) / 1000
            sound = new_km < 10 * own_km + 10_000
            return np.where(sound[:, None], shapely.bounds(shapes), np.nan)


def pixel_areas(tile: Tile, window: Window) -> Floats:
    """The true km2 of the pixels of a window, as (row, column) or (row, 1)."""
    if _is_in_rows_of_latitude(tile):
        return _row_areas(tile, window)[:, None]
    rows, columns = np.ogrid[: window[3] - window[1], : window[2] - window[0]]
    return _projected_areas(tile, window, rows, columns, _pixels_in(10 * EVEN_METRES, tile))


def _is_in_rows_of_latitude(tile: Tile) -> bool:
    return tile.crs.is_geographic and not tile.transform.d


def _pixels_in(metres: float, tile: Tile) -> int:
    return max(1, int(metres / tile.pixel_metres))


def _row_areas(tile: Tile, window: Window) -> Floats:
    latitudes = tile.transform.f + tile.transform.e * np.arange(window[1], window[3] + 1)
    return np.abs(np.diff(zone_km2(latitudes)) * tile.transform.a)


def _projected_areas(tile: Tile, window: Window, rows: Ints, columns: Floats, step: int) -> Floats:
    """The true areas of these pixels of the window, from those of every `step`-th pixel."""
    left, top, right, bottom = window
    column, row = np.meshgrid(
        np.arange(left, right + 2 * step, step) + 0.5, np.arange(top, bottom + 2 * step, step) + 0.5
    )

    def place(across: float, down: float) -> Floats:
        x, y = tile.transform @ (column + across, row + down)
        return in_space(*project(x, y, tile.crs, LONLAT))

    with np.errstate(invalid="ignore"):
        sides = place(0.5, 0) - place(-0.5, 0), place(0, 0.5) - place(0, -0.5)
        areas = np.linalg.norm(np.cross(*sides), axis=-1) / 1e6
    on_map = abs(tile.transform.determinant) * metres_per_unit(tile.crs) ** 2 / 1e6
    areas[~np.isfinite(areas)] = on_map  # beyond the rim of a world map
    (j, u), (i, v) = np.divmod(columns / step, 1), np.divmod(rows / step, 1)
    i, j = i.astype(int), j.astype(int)
    upper, lower = (areas[r, j] * (1 - u) + areas[r, j + 1] * u for r in (i, i + 1))
    return upper * (1 - v) + lower * v


def read_once(
    tile: Tile, bands: Sequence[int], window: Window, earlier: Sequence[tuple[Tile, Sequence[int]]]
) -> Pixels:
    """A window of the tile, with no data where an earlier tile has some."""
    values, valid = tile.read(bands, window)
    for other, other_bands in earlier:
        if pixels := sample(other, other_bands, tile, window):
            valid &= ~pixels[1]
    return values, valid
