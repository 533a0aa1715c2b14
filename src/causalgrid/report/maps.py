"""Cells on a map: as a picture where they have shapes, and as dots where they only have places."""

from dataclasses import dataclass, replace
from functools import cached_property
from textwrap import fill
from typing import Any

import numpy as np
import shapely
import xarray as xr
from contourpy import contour_generator
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection
from matplotlib.colors import Normalize, to_rgba_array
from matplotlib.patches import Patch
from pyproj import CRS

from causalgrid.arrays import Bools, Floats, Ints
from causalgrid.geodesy import metres_per_unit
from causalgrid.panel.geometry import coordinate_names
from causalgrid.panel.grid.cells import Grid
from causalgrid.report.landmarks import Extent, Landmarks, landmarks_of
from causalgrid.report.style import BLUE, MISSING

PIXELS_ALONG, DOT_PIXELS_ALONG = 900, 400
# Both from ColorBrewer, and safe for readers with colour blindness.
SEQUENTIAL, DIVERGING = "YlGnBu", "PuOr_r"
# Colours span this share of the cells, so that one extreme cell does not wash out the rest.
SHOWN_PERCENT = 98


@dataclass(frozen=True)
class Canvas:
    x: Floats
    y: Floats
    crs: CRS | None
    picture: Ints | None = None  # (row, column), from the south: each pixel's cell, or -1
    extent: Extent | None = None

    @property
    def stretch(self) -> float:
        """The length of a unit of x, in units of y."""
        in_degrees = self.crs is not None and self.crs.is_geographic
        return float(max(0.2, np.cos(np.radians(self.y.mean())))) if in_degrees else 1.0

    @property
    def km_across(self) -> float | None:
        return self._km(self.extent[1] - self.extent[0]) if self.extent else None

    @property
    def frame(self) -> Extent:
        """What a figure shows."""
        if self.extent:
            return self.extent
        x, y, margin = self.x, self.y, 0.06 * (max(np.ptp(self.x), np.ptp(self.y)) or 1)
        return x.min() - margin, x.max() + margin, y.min() - margin, y.max() + margin

    @property
    def _flatness(self) -> float:
        """Its width over its height, from 1 up: the room under it is a share of that height."""
        left, right, bottom, top = self.frame
        return float(np.clip(self.stretch * (right - left) / (top - bottom), 1, 6))

    @cached_property
    def landmarks(self) -> Landmarks | None:
        return landmarks_of(self.x, self.y, self.crs, self.frame) if self.crs else None

    @cached_property
    def landmarks_in_cells(self) -> Landmarks | None:
        """Without the towns beyond the cells, where those have shapes."""
        if not self.landmarks or self.picture is None:
            return self.landmarks
        last = np.array(self.picture.shape[::-1]) - 1
        column, row = np.round(self.landmarks.places * last).astype(int).T
        return self.landmarks.among(self.picture[row, column] >= 0)

    def paint(
        self, axes: Axes, values: Floats, label: str, colours: str, blank: str = "missing"
    ) -> None:
        """A map with its colour bar."""
        low, high = colour_limits(values, colours)
        scale = ScalarMappable(Normalize(low, high), colormaps[colours].with_extremes(bad=MISSING))
        below, beyond = bool((values < low).any()), bool((values > high).any())
        extend: Any = ("both" if beyond else "min") if below else ("max" if beyond else "neither")
        self._draw(axes, scale.to_rgba(np.ma.masked_invalid(values), bytes=True))
        bar = axes.inset_axes((0.1, -0.13 * self._flatness, 0.8, 0.03 * self._flatness))
        axes.figure.colorbar(scale, cax=bar, orientation="horizontal", extend=extend)
        bar.set_xlabel(fill(label, 40))
        bar.locator_params(nbins=4)
        _key(axes, {blank: MISSING} if np.isnan(values).any() else {})

    def mark(self, axes: Axes, chosen: Bools, label: str, others: str) -> None:
        """A map of two kinds of cell."""
        self.classify(axes, 1 - chosen.astype(int), {label: BLUE, others: MISSING})

    def classify(self, axes: Axes, codes: Ints, colours: dict[str, str]) -> None:
        """A map of kinds of cell, by their places among the labelled colours."""
        self._draw(axes, (255 * to_rgba_array([*colours.values()])).astype(np.uint8)[codes])
        _key(axes, colours)

    def filled_in(self) -> "Canvas":
        """With a picture, in which each dot has the pixels near it."""
        if self.picture is not None:
            return self
        from scipy.spatial import KDTree  # here, because it takes long to load

        size = max(np.ptp(self.x), np.ptp(self.y), 1e-9) / DOT_PIXELS_ALONG
        reach = size * np.clip(0.25 * DOT_PIXELS_ALONG / len(self.x) ** 0.5, 2, 12)
        xs, ys = (np.arange(v.min() - reach, v.max() + reach, size) for v in (self.x, self.y))
        pixels, tree = np.stack(np.meshgrid(xs, ys), axis=-1), KDTree(np.c_[self.x, self.y])
        nearest = tree.query(pixels, distance_upper_bound=reach)[1]
        picture = np.where(nearest < len(self.x), nearest, -1)
        return replace(self, picture=picture, extent=(xs[0], xs[-1], ys[0], ys[-1]))

    def _draw(self, axes: Axes, tints: np.ndarray) -> None:
        if self.picture is None:
            size = np.clip(6000 / len(tints), 1, 90)
            look: Any = {"edgecolors": "0.4", "linewidths": 0.02 * size**0.5, "rasterized": True}
            axes.scatter(self.x, self.y, size, tints / 255, **look)
        else:
            image = np.vstack([tints, np.zeros(4, np.uint8)])[self.picture]
            # With no interpolation, a PDF holds every pixel, however small the figure is.
            axes.imshow(image, origin="lower", extent=self.extent, interpolation="none")
            axes.add_collection(LineCollection(self._border, color="0.25", lw=0.6, clip_on=False))
        axes.set(xlim=self.frame[:2], ylim=self.frame[2:])
        if self.landmarks_in_cells:
            self.landmarks_in_cells.draw(axes, self._flatness)
        axes.set_aspect(1 / self.stretch)
        axes.set_axis_off()
        if width_km := self._km(float(np.ptp(axes.get_xlim()))):
            share = (km := scale_bar_km(width_km)) / width_km
            at: Any = {"color": "black", "transform": axes.transAxes, "clip_on": False}
            level = -0.035 * self._flatness
            axes.plot([0, share], [level] * 2, scalex=False, scaley=False, **at)
            axes.text(share + 0.02, level, f"{km:,g} km", va="center", **at)

    def _km(self, across: float) -> float | None:
        return (
            None if self.crs is None else across * metres_per_unit(self.crs) * self.stretch / 1000
        )

    @cached_property
    def _border(self) -> list[Any]:
        assert self.picture is not None
        left, right, bottom, top = self.frame
        pixel = np.array([right - left, top - bottom]) / self.picture.shape[::-1]
        lines = contour_generator(z=np.pad(self.picture >= 0, 1)).lines(0.5)
        return [(np.asarray(line) - 0.5) * pixel + (left, bottom) for line in lines]


