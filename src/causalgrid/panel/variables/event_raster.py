"""Variables of kind `event_raster`: each pixel holds the year of its event, such as forest loss."""

from functools import partial

import numpy as np

from causalgrid.arrays import Bools, Floats
from causalgrid.config.variables import EventRaster
from causalgrid.errors import CausalgridError
from causalgrid.io.rasters.tiles import Window
from causalgrid.panel.grid.cells import Grid
from causalgrid.panel.ledger import Ledger
from causalgrid.panel.periods import Periods
from causalgrid.panel.variables.covers import covered_periods
from causalgrid.panel.variables.event_days import prepare_days
from causalgrid.panel.variables.prepared import Prepared, too_little_data
from causalgrid.panel.zonal.kernels import EARLIER, FIRST_YEAR, MASKED, NO_DATA, NO_EVENT, year_bins
from causalgrid.panel.zonal.masks import NOTHING_LEFT, Masking
from causalgrid.panel.zonal.overlay import Overlay, read_once
from causalgrid.panel.zonal.tallies import Tally, Tallying
from causalgrid.panel.zonal.years import AS_DAYS, YearRaster, open_years
from causalgrid.parallel.streaming import by_cells
from causalgrid.parallel.threads import in_threads


def prepare_event_raster(spec: EventRaster, grid: Grid, periods: Periods) -> Prepared:
    if spec.holds == "day_of_year":
        return prepare_days(spec, grid, periods)
    raster, tallying = open_years(spec, periods), Tallying(Overlay(grid), spec.weights, periods)
    areas, amounts, pixels = _tally(spec, raster, tallying)
    if pixels[MASKED] and not pixels[NO_EVENT:].any():
        raise CausalgridError(NOTHING_LEFT)
    if periods.is_all_time:
        for tally in (areas, amounts, pixels):
            tally[..., FIRST_YEAR] += tally[..., -1]
            tally[..., -1] = 0
    covered = np.ones(1, bool) if periods.is_all_time else _covered(spec, raster, periods, pixels)
    ledger = Ledger("pixels", read=int(pixels.round().sum()))
    scant = _scant(spec, areas, grid)
    km2, amount = (tally[:, NO_EVENT:].sum(axis=1) for tally in (areas, amounts))
    scant |= tallying.unweighted(km2, amount, spec.min_coverage, ledger)

    def per_period(part: str, cells: slice) -> Floats:
        values, standing = _lost_and_standing(amounts[cells], raster)
        missing = scant[cells, None] | ~covered
        if part == "values" and spec.value == "share":
            values = values / np.where(standing > 0, standing, np.nan)
        elif part == "values" and spec.missing_when_empty:
            missing = missing | (_lost_and_standing(areas[cells], raster)[1] == 0)
        return np.where(missing, np.nan, standing if part == "at_risk" else values)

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
        spec.unit,
        ledger,
        before=amounts[:, EARLIER],
        areas=parts,
        area_units=(spec.units or "") if spec.weights else "km2",
    )


def _scant(spec: EventRaster, areas: Floats, grid: Grid) -> Bools:
    """The cells with too little data. Where no data is no forest, only the files' extent counts."""
    beyond = too_little_data(areas.sum(axis=1), grid, spec.min_coverage)
    if spec.nodata_is_zero:
        return beyond
    scant = too_little_data(areas[:, MASKED:].sum(axis=1), grid, spec.min_coverage)
    is_default = spec.min_coverage == EventRaster.model_fields["min_coverage"].default
    lost = scant & ~beyond & areas[:, FIRST_YEAR:-1].any(axis=1)
    if spec.nodata_is_zero is None and is_default and lost.any():
        raise CausalgridError(
            f"most pixels have no data in {lost.sum():,} of the cells that have events. Set "
            "'nodata_is_zero' to true if such pixels have nothing at risk, as where no forest "
            "stands; or to false if they are unknown, and those cells are to be missing."
        )
    return scant


def _lost_and_standing(tally: Floats, raster: YearRaster) -> tuple[Floats, Floats]:
    """(cell, period): what goes in each period, and what is there at its start."""
    lost = np.add.reduceat(tally[:, FIRST_YEAR:-1], raster.edges[:-1] - raster.edges[0], axis=1)
    # Summed from the end, so that a cell with nothing left has exactly 0.
    never = tally[:, NO_EVENT] + tally[:, -1]
    return lost, np.cumsum(lost[:, ::-1], axis=1)[:, ::-1] + never[:, None]


def _tally(
    spec: EventRaster, raster: YearRaster, tallying: Tallying
) -> tuple[Floats, Floats, Floats]:
    """The km2 and the amounts (cell, bin), and the pixels (bin,), in the bins of `year_bins`."""
    overlay, grid = tallying.overlay, tallying.overlay.grid
    tiles = [copy for tile in raster.tiles for copy in tile.near(grid.longitude)]
    tiles = [tile for tile in tiles if overlay.windows(tile)]
    masking = Masking(spec.mask, overlay) if spec.mask else None
    first_value, years = int(raster.edges[0] - raster.offset), int(np.ptp(raster.edges))
    count = FIRST_YEAR + years + 1

    def work(piece: tuple[int, Window]) -> Tally:
        tile, window = tiles[piece[0]], piece[1]
        values, valid = read_once(tile, [0], window, [(other, [0]) for other in tiles[: piece[0]]])
        unmasked = None
        if masking:
            unmasked, known = masking.on(tile, window)
            valid &= known
        bins = year_bins(values[0], valid[0], unmasked, first_value, years)
        return tallying.of(bins, count, tile, window)

    areas, pixels = np.zeros((len(grid), count)), np.zeros(count)
    amounts = np.zeros_like(areas) if spec.weights else areas
    pieces = [(at, window) for at, tile in enumerate(tiles) for window in overlay.windows(tile)]
    for found in in_threads(work, pieces, "reading rasters"):
        areas[found.cells] += found.km2
        pixels += found.pixels.sum(axis=0)
        if spec.weights:
            amounts[found.cells] += found.amounts
    return areas, amounts, pixels


def _covered(spec: EventRaster, raster: YearRaster, periods: Periods, pixels: Floats) -> Bools:
    events = pixels[FIRST_YEAR:-1]
    if not events.any() and pixels[[EARLIER, -1]].any() and raster.last_year is None:
        raise CausalgridError(
            f"none of its events falls in the study's years, with 'year_offset' {raster.offset}. "
            "Set 'year_offset' to what turns a pixel's value into a year, such as 2000. " + AS_DAYS
        )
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
