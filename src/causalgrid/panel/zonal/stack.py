"""The files of a `raster` variable, as one mosaic for each slice of time."""

from dataclasses import dataclass, replace
from os.path import commonpath
from pathlib import Path
from typing import cast

import numpy as np

from causalgrid.arrays import DAY
from causalgrid.config.frame import date_span, step_length
from causalgrid.config.rasters import RasterFiles
from causalgrid.errors import CausalgridError, located
from causalgrid.io.rasters import cubes, grib
from causalgrid.io.rasters.naming import dates_in_names
from causalgrid.io.rasters.tiles import Tile, check_distinct_extents, open_tile
from causalgrid.io.stamps import (
    Slices,
    are_on_edges,
    day_numbers,
    slices_beside,
    slices_of_bounds,
    slices_of_dates,
    slices_of_stamps,
    widened,
)
from causalgrid.io.tables.dates import Spans
from causalgrid.panel.periods import Periods, period_edges

Mosaic = list[tuple[Tile, int]]  # tiles and their bands; where they overlap, the first counts
HOURLY = "past_hour", "since_midnight"  # the accumulations that end at their stamps


@dataclass(frozen=True)
class Stack:
    mosaics: list[Mosaic]
    slices: Slices | None  # None if there is one mosaic, for all time
    units: str = ""
    note: str = ""
    is_total: bool = False  # its files say that each value is a sum over its time


def open_stack(spec: RasterFiles, periods: Periods, zero_is_data: bool = False) -> Stack:
    paths, opened = spec.inputs(), []
    if spec.data or all(cubes.is_cube(path, spec) for path in paths):
        opened = [cubes.open_cube(path, spec) for path in paths]
    else:
        tiles = [open_tile(path, spec, spec.nodata, zero_is_data) for path in spec.files()]
        is_dated_by_hand = spec.dates or spec.date_format or "band" in spec.select
        if all(tile.grib_tags for tile in tiles) and not is_dated_by_hand:
            opened = [grib.as_cube(tile, spec) for tile in tiles]
        elif spec.variable or spec.select.keys() - {"band"}:
            raise CausalgridError(
                "'variable' and 'select' are for NetCDF, Zarr and GRIB; here, only 'band'."
            )
    tiles = [cube.tile for cube in opened] or tiles
    layers = [
        (tile, band)
        for tile in tiles
        for band in (range(len(tile.band_names)) if opened else _bands(tile, spec))
    ]
    if any(cube.time for cube in opened) and (slices := _cube_slices(opened, spec)):
        return replace(_grouped(layers, slices, opened[0].units), is_total=opened[0].is_total)
    if spec.stamps or getattr(spec, "accumulation", None) in HOURLY:
        key = "stamps" if spec.stamps else "accumulation"
        raise CausalgridError(f"it has no time axis with several stamps. Remove {key!r}.")
    if len(layers) == len(tiles):
        return _grouped(layers, _by_file_name(layers, spec), opened[0].units if opened else "")
    dated = [_band_dates(tile, spec, periods) for tile in tiles]
    start, stop = (np.concatenate([getattr(s, end) for s, _ in dated]) for end in ("start", "stop"))
    if any(note for _, note in dated) or spec.dates:
        check_distinct_extents(tiles, "Their bands have no dates: give them descriptions.")
        slices = slices_of_bounds(day_numbers(start), day_numbers(stop))
    else:
        slices = slices_of_dates(start, stop)
    return _grouped(layers, slices, note=max(note for _, note in dated))


def _bands(tile: Tile, spec: RasterFiles) -> list[int]:
    count, wanted = len(tile.band_names), spec.select.get("band")
    if wanted is None:
        return list(range(count))
    if wanted in tile.band_names:
        return [list(tile.band_names).index(wanted)]
    if wanted not in map(str, range(1, count + 1)):
        raise CausalgridError(f"{tile.path.name} has bands 1 to {count}, and no {wanted!r}.")
    return [int(wanted) - 1]


