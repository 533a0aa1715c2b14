"""The files of an `event_raster` variable, and the years that their values stand for."""

import re
from dataclasses import dataclass

import numpy as np

from causalgrid.arrays import Ints
from causalgrid.config.base import InMemory
from causalgrid.config.variables import EventRaster, Mask, Raster
from causalgrid.errors import CausalgridError, located
from causalgrid.io.rasters.cubes import open_cube
from causalgrid.io.rasters.data_arrays import with_zero_as_data
from causalgrid.io.rasters.tiles import Tile, check_distinct_extents, open_tile
from causalgrid.panel.periods import Periods

# Global Forest Change names its files after the last year of the release.
HANSEN = re.compile(r"GFC[-_]?(20\d\d)")
HANSEN_OFFSET = 2000
MOST_YEARS = 250  # so that a pixel's year fits in a byte


@dataclass(frozen=True)
class YearRaster:
    tiles: list[Tile]
    masks: list[Tile]
    offset: int
    last_year: int | None  # of the release, where its name says
    edges: Ints  # the year in which each period starts, and the year after the last


def open_years(spec: EventRaster, periods: Periods) -> YearRaster:
    years = periods.edges.astype("datetime64[Y]")
    if (years != periods.edges).any():
        raise CausalgridError(
            "its pixels hold years, which cannot be split into the study's periods. "
            "Use 'step: year', starting on 1 January."
        )
    if np.ptp(years).astype(int) > MOST_YEARS:
        raise CausalgridError(f"at most {MOST_YEARS} years can be read at once. Shorten 'time'.")
    tiles = _open_tiles(spec)
    with located("mask"):
        masks = _open_tiles(spec.mask) if spec.mask else []
    releases = [int(found[1]) for tile in tiles if (found := HANSEN.search(tile.path.name))]
    if releases and (wrong := [t.path.name for t in tiles if "treecover" in t.path.name]):
        raise CausalgridError(f"{wrong[0]} is tree cover. Give the lossyear files as 'path'.")
    usual = HANSEN_OFFSET if releases else 0
    offset = usual if spec.year_offset is None else spec.year_offset
    return YearRaster(tiles, masks, offset, min(releases, default=None), years.astype(int) + 1970)


def _open_tiles(source: EventRaster | Mask) -> list[Tile]:
    # 0 is no event, or no tree cover, even in files that tag it as no data.
    tiles = [open_tile(path, source, zero_is_data=True) for path in source.files()]
    tiles += [_array_tile(array, source) for array in source.data or ()]
    check_distinct_extents(tiles, "Narrow 'path' to one of them.")
    if layered := [tile.path.name for tile in tiles if len(tile.band_names) > 1]:
        raise CausalgridError(f"{layered[0]} has several bands. Save the one that counts alone.")
    return tiles


def _array_tile(array: InMemory, source: EventRaster | Mask) -> Tile:
    with located(array.name):
        array = InMemory(with_zero_as_data(array.value))
    return open_cube(array, Raster(kind="raster", data=[array], crs=source.crs)).tile
