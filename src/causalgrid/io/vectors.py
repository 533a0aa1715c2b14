"""Vector files: their layers, attributes and shapes."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import shapely
from pyproj import CRS

from causalgrid.config.base import Source
from causalgrid.errors import CausalgridError, listing, suggestion
from causalgrid.geodesy import Shapes
from causalgrid.io.containers import GDAL_OPTIONS
from causalgrid.io.crs import choose_crs
from causalgrid.io.truncation import ENCODING, check_vector

SUFFIXES = (".gpkg", ".shp", ".geojson", ".json", ".topojson", ".fgb", ".kml", ".gdb", ".gml")


@dataclass(frozen=True)
class Features:
    attributes: pa.Table
    shapes: Shapes  # flat and valid; None where a feature has no shape
    crs: CRS


def layers_in(path: str) -> list[str]:
    import pyogrio  # here, because it takes long to load and many jobs read no vectors

    with _reading():
        return [name for name, kind in pyogrio.list_layers(path) if kind]


def read_features(path: str, source: Source, most: int | None = None) -> Features:
    """`path` is GDAL's name for the file."""
    import pyogrio

    check_vector(Path(path))
    which = {"layer": choose_part("layer", layers_in(path), source.layer), "max_features": most}
    with _reading():
        # As text, since GDAL would move times with different offsets to UTC, and to another day.
        about, table = pyogrio.read_arrow(
            path, encoding=source.encoding, datetime_as_string=True, **which
        )
        column = about["geometry_name"] or "wkb_geometry"
        try:
            shapes = shapely.from_wkb(table[column].to_numpy(), on_invalid="fix")
        except NotImplementedError:  # curves, which only this reader turns into straight edges
            shapes = shapely.from_wkb(pyogrio.raw.read(path, columns=[], **which)[2], "fix")
    crs = choose_crs(source.crs, about["crs"])
    return Features(table.drop_columns(column), clean_shapes(shapes), crs)


def attributes_at(features: Features, positions: list[int]) -> pa.Table:
    try:
        (table := features.attributes.select(positions)).validate(full=True)
    except pa.ArrowInvalid:
        raise CausalgridError(f"its text is not UTF-8. {ENCODING}") from None
    return table


@contextmanager
def _reading() -> Iterator[None]:
    import pyogrio

    pyogrio.set_gdal_config_options(GDAL_OPTIONS)
    try:
        yield
    except UnicodeError:
        raise CausalgridError(f"its text is not UTF-8. {ENCODING}") from None
    except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError, OSError) as error:
        raise CausalgridError(
            f"this cannot be read as a vector file ({str(error).partition(';')[0]}). "
            "Check that it is complete, and for a Shapefile that its .shx and .dbf are beside it."
        ) from None


def clean_shapes(shapes: Shapes) -> Shapes:
    """Flat and valid, and None where they are empty."""
    shapes = np.where(shapely.is_empty(shapes), None, shapes)
    return mended(shapely.force_2d(shapes) if shapely.has_z(shapes).any() else shapes)


def mended(shapes: Shapes) -> Shapes:
    """With crossed and overlapping rings made into the areas that they enclose."""
    shapes = np.array(shapes, ndmin=1)
    broken = shapely.get_dimensions(shapes) == 2
    broken[broken] = ~shapely.is_valid(shapes[broken])
    shapes[broken] = shapely.make_valid(shapes[broken], method="structure", keep_collapsed=False)
    return shapes


def check_degrees(shapes: Shapes, crs: CRS) -> None:
    west, south, east, north = np.abs(shapely.total_bounds(shapes))
    if crs.is_geographic and (max(west, east) > 361 or max(south, north) > 90.001):
        raise CausalgridError(
            "its coordinates are not longitudes and latitudes, though its CRS says so. They may "
            "be swapped, or in metres: set 'crs' to the right one."
        )


def choose_part(kind: str, names: list[str], chosen: str | None, key: str = "layer") -> str:
    """The layer, sheet or variable that the config names, or the only one."""
    if chosen is not None and chosen not in names:
        raise CausalgridError(f"there is no {kind} {chosen!r}. {suggestion(chosen, names)}")
    if not names:
        raise CausalgridError(f"there is no {kind} to read in it.")
    if chosen is None and len(names) > 1:
        raise CausalgridError(f"set {key!r} to one {kind} of these: {listing(names)}.")
    return chosen or names[0]
