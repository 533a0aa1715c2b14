"""An `event_raster` of days of the year, such as burn dates. A pixel may have many events."""

from contextlib import suppress
from dataclasses import dataclass
from math import ceil

import numpy as np

from causalgrid.arrays import DAY, Days, Floats, Ints
from causalgrid.config.rasters import RasterFiles
from causalgrid.config.variables import EventRaster
from causalgrid.errors import CausalgridError
from causalgrid.io.producers import Modis
from causalgrid.io.rasters.naming import USUAL, dates_in_names
from causalgrid.io.rasters.tiles import Tile, Window
from causalgrid.io.tables.dates import Spans
from causalgrid.panel.grid.cells import Grid
from causalgrid.panel.ledger import Ledger
from causalgrid.panel.periods import Periods
from causalgrid.panel.variables.prepared import Prepared, too_little_data
from causalgrid.panel.zonal.kernels import EARLIER, FIRST_YEAR, MASKED, NO_DATA, NO_EVENT
from causalgrid.panel.zonal.masks import NOTHING_LEFT, Masking
from causalgrid.panel.zonal.overlay import Overlay, read_once
from causalgrid.panel.zonal.stack import Mosaic, open_stack
from causalgrid.panel.zonal.tallies import Tally, Tallying, mask_bins
from causalgrid.parallel.streaming import by_cells, zeros
from causalgrid.parallel.threads import in_threads

# After the bins that `year_bins` has too, one for each period that a map reaches.
OTHER_TIMES, STRAY, FIRST_PERIOD = EARLIER, FIRST_YEAR, FIRST_YEAR + 1
# Products date a burn to within days, so a few may fall just outside their map's month.
MOST_STRAY = 0.1
# Bins are bytes, so a map that reaches more periods is tallied in several parts.
PERIODS_AT_ONCE = 240


@dataclass(frozen=True)
class DayMap:
    mosaic: Mosaic
    start: np.datetime64
    stop: np.datetime64

    @property
    def days(self) -> Days:
        return np.arange(self.start, self.stop, DAY)


def open_days(spec: EventRaster, periods: Periods) -> list[DayMap]:
    keys = RasterFiles.model_fields.keys() & EventRaster.model_fields.keys()
    files = RasterFiles.model_construct(**{key: getattr(spec, key) for key in keys})
    stack = open_stack(files, periods, zero_is_data=True)
    names = [mosaic[0][0].path.name for mosaic in stack.mosaics]
    named = _dates_in(names, spec.date_format)
    if stack.slices:
        days = np.array([stack.slices.start, stack.slices.stop]).round().astype(int)
        start, stop = days.astype("datetime64[D]")
    elif named:
        start, stop = named.start, named.stop
    else:
        raise CausalgridError(
            f"{names[0]} has no date, so its days are of no year. Put the year or month in its "
            "name, and set 'date_format'."
        )
    if (
        named
        and (named.stop - named.start == DAY).all()
        and (len(names) == 1 or (stop - start > 31 * DAY).any())
    ):
        # A map that is named after a day is of a month at most, even if there is one each year.
        start = named.start
        stop = (start.astype("datetime64[M]") + np.timedelta64(1, "M")).astype("datetime64[D]")
    if (start[1:] < stop[:-1]).any() or (stop - start > 366 * DAY).any():
        raise CausalgridError("its maps overlap in time, or span over a year. Give one kind.")
    return [*map(DayMap, stack.mosaics, start, stop)]


def _dates_in(names: list[str], date_format: str | None) -> Spans | None:
    """None for maps that are dated in another way, such as by their bands."""
    for form in [date_format] if date_format or len(names) > 1 else USUAL:
        with suppress(CausalgridError):
            if len({*names}) == len(names) and (spans := dates_in_names(names, form)):
                return spans
    return None


def prepare_days(spec: EventRaster, grid: Grid, periods: Periods) -> Prepared:
    every = open_days(spec, periods)
    maps = [one for one in every if one.stop > periods.edges[0] and one.start < periods.edges[-1]]
    covered = periods.inside([(one.start, one.stop) for one in every]) | periods.is_all_time
    if spec.covers:
        covered &= periods.inside([span.bounds() for span in spec.covers])
    if not covered.any():
        raise CausalgridError(
            f"its maps, from {every[0].start} to {every[-1].stop - DAY}, cover no whole period. "
            "Check 'time', and that no file is absent."
        )
    overlay, ledger = Overlay(grid), Ledger("pixels")
    tallying = Tallying(overlay, spec.weights, periods)
    masking = Masking(spec.mask, overlay) if spec.mask else None
    rows, pixels = zeros(len(periods), len(grid)), np.zeros(FIRST_PERIOD + 1)
    eligible, left_out = np.zeros((2, len(grid))), np.zeros(2)
    # Several maps are read at once, as one is often too small to share between threads.
    for batch in np.array_split(
        np.array(maps), min(len(maps), ceil(len(maps) * len(grid) / 2**18))
    ):
        for one, (km2, counts, amounts) in zip(
            batch, _tallies(batch, periods, tallying, masking), strict=True
        ):
            scant = too_little_data(km2[:, MASKED:].sum(axis=1), grid, spec.min_coverage)
            whole = amounts[:, NO_EVENT:].sum(axis=1)
            eligible += km2[:, NO_EVENT:].sum(axis=1), whole
            scale = 1 / np.where(whole > 0, whole, np.nan) if spec.value == "share" else 1
            for at, period in enumerate(_reached(one, periods), FIRST_PERIOD):
                rows[period] += np.where(scant, np.nan, amounts[:, at] * scale)
            totals, usable = counts.sum(axis=0), covered[_reached(one, periods)]
            pixels += *totals[:FIRST_PERIOD], totals[FIRST_PERIOD:].sum()
            in_scant = counts[scant].sum(axis=0)
            left_out += (
                totals[FIRST_PERIOD:][~usable].sum(),
                in_scant[NO_EVENT] + in_scant[FIRST_PERIOD:][usable].sum(),
            )
    _account(pixels, left_out, ledger)
    if not covered.all():
        ledger.notes.append(f"Periods that lack a map, and are missing: {(~covered).sum():,}.")
    unweighted = tallying.unweighted(eligible[0], eligible[1], spec.min_coverage, ledger)

    def per_period(cells: slice) -> Floats:
        return np.where(covered & ~unweighted[cells, None], rows[:, cells].T, np.nan)

    # Maps from before the study are not read, so what they hold is unknown.
    before = np.full(len(grid), np.nan) if every[0].start < periods.edges[0] else None
    values = by_cells(per_period, len(grid), len(periods))
    return Prepared(values, spec.unit, ledger, before=before)


