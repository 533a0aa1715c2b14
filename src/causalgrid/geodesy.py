"""Coordinates on the Earth: x is always east or longitude, and y north or latitude."""

from functools import lru_cache, partial
from typing import Any

import numpy as np
import shapely
from pyproj import CRS, Geod, Transformer

from causalgrid.arrays import Floats

Shapes = Any  # an array of Shapely geometries, or one

LONLAT = CRS("EPSG:4326")
EARTH = Geod(ellps="WGS84")
METRES_PER_DEGREE = 111_320.0
# A straight line this long bends by about 2 cm in another CRS.
STRAIGHT_METRES = 1_000.0
SHAPES_PER_BATCH = 2**16


def in_batches(shapes: Shapes, size: int = SHAPES_PER_BATCH) -> list[Shapes]:
    """Shapely copies what it works on, several times over: too much for millions of cells."""
    return [shapes[at : at + size] for at in range(0, len(shapes) or 1, size)]


def straight_metres(width_km: float) -> float:
    """The longest edge that may be taken as straight, in a cell of this width."""
    return max(STRAIGHT_METRES, 1000 * width_km / 16)


def metres_per_unit(crs: CRS) -> float:
    return METRES_PER_DEGREE if crs.is_geographic else crs.axis_info[0].unit_conversion_factor


def same_crs(a: CRS, b: CRS) -> bool:
    return a.equals(b, ignore_axis_order=True)


def project(x: Floats, y: Floats, source: CRS, target: CRS) -> tuple[Floats, Floats]:
    if same_crs(source, target):
        return x, y
    return transformer(source.srs, target.srs).transform(x, y)


@lru_cache(32)
def transformer(source: str, target: str) -> Transformer:
    return Transformer.from_crs(source, target, always_xy=True)


def wrap_longitude(longitude: Floats, centre: Floats | float) -> Floats:
    """The same meridians within 180 degrees of `centre`. Those already there stay exact."""
    with np.errstate(invalid="ignore"):
        return longitude - 360 * np.round((longitude - centre) / 360)


def project_shapes(
    shapes: Shapes, source: CRS, target: CRS, centre: float, straight: float = STRAIGHT_METRES
) -> Shapes:
    """Shapes in another CRS, with edges that bend as they should and longitudes near `centre`."""
    is_same = same_crs(source, target)
    if not is_same:
        shapes = shapely.segmentize(shapes, straight / metres_per_unit(source))
    if not target.is_geographic:
        move = partial(project, source=source, target=target)
        return shapes if is_same else shapely.transform(shapes, move, interleaved=False)
    # Each part stays in one piece, on the turn of the globe that holds its middle.
    parts = shapely.get_parts(shapes)
    west, south, east, north = shapely.bounds(parts).T
    own = project((west + east) / 2, (south + north) / 2, source, target)[0]
    counts = shapely.get_num_coordinates(parts)
    wanted = np.repeat(np.nan_to_num(wrap_longitude(own, centre), nan=centre), counts)

    def turn(x: Floats, y: Floats) -> tuple[Floats, Floats]:
        if is_same:
            return x + 360 * np.round((wanted - np.repeat(own, counts)) / 360), y
        x, y = project(x, y, source, target)
        return wrap_longitude(x, wanted), y

    return shapely.transform(shapes, turn, interleaved=False)


def in_space(longitude: Floats, latitude: Floats) -> Floats:
    """(..., 3): metres from the Earth's centre, where straight lines order distances truly."""
    lon, lat = np.radians(longitude), np.radians(latitude)
    sine = np.sin(lat)
    radius = EARTH.a / np.sqrt(1 - EARTH.es * sine**2)
    across = radius * np.cos(lat)
    up = radius * (1 - EARTH.es) * sine
    return np.stack([across * np.cos(lon), across * np.sin(lon), up], axis=-1)


def zone_km2(latitude: Floats) -> Floats:
    """The area from the equator to each latitude, for one degree of longitude."""
    e, sine = np.sqrt(EARTH.es), np.sin(np.radians(np.clip(latitude, -90, 90)))
    zone = sine / (1 - EARTH.es * sine**2) + np.arctanh(e * sine) / e
    return np.radians(1) * EARTH.b**2 / 2 * zone / 1e6


def areas_km2(shapes: Shapes, crs: CRS, centre: float, straight: float = STRAIGHT_METRES) -> Floats:
    """True areas, on the ellipsoid. `centre` is a longitude in the midst of the shapes."""
    method = crs.coordinate_operation.method_name if crs.coordinate_operation else ""
    on_ellipsoid = crs.ellipsoid and crs.ellipsoid.inverse_flattening
    if on_ellipsoid and ("Equal Area" in method or "Equal Earth" in method) and "Sph" not in method:
        return shapely.area(shapes) * metres_per_unit(crs) ** 2 / 1e6
    # Filled in even if they are in degrees already, since latitudes are about to be stretched.
    dense = shapely.segmentize(shapes, straight / metres_per_unit(crs))
    lonlat = project_shapes(dense, crs, LONLAT, centre, straight=1e9)
    flat = shapely.transform(lonlat, lambda p: np.column_stack([p[:, 0], zone_km2(p[:, 1])]))
    return shapely.area(flat)


def middle(shapes: Shapes, crs: CRS) -> tuple[float, float, bool]:
    """The longitude and latitude of the middle of the shapes, and whether they circle the Earth."""
    # Long edges are filled in, or a box around the whole world would look like two meridians.
    points = shapely.get_coordinates(shapely.segmentize(shapes, 1e6 / metres_per_unit(crs)))
    lon, lat = project(points[:, 0], points[:, 1], crs, LONLAT)
    known = np.isfinite(lon)
    lon, lat = np.sort(lon[known] % 360), lat[known]
    gaps = np.diff(lon, append=lon[0] + 360)
    widest = gaps.argmax()
    if gaps[widest] <= 90:
        return 0.0, float(lat.min() + lat.max()) / 2, True
    opposite = lon[widest] + gaps[widest] / 2
    return float(wrap_longitude(opposite + 180, 0)), float(lat.min() + lat.max()) / 2, False
