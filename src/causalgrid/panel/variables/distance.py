"""Variables of kind `distance`: from each cell's centre to the nearest feature, or to a border."""

from collections.abc import Callable
from functools import partial

import numpy as np
import shapely

from causalgrid.arrays import Bools, Floats, Ints
from causalgrid.config.variables import Distance
from causalgrid.errors import CausalgridError
from causalgrid.geodesy import project_shapes
from causalgrid.panel.grid.cells import Grid
from causalgrid.panel.grid.nearness import distances_km
from causalgrid.panel.ledger import Ledger, describe_entry
from causalgrid.panel.periods import Periods
from causalgrid.panel.variables.borders import Border, frame_of
from causalgrid.panel.variables.lifetimes import by_period, read_dated, stretches
from causalgrid.panel.variables.polygons import read_polygons
from causalgrid.panel.variables.prepared import Prepared
from causalgrid.parallel.streaming import zeros


def prepare_distance(spec: Distance, grid: Grid, periods: Periods) -> Prepared:
    if spec.signed or spec.segment_km:
        return _of_the_border(spec, grid)
    ledger = Ledger("features")
    dated = list(read_dated(spec, periods, ledger))
    if not ledger.used:
        raise CausalgridError(
            f"nothing is left to measure to: {describe_entry(ledger.as_dict())}. Check 'keep' and "
            "the dates. To count features whatever their dates, set 'dated: false'."
        )

    def nearest(chosen: Callable[[Ints, Ints], Bools], km: Floats) -> Floats:
        for layer, lifetimes in dated:
            if (rows := layer.kept & chosen(*lifetimes.T)).any():
                km = distances_km(grid, layer.shapes[rows], layer.crs, km)
        return km

    spans = stretches(np.concatenate([times[layer.kept] for layer, times in dated]), periods)
    rows, lasting, empty = zeros(len(spans), len(grid)), np.full(len(grid), np.nan), 0
    for row, (first, stop) in enumerate(spans):
        # A feature that lasts to the end is measured only once.
        lasting = nearest(partial(_arrives_for_good, first, len(periods)), lasting)
        rows[row] = km = nearest(partial(_exists_for_now, first, len(periods)), lasting)
        empty += stop - first if np.isnan(km).all() else 0
    if empty:
        ledger.notes.append(f"Periods in which no feature exists, which are missing: {empty:,}.")
    return Prepared(by_period(rows, spans), "km", ledger)


def _arrives_for_good(period: int, periods: int, first: Ints, stop: Ints) -> Bools:
    return (first == period) & (stop == periods)


def _exists_for_now(period: int, periods: int, first: Ints, stop: Ints) -> Bools:
    return (first <= period) & (period < stop) & (stop < periods)


def _of_the_border(spec: Distance, grid: Grid) -> Prepared:
    ledger = Ledger("polygons")
    layers = [
        project_shapes(layer.shapes[layer.kept], layer.crs, grid.shapes_crs, grid.longitude)
        for layer in read_polygons(spec, ledger, [])
    ]
    polygons = np.concatenate(layers)
    kept = np.ones(len(polygons), bool)
    frame = frame_of(grid)
    with np.errstate(invalid="ignore"):
        ledger.sift(kept, "outside the region", ~np.isfinite(shapely.bounds(polygons)).all(axis=1))
        ledger.sift(
            kept, "outside the region", ~shapely.intersects(shapely.envelope(polygons), frame)
        )
    if not ledger.used:
        raise CausalgridError(
            f"a border needs polygons, and none is left: {describe_entry(ledger.as_dict())}. Give "
            "the area of the treated side, and check 'keep' and 'crs'."
        )
    border = Border.of(polygons[kept], grid, spec.sliver_km or grid.width_km / 2)
    ledger.notes.append(f"The border is {border.length_km:,.1f} km long.")
    if spec.segment_km:
        numbers, codes = np.unique(border.segments(spec.segment_km), return_inverse=True)
        labels = "\n".join(str(number + 1) for number in range(len(numbers)))
        return Prepared(codes.astype(float), "", ledger, labels)
    km = border.signed_km()
    if spec.straddling == "missing":
        km[unclear := border.straddles | border.in_a_sliver] = np.nan
        ledger.notes.append(
            f"{unclear.sum():,} cells have no distance: they straddle the polygons' edge, or lie "
            "in a sliver beside it."
        )
    return Prepared(km, "km", ledger)
