"""Variables of kind `raster`: a statistic of the pixels in each cell."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from math import ceil

import numpy as np

from causalgrid.arrays import Floats, Ints
from causalgrid.config.variables import Raster
from causalgrid.errors import CausalgridError, located
from causalgrid.io.rasters.tiles import Tile, Window, check_tagged
from causalgrid.io.stamps import day_numbers
from causalgrid.panel.grid.cells import Grid
from causalgrid.panel.ledger import Ledger
from causalgrid.panel.periods import Periods
from causalgrid.panel.variables.prepared import Prepared, too_little_data
from causalgrid.panel.variables.timeline import Timeline
from causalgrid.panel.zonal.days import daily_stack
from causalgrid.panel.zonal.kernels import HAIR, in_classes, zonal_greatest, zonal_sums
from causalgrid.panel.zonal.masks import Masking
from causalgrid.panel.zonal.overlay import PIXELS_PER_READ, Overlay, read_once
from causalgrid.panel.zonal.stack import Mosaic, Stack, open_stack
from causalgrid.panel.zonal.weather import DailyMeasure
from causalgrid.panel.zonal.weights import Weighting
from causalgrid.parallel.streaming import by_cells
from causalgrid.parallel.threads import in_threads

# Values for slices and cells that are held at once, before they are folded into periods.
VALUES_PER_BATCH = 2**23
SIGNS = {"min": -1.0, "max": 1.0}


@dataclass(frozen=True)
class _Read:
    tile: Tile
    window: Window
    bands: list[int]
    slices: list[int]  # of the batch
    earlier: list[tuple[Tile, list[int]]]


@dataclass(frozen=True)
class OpenRaster:
    """A variable's files, checked as far as their headers allow."""

    stack: Stack
    timeline: Timeline | None
    measure: DailyMeasure | None
    weights: Stack | None


def open_raster(spec: Raster, periods: Periods) -> OpenRaster:
    stack, measure, weights = open_stack(spec, periods), None, None
    if spec.daily:
        with located("daily"):
            measure = DailyMeasure(spec.daily, stack.units)
            stack = daily_stack(spec, stack, periods, measure)
    if spec.weights:
        with located("weights"):
            weights = open_stack(spec.weights, periods)
            if periods.is_all_time and len(weights.mosaics) > 1 and not stack.slices:
                raise CausalgridError("the study has no 'time' to choose a date by. Give one map.")
    timeline = Timeline(stack.slices, periods, spec) if stack.slices else None
    return OpenRaster(stack, timeline, measure, weights)


def prepare_raster(spec: Raster, grid: Grid, periods: Periods) -> Prepared:
    return summarise(spec, open_raster(spec, periods), grid, periods)


def summarise(spec: Raster, opened: OpenRaster, grid: Grid, periods: Periods) -> Prepared:
    stack, timeline, overlay = opened.stack, opened.timeline, Overlay(grid)
    ledger = Ledger("pixels", notes=[stack.note] if stack.note else [])
    weights, masking = None, Masking(spec.mask, overlay) if spec.mask else None
    if opened.weights or (masking and masking.is_finer_than([t for t, _ in stack.mosaics[0]])):
        weights = Weighting(spec.weights, opened.weights or Stack([[]], None), overlay, masking)
    zonal = partial(_zonal, spec, overlay, ledger, weights, masking)
    if timeline:
        if unread := len(stack.mosaics) - len(timeline.needed):
            ledger.notes.append(f"{unread:,} dates fall in no whole period, and were not read.")
        if opened.measure and (lacking := np.count_nonzero(~timeline.is_whole)):
            ledger.notes.append(f"Periods that lack a day, and are missing: {lacking:,}.")
        batches = _batches(zonal, stack, timeline, overlay, ledger, weights)
        values = timeline.combine(batches, len(grid))
    elif weights and weights.stack.slices:
        edges = day_numbers(periods.edges)
        maps, back = np.unique(weights.in_force(edges[:-1], edges[1:], ledger), return_inverse=True)
        means = np.vstack([zonal(stack.mosaics, m) for m in maps])
        values = by_cells(lambda cells: means[back, cells].T, len(grid), len(periods))
    else:
        values = zonal(stack.mosaics, 0)[0]
    if weights:
        weights.account(ledger)
    if opened.measure:
        with located("daily"):
            opened.measure.account(values, ledger)
    units = spec.units or {"share": "1", "area": "km2"}.get(spec.statistic, stack.units)
    return Prepared(values, units, ledger)


def _batches(
    zonal: Callable[[list[Mosaic], int], Floats],
    stack: Stack,
    timeline: Timeline,
    overlay: Overlay,
    ledger: Ledger,
    weights: Weighting | None,
) -> Iterator[tuple[Ints, Floats]]:
    """Slices that share their map of weights, and their (slice, cell) values."""
    size, spans = max(1, VALUES_PER_BATCH // len(overlay.grid)), timeline.slices[timeline.needed]
    maps = weights.in_force(spans.start, spans.stop, ledger) if weights else np.zeros(1, int)
    for alike, number in zip(
        np.split(timeline.needed, np.flatnonzero(np.diff(maps)) + 1), np.unique(maps), strict=True
    ):
        for first in range(0, len(alike), size):
            slices = alike[first : first + size]
            mosaics = [stack.mosaics[s] for s in slices]
            yield slices, zonal(mosaics, number)


def _zonal(
    spec: Raster,
    overlay: Overlay,
    ledger: Ledger,
    weights: Weighting | None,
    masking: Masking | None,
    mosaics: list[Mosaic],
    weights_map: int,
) -> Floats:
    """(mosaic, cell)"""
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

    total, area, counted = totals  # with weights, `area` is the weight that has data
    weightless = np.zeros(shape, bool)
    if weights and spec.weights:
        scant, weightless = weights.unusable(mosaics, weights_map, area, spec.min_coverage)
        scant |= masking.too_little_data(np.inf, spec.min_coverage) if masking else False
    elif masking:
        scant = masking.too_little_data(area, spec.min_coverage)
    else:
        scant = too_little_data(area, overlay.grid, spec.min_coverage)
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
    if sign:
        return np.where(scant | np.isinf(extremes), np.nan, sign * extremes)
    area[scant | (area == 0)] = total[scant] = np.nan
    return total / area if spec.statistic in ("mean", "share") else total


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