def _reached(one: DayMap, periods: Periods) -> Ints:
    found = np.unique(periods.index(one.days))
    return found[(found >= 0) & (found < len(periods))]


def _tallies(
    maps: np.ndarray, periods: Periods, tallying: Tallying, masking: Masking | None
) -> list[Floats]:
    """For each map, (3, cell, bin): the km2, the pixels and the amounts."""
    overlay = tallying.overlay
    reached = [_reached(one, periods) for one in maps]
    totals = [np.zeros((3, len(overlay.grid), FIRST_PERIOD + len(some))) for some in reached]

    def work(piece: tuple[int, Tile, int, Window, list[tuple[Tile, list[int]]]]) -> list[Tally]:
        number, tile, band, window, earlier = piece
        values, valid = read_once(tile, [band], window, earlier)
        flat, days = values.ravel(), maps[number].days
        table = np.full(368, STRAY)
        place = periods.index(days)
        in_study = (place >= 0) & (place < len(periods))
        day_of_year = (days - days.astype("datetime64[Y]")).astype(int) + 1
        table[day_of_year] = np.where(
            in_study, FIRST_PERIOD + place - reached[number][0], OTHER_TIMES
        )
        at = np.flatnonzero((flat != 0) & valid.ravel())
        found = table[flat[at].astype(float).clip(0, 367).astype(int)]
        found[flat[at] < 0] = NO_DATA
        found[flat[at].astype(float) == Modis.UNBURNABLE] = MASKED
        parts = []
        for first in range(0, len(reached[number]), PERIODS_AT_ONCE):
            count = FIRST_PERIOD + min(PERIODS_AT_ONCE, len(reached[number]) - first)
            bins = valid[0] * np.uint8(NO_EVENT)
            is_here = (found >= FIRST_PERIOD + first) & (found < count + first)
            own = np.where(found < FIRST_PERIOD, found, NO_EVENT)
            bins.reshape(-1)[at] = np.where(is_here, found - first, own)
            mask_bins(bins, masking, tile, window)
            parts.append(tallying.of(bins, count, tile, window))
        return parts

    pieces = [
        (number, tile, one.mosaic[n][1], window, [(t, [one.mosaic[m][1]]) for m, t in others])
        for number, one in enumerate(maps)
        for n, tile, others in overlay.placed([tile for tile, _ in one.mosaic])
        for window in overlay.windows(tile)
    ]
    pieces.sort(key=lambda piece: piece[3])
    for piece, parts in zip(pieces, in_threads(work, pieces, "reading rasters"), strict=True):
        first, *later = (np.array([part.km2, part.pixels, part.amounts]) for part in parts)
        for part in later:
            # The first part took these events for none.
            first[..., NO_EVENT] -= part[..., FIRST_PERIOD:].sum(axis=-1)
        joined = np.concatenate([first, *(part[..., FIRST_PERIOD:] for part in later)], axis=-1)
        totals[piece[0]][:, parts[0].cells] += joined
    return totals


def _account(pixels: Floats, left_out: Floats, ledger: Ledger) -> None:
    if pixels[STRAY] > MOST_STRAY * pixels[OTHER_TIMES:].sum():
        raise CausalgridError(
            f"{pixels[STRAY] / pixels[OTHER_TIMES:].sum():.0%} of its events are not days within "
            "the dates of their map. Check the dates in the files' names, 'date_format' and "
            "'nodata', and that the pixels were not averaged."
        )
    if pixels[MASKED] and not pixels[NO_EVENT:].any():
        raise CausalgridError(NOTHING_LEFT)
    ledger.read = ceil(pixels.sum() - 1e-3)
    for reason, count in {
        "no data, or in an earlier tile": pixels[NO_DATA],
        "outside the mask, or cannot burn": pixels[MASKED],
        "event outside the time span": pixels[OTHER_TIMES],
        "not a day within its map's dates": pixels[STRAY],
        "event in a period that is missing": left_out[0],
        "in a cell with too little data": left_out[1],
    }.items():
        ledger.drop(reason, min(count, ledger.used))
