"""The loops over pixels. Each takes the runs of one window, and returns totals for its cells."""

from typing import Any

import numpy as np

from causalgrid.arrays import Bools, Floats, Ints
from causalgrid.config.filters import Range
from causalgrid.panel.zonal.runs import Runs
from causalgrid.parallel.compiling import compiled

# The bins of a raster of years. The study's years follow, and then one for all later years.
NO_DATA, MASKED, NO_EVENT, EARLIER, FIRST_YEAR = range(5)
# A cell whose edge follows a pixel's may reach this share of a pixel beyond it.
HAIR = 1e-6
EACH_BYTE = np.uint64(0x0101010101010101)


@compiled(fastmath={"reassoc"})
def zonal_sums(
    values: np.ndarray, valid: Bools, runs: Runs, pixel_km2: Floats, by_area: bool, cells: int
) -> Floats:
    """(3, band, cell): the sum of the values, and the area and pixels that have data."""
    totals = np.zeros((3, len(values), cells))
    for band in range(len(values)):
        for run in range(len(runs.cell)):
            row, start, stop = np.uint32(runs.row[run]), runs.start[run], runs.stop[run]
            total, count = 0.0, 0
            for column in range(np.uint32(start), np.uint32(stop)):
                has_data = valid[band, row, np.uint32(column)]
                total += values[band, row, np.uint32(column)] if has_data else 0
                count += has_data
            cell, share = np.uint32(runs.cell[run]), runs.share[run]
            totals[0, band, cell] += total * (share * pixel_km2[run] if by_area else share)
            totals[1, band, cell] += count * share * pixel_km2[run]
            totals[2, band, cell] += count * share
    return totals


@compiled()
def zonal_greatest(
    values: np.ndarray, valid: Bools, runs: Runs, sign: float, hair: Floats
) -> Floats:
    """(band, cell): the greatest of `sign * values`, in pixels of which a cell has its `hair`."""
    greatest = np.full((len(values), len(hair)), -np.inf)
    for band in range(len(values)):
        for run in range(len(runs.cell)):
            if runs.share[run] < hair[runs.cell[run]]:
                continue
            row, best = runs.row[run], greatest[band, runs.cell[run]]
            for column in range(runs.start[run], runs.stop[run]):
                if valid[band, row, column]:
                    best = max(best, sign * values[band, row, column])
            greatest[band, runs.cell[run]] = best
    return greatest


@compiled(fastmath={"reassoc"})
def split_runs(
    density: Floats, runs: Runs, pixel_km2: Floats, left: int, parts: int
) -> tuple[Ints, Ints, Floats, Floats]:
    """Runs on columns that start at `left`, cut where a pixel of `parts` such columns ends.

    For each piece: its run, that pixel's column, the small pixels that it covers, and their weight.
    """
    first, last = (runs.start + left) // parts, (runs.stop + left - 1) // parts
    count = np.sum(last - first + 1)
    run_of, column_of = np.empty(count, np.int64), np.empty(count, np.int64)
    covered, weight, piece = np.empty(count), np.empty(count), 0
    for run in range(len(runs.cell)):
        row, share = np.uint32(runs.row[run]), runs.share[run]
        for column in range(first[run], last[run] + 1):
            start = max(runs.start[run], column * parts - left)
            stop = min(runs.stop[run], (column + 1) * parts - left)
            total = 0.0
            for at in range(np.uint32(start), np.uint32(stop)):
                total += density[row, np.uint32(at)]
            run_of[piece], column_of[piece], covered[piece] = run, column, (stop - start) * share
            weight[piece] = total * share * pixel_km2[run] if share > HAIR else 0
            piece += 1
    return run_of, column_of, covered, weight


def in_classes(values: np.ndarray, classes: list[float] | Range) -> Bools:
    if isinstance(classes, Range):
        return classes.holds(values)
    # As plain numbers, so that bytes are compared as bytes: many times faster than np.isin.
    first, *others = (int(one) if one.is_integer() else one for one in classes)
    found = values == first
    for one in others:
        found |= values == one
    return found


