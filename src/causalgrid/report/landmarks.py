"""What tells where on Earth a map is: its graticule and its towns."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.ticker import MaxNLocator
from pyproj import CRS

from causalgrid.arrays import Bools, Floats
from causalgrid.geodesy import LONLAT, project, wrap_longitude
from causalgrid.panel.places import latitude_text, longitude_text, place_names, towns
from causalgrid.report.fonts import in_the_small_font

Extent = tuple[float, float, float, float]  # left, right, bottom, top

POINTS_IN_A_LINE = 120
TOWNS_DRAWN = 5
# The room that a town's name takes, across and up, as shares of the map.
ROOM = 0.3, 0.1


class Line(NamedTuple):
    label: str
    is_meridian: bool
    points: Floats  # (point, 2), from its south or west end; NaN where it is off the map


@dataclass(frozen=True)
class Landmarks:
    """Places are shares of the map, from its lower left corner."""

    lines: list[Line]
    names: list[str]  # of the towns, the largest first
    places: Floats  # (town, 2)
    middle: str  # where the map is, if it holds no town

    def among(self, kept: Bools) -> "Landmarks":
        names = [name for name, is_kept in zip(self.names, kept, strict=True) if is_kept]
        return Landmarks(self.lines, names, self.places[kept], self.middle)

    def draw(self, axes: Axes, flatness: float) -> None:
        """A flat map has less height, and so room for fewer names."""
        at: Any = {"transform": axes.transAxes}
        lines = [line.points for line in self.lines]
        axes.add_collection(LineCollection(lines, color="0.3", alpha=0.3, lw=0.5, **at), False)
        for line in self.lines:
            x, y = line.points[np.isfinite(line.points[:, 0])][0]
            # A meridian is named along the foot of the map, and a parallel along its side.
            if (x < 0.93 and y < 0.1) if line.is_meridian else (0.04 < y < 0.95):
                _label(axes, x + 0.006, y + 0.006, line.label, "left", "0.3")
        chosen = self._spread_out(flatness)
        axes.plot(*self.places[chosen].T, "o", ms=3, mfc="white", mec="black", **at)
        for town in chosen:
            x, y = self.places[town]
            side, gap = ("left", 0.015) if x < 0.72 else ("right", -0.015)
            _label(axes, x + gap, y + 0.012, in_the_small_font(self.names[town]), side, "black")
        if not chosen and self.middle:
            _label(axes, 0.5, 0.93, self.middle, "center", "black")

    def _spread_out(self, flatness: float) -> list[int]:
        chosen: list[int] = []
        room = np.multiply(ROOM, (1, flatness))
        is_free = (self.places[:, 1] > 0.05) & (self.places[:, 1] < 0.96)
        while is_free.any() and len(chosen) < max(2, TOWNS_DRAWN / flatness):
            chosen.append(int(is_free.argmax()))
            is_free &= (np.abs(self.places - self.places[chosen[-1]]) > room).any(axis=1)
        return chosen


def _label(axes: Axes, x: float, y: float, text: str, side: str, colour: str) -> None:
    box = {"facecolor": "white", "alpha": 0.6, "linewidth": 0, "pad": 0.6}
    look = {"ha": side, "va": "bottom", "size": 8, "color": colour, "bbox": box}
    axes.text(x, y, text, transform=axes.transAxes, in_layout=False, **look)  # type: ignore[arg-type]


def landmarks_of(x: Floats, y: Floats, crs: CRS, extent: Extent) -> Landmarks | None:
    """For a map of cells with these centres. None if the CRS is not of the Earth."""
    if crs.geodetic_crs is None:
        return None
    left, right, bottom, top = extent
    every = -(-len(x) // 5000)
    lon, lat = project(x[::every], y[::every], crs, LONLAT)
    if not (known := np.isfinite(lon) & (np.abs(lat) <= 90)).any():
        return None
    lon, lat = lon[known], lat[known]
    across_the_date_line = wrap_longitude(lon, 180.0)
    lon = across_the_date_line if np.ptp(across_the_date_line) < np.ptp(lon) - 1 else lon

    def on_the_map(lon: Floats, lat: Floats) -> Floats:
        xs, ys = project(lon, lat, LONLAT, crs)
        xs = wrap_longitude(xs, (left + right) / 2) if crs.is_geographic else xs
        shares = np.column_stack([(xs - left) / (right - left), (ys - bottom) / (top - bottom)])
        return np.where(
            np.all((shares >= 0) & (shares <= 1), axis=1, keepdims=True), shares, np.nan
        )

    spans = [_widened(lon, 180), _widened(lat, 90).clip(-90, 90)]
    lines = []
    for is_meridian, own, along in ((False, lat, spans[0]), (True, lon, spans[1])):
        for degrees in MaxNLocator(4, steps=[1, 2, 3, 5, 10]).tick_values(own.min(), own.max()):
            fixed = np.full(len(along), degrees)
            points = on_the_map(*((fixed, along) if is_meridian else (along, fixed)))
            # A line that leaves the world on one side comes back on the other.
            points[1:][np.abs(np.diff(points[:, 0])) > 0.5] = np.nan
            if np.isfinite(points[:, 0]).sum() > 1:
                text = longitude_text if is_meridian else latitude_text
                lines.append(Line(text(round(degrees, 6), ".8g"), is_meridian, points))
    every_town = towns()
    east = wrap_longitude(every_town.lon, spans[0].mean())
    near = np.flatnonzero(_within(east, spans[0]) & _within(every_town.lat, spans[1]))
    places = on_the_map(east[near], every_town.lat[near])
    is_inside = np.isfinite(places[:, 0])
    middle = place_names(np.array([[np.median(x), np.median(y)]]), crs)[0].rpartition(";")[0]
    return Landmarks(lines, [*every_town.name[near[is_inside]]], places[is_inside], middle)


def _widened(degrees: Floats, most: float) -> Floats:
    """Points along a line, past the cells' centres to the map's edges."""
    reach = min(0.8 * np.ptp(degrees) or 0.5, most)
    return (degrees.min() + degrees.max()) / 2 + np.linspace(-reach, reach, POINTS_IN_A_LINE)


def _within(degrees: Floats, span: Floats) -> Bools:
    return (degrees >= span[0]) & (degrees <= span[-1])
