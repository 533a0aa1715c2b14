"""Pixels sorted into bins, and each cell's area in each: what the rasters of events share."""

from dataclasses import dataclass

import numpy as np

from causalgrid.arrays import Bools, Floats, Ints
from causalgrid.config.rasters import Weights
from causalgrid.errors import CausalgridError, located
from causalgrid.io.rasters.tiles import Tile, Window
from causalgrid.panel.ledger import Ledger
from causalgrid.panel.periods import Periods
from causalgrid.panel.variables.prepared import too_little_data
from causalgrid.panel.zonal.kernels import MASKED, NO_DATA, tally_bins, tally_weights
from causalgrid.panel.zonal.masks import Masking
from causalgrid.panel.zonal.overlay import Overlay
from causalgrid.panel.zonal.regridding import density_on, layers_of
from causalgrid.panel.zonal.stack import Mosaic, open_stack

KM2_IN = {"per_hectare": 100.0}


@dataclass(frozen=True)
class Tally:
    cells: Ints
    km2: Floats  # (cell, bin)
    pixels: Floats
    amounts: Floats  # the sums of the weights; with none, the km2


def open_amounts(spec: Weights | None, periods: Periods) -> Mosaic:
    if not spec:
        return []
    with located("weights"):
        first, *later = open_stack(spec, periods).mosaics
        if later:
            raise CausalgridError(
                "a later map would not hold what was lost. Give one, from before the events."
            )
    return first


class Tallying:
    def __init__(self, overlay: Overlay, weights: Weights | None, periods: Periods) -> None:
        self.overlay, self.weights = overlay, weights
        self.layers = layers_of(open_amounts(weights, periods), overlay)

    def of(self, bins: Ints, count: int, tile: Tile, window: Window) -> Tally:
        """`bins` is (row, column), with values below `count`."""
        cover = self.overlay.cover(tile, window)
        how = cover.runs, cover.pixel_km2, count, len(cover.cells)
        if not self.weights:
            km2, pixels = tally_bins(bins, *how)
            return Tally(cover.cells, km2, pixels, km2)
        with located("weights"):
            longitude = self.overlay.grid.longitude
            density = density_on(tile, window, self.layers, self.weights, longitude)
        amounts = tally_weights(bins, density, *how) * KM2_IN.get(self.weights.holds, 1)
        return Tally(cover.cells, *tally_bins(bins, *how), amounts)

    def unweighted(self, km2: Floats, amounts: Floats, least: float, ledger: Ledger) -> Bools:
        """The cells that the weights hardly reach, or whose `km2` have no weight at all."""
        if not self.weights:
            return np.zeros(len(km2), bool)
        reached = np.zeros(len(km2))
        for tile, _, _ in self.layers:
            for window in self.overlay.windows(tile):
                cover = self.overlay.cover(tile, window)
                area = (cover.runs.stop - cover.runs.start) * cover.runs.share * cover.pixel_km2
                reached[cover.cells] += np.bincount(cover.runs.cell, area, len(cover.cells))
        if km2.any() and not amounts.any():
            raise CausalgridError(
                "weights: they are 0 or missing in every cell. Check that the files cover the "
                "region, and their 'crs'."
            )
        found = too_little_data(reached, self.overlay.grid, least) | ((km2 > 0) & (amounts == 0))
        if found.any():
            ledger.notes.append(f"Cells that are missing for want of weights: {found.sum():,}.")
        return found


def mask_bins(bins: Ints, masking: Masking | None, tile: Tile, window: Window) -> None:
    """Move what the mask leaves out to MASKED, and what it does not know to NO_DATA."""
    if masking:
        passes, known = masking.on(tile, window)
        stays = (bins != NO_DATA) & known[0]
        bins *= passes[0]
        np.maximum(bins, stays * np.uint8(MASKED), out=bins)
