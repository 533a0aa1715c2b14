"""A statistic of each cell's pixels, for some of a raster's dates."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import groupby, islice
from math import ceil

import numpy as np
import pandas as pd

from causalgrid.arrays import Bools, Floats, Ints
from causalgrid.config.variables import Raster
from causalgrid.errors import CausalgridError, listing
from causalgrid.io.producers import WorldPop
from causalgrid.io.rasters.tiles import Tile, Window, check_tagged
from causalgrid.panel.ledger import Ledger
from causalgrid.panel.variables.prepared import too_little_data
from causalgrid.panel.zonal.kernels import HAIR, in_classes, zonal_greatest, zonal_sums
from causalgrid.panel.zonal.masks import Masking
from causalgrid.panel.zonal.overlay import PIXELS_PER_READ, Overlay, read_once
from causalgrid.panel.zonal.stack import Mosaic
from causalgrid.panel.zonal.weights import Weighting, all_data
from causalgrid.parallel.threads import in_threads

SIGNS = {"min": -1.0, "max": 1.0}


@dataclass(frozen=True)
class _Read:
    tile: Tile
    window: Window
    bands: list[int]
    slices: list[int]  # of the batch
    earlier: list[tuple[Tile, list[int]]]


@dataclass(frozen=True)
class _Tally:
    """Each is (mosaic, cell)."""

    total: Floats
    area: Floats  # that has data; with weights, the weight that has
    counted: Floats  # the pixels that have data
    extremes: Floats  # of the values times their sign
    pixels: float  # all that were read


@dataclass
class Zonal:
    spec: Raster
    overlay: Overlay
    ledger: Ledger
    weights: Weighting | None
    masking: Masking | None
    has_class: bool = False  # whether any pixel so far is in `classes`

    def __call__(self, mosaics: list[Mosaic], weights_map: int) -> Floats:
        """(mosaic, cell)"""
        spec, tally = self.spec, self._tally(mosaics, weights_map)
        if spec.nodata_is_zero:
            tally = self._with_zeros(tally, self._extent(mosaics, weights_map))
        self.has_class |= bool(tally.total.any())
        scant, weightless = self._unusable(mosaics, weights_map, tally.area)
        if spec.nodata_is_zero is None:
            self._check_nothing_lost(mosaics, weights_map, tally, scant)
        self._account(tally, scant, weightless)
        if sign := SIGNS.get(spec.statistic):
            return np.where(scant | np.isinf(tally.extremes), np.nan, sign * tally.extremes)
        total, area = tally.total, tally.area
        area[scant | (area == 0)] = total[scant] = np.nan
        return total / area if spec.statistic in ("mean", "share") else total

    def check_classes(self, mosaic: Mosaic) -> None:
        """Once all is read. Classes that no pixel has are a slip, and no map of zeros."""
        if not self.spec.classes or self.has_class or not self.ledger.used:
            return
        reads = islice(_reads([mosaic], self.overlay), 4)
        pixels = (read.tile.read(read.bands, read.window) for read in reads)
        found = np.unique(np.concatenate([pd.unique(values[valid]) for values, valid in pixels]))
        raise CausalgridError(
            "no pixel in the cells is in 'classes'. Set 'classes' to values that it holds, such as "
            f"{listing((f'{value:g}' for value in found), 30)}."
        )

    def _tally(self, mosaics: list[Mosaic], weights_map: int) -> _Tally:
        spec, overlay, weights, masking = self.spec, self.overlay, self.weights, self.masking
        sign = SIGNS.get(spec.statistic)

        def work(read: _Read) -> tuple[Ints, Floats, Floats | None, float]:
            values, valid = read_once(read.tile, read.bands, read.window, read.earlier)
            check_tagged(read.tile, values, valid, spec.nodata)
            if spec.classes:
                values = in_classes(values, spec.classes).view(np.uint8)
            if masking and not weights:
                valid &= masking.on(read.tile, read.window)[0]
            if weights:
                cover = weights.cover(read.tile, read.window, weights_map)
            else:
                cover = overlay.cover(read.tile, read.window)
            runs, count = cover.runs, len(cover.cells)
            sums = zonal_sums(values, valid, runs, cover.pixel_km2, spec.statistic != "sum", count)
            greatest = None
            if sign:
                # A small buffer may itself be less than a hair of a coarse pixel.
                size = overlay.grid.area_km2[cover.cells] / (read.tile.pixel_metres / 1000) ** 2
                greatest = zonal_greatest(values, valid, runs, sign, HAIR * np.minimum(size, 1))
            every = overlay.cover(read.tile, read.window).runs if masking else runs
            read_count = len(values) * np.sum((every.stop - every.start) * every.share)
            return cover.cells, sums, greatest, read_count

        shape = len(mosaics), len(overlay.grid)
        totals, extremes, pixels = np.zeros((3, *shape)), np.full(shape, -np.inf), 0.0
        reads = sorted(_reads(mosaics, overlay), key=lambda read: read.window)
        for read, result in zip(reads, in_threads(work, reads, "reading rasters"), strict=True):
            cells, sums, greatest, covered = result
            where = np.array(read.slices)[:, None], cells
            totals[:, where[0], where[1]] += sums
            pixels += covered
            if greatest is not None:
                extremes[where] = np.maximum(extremes[where], greatest)
        return _Tally(totals[0], totals[1], totals[2], extremes, pixels)

    def _extent(self, mosaics: list[Mosaic], weights_map: int) -> _Tally:
        """The tally if every pixel of the files had data. It reads none, once for each layout."""
        layouts = [tuple(tile.lattice for tile, _ in mosaic) for mosaic in mosaics]
        distinct = dict(zip(layouts, mosaics, strict=True))
        filled = [[(replace(t, read=all_data), 0) for t, _ in one] for one in distinct.values()]
        found, at = self._tally(filled, weights_map), [*map([*distinct].index, layouts)]
        return _Tally(found.total[at], found.area[at], found.counted[at], found.extremes[at], 0)

    def _with_zeros(self, tally: _Tally, extent: _Tally) -> _Tally:
        gaps = extent.counted - tally.counted
        if count := round(gaps.sum()):
            self.ledger.notes.append("Pixels with no data count as 0.")
        is_class = self.spec.classes and count and in_classes(np.zeros(1), self.spec.classes)[0]
        total = tally.total + (extent.area - tally.area) if is_class else tally.total
        extremes = np.where(gaps > HAIR, np.maximum(tally.extremes, 0), tally.extremes)
        return _Tally(total, extent.area, extent.counted, extremes, tally.pixels)

    def _unusable(
        self, mosaics: list[Mosaic], weights_map: int, area: Floats
    ) -> tuple[Bools, Bools]:
        """Where there is too little data, and where there is no weight."""
        least, masking = self.spec.min_coverage, self.masking
        if self.weights and self.spec.weights:
            scant, weightless = self.weights.unusable(mosaics, weights_map, area, least)
            return scant | (
                masking.too_little_data(np.inf, least) if masking else False
            ), weightless
        if masking:
            return masking.too_little_data(area, least), np.zeros(area.shape, bool)
        return too_little_data(area, self.overlay.grid, least), np.zeros(area.shape, bool)

    def _check_nothing_lost(
        self, mosaics: list[Mosaic], weights_map: int, tally: _Tally, scant: Bools
    ) -> None:
        """Where no data means none, `min_coverage` would drop cells along with what they hold."""
        spec = self.spec
        if any(WorldPop.CONSTRAINED.search(tile.path.name) for tile, _ in mosaics[0]):
            lost = scant
        elif spec.statistic in ("sum", "area", "share") and not spec.daily:
            is_chosen = spec.min_coverage != Raster.model_fields["min_coverage"].default
            lost = scant & (tally.total != 0) & (not is_chosen)
        else:
            return
        if lost.any():  # but a cell that the files do not reach is missing either way
            area = self._extent(mosaics, weights_map).area
            lost = lost & ~self._unusable(mosaics, weights_map, area)[0]
        if len(ids := self.overlay.grid.ids[lost.any(axis=0)]):
            raise CausalgridError(
                f"most pixels have no data in {len(ids):,} of the cells ({listing(ids, 3)}). Set "
                "'nodata_is_zero' to true if such pixels hold nothing, as where no one lives or no "
                "forest stands; or to false if they are unknown, and those cells are to be missing."
            )

    def _account(self, tally: _Tally, scant: Bools, weightless: Bools) -> None:
        ledger, masking, counted, pixels = self.ledger, self.masking, tally.counted, tally.pixels
        # Rounded up, or a small region within one large pixel would seem to have read nothing.
        read_count, with_data, with_weight, usable = (
            ceil(n - 1e-3)
            for n in (pixels, counted.sum(), counted.sum(where=~weightless), counted[~scant].sum())
        )
        ledger.read += max(read_count, with_data)
        reason = f"{'outside the mask, ' if masking else ''}no data, or in an earlier tile"
        ledger.drop(reason, max(read_count - with_data, 0))
        ledger.drop("in a cell with no weight", with_data - with_weight)
        ledger.drop("in a cell with too little data", with_weight - usable)


def _reads(mosaics: list[Mosaic], overlay: Overlay) -> Iterator[_Read]:
    """Slices that are bands of the same tiles are read together."""
    for tiles, group in groupby(range(len(mosaics)), lambda s: [tile for tile, _ in mosaics[s]]):
        slices = list(group)
        for number, tile, others in overlay.placed(tiles):
            for window in overlay.windows(tile):
                pixels = (window[2] - window[0]) * (window[3] - window[1])
                together = tile.block[0] * max(1, PIXELS_PER_READ // (pixels * tile.block[0]))
                parts = defaultdict(list)
                for place in slices:
                    parts[mosaics[place][number][1] // together].append(place)
                for some in parts.values():
                    earlier = [(other, [mosaics[s][n][1] for s in some]) for n, other in others]
                    yield _Read(tile, window, [mosaics[s][number][1] for s in some], some, earlier)