def _band_dates(tile: Tile, spec: RasterFiles, periods: Periods) -> tuple[Spans, str]:
    count = len(tile.band_names)
    if spec.dates:
        start, (size, unit) = (
            np.datetime64(date_span(spec.dates.start)[0]),
            step_length(spec.dates.step),
        )
        edges = period_edges(start, start + 31 * size * count * DAY, size, unit)[: count + 1]
        return Spans(edges[:-1], edges[1:]), ""
    with located(tile.path.name):
        if spans := dates_in_names([name or "" for name in tile.band_names], spec.date_format):
            return spans, ""
        if count != len(periods) or periods.is_all_time:
            raise CausalgridError(
                f"its {count} bands have no dates. Set 'dates: {{start: ..., step: ...}}', or "
                "choose one with 'select: {band: 1}'."
            )
    return Spans(
        periods.starts, periods.stops
    ), "The bands have no dates, and were taken as the study's periods."


def _cube_slices(opened: list[cubes.Cube], spec: RasterFiles) -> Slices | None:
    axes = [cube.time for cube in opened if cube.time]
    days, calendar = [axis.days for axis in axes], axes[0].calendar
    if len(days) < len(opened) or len(np.unique(np.concatenate([d.ravel() for d in days]))) == 1:
        if any(len(stamps) > 1 for stamps in days):
            raise CausalgridError("its times are all the same, or only some of its files have any.")
        return None
    if len({axis.calendar for axis in axes}) > 1 or len({cube.units for cube in opened}) > 1:
        raise CausalgridError("its files differ in their units or calendars. Give them the same.")
    # Only a `raster` has the key. Weights and the like are taken as they are stored.
    accumulation = getattr(spec, "accumulation", "as_stored")
    if accumulation in HOURLY:
        ends = np.concatenate([stamps.reshape(len(stamps), -1)[:, -1] for stamps in days])
        return slices_of_bounds(ends - 1 / 24, ends, calendar)
    if all(stamps.ndim == 2 for stamps in days):
        start, stop = np.concatenate(days).T
        return slices_of_bounds(*widened(start, stop, calendar), calendar)
    if not accumulation and any(cube.is_accumulated for cube in opened):
        raise CausalgridError(
            "it is accumulated over a time that the file does not state. Set 'accumulation' to "
            "past_hour for hourly ERA5, since_midnight for hourly ERA5-Land, per_day for the "
            "monthly means of either, or as_stored if each value is its step's total already."
        )
    stamps = np.concatenate([stamps.reshape(len(stamps), -1).mean(axis=1) for stamps in days])
    is_subdaily = np.diff(np.unique(stamps)).min() < 0.99
    if side := spec.stamps or ("end" if opened[0].ends_at_stamp and is_subdaily else None):
        return slices_beside(stamps, side, calendar)
    if (lost := axes[0].lost_bounds) and are_on_edges(stamps, calendar):
        raise CausalgridError(
            f"its times name the bounds {lost!r}, which it does not hold. Set 'stamps' to start or "
            "end, for the end of its step at which each one stands."
        )
    return slices_of_stamps(stamps, calendar)


def _by_file_name(layers: Mosaic, spec: RasterFiles) -> Slices | None:
    tiles = [tile for tile, _ in layers]
    if spec.data:
        check_distinct_extents(tiles, "Join them along 'time', with xarray.concat.")
        return None
    paths = [cast(Path, tile.path) for tile in tiles]
    folder = commonpath([path.parent for path in paths])
    spans = dates_in_names([str(path.relative_to(folder)) for path in paths], spec.date_format)
    remedy = "Narrow 'path', or set 'date_format' to the date in their names, such as 'rain_%Y'."
    for start in [None] if spans is None else np.unique(spans.start):
        together = (
            tiles if spans is None else [tiles[i] for i in np.flatnonzero(spans.start == start)]
        )
        check_distinct_extents(together, remedy)
    return slices_of_dates(spans.start, spans.stop) if spans else None


def _grouped(layers: Mosaic, slices: Slices | None, units: str = "", note: str = "") -> Stack:
    if slices is None:
        return Stack([layers], None, units, "It has no dates, so it holds for all periods.")
    bounds = np.column_stack([slices.start, slices.stop]).round(6)
    _, first, place = np.unique(bounds, axis=0, return_index=True, return_inverse=True)
    mosaics: list[Mosaic] = [[] for _ in first]
    for layer, index in zip(layers, place, strict=True):
        if mosaics[index] and mosaics[index][-1][0] is layer[0]:
            raise CausalgridError(f"{layer[0].path.name} has one date twice. Keep one of each.")
        mosaics[index].append(layer)
    return Stack(mosaics, slices[first], units, note)
