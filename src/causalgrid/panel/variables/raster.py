"""Variables of kind `raster`: a statistic of the pixels in each cell."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from math import ceil

import numpy as np

from causalgrid.arrays import Floats, Ints
from causalgrid.config.variables import Raster
from causalgrid.errors import CausalgridError
from causalgrid.io.rasters.tiles import Tile, Window
from causalgrid.panel.grid.cells import Grid
from causalgrid.panel.ledger import Ledger
from causalgrid.panel.periods import Periods
from causalgrid.panel.variables.prepared import Prepared, too_little_data
from causalgrid.panel.variables.timeline import Timeline
from causalgrid.panel.zonal.kernels import zonal_greatest, zonal_sums
from causalgrid.panel.zonal.overlay import PIXELS_PER_READ, Overlay, read_once
from causalgrid.panel.zonal.stack import Mosaic, open_stack
from causalgrid.parallel.threads import in_threads

# Values for slices and cells that are held at once, before they are folded into periods.
VALUES_PER_BATCH = 2**23
USUAL_NODATA = (-999, -9999, -99999, -32767, -32768, -2147483648)
SIGNS = {"min": -1.0, "max": 1.0}


@dataclass(frozen=True)
class _Read:
    tile: Tile
    window: Window
    bands: list[int]
    slices: list[int]  # of the batch
    earlier: list[tuple[Tile, list[int]]]


def prepare_raster(spec: Raster, grid: Grid, periods: Periods) -> Prepared:
    stack = open_stack(spec, periods)
    ledger = Ledger("pixels", notes=[stack.note] if stack.note else [])
    overlay = Overlay(grid)
    if stack.slices is None:
        values = _zonal(spec, stack.mosaics, overlay, ledger)[0]
    else:
        timeline = Timeline(stack.slices, periods, spec)
        if unread := len(stack.mosaics) - len(timeline.needed):
            ledger.notes.append(f"{unread:,} dates fall in no whole period, and were not read.")

        def batches() -> Iterator[tuple[Ints, Floats]]:
            size = max(1, VALUES_PER_BATCH // len(grid))
            for first in range(0, len(timeline.needed), size):
                slices = timeline.needed[first : first + size]
                yield slices, _zonal(spec, [stack.mosaics[s] for s in slices], overlay, ledger)

        values = timeline.combine(batches(), len(grid))
    units = spec.units or {"share": "1", "area": "km2"}.get(spec.statistic, stack.units)
    return Prepared(values, units, ledger)


def _zonal(spec: Raster, mosaics: list[Mosaic], overlay: Overlay, ledger: Ledger) -> Floats:
    """(mosaic, cell)"""
    sign = SIGNS.get(spec.statistic)

    def work(read: _Read) -> tuple[Ints, Floats, Floats | None, float]:
        values, valid = read_once(read.tile, read.bands, read.window, read.earlier)
        _check_tagged(read.tile, values, valid, spec)
        if spec.classes:
            values = np.isin(values, spec.classes).view(np.uint8)
        cover = overlay.cover(read.tile, read.window)
        runs, count = cover.runs, len(cover.cells)
        sums = zonal_sums(values, valid, runs, cover.pixel_km2, spec.statistic != "sum", count)
        greatest = zonal_greatest(values, valid, runs, sign, count) if sign else None
        return (
            cover.cells,
            sums,
            greatest,
            len(values) * np.sum((runs.stop - runs.start) * runs.share),
        )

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

    total, area, counted = totals
    scant = too_little_data(area, overlay.grid, spec.min_coverage)
    # Rounded up, or a small region within one large pixel would seem to have read nothing.
    read_count, with_data, usable = (
        ceil(n - 1e-3) for n in (pixels, counted.sum(), counted[~scant].sum())
    )
    ledger.read += max(read_count, with_data)
    ledger.drop("no data, or in an earlier tile", max(read_count - with_data, 0))
    ledger.drop("in a cell with too little data", with_data - usable)
    if sign:
        return np.where(scant | np.isinf(extremes), np.nan, sign * extremes)
    area[scant] = total[scant] = np.nan
    return total / area if spec.statistic in ("mean", "share") else total


def _reads(mosaics: list[Mosaic], overlay: Overlay) -> Iterator[_Read]:
    """Slices that are bands of the same tiles are read together."""
    for tiles, group in groupby(range(len(mosaics)), lambda s: [tile for tile, _ in mosaics[s]]):
        slices = list(group)
        placed = [
            (n, copy) for n, tile in enumerate(tiles) for copy in tile.near(overlay.grid.longitude)
        ]
        placed = [(n, tile) for n, tile in placed if overlay.windows(tile)]
        for at, (number, tile) in enumerate(placed):
            others = [(n, other) for n, other in placed[:at] if other.may_overlap(tile)]
            for window in overlay.windows(tile):
                pixels = (window[2] - window[0]) * (window[3] - window[1])
                together = tile.block[0] * max(1, PIXELS_PER_READ // (pixels * tile.block[0]))
                parts = defaultdict(list)
                for place in slices:
                    parts[mosaics[place][number][1] // together].append(place)
                for some in parts.values():
                    earlier = [(other, [mosaics[s][n][1] for s in some]) for n, other in others]
                    yield _Read(tile, window, [mosaics[s][number][1] for s in some], some, earlier)


def _check_tagged(tile: Tile, values: np.ndarray, valid: np.ndarray, spec: Raster) -> None:
    if spec.nodata is not None or values.dtype.kind not in "if":
        return
    lowest = np.fmin.reduce(values, axis=None)
    # Among many real values, one may be just such a number by chance.
    if lowest in USUAL_NODATA and np.count_nonzero(valid & (values == lowest)) > (lowest == -999):
        raise CausalgridError(
            f"{tile.path.name} holds {lowest:g}, which looks like no data, though the file does "
            f"not say so. Set 'nodata: {lowest:.0f}', or any other number if it is a value."
        )
