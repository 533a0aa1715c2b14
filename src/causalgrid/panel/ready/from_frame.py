"""A panel from a DataFrame, by the code that reads one from a file."""

from collections.abc import Sequence
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
import xarray as xr

from causalgrid.errors import CausalgridError, located
from causalgrid.io.tables.frames import has_shapes, open_frame
from causalgrid.panel.build import build_panel
from causalgrid.panel.geometry import CellShapes

# A ready panel keeps `x` and `y` for its coordinates, so a user's own pass under these names.
STAND_INS = {"x": "own x", "y": "own y"}
CENTROID = "centroid x", "centroid y"


def as_panel(
    frame: pd.DataFrame,
    cell: str = "cell",
    time: str | Sequence[str] = "time",
    x: str | None = None,
    y: str | None = None,
    *,
    crs: Any = None,
    date_format: str | None = None,
    decimal: str | None = None,
    missing: str | Sequence[str] | None = None,
    zero: str | Sequence[str] | None = None,
    uneven_periods: bool = False,
    totals: str | None = None,
) -> xr.Dataset:
    """Turn a long table, with a row for each cell and period, into a panel.

    Parameters
    ----------
    frame : pandas.DataFrame or geopandas.GeoDataFrame
        In any order of rows. It is not changed.
    cell, time : str
        The columns, or levels of the index, that hold each row's unit and period. `time` may be
        several, as in ["year", "month"].
    x, y : str, optional
        The columns of longitudes and latitudes, or of eastings and northings. For a
        GeoDataFrame, the default is the centroid of each shape.
    crs : str, int or pyproj.CRS, optional
        Of the coordinates. A column whose name starts with "lon" is taken to be in degrees.
    date_format : str, optional
        How periods are written, such as "%d/%m/%Y", where that can be read in two ways.
    decimal : {".", ","}, optional
        The decimal mark of numbers that are held as text.
    missing, zero : str or list of str, optional
        The marks that stand for no value, and for 0, such as "-".
    uneven_periods : bool
        Accept periods that are not evenly spaced, such as elections. Lags are then refused.
    totals : {"drop", "keep"}, optional
        What to do with a cell that is the sum of the others. Needed if one is.

    Returns
    -------
    xarray.Dataset
        On (cell, time), with NaN where a row is absent. As from a file, ids become text and years
        become dates. A column of text becomes a grouping: codes, with their names in the
        attribute `labels`. A column with one value in each cell has no time axis.

    Examples
    --------
    >>> frame = pd.DataFrame({"state": ["AL", "AL", "AZ"], "year": [2002, 2001, 2001]})
    >>> as_panel(frame.assign(tax=[2, 1, 3]), cell="state", time="year")["tax"].values.tolist()
    [[1.0, 2.0], [3.0, nan]]
    """
    if not isinstance(frame, pd.DataFrame):
        raise CausalgridError(f"as_panel takes a DataFrame, not a {type(frame).__name__}.")
    others = {*frame.columns, *frame.index.names} - {cell, x, y, *np.atleast_1d(time)}
    own = {name: other for name, other in STAND_INS.items() if name in others}
    frame, shapes = frame.rename(columns=own).rename_axis(index=own), None
    if has_shapes(frame):
        shapes = _cell_shapes(frame, cell, frame.crs if x else crs or frame.crs)
        if not (x or y):
            (x, y), crs = CENTROID, shapes.crs
            centres = shapely.centroid(frame.geometry.to_numpy())
            frame = frame.assign(**{x: shapely.get_x(centres), y: shapely.get_y(centres)})
    keys = {"data": frame, "cell": cell, "time": time, "x": x, "y": y, "crs": crs}
    keys |= {"missing": missing, "zero": zero, "totals": totals}
    keys |= {"date_format": date_format, "decimal": decimal, "uneven_periods": uneven_periods}
    panel = _with_own_names(build_panel({"panel": keys}), own)
    return shapes.attached_to(panel) if shapes else panel


def _cell_shapes(frame: gpd.GeoDataFrame, cell: str, crs: Any) -> CellShapes:
    with located("as_panel"):
        table = open_frame(frame, None)
        table.load([column := table.require(cell)])
    ids = pd.Index(table.labels(column).to_pandas())
    first = ~ids.duplicated()
    shapes = frame.geometry[first].set_axis(ids[first])
    return CellShapes(shapes.copy, crs)


def _with_own_names(panel: xr.Dataset, own: dict[str, str]) -> xr.Dataset:
    """With the user's `x` and `y` as variables. The coordinates then become `lon` and `lat`."""
    if own and "x" in panel.coords:
        if panel["x"].attrs.get("standard_name") != "longitude":
            raise CausalgridError(
                f"The panel keeps the name {min(own)!r} for its coordinates. Rename that column."
            )
        if taken := panel.data_vars.keys() & {"lon", "lat"}:
            raise CausalgridError(
                f"With a column {min(own)!r}, the coordinates are called 'lon' and 'lat', but the "
                f"frame also has {min(map(str, taken))!r}. Rename it, or give it as x or y."
            )
        panel = panel.rename(x="lon", y="lat")
    return panel.rename({other: name for name, other in own.items() if other in panel})
