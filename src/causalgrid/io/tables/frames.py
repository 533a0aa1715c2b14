"""A DataFrame, a GeoDataFrame or bare shapes, as the table that a file of them would give."""

from functools import cache, partial
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import pyarrow as pa
import xarray as xr

from causalgrid.errors import CausalgridError
from causalgrid.geodesy import LONLAT
from causalgrid.io.crs import choose_crs
from causalgrid.io.tables.columns import Table
from causalgrid.io.vectors import Features, clean_shapes


def open_frame(data: Any, crs: str | None) -> Table:
    """Rows are numbered from 0, as `iloc` takes them. Named levels of the index are columns."""
    if isinstance(data, xr.DataArray | xr.Dataset):
        raise CausalgridError(
            "this is an array, where a DataFrame or shapes are needed. Arrays are for the kinds "
            "raster and event_raster, and for a panel."
        )
    frame = data if isinstance(data, pd.DataFrame) else _frame_of_shapes(data)
    columns = [(str(name), column) for name, column in frame.items() if column.dtype != "geometry"]
    columns += [
        (str(name), pd.Series(frame.index.get_level_values(level)))
        for level, name in enumerate(frame.index.names)
        if name is not None and name not in frame.columns
    ]

    def fetch(positions: list[int]) -> tuple[pa.Table, bool]:
        return pa.table({str(at): as_arrow(columns[at][1]) for at in positions}), True

    table = Table([name for name, _ in columns], fetch, first_row=0)
    if has_shapes(frame):
        table.features = cache(partial(_features, frame.geometry, crs))
    return table


def has_shapes(data: Any) -> bool:
    return isinstance(data, gpd.GeoDataFrame) and data.active_geometry_name in data.columns


def _frame_of_shapes(shapes: Any) -> gpd.GeoDataFrame:
    if not isinstance(shapes, gpd.GeoSeries | gpd.array.GeometryArray):
        # Shapely knows no CRS, so its shapes are in degrees, as a region's box is.
        shapes = gpd.GeoSeries(shapes, crs=LONLAT)
    return gpd.GeoDataFrame(geometry=shapes)


def _features(geometry: gpd.GeoSeries, crs: str | None) -> Features:
    if not (crs or geometry.crs):
        raise CausalgridError("its shapes have no CRS. Give them one, as in .set_crs('EPSG:4326').")
    return Features(pa.table({}), clean_shapes(np.array(geometry)), choose_crs(crs, geometry.crs))


def as_arrow(column: pd.Series) -> pa.Array | pa.ChunkedArray:
    """As numbers, dates, text, or ordered categories of text."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        if column.cat.ordered and column.cat.categories.inferred_type == "string":
            return pa.array(column)
        column = column.astype(object)
    column = column.infer_objects()
    if isinstance(column.dtype, pd.PeriodDtype):
        # A year, quarter or month stays a span of days, which its text shows and its start hides.
        is_span = column.dtype.name.startswith(("period[Y-DEC", "period[Q-DEC", "period[M]"))
        column = column.astype(str) if is_span else column.dt.start_time
    if isinstance(column.dtype, pd.SparseDtype):
        column = column.sparse.to_dense()
    is_plain = column.dtype.kind in "biufM" or pd.api.types.infer_dtype(column) == "boolean"
    return pa.array(column if is_plain else column.astype(str))
