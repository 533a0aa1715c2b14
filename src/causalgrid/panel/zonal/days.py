"""A stack of rasters with one band for each whole day, which holds that day's weather measure."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby

import numpy as np

from causalgrid.arrays import Floats
from causalgrid.config.rasters import Daily
from causalgrid.config.variables import Raster
from causalgrid.errors import CausalgridError, located
from causalgrid.io.rasters.tiles import Pixels, Tile, Window, check_tagged
from causalgrid.io.stamps import Slices, day_numbers
from causalgrid.panel.periods import Periods
from causalgrid.panel.zonal.overlay import PIXELS_PER_READ
from causalgrid.panel.zonal.stack import Mosaic, Stack, open_stack
from causalgrid.panel.zonal.weather import DailyMeasure

MINUTE = 1 / 1440
# The measures make several arrays of this size, which then stay in the processor's cache.
PIXELS_PER_MEASURE = 2**17

Day = list[Mosaic]  # its steps, or its maximum and minimum
Markers = dict[Tile, list[float]]  # each file's `nodata`


def daily_stack(spec: Raster, stack: Stack, periods: Periods, measure: DailyMeasure) -> Stack:
    daily, (slices, days, note) = measure.spec, _whole_days(stack, measure.spec)
    markers = {tile: spec.nodata for mosaic in stack.mosaics for tile, _ in mosaic}
    if daily.minimum:
        with located("minimum"):
            minima = open_stack(daily.minimum, periods)
            slices, days = _with_minima(slices, days, stack, minima)
        markers |= {tile: daily.minimum.nodata for mosaic in minima.mosaics for tile, _ in mosaic}
    most = max(map(len, days))
    if most > 1 and not daily.within_day:
        raise CausalgridError(
            f"a day has {most} values. Set 'within_day' to mean, min, max, sum or sine."
        )
    if most == 1 and daily.within_day == "sine":
        raise CausalgridError(
            "a sine needs each day's least and greatest value. Give the maxima as 'path', and "
            "the minima as 'minimum'."
        )
    if most == 1 and daily.within_day in ("min", "max"):
        raise CausalgridError(
            f"a day has one value, so its {daily.within_day} is unknown. Remove 'within_day'."
        )
    mosaics = _measured(days, measure, markers)
    return Stack(mosaics, slices, measure.units, f"{stack.note} {note}".strip())


def _daily_slices(stack: Stack) -> Slices:
    if stack.slices is None:
        raise CausalgridError("it has no dates, and a daily measure needs a value for each day.")
    if (longest := stack.slices.length.max()) > 1 + MINUTE:
        raise CausalgridError(
            f"its values stand for up to {longest:.0f} days each, which hides the single days. "
            "Give daily or hourly data."
        )
    return stack.slices


def _whole_days(stack: Stack, spec: Daily) -> tuple[Slices, list[Day], str]:
    steps = _daily_slices(stack)
    # Bounds of days are also written as 00:00 to 23:59.
    if steps.length.min() > 0.99:
        if spec.utc_offset:
            raise CausalgridError("its values are of whole days already. Remove 'utc_offset'.")
        return steps, [[mosaic] for mosaic in stack.mosaics], ""
    if spec.minimum:
        raise CausalgridError("its steps give each day's minimum already. Remove 'minimum'.")
    if np.ptp(steps.length) > MINUTE:
        raise CausalgridError("its steps differ in length. Resample them to one step.")
    # The months of a model's calendar were stretched to the real ones, and its days with them.
    months = np.floor(steps.start + MINUTE).astype("datetime64[D]").astype("datetime64[M]")
    _, first, month = np.unique(months, return_index=True, return_inverse=True)
    stretch = ((steps.stop - steps.start) / steps.length)[first][month]
    if spec.utc_offset and np.abs(stretch - 1).max() > MINUTE:
        raise CausalgridError("its calendar is not the real one. Remove 'utc_offset'.")
    origin = day_numbers(months)
    day = np.floor((steps.start - origin) / stretch + spec.utc_offset / 24 + MINUTE)
    starts, first, count = np.unique(
        (origin + day * stretch).round(6), return_index=True, return_counts=True
    )
    whole = np.abs(count * steps.length.mean() - 1) < steps.length.mean() / 2
    if not whole.any():
        raise CausalgridError("no day has all of its steps. Give every step, or daily data.")
    starts, first, count = starts[whole], first[whole], count[whole]
    days = [stack.mosaics[at : at + n] for at, n in zip(first, count, strict=True)]
    note = "" if whole.all() else f"Days that lack a step, and are missing: {(~whole).sum():,}."
    return Slices(starts, starts + stretch[first], np.ones(len(starts))), days, note


def _with_minima(
    slices: Slices, days: list[Day], maxima: Stack, minima: Stack
) -> tuple[Slices, list[Day]]:
    own = _daily_slices(minima)
    if own.length.min() < 0.99:
        raise CausalgridError("it has several values a day. Give one minimum for each day.")
    if minima.units != maxima.units and minima.units and maxima.units:
        raise CausalgridError(f"it is in {minima.units}, but the maxima in {maxima.units}.")
    lattices = [{t.lattice for mosaic in s.mosaics for t, _ in mosaic} for s in (maxima, minima)]
    if lattices[0] != lattices[1]:
        raise CausalgridError("its pixels are not those of the maxima. Give both on one grid.")
    _, both, theirs = np.intersect1d(slices.start.round(3), own.start.round(3), return_indices=True)
    if not len(both):
        raise CausalgridError("it shares no day with the maxima. Check their dates.")
    return slices[both], [[*days[a], minima.mosaics[b]] for a, b in zip(both, theirs, strict=True)]


def _measured(days: list[Day], measure: DailyMeasure, markers: Markers) -> list[Mosaic]:
    """One tile for each lattice, with a band for each day of which it has every step."""
    lattices = {tile: tile.lattice for tile in markers}
    bands: dict[object, list[Mosaic]] = defaultdict(list)
    tiles: dict[object, Tile] = {}
    mosaics: list[Mosaic] = []
    for day in days:
        layers = defaultdict(list)
        for tile, band in (layer for step in day for layer in step):
            layers[lattices[tile]].append((tile, band))
        mosaics.append([])
        for lattice, steps in layers.items():
            if len(steps) != len(day):
                continue
            if lattice not in tiles:
                tiles[lattice] = _measuring(steps, bands[lattice], measure, markers)
            mosaics[-1].append((tiles[lattice], len(bands[lattice])))
            bands[lattice].append(steps)
    return mosaics


def _measuring(first: Mosaic, days: list[Mosaic], measure: DailyMeasure, markers: Markers) -> Tile:
    model, steps = first[0][0], len(first)
    stored = max(1, model.block[0] // sum(tile is model for tile, _ in first))

    def read(bands: Sequence[int], window: Window) -> Pixels:
        shape = window[3] - window[1], window[2] - window[0]
        result, per_day = np.empty((len(bands), *shape)), steps * shape[0] * shape[1]
        together, few = max(stored, PIXELS_PER_READ // per_day), PIXELS_PER_MEASURE // per_day or 1
        for start in range(0, len(bands), together):
            layers = [layer for band in bands[start : start + together] for layer in days[band]]
            values = read_layers(layers, window, markers).reshape(-1, steps, *shape)
            part = result[start : start + together]
            for at in range(0, len(values), few):
                part[at : at + few] = measure(values[at : at + few])
        return result, ~np.isnan(result)

    return replace(model, block=(stored, *model.block[1:]), read=read)


def read_layers(layers: Mosaic, window: Window, markers: Markers) -> Floats:
    """(layer, row, column), with NaN for no data. Each file is read once."""
    order = {tile: number for number, (tile, _) in enumerate(layers)}
    places, parts = sorted(range(len(layers)), key=lambda at: order[layers[at][0]]), []
    for tile, group in groupby(places, lambda at: layers[at][0]):
        values, valid = tile.read([layers[at][1] for at in group], window)
        check_tagged(tile, values, valid, markers[tile])
        values = values.astype(np.result_type(values, np.float32), copy=False)
        parts.append(values if valid.all() else np.where(valid, values, np.nan))
    return parts[0] if len(parts) == 1 else np.concatenate(parts)[np.argsort(places)]