def make_canvas(panel: xr.Dataset, grid: Grid | None) -> Canvas | None:
    if grid is not None:
        return _from_shapes(grid)
    if not (axes := coordinate_names(panel)):
        return None
    x, y = (panel[axis].to_numpy().astype(float) for axis in axes)
    return canvas_of_places(x, y, panel.attrs.get("crs", "")) if np.isfinite(x + y).all() else None


def canvas_of_places(x: Floats, y: Floats, wkt: str) -> Canvas:
    crs = CRS(wkt) if wkt else None
    (xs, column), (ys, row) = np.unique(x, return_inverse=True), np.unique(y, return_inverse=True)
    steps = np.diff(xs), np.diff(ys)
    if not all(len(step) > 1 and np.allclose(step, step[0], rtol=0.01) for step in steps):
        return Canvas(x, y, crs)
    picture = np.full((len(ys), len(xs)), -1)
    picture[row, column] = np.arange(len(x))
    across, up = steps[0][0] / 2, steps[1][0] / 2
    zoom = max(1, PIXELS_ALONG // max(picture.shape))
    picture = picture.repeat(zoom, axis=0).repeat(zoom, axis=1)
    return Canvas(x, y, crs, picture, (xs[0] - across, xs[-1] + across, ys[0] - up, ys[-1] + up))


def _from_shapes(grid: Grid) -> Canvas:
    from causalgrid.panel.zonal.runs import Outlines  # loading Numba takes a while

    shapes = grid.shapes_in(grid.crs)
    left, bottom, right, top = shapely.total_bounds(shapes)
    size = max(right - left, top - bottom) / PIXELS_ALONG
    if grid.may_overlap and np.median(shapely.area(shapes)) < (8 * size) ** 2:
        return Canvas(grid.x, grid.y, grid.crs)  # small buffers are drawn as dots
    width, height = int((right - left) / size) + 1, int((top - bottom) / size) + 1
    outlines = Outlines(shapes, (1 / size, 0, -left / size, 0, 1 / size, -bottom / size))
    window = 0, 0, width, height
    runs = outlines.runs(window)
    pixel, run = runs.pixels(width)
    order = np.argsort(runs.share[run], kind="stable")  # the cell with the most of a pixel is last
    if grid.may_overlap:  # or else the one with the nearest centre
        cell, (row, column) = outlines.reaching(window)[runs.cell[run]], np.divmod(pixel, width)
        x, y = left + size * column, bottom + size * row
        order = np.argsort(-np.hypot(x - grid.x[cell], y - grid.y[cell]), kind="stable")
    picture = np.full((height, width), -1)
    picture.flat[pixel[order]] = outlines.reaching(window)[runs.cell[run[order]]]
    extent = left, left + width * size, bottom, bottom + height * size
    return Canvas(grid.x, grid.y, grid.crs, picture, extent)


def colour_limits(values: Floats, colours: str) -> tuple[float, float]:
    """Those of diverging `colours` are centred on 0."""
    known = values[np.isfinite(values)] if np.isfinite(values).any() else np.zeros(1)
    if colours == DIVERGING:
        high = (
            np.percentile(np.abs(known), SHOWN_PERCENT - 3, method="lower")
            or np.abs(known).max()
            or 1
        )
        return -high, high
    above = known[known > known.min()]
    # Not between two values: of a few cells, the highest would still decide.
    high = np.percentile(above, SHOWN_PERCENT, method="lower") if len(above) else known.min() + 1
    low = np.percentile(known, 100 - SHOWN_PERCENT, method="higher")
    return low if low < high else known.min(), high


def scale_bar_km(width_km: float) -> float:
    power = 10.0 ** np.floor(np.log10(width_km / 4))
    return power * max(step for step in (1, 2, 5) if step * power <= width_km / 4 * (1 + 1e-9))


def _key(axes: Axes, colours: dict[str, str]) -> None:
    if keys := [Patch(color=colour, label=label) for label, colour in colours.items()]:
        place: Any = {"loc": "upper right", "bbox_to_anchor": (1, 0), "borderaxespad": 0}
        axes.add_artist(key := axes.legend(handles=keys, **place))
        key.set_clip_on(False)