@compiled()
def tally_weights(
    bins: Ints, density: Floats, runs: Runs, pixel_km2: Floats, count: int, cells: int
) -> Floats:
    """(cell, bin): the sum of an amount per km2."""
    totals = np.zeros((cells, count))
    for run in range(len(runs.cell)):
        row, area = np.uint32(runs.row[run]), runs.share[run] * pixel_km2[run]
        cell, start = np.uint32(runs.cell[run]), np.uint32(runs.start[run])
        current, total = bins[row, start], 0.0
        for column in range(start, np.uint32(runs.stop[run])):
            if bins[row, np.uint32(column)] != current:
                totals[cell, current] += total * area
                current, total = bins[row, np.uint32(column)], 0.0
            total += density[row, np.uint32(column)]
        totals[cell, current] += total * area
    return totals


def year_bins(
    values: np.ndarray, valid: Bools, unmasked: Bools | None, first: int, years: int
) -> Ints:
    """Each pixel's bin, where `first` is the value of the first year. `valid` is overwritten."""
    limits = np.iinfo(values.dtype) if values.dtype.kind in "iu" else np.finfo(values.dtype)
    low, high = np.clip([first - 1, first + years], limits.min, limits.max)
    lowest_bin = np.uint8(EARLIER + np.clip(low - (first - 1), 0, years + 1))
    bins = valid.view(np.uint8)
    kind = values.dtype.type
    mask = None if unmasked is None else unmasked.ravel()
    _bin(values.ravel(), bins.ravel(), mask, kind(low), kind(high), lowest_bin)
    return bins


@compiled()
def _bin(values: Any, bins: Any, unmasked: Any, low: Any, high: Any, lowest_bin: Any) -> None:
    # Every type is kept narrow, so that the processor takes many pixels in one step.
    for at in range(len(values)):
        year = np.uint8(np.uint8(min(max(values[at], low), high) - low) + lowest_bin)
        counted = year if values[at] else np.uint8(NO_EVENT)
        if unmasked is not None:
            counted = counted if unmasked[at] else np.uint8(MASKED)
        bins[at] = counted if bins[at] else np.uint8(NO_DATA)


@compiled()
def tally_bins(
    bins: Ints, runs: Runs, pixel_km2: Floats, count: int, cells: int
) -> tuple[Floats, Floats]:
    """The area and the number of pixels in each of `count` bins, as (cell, bin)."""
    areas, pixels = np.zeros((cells, count)), np.zeros((cells, count))
    flat = bins.ravel()
    words = flat[: len(flat) // 8 * 8].view(np.uint64)
    mixed = np.empty(bins.shape[1] // 8 + 1, np.uint64)
    # Several tallies in turn, so that adding to one need not wait for the last addition.
    tallies = np.zeros((4, 256), np.int32)
    for run in range(len(runs.cell)):
        cell, share = np.uint64(runs.cell[run]), runs.share[run]
        area, offset = share * pixel_km2[run], np.int64(runs.row[run]) * bins.shape[1]
        start, stop = offset + runs.start[run], offset + runs.stop[run]
        if stop - start < count + 16:
            for at in range(np.uint64(start), np.uint64(stop)):
                areas[cell, flat[at]] += area
                pixels[cell, flat[at]] += share
            continue
        # Most neighbours are alike, so eight are counted at once. The rest are set aside
        # without a branch, which the processor would often guess wrong.
        first, last, found = (start + 7) // 8, stop // 8, np.uint64(0)
        for index in range(np.uint64(first), np.uint64(last)):
            word = mixed[found] = words[index]
            alike = word == np.uint8(word) * EACH_BYTE
            tallies[index & np.uint64(3), np.uint8(word)] += 8 * alike
            found += np.uint64(not alike)
        for index in range(found):
            for byte in range(8):
                tallies[byte & 3, np.uint8(mixed[index] >> np.uint64(8 * byte))] += 1
        for at in range(np.uint64(start), np.uint64(8 * first)):
            tallies[0, flat[at]] += 1
        for at in range(np.uint64(8 * last), np.uint64(stop)):
            tallies[1, flat[at]] += 1
        for index in range(count):
            total = tallies[0, index] + tallies[1, index] + tallies[2, index] + tallies[3, index]
            tallies[0, index] = tallies[1, index] = tallies[2, index] = tallies[3, index] = 0
            areas[cell, index] += total * area
            pixels[cell, index] += total * share
    return areas, pixels
