"""Variables of kind `raster`: a statistic of the pixels in each cell."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from causalgrid.arrays import Floats, Ints
from causalgrid.config.variables import Raster
from causalgrid.errors import CausalgridError, located
from causalgrid.io.producers import Chirps, WorldPop
from causalgrid.io.stamps import day_numbers
from causalgrid.panel.grid.cells import Grid
from causalgrid.panel.ledger import Ledger
from causalgrid.panel.periods import Periods
from causalgrid.panel.variables.prepared import Prepared
from causalgrid.panel.variables.timeline import Timeline
from causalgrid.panel.zonal.accumulations import as_totals
from causalgrid.panel.zonal.days import daily_stack
from causalgrid.panel.zonal.masks import Masking
from causalgrid.panel.zonal.overlay import Overlay
from causalgrid.panel.zonal.stack import Stack, open_stack
from causalgrid.panel.zonal.statistic import Zonal
from causalgrid.panel.zonal.weather import DailyMeasure
from causalgrid.panel.zonal.weights import Weighting
from causalgrid.parallel.streaming import by_cells

# Values for slices and cells that are held at once, before they are folded into periods.
VALUES_PER_BATCH = 2**23


@dataclass(frozen=True)
class OpenRaster:
    """A variable's files, checked as far as their headers allow."""

    stack: Stack
    timeline: Timeline | None
    measure: DailyMeasure | None
    weights: Stack | None


def open_raster(spec: Raster, periods: Periods) -> OpenRaster:
    stack, measure, weights = as_totals(spec, open_stack(spec, periods)), None, None
    if spec.daily:
        with located("daily"):
            measure = DailyMeasure(spec.daily, stack.units)
            stack = daily_stack(spec, stack, periods, measure)
    if spec.weights:
        with located("weights"):
            weights = open_stack(spec.weights, periods)
            if periods.is_all_time and len(weights.mosaics) > 1 and not stack.slices:
                raise CausalgridError("the study has no 'time' to choose a date by. Give one map.")
    name = stack.mosaics[0][0][0].path.name if stack.mosaics[0] else ""
    is_total = stack.is_total or bool(Chirps.NAME.search(name))
    is_total |= spec.statistic in ("sum", "area") and not WorldPop.COUNTS.search(name)
    timeline = Timeline(stack.slices, periods, spec, is_total) if stack.slices else None
    return OpenRaster(stack, timeline, measure, weights)


def prepare_raster(spec: Raster, grid: Grid, periods: Periods) -> Prepared:
    return summarise(spec, open_raster(spec, periods), grid, periods)


def summarise(spec: Raster, opened: OpenRaster, grid: Grid, periods: Periods) -> Prepared:
    stack, timeline, overlay = opened.stack, opened.timeline, Overlay(grid)
    ledger = Ledger("pixels", notes=[stack.note] if stack.note else [])
    weights, masking = None, Masking(spec.mask, overlay) if spec.mask else None
    if opened.weights or (masking and masking.is_finer_than([t for t, _ in stack.mosaics[0]])):
        weights = Weighting(spec.weights, opened.weights or Stack([[]], None), overlay, masking)
    zonal = Zonal(spec, overlay, ledger, weights, masking)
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
    zonal.check_classes(stack.mosaics[timeline.needed[0] if timeline else 0])
    if weights:
        weights.account(ledger)
    if opened.measure:
        with located("daily"):
            opened.measure.account(values, ledger)
    units = spec.units or {"share": "1", "area": "km2"}.get(spec.statistic, stack.units)
    return Prepared(values, units, ledger)


def _batches(
    zonal: Zonal,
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
