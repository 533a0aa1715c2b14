"""A `mask`: a second raster, whose values say which pixels count."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from causalgrid.arrays import Bools, Floats, Ints
from causalgrid.config.rasters import Mask
from causalgrid.errors import CausalgridError, located
from causalgrid.io.rasters.single_band import open_single_bands
from causalgrid.io.rasters.tiles import Tile, Window, sample_mosaic
from causalgrid.panel.variables.prepared import too_little_data
from causalgrid.panel.zonal.kernels import in_classes, tally_bins
from causalgrid.panel.zonal.overlay import Overlay, read_once
from causalgrid.parallel.threads import in_threads

NOTHING_LEFT = "the mask leaves no pixel. Check its 'min', 'max' or 'classes', and its 'crs'."


def open_mask(spec: Mask | None) -> list[Tile]:
    with located("mask"):
        return open_single_bands(spec) if spec else []


class Masking:
    def __init__(self, spec: Mask, overlay: Overlay) -> None:
        self.spec, self.overlay, self._files = spec, overlay, open_mask(spec)
        self.tiles = [copy for tile in self._files for copy in tile.near(overlay.grid.longitude)]
        self._km2: Floats | None = None
        self._onto: dict[object, Tile] = {}
        # A file for each period asks for the same windows again and again.
        self._on = lru_cache(4)(self._sampled)

    def on(self, tile: Tile, window: Window) -> tuple[Bools, Bools]:
        """(1, row, column): where pixels count, and where the mask has data. Not to be changed."""
        self._onto.setdefault(tile.lattice, tile)
        return self._on(tile.lattice, window)

    def is_finer_than(self, tiles: Sequence[Tile]) -> bool:
        """Whether the mask, at a pixel's centre, cannot speak for the whole pixel."""
        return self._files[0].pixel_metres < 0.99 * max(tile.pixel_metres for tile in tiles)

    def too_little_data(self, with_data: Floats | float, min_coverage: float) -> Bools:
        """Where too little of a cell has a mask, or too little inside the mask has data."""
        inside, known = self._areas()
        is_scant = (inside > 0) & (with_data <= max(min_coverage - 1e-4, 0) * inside)
        return is_scant | too_little_data(known, self.overlay.grid, min_coverage)

    def _sampled(self, lattice: object, window: Window) -> tuple[Bools, Bools]:
        layers = [(tile, 0) for tile in self.tiles]
        values, known = sample_mosaic(layers, self._onto[lattice], window)
        return self._passes(values, known), known

    def _passes(self, values: np.ndarray, known: Bools) -> Bools:
        spec = self.spec
        return known & (in_classes(values, spec.classes) if spec.classes else spec.holds(values))

    def _areas(self) -> Floats:
        """(2, cell): the km2 inside the mask, and those for which it has data."""

        def work(piece: tuple[Tile, Window, list[tuple[Tile, list[int]]]]) -> tuple[Ints, Floats]:
            values, known = read_once(piece[0], [0], *piece[1:])
            bins = known.view(np.uint8) + self._passes(values, known).view(np.uint8)
            cover = self.overlay.cover(*piece[:2])
            km2 = tally_bins(bins[0], cover.runs, cover.pixel_km2, 3, len(cover.cells))[0]
            return cover.cells, np.array([km2[:, 2], km2[:, 1] + km2[:, 2]])

        if self._km2 is None:
            self._km2 = np.zeros((2, len(self.overlay.grid)))
            pieces = [
                (tile, window, [(other, [0]) for _, other in others])
                for _, tile, others in self.overlay.placed(self._files)
                for window in self.overlay.windows(tile)
            ]
            for cells, km2 in in_threads(work, pieces, "reading the mask"):
                self._km2[:, cells] += km2
            # Less than a square decimetre is rounding along a shared edge.
            self._km2[self._km2 < 1e-8] = 0
            if not self._km2[0].any():
                raise CausalgridError(NOTHING_LEFT)
        return self._km2
