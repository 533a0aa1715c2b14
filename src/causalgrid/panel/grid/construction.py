"""From a study's `region` and `grid` to its cells."""

from dataclasses import replace

from pyproj import CRS

from causalgrid.config.frame import GridSpec, Region
from causalgrid.errors import CausalgridError, located
from causalgrid.geodesy import LONLAT, middle
from causalgrid.io.crs import choose_crs
from causalgrid.panel.grid.areas import areas_grid, read_areas
from causalgrid.panel.grid.cells import Grid
from causalgrid.panel.grid.lattice import lattice_grid
from causalgrid.panel.grid.region import as_one, read_region
from causalgrid.panel.limits import check_size


def build_grid(where: Region | None, spec: GridSpec, periods: int) -> Grid:
    with located("region"):
        region = read_region(where) if where else None
    with located("grid"):
        if spec.has_areas and spec.id:
            ids, shapes, own_crs = read_areas(spec.sources()[0], spec.id, spec.buffer_km)
            check_size(len(ids), periods, "Use a longer step.")
            longitude, latitude, circles = middle(shapes, own_crs)
            outline = as_one(*region, own_crs, longitude) if region else None
            crs = choose_crs(spec.crs, equal_area_crs(longitude, latitude, circles))
            may_overlap = spec.may_overlap or bool(spec.buffer_km)
            grid = areas_grid(ids, shapes, own_crs, outline, crs, longitude, may_overlap)
            return replace(grid, id_column=spec.id)

        assert region
        longitude, latitude, circles = middle(*region)
        crs = choose_crs(spec.crs, equal_area_crs(longitude, latitude, circles))
        if spec.cell_size_degrees:
            crs = LONLAT
        elif crs.is_geographic:
            raise CausalgridError(
                f"{spec.crs} is in degrees, so it cannot hold cells in kilometres. "
                "Leave 'crs' out, or use 'cell_size_degrees'."
            )
        return lattice_grid(spec, as_one(*region, crs, longitude), crs, longitude, periods)


def equal_area_crs(longitude: float, latitude: float, circles_earth: bool) -> CRS:
    if circles_earth:
        return CRS("EPSG:8857")  # Equal Earth: no azimuthal projection holds both sides
    # Rounded, so that a border saved again in another format gives the same cells. The odd
    # offset keeps round coordinates away from the point at which rounding tips.
    centre = f"+lon_0={round(longitude + 0.0013, 1)} +lat_0={round(latitude + 0.0013, 1)}"
    return CRS(f"+proj=laea {centre} +datum=WGS84 +units=m")
