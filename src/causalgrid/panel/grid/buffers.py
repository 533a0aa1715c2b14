"""The land within a true distance of points, lines and plots."""

import numpy as np
import shapely
from pyproj import CRS

from causalgrid.errors import CausalgridError
from causalgrid.geodesy import (
    EARTH,
    LONLAT,
    METRES_PER_DEGREE,
    STRAIGHT_METRES,
    Shapes,
    metres_per_unit,
    project,
    wrap_longitude,
)

CORNERS = 64
# A polygon of so many corners has its circle's area at this radius, and strays from it by 0.08%.
SAME_AREA = float(np.sqrt(2 * np.pi / CORNERS / np.sin(2 * np.pi / CORNERS)))


def buffered(shapes: Shapes, crs: CRS, km: float) -> Shapes:
    """In degrees. Each is drawn on an azimuthal equidistant map about a point of its own."""
    middles = shapely.get_coordinates(shapely.point_on_surface(shapes))
    lon, lat = project(middles[:, 0], middles[:, 1], crs, LONLAT)
    if (np.abs(lat) + 1010 * km / METRES_PER_DEGREE >= 90).any():
        raise CausalgridError(f"a buffer of {km:g} km reaches a pole. 'buffer_km' is in km.")
    shapes = shapely.segmentize(shapes, STRAIGHT_METRES / metres_per_unit(crs))
    points, own = shapely.get_coordinates(shapes, return_index=True)
    places = project(points[:, 0], points[:, 1], crs, LONLAT)
    bearing, _, metres = EARTH.inv(lon[own], lat[own], *places)
    east, north = metres * np.sin(np.radians(bearing)), metres * np.cos(np.radians(bearing))
    flat = shapely.set_coordinates(shapely.force_2d(shapes), np.column_stack([east, north]))
    radius = 1000 * km * np.where(shapely.get_dimensions(flat) == 0, SAME_AREA, 1)
    flat = shapely.buffer(flat, radius, quad_segs=CORNERS // 4)
    flat = shapely.segmentize(flat, max(STRAIGHT_METRES, 100 * km))
    points, own = shapely.get_coordinates(flat, return_index=True)
    bearing = np.degrees(np.arctan2(points[:, 0], points[:, 1]))
    x, y, _ = EARTH.fwd(lon[own], lat[own], bearing, np.hypot(points[:, 0], points[:, 1]))
    return shapely.set_coordinates(flat, np.column_stack([wrap_longitude(x, lon[own]), y]))
