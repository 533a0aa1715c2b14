"""GRIB, whose bands each state their variable, level and time."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from causalgrid.config.rasters import RasterFiles
from causalgrid.errors import located
from causalgrid.io.producers import Era5
from causalgrid.io.rasters.cf_time import TimeAxis
from causalgrid.io.rasters.cubes import Cube
from causalgrid.io.rasters.tiles import Pixels, Tile, Window
from causalgrid.io.vectors import choose_part

OVER_AN_INTERVAL = "8", "11"  # GRIB 2's templates for sums, means and extremes


def as_cube(tile: Tile, spec: RasterFiles) -> Cube:
    """The bands of one variable and level, on a time axis."""
    tags, bands = tile.grib_tags, list(range(len(tile.grib_tags)))
    choices = (
        ("GRIB_ELEMENT", "variable", spec.variable, "variable"),
        ("GRIB_SHORT_NAME", "level", spec.select.get("level"), "select.level"),
    )
    for tag, kind, given, key in choices:
        names = list(dict.fromkeys(tags[band].get(tag, "") for band in bands))
        with located(tile.path.name):
            chosen = choose_part(kind, names, given, key)
        bands = [band for band in bands if tags[band].get(tag, "") == chosen]

    def read(some: Sequence[int], window: Window) -> Pixels:
        return tile.read([bands[at] for at in some], window)

    seconds = np.array([tags[band]["GRIB_VALID_TIME"].split()[0] for band in bands], float)
    first = tags[bands[0]]
    return Cube(
        replace(tile, band_names=[None] * len(bands), read=read),
        first.get("GRIB_UNIT", "").strip("[]"),
        TimeAxis(seconds / 86_400),
        is_accumulated=first.get("GRIB_ELEMENT", "").lower() in Era5.ACCUMULATED,
        ends_at_stamp=first.get("GRIB_PDS_PDTN") in OVER_AN_INTERVAL,
    )
