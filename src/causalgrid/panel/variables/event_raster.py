"""Variables of kind `event_raster`: each pixel holds the year of its event, such as forest loss."""

from functools import partial

import numpy as np

from causalgrid.arrays import Bools, Floats, Ints
from causalgrid.config.variables import EventRaster, Mask
from causalgrid.errors import CausalgridError
from causalgrid.io.rasters.tiles import Tile, Window, sample
from causalgrid.panel.grid.cells import Grid
from causalgrid.panel.ledger import Ledger
from causalgrid.panel.periods import Periods
from causalgrid.panel.variables.covers import covered_periods
from causalgrid.panel.variables.prepared import Prepared, too_little_data
from causalgrid.panel.zonal.kernels import (
    EARLIER,
    FIRST_YEAR,
    MASKED,
    NO_DATA,
    NO_EVENT,
    tally_bins,
    year_bins,
)
from causalgrid.panel.zonal.overlay import Overlay, read_once
from causalgrid.panel.zonal.years import YearRaster, open_years
from causalgrid.parallel.streaming import by_cells
from causalgrid.parallel.threads import in_threads


def prepare_event_raster(spec: EventRaster, grid: Grid, periods: Periods) -> Prepared:
    raster = open_years(spec, periods)
    areas, pixels = _tally(raster, spec.mask, grid)
    firsts = raster.edges[:-1] - raster.edges[0]
    covered = _covered(spec, raster, periods, pixels)
    scant = too_little_data(areas[:, MASKED:].sum(axis=1), grid, spec.min_coverage)

    def per_period(part: str, cells: slice) -> Floats:
        values = lost = np.add.reduceat(areas[cells, FIRST_YEAR:-1], firsts, axis=1)
        # Summed from the end, so that a cell with nothing left has exactly 0.
        never = areas[cells, NO_EVENT] + areas[cells, -1]
        standing = np.cumsum(values[:, ::-1], axis=1)[:, ::-1] + never[:, None]
        if spec.value == "share":
            values = np.divide(values, standing, out=np.zeros_like(standing), where=standing > 0)
        if spec.value == "share" or spec.missing_when_empty:
            values[standing == 0] = np.nan
        values[scant[cells]] = values[:, ~covered] = np.nan
        return np.where(
            np.isnan(values), np.nan, {"at_risk": standing, "lost": lost}.get(part, values)
        )

    ledger = Ledger("pixels", read=int(pixels.round().sum()))
    ledger.drop("no data, or in an earlier tile", pixels[NO_DATA].round())
    ledger.drop("outside the mask", pixels[MASKED].round())
    ledger.drop("event outside the time span", pixels[[EARLIER, -1]].round().sum())
    uncovered = np.repeat(~covered, np.diff(raster.edges))
    ledger.drop(
        "event in a period outside 'covers'", pixels[FIRST_YEAR:-1][uncovered].round().sum()
    )
    counting = areas[:, NO_EVENT] + areas[:, FIRST_YEAR:-1].sum(axis=1, where=~uncovered)
    if counting.any():
        ledger.drop(
            "in a cell with too little data", ledger.used * counting[scant].sum() / counting.sum()
        )
    parts = {
        part: by_cells(partial(per_period, part), len(grid), len(periods))
        for part in ("values", *spec.areas())
    }
    return Prepared(
        parts.pop("values"),
        "km2" if spec.value == "area" else "1",
        ledger,
        before=areas[:, EARLIER],
        areas=parts,
        pixel_km2=float(areas.sum() / (pixels.sum() or 1)),
    )


def _tally(raster: YearRaster, mask: Mask | None, grid: Grid) -> tuple[Floats, Floats]:
    """The area (cell, bin) and the pixels (bin,) in each of the bins of `year_bins`."""
    overlay = Overlay(grid)
    tiles = [copy for tile in raster.tiles for copy in tile.near(grid.longitude)]
    tiles = [tile for tile in tiles if overlay.windows(tile)]
    masks = [copy for tile in raster.masks for copy in tile.near(grid.longitude)]
    first_value, years = int(raster.edges[0] - raster.offset), int(np.ptp(raster.edges))

    def work(piece: tuple[int, Window]) -> tuple[Ints, Floats, Floats]:
        tile, window = tiles[piece[0]], piece[1]
        values, valid = read_once(tile, [0], window, [(other, [0]) for other in tiles[: piece[0]]])
        unmasked = None
        if mask:
            unmasked, known = _masked(mask, masks, tile, window)
            valid &= known
        cover = overlay.cover(tile, window)
        bins = year_bins(values[0], valid[0], unmasked, first_value, years)
        count = FIRST_YEAR + years + 1
        return cover.cells, *tally_bins(bins, cover.runs, cover.pixel_km2, count, len(cover.cells))

    areas, pixels = np.zeros((len(grid), FIRST_YEAR + years + 1)), np.zeros(FIRST_YEAR + years + 1)
    pieces = [(at, window) for at, tile in enumerate(tiles) for window in overlay.windows(tile)]
    for cells, area, count in in_threads(work, pieces, "reading rasters"):
        areas[cells] += area
        pixels += count.sum(axis=0)
    return areas, pixels


def _masked(mask: Mask, masks: list[Tile], onto: Tile, window: Window) -> tuple[Bools, Bools]:
    """Where the mask lets pixels count, and where it has data."""
    samples = [pixels for tile in masks if (pixels := sample(tile, [0], onto, window))]
    if not samples:
        nowhere = np.zeros((1, window[3] - window[1], window[2] - window[0]), bool)
        return nowhere, nowhere
    passes, known = mask.holds(samples[0][0]), samples[0][1]
    for values, valid in samples[1:]:
        passes = np.where(known, passes, mask.holds(values))
        known = known | valid
    return passes, known


def _covered(spec: EventRaster, raster: YearRaster, periods: Periods, pixels: Floats) -> Bools:
    events = pixels[FIRST_YEAR:-1]
    if not events.any() and pixels[[EARLIER, -1]].any() and raster.last_year is None:
        raise CausalgridError(
            f"none of its events falls in the study's years, with 'year_offset' {raster.offset}. "
            "Set 'year_offset' to what turns a pixel's value into a year, such as 2000."
        )
    if pixels[MASKED] and not pixels[NO_EVENT:].any():
        raise CausalgridError("the mask leaves no pixel. Check its 'min' and 'max'.")
    # No pixel can hold the year of the offset, or any before it.
    possible = raster.edges[:-1] > raster.offset
    if raster.last_year is not None:
        possible &= raster.edges[1:] <= raster.last_year + 1
    if raster.last_year is not None and not spec.covers:
        return possible
    years = np.arange(raster.edges[0] - 1, raster.edges[-1] + 1)[pixels[EARLIER:] > 0]
    if not len(years) or not possible.any():
        return possible & covered_periods(periods, spec.covers, [], 0)
    first = years[0] if possible[0] else raster.edges[0]
    start, stop = (np.datetime64(f"{year}-01-01") for year in (first, years[-1] + 1))
    return possible & covered_periods(periods, spec.covers, [(start, stop)], events.sum())
