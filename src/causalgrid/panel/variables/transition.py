"""Variables of kind `transition`: land that changes class from one map to the next."""

from functools import partial
from itertools import groupby

import numpy as np

from causalgrid.arrays import Floats, Ints
from causalgrid.config.land import Transition
from causalgrid.errors import CausalgridError
from causalgrid.io.rasters.tiles import Tile, Window, check_tagged, sample_mosaic
from causalgrid.io.stamps import day_numbers
from causalgrid.panel.grid.cells import Grid
from causalgrid.panel.ledger import Ledger
from causalgrid.panel.periods import Periods
from causalgrid.panel.variables.prepared import Prepared, too_little_data
from causalgrid.panel.variables.timeline import MINUTE
from causalgrid.panel.zonal.kernels import MASKED, NO_DATA, in_classes, tally_bins
from causalgrid.panel.zonal.masks import NOTHING_LEFT, Masking
from causalgrid.panel.zonal.overlay import Overlay, read_once
from causalgrid.panel.zonal.stack import Mosaic, Stack, open_stack
from causalgrid.panel.zonal.tallies import mask_bins
from causalgrid.parallel.streaming import by_cells, zeros
from causalgrid.parallel.threads import in_threads

OTHER_CLASS, STAYS, CHANGES, BINS = range(MASKED + 1, MASKED + 5)
# Pairs of maps and cells whose tallies are held at once.
VALUES_PER_BATCH = 2**21


def open_transition(spec: Transition, periods: Periods) -> tuple[Stack, dict[int, int]]:
    """The maps; and for each that is compared with the one before it, the period of the change."""
    stack = open_stack(spec, periods)
    if not stack.slices or len(stack.mosaics) < 2:
        raise CausalgridError("it needs maps of two dates or more. Give a file for each year.")
    # A map shows the land as it is at the end of its year, so a change lies between two ends.
    ends, edges = stack.slices.stop, day_numbers(periods.edges)
    if periods.is_all_time:
        edges = ends[[0, -1]]
    at = np.searchsorted(ends, edges - MINUTE).clip(max=len(ends) - 1)
    has_map = np.abs(ends[at] - edges) < MINUTE
    whole = np.flatnonzero(has_map[:-1] & has_map[1:]).tolist()
    if not whole:
        first, second = (np.datetime64(int(day), "D") for day in ends[:2])
        raise CausalgridError(
            "no period has both a map that ends with it and one that ends just before it. Its "
            f"first change lies between {first} and {second}: let 'time' have such periods."
        )
    return stack, {later: p for p in whole for later in range(at[p] + 1, at[p + 1] + 1)}


def prepare_transition(spec: Transition, grid: Grid, periods: Periods) -> Prepared:
    stack, period_of = open_transition(spec, periods)
    overlay, ledger = Overlay(grid), Ledger("pixels")
    masking = Masking(spec.mask, overlay) if spec.mask else None
    rows, pixels, in_scant = zeros(len(periods), len(grid)), np.zeros(BINS), 0.0
    size, at_start = max(1, VALUES_PER_BATCH // len(grid)), zeros(len(periods), len(grid))

    def batch_of(later: int) -> object:
        return later // size, [tile.lattice for tile, _ in stack.mosaics[later]]

    for _, group in groupby(period_of, batch_of):
        laters = list(group)
        km2, counts = _tallies(spec, stack.mosaics, laters, overlay, masking)
        for later, areas, count in zip(laters, km2, counts, strict=True):
            scant = too_little_data(areas[:, MASKED:].sum(axis=1), grid, spec.min_coverage)
            if period_of.get(later - 1) != period_of[later]:
                at_start[period_of[later]] = areas[:, STAYS:].sum(axis=1)
            rows[period_of[later]] += np.where(scant, np.nan, areas[:, CHANGES])
            pixels += count.sum(axis=0)
            in_scant += count[scant, OTHER_CLASS:].sum()
    if pixels[MASKED] and not pixels[OTHER_CLASS:].any():
        raise CausalgridError(NOTHING_LEFT)
    if pixels[OTHER_CLASS] and not pixels[STAYS:].any():
        raise CausalgridError("no pixel has a class that can change. Check 'from' and 'to'.")
    ledger.read = int(np.ceil(pixels.sum() - 1e-3))
    ledger.drop("no data in one of two maps, or in an earlier tile", pixels[NO_DATA])
    ledger.drop("outside the mask", min(pixels[MASKED], ledger.used))
    ledger.drop("in a cell with too little data", min(in_scant, ledger.used))
    if not pixels[CHANGES]:
        ledger.notes.append("No pixel makes this change. Check 'from' and 'to'.")
    covered = np.isin(np.arange(len(periods)), [*period_of.values()])
    if lacking := np.count_nonzero(~covered):
        ledger.notes.append(
            f"Periods that lack their own map or the one before, and are missing: {lacking:,}."
        )

    def per_period(part: str, cells: slice) -> Floats:
        lost, standing = np.where(covered, rows[:, cells].T, np.nan), at_start[:, cells].T
        if part == "at_risk":  # land that comes back within a period can go again
            return np.maximum(standing, lost)
        is_share = part == "values" and spec.value == "share"
        return lost / np.where(standing > 0, standing, np.nan) if is_share else lost

    parts = {
        part: by_cells(partial(per_period, part), len(grid), len(periods))
        for part in ("values", *spec.areas())
    }
    return Prepared(
        parts.pop("values"), "km2" if spec.value == "area" else "1", ledger, areas=parts
    )


def _tallies(
    spec: Transition,
    mosaics: list[Mosaic],
    laters: list[int],
    overlay: Overlay,
    masking: Masking | None,
) -> Floats:
    """(2, map, cell, bin): the km2 and the pixels, for maps that share their pixels."""
    longitude = overlay.grid.longitude

    def work(piece: tuple[int, Tile, list[int], Window]) -> tuple[Ints, Floats]:
        number, onto, overlapped, window = piece

        def layers(mosaic: Mosaic) -> Mosaic:
            return [(copy, band) for tile, band in mosaic for copy in tile.near(longitude)]

        cover, found, last = overlay.cover(onto, window), [], None
        for later in laters:
            tile, band = mosaics[later][number]
            if last is None or overlapped or later - 1 not in laters:
                last = sample_mosaic(layers(mosaics[later - 1]), onto, window)
                check_tagged(tile, *last, spec.nodata)
            values, valid = read_once(tile, [band], window, [])
            check_tagged(tile, values, valid, spec.nodata)
            if overlapped:
                earlier = layers([mosaics[later][n] for n in overlapped])
                valid &= ~sample_mosaic(earlier, onto, window)[1]
            was = in_classes(last[0], spec.source) if spec.source else ~in_classes(last[0], spec.to)
            now = in_classes(values, spec.to) if spec.to else ~in_classes(values, spec.source)
            bins = was.view(np.uint8) + (was & now).view(np.uint8) + np.uint8(OTHER_CLASS)
            bins *= valid & last[1]
            mask_bins(bins[0], masking, onto, window)
            found.append(tally_bins(bins[0], cover.runs, cover.pixel_km2, BINS, len(cover.cells)))
            last = values, valid
        return cover.cells, np.swapaxes(found, 0, 1)

    pieces = [
        (number, tile, [n for n, _ in others if n != number], window)
        for number, tile, others in overlay.placed([tile for tile, _ in mosaics[laters[0]]])
        for window in overlay.windows(tile)
    ]
    totals = np.zeros((2, len(laters), len(overlay.grid), BINS))
    for cells, found in in_threads(work, pieces, "reading rasters"):
        totals[:, :, cells] += found
    return totals
