"""The files of an `event_raster` variable, and the years that their values stand for."""

from dataclasses import dataclass

import numpy as np

from causalgrid.arrays import Ints
from causalgrid.config.variables import EventRaster
from causalgrid.errors import CausalgridError
from causalgrid.io.producers import Hansen
from causalgrid.io.rasters.single_band import open_single_bands
from causalgrid.io.rasters.tiles import Tile
from causalgrid.panel.periods import Periods

AS_DAYS = "If the pixels hold days of the year, set 'holds: day_of_year'."
MOST_YEARS = 250  # so that a pixel's year fits in a byte


@dataclass(frozen=True)
class YearRaster:
    tiles: list[Tile]
    offset: int
    last_year: int | None  # of the release, where its name says
    edges: Ints  # the year in which each period starts, and the year after the last


def open_years(spec: EventRaster, periods: Periods) -> YearRaster:
    tiles = open_single_bands(spec, spec.nodata, f"Narrow 'path' to one of them. {AS_DAYS}")
    releases = [year for tile in tiles if (year := _last_year(tile.path.name))]
    if releases and (wrong := [t.path.name for t in tiles if "treecover" in t.path.name]):
        raise CausalgridError(f"{wrong[0]} is tree cover. Give the lossyear files as 'path'.")
    if periods.is_all_time:
        return YearRaster(tiles, 0, None, np.array([1, 2]))
    years = periods.edges.astype("datetime64[Y]")
    if (years != periods.edges).any():
        raise CausalgridError(
            "its pixels hold years, which cannot be split into the study's periods. "
            f"Use 'step: year', starting on 1 January. {AS_DAYS}"
        )
    if np.ptp(years).astype(int) > MOST_YEARS:
        raise CausalgridError(f"at most {MOST_YEARS} years can be read at once. Shorten 'time'.")
    usual = Hansen.OFFSET if releases else 0
    offset = usual if spec.year_offset is None else spec.year_offset
    return YearRaster(tiles, offset, min(releases, default=None), years.astype(int) + 1970)


def _last_year(name: str) -> int | None:
    if not (found := Hansen.RELEASE.search(name)):
        return None
    year = int(found[2])
    return year - 1 if not found[1] and year <= Hansen.LAST_NAMED_LATE else year
