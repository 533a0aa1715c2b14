"""The weight that each cell gives each pixel, from a raster such as population or cropland.

It is the weight that lies in both the cell and the pixel. So a town just beyond a cell's border
adds nothing, though it shares a pixel of weather with the cell. A mask with finer pixels than the
raster's acts in the same way.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby
from threading import Lock
from typing import Any

import numpy as np

from causalgrid.arrays import Bools, Floats, Ints
from causalgrid.config.rasters import Weights
from causalgrid.errors import CausalgridError, listing, located
from causalgrid.io.rasters.tiles import Pixels, Tile, Window
from causalgrid.panel.ledger import Ledger
from causalgrid.panel.variables.prepared import too_little_data
from causalgrid.panel.zonal.kernels import split_runs, zonal_sums
from causalgrid.panel.zonal.masks import Masking
from causalgrid.panel.zonal.overlay import Cover, Overlay, read_once
from causalgrid.panel.zonal.regridding import density_on, divided, layers_of
from causalgrid.panel.zonal.runs import Runs
from causalgrid.panel.zonal.stack import Mosaic, Stack
from causalgrid.parallel.threads import in_threads

# Pairs of a cell and a pixel whose weights are kept for the next dates, at 32 bytes each.
MOST_KEPT = 2**24


class Weighting:
    """With no `spec`, the weight is the area that the mask lets through."""

    def __init__(
        self, spec: Weights | None, stack: Stack, overlay: Overlay, masking: Masking | None
    ) -> None:
        self.spec, self.stack, self.overlay, self.masking = spec, stack, overlay, masking
        self._covers: dict[object, Cover] = {}
        self._totals: dict[object, Floats] = {}
        self._lock = Lock()
        self._weightless = np.zeros(len(overlay.grid), bool)
        self._has_weight = False

    def in_force(self, start: Floats, stop: Floats, ledger: Ledger) -> Ints:
        """For each span of days, the latest map that has begun by its middle, or else the first."""
        if (dated := self.stack.slices) is None:
            return np.zeros(len(start), int)
        middle = (start + stop) / 2
        latest = np.maximum(np.searchsorted(dated.start, middle, "right") - 1, 0)
        if others := np.count_nonzero((middle < dated.start[0]) | (middle >= dated.stop[latest])):
            ledger.notes.append(
                f"{others:,} of {len(middle):,} dates have no weights of their own, and take the "
                "latest before them, or else the first."
            )
        ledger.notes += [f"Weights: {self.stack.note}"] if self.stack.note else []
        return latest

    def cover(self, tile: Tile, window: Window, number: int) -> Cover:
        """With the weights of the map `number`, for a whole pixel, in place of its area."""
        key = tile.lattice, window, number
        with self._lock, located("weights"):
            if key not in self._covers:
                while sum(len(kept.pixel_km2) for kept in self._covers.values()) > MOST_KEPT:
                    del self._covers[next(iter(self._covers))]
                self._covers[key] = self._new_cover(tile, window, number)
            return self._covers[key]

    def unusable(
        self, mosaics: list[Mosaic], number: int, with_data: Floats, min_coverage: float
    ) -> tuple[Bools, Bools]:
        """(mosaic, cell): where there is no mean, and where that is for want of any weight."""
        scant, weightless, done = (
            np.empty(with_data.shape, bool),
            np.empty(with_data.shape, bool),
            0,
        )
        for tiles, group in groupby(mosaics, lambda mosaic: [tile for tile, _ in mosaic]):
            rows = slice(done, done := done + len(list(group)))
            key = number, *(tile.lattice for tile in tiles)
            if key not in self._totals:
                self._totals = {key: self._within(tiles, number)}
            weight, area_km2 = self._totals[key]
            outside = too_little_data(area_km2, self.overlay.grid, min_coverage)
            scant[rows] = outside | (with_data[rows] <= max(min_coverage - 1e-4, 0) * weight)
            weightless[rows] = (weight == 0) & ~outside
            self._has_weight |= bool(weight.any() or outside.all())
        self._weightless |= weightless.any(axis=0)
        return scant, weightless

    def account(self, ledger: Ledger) -> None:
        if self.spec and not self._has_weight:
            raise CausalgridError(
                "weights: they are 0 or missing in every cell. Check that the files cover the "
                "region, and their 'crs'."
            )
        if len(ids := self.overlay.grid.ids[self._weightless]):
            ledger.notes.append(
                f"Cells that are missing where their weights are all 0 or no data: {len(ids):,} "
                f"({listing(ids, 5)})."
            )

    def _within(self, tiles: list[Tile], number: int) -> Floats:
        """(2, cell): the weight and the km2 that lie within the tiles, with data or without."""
        totals = np.zeros((2, len(self.overlay.grid)))
        for _, tile, others in self.overlay.placed([replace(t, read=all_data) for t in tiles]):
            for window in self.overlay.windows(tile):
                ones, own = read_once(tile, [0], window, [(other, [0]) for _, other in others])
                covers = self.cover(tile, window, number), self.overlay.cover(tile, window)
                for total, cover in zip(totals, covers, strict=True):
                    sums = zonal_sums(
                        ones, own, cover.runs, cover.pixel_km2, True, len(cover.cells)
                    )
                    total[cover.cells] += sums[1, 0]
        return totals

    def _new_cover(self, tile: Tile, window: Window, number: int) -> Cover:
        layers = layers_of(self.stack.mosaics[number], self.overlay)
        width, height = window[2] - window[0], window[3] - window[1]
        cell_km = float(np.median(self.overlay.grid.area_km2)) ** 0.5
        others = [layer[0] for layer in layers[:1]] + (
            self.masking.tiles[:1] if self.masking else []
        )
        finest = min(others or [tile], key=lambda other: other.pixel_metres)
        fine, across, down = divided(tile, finest, cell_km)
        bounds = np.array(window) * [across, down, across, down]

        def pieces(part: Window) -> tuple[Ints, Floats, Floats]:
            cover, place = self.overlay.cover(fine, part), (part[0] - int(bounds[0]), across)
            passes: Any = self.masking.on(fine, part)[0][0] if self.masking else None
            density = passes
            if self.spec:
                density = density_on(fine, part, layers, self.spec, self.overlay.grid.longitude)
                density = density * passes if self.masking else density
            run, column, covered, weight = split_runs(density, cover.runs, cover.pixel_km2, *place)
            if self.masking:
                covered = split_runs(passes, cover.runs, np.ones(len(cover.pixel_km2)), *place)[3]
            rows = cover.cells[cover.runs.cell] * height + (cover.runs.row + part[1]) // down
            pairs, some = (rows[run] - window[1]) * width + column, covered > 0
            return _added(pairs[some], covered[some], weight[some])

        boxes = np.array(self.overlay.windows(fine), int).reshape(-1, 4)
        boxes = boxes.clip(np.tile(bounds[:2], 2), np.tile(bounds[2:], 2))
        parts = [tuple(box) for box in boxes.tolist() if box[0] < box[2] and box[1] < box[3]]
        found = [(np.zeros(0, int), np.zeros(0), np.zeros(0))]
        found += in_threads(pieces, parts, "reading weights")
        pair, covered, weight = _added(*map(np.concatenate, zip(*found, strict=True)))
        cells, cell = np.unique(pair // (width * height), return_inverse=True)
        row, column = (a.astype(np.int32) for a in np.divmod(pair % (width * height), width))
        share = covered / (across * down)
        return Cover(
            cells, Runs(cell.astype(np.int32), row, column, column + 1, share), weight / share
        )


def _added(pair: Ints, covered: Floats, weight: Floats) -> tuple[Ints, Floats, Floats]:
    """The totals of each pair of a cell and a pixel."""
    order = np.argsort(pair, kind="stable")
    firsts = np.flatnonzero(np.diff(pair[order], prepend=-1))
    covered, weight = (np.add.reduceat(amount[order], firsts) for amount in (covered, weight))
    return pair[order[firsts]], covered, weight


def all_data(bands: Sequence[int], window: Window) -> Pixels:
    shape = len(bands), window[3] - window[1], window[2] - window[0]
    return np.ones(shape, np.uint8), np.ones(shape, bool)
