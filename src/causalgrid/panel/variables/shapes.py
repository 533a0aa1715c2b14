"""The shapes of a variable's files that pass its filters."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import shapely
from pyproj import CRS

from causalgrid.arrays import Bools
from causalgrid.config.base import Input, Source
from causalgrid.config.filters import names_in
from causalgrid.config.variables import Filtered
from causalgrid.errors import CausalgridError, located
from causalgrid.geodesy import LONLAT, Shapes
from causalgrid.io.crs import choose_crs
from causalgrid.io.tables.columns import Table
from causalgrid.io.tables.formats import geojson_features, open_table
from causalgrid.io.vectors import check_degrees
from causalgrid.panel.ledger import Ledger
from causalgrid.panel.variables.filters import Keep

X_NAMES = ("longitude", "lon", "long", "lng", "decimal_longitude", "x", "easting", "point_x")
Y_NAMES = ("latitude", "lat", "decimal_latitude", "y", "northing", "point_y")


@dataclass(frozen=True)
class Layer:
    path: Input
    table: Table
    shapes: Shapes
    crs: CRS
    kept: Bools


def open_layer(path: Input, source: Source, columns: Sequence[str]) -> tuple[Table, list[str]]:
    """The table, and the columns to load: those asked for, then any that hold its points."""
    table = open_table(path, source, [*columns, *X_NAMES, *Y_NAMES])
    names = [table.require(column) for column in columns]
    x, y = (None, None) if table.features else (table.find(*X_NAMES), table.find(*Y_NAMES))
    if not (x and y):
        table.features = table.features or geojson_features(table, source)
    if table.features:
        return table, names
    if not (x and y):
        raise CausalgridError(
            "there are no shapes in it, and no longitude and latitude. Give a vector file, such "
            "as a GeoPackage."
        )
    return table, [*names, x, y]


def read_layers(
    source: Source,
    ledger: Ledger,
    columns: Sequence[str] = (),
    found_in: Callable[[Table], list[str]] = lambda table: [],
) -> Iterator[Layer]:
    """With `columns`, which every file must have, and those that are `found_in` its header."""
    keep = Keep(source) if isinstance(source, Filtered) else None
    for path in source.inputs():
        with located(path.name):
            table, names = open_layer(
                path, source, [*columns, *names_in(keep.filters if keep else {})]
            )
            table.load([*found_in(table), *names])
            if table.features:
                shapes, crs = table.features().shapes, table.features().crs
            else:
                crs = choose_crs(source.crs, LONLAT)
                x, y = (table.numbers(name, crs.is_geographic) for name in names[-2:])
                shapes = np.where(np.isnan(x + y), None, shapely.points(x, y))
            ledger.read += len(shapes)
            kept = np.ones(len(shapes), bool)
            if keep:
                keep.sift(table, kept, ledger)
            ledger.sift(kept, "no shape", shapely.is_missing(shapes) | shapely.is_empty(shapes))
            if kept.any():
                check_degrees(shapes[kept], crs)
        yield Layer(path, table, shapes, crs, kept)
    if keep:
        keep.check_spelling(ledger)


def polygons_only(shapes: Shapes) -> Shapes:
    """Without the points and lines that a collection may hold beside its areas."""
    shapes = np.array(shapes, ndmin=1)
    for at in np.flatnonzero(
        shapely.get_type_id(shapes) == shapely.GeometryType.GEOMETRYCOLLECTION
    ):
        parts = shapely.get_parts(shapes[at])
        shapes[at] = shapely.union_all(parts[shapely.get_dimensions(parts) == 2])
    return shapes
