"""The files of a `raster` variable, as one mosaic for each slice of time."""

from dataclasses import dataclass
from os.path import commonpath
from pathlib import Path
from typing import cast

import numpy as np

from causalgrid.arrays import DAY
from causalgrid.config.frame import date_span, step_length
from causalgrid.config.rasters import RasterFiles
from causalgrid.errors import CausalgridError, located
from causalgrid.io.rasters import cubes
from causalgrid.io.rasters.naming import dates_in_names
from causalgrid.io.rasters.tiles import Tile, check_distinct_extents, open_tile
from causalgrid.io.stamps import (
    Slices,
    day_numbers,
    slices_of_bounds,
    slices_of_dates,
    slices_of_stamps,
)
from causalgrid.io.tables.dates import Spans
from causalgrid.panel.periods import Periods, period_edges

Mosaic = list[tuple[Tile, int]]  # tiles and their bands; where they overlap, the first counts


@dataclass(frozen=True)
class Stack:
    mosaics: list[Mosaic]
    slices: Slices | None  # None if there is one mosaic, for all time
    units: str = ""
    note: str = ""


def open_stack(spec: RasterFiles, periods: Periods, zero_is_data: bool = False) -> Stack:
    paths = spec.inputs()
    if spec.data or all(map(cubes.is_cube, paths)):
        opened = [cubes.open_cube(path, spec) for path in paths]
        tiles = [cube.tile for cube in opened]
        layers = [(tile, band) for tile in tiles for band in range(len(tile.band_names))]
        if len(layers) == len(tiles) or any(cube.days is not None for cube in opened):
            slices = _cube_slices(opened) or _by_file_name(layers, spec)
            return _grouped(layers, slices, opened[0].units)
    else:
        if spec.variable or spec.select.keys() - {"band"}:
            raise CausalgridError(
                "'variable' and 'select' are for NetCDF and Zarr; here, only 'band'."
            )
        tiles = [open_tile(path, spec, spec.nodata, zero_is_data) for path in spec.files()]
        layers = [(tile, band) for tile in tiles for band in _bands(tile, spec)]
    if len(layers) == len(tiles):
        return _grouped(layers, _by_file_name(layers, spec))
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


def _cube_slices(opened: list[cubes.Cube]) -> Slices | None:
    days = [cube.days for cube in opened if cube.days is not None]
    if len(days) < len(opened) or len(np.unique(np.concatenate([d.ravel() for d in days]))) == 1:
        if any(len(stamps) > 1 for stamps in days):
            raise CausalgridError("some of its files have a time axis, and some have none.")
        return None
    if len({(cube.calendar, cube.units) for cube in opened}) > 1:
        raise CausalgridError("its files differ in their units or calendars. Give them the same.")
    if all(stamps.ndim == 2 for stamps in days):
        start, stop = np.concatenate(days).T
        return slices_of_bounds(start, stop, opened[0].calendar)
    stamps = np.concatenate([stamps.reshape(len(stamps), -1).mean(axis=1) for stamps in days])
    return slices_of_stamps(stamps, opened[0].calendar)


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
