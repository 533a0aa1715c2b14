"""A DataArray or a Dataset in memory, as it would be if it were saved and opened again."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import xarray as xr

from causalgrid.errors import CausalgridError
from causalgrid.io.rasters.cf_time import DECODED_FROM
from causalgrid.io.stamps import EPOCH
from causalgrid.io.tables.dates import parse_dates

FILL_MARKERS = "_FillValue", "missing_value", "nodata"


def as_stored(data: Any, decode_times: bool) -> xr.Dataset:
    """It shares the values of `data`, but neither its attributes nor its open file."""
    dataset = _as_dataset(data)
    for variable in dataset.variables.values():
        # xarray, rioxarray and odc-geo keep these where the CF conventions do not.
        for key in variable.encoding.keys() & {"grid_mapping", "bounds"}:
            variable.attrs[key] = variable.encoding.pop(key)
        marker = variable.attrs.pop("nodata", None)
        if marker is not None and not variable.attrs.keys() & FILL_MARKERS:
            variable.attrs["_FillValue"] = marker
        for key in variable.attrs.keys() & variable.encoding.keys():
            del variable.encoding[key]
    # xarray holds pandas' own types, such as periods, but its decoder fails on them.
    others = {n: v for n, v in dataset.variables.items() if not isinstance(v.dtype, np.dtype)}
    dataset = xr.decode_cf(
        dataset.drop_vars(others), decode_times=decode_times, decode_timedelta=False
    ).assign(others)
    if decode_times:
        return dataset
    times = {name: _as_days(v) for name, v in dataset.variables.items() if _holds_dates(name, v)}
    return dataset.assign_coords(times)


def _as_dataset(data: Any) -> xr.Dataset:
    if isinstance(data, xr.DataArray):
        is_named = data.name is not None and data.name not in (*data.coords, *data.dims)
        data = data.to_dataset(name=str(data.name) if is_named else "values")
    if not isinstance(data, xr.Dataset):
        raise CausalgridError(
            "a raster must be an xarray.DataArray or Dataset. For a table, choose another 'kind'."
        )
    return data.copy()


def _holds_dates(name: object, variable: xr.Variable) -> bool:
    if not variable.ndim or variable.dtype.kind in "biuf":
        return False
    return (
        variable.dtype.kind == "M"
        or name in ("time", "year")
        or hasattr(variable.values.flat[0], "calendar")
    )


def _as_days(variable: xr.Variable) -> xr.Variable:
    """Dates of any type or spelling, as numbers with units and a calendar."""
    has_zone = isinstance(variable.dtype, pd.DatetimeTZDtype)  # the local date counts, as in tables
    dates = variable.to_index().tz_localize(None).to_numpy() if has_zone else variable.values
    if dates.dtype.kind != "M" and not hasattr(dates.flat[0], "calendar"):
        labels = pd.Index(dates.tolist())
        labels = labels.start_time if isinstance(labels, pd.PeriodIndex) else labels
        dates = parse_dates(pa.chunked_array([labels.astype(str).tolist()])).start
        dates = dates.astype("datetime64[s]")
    if pd.isna(dates).any():
        raise CausalgridError("not all of its times are dates. Convert them with to_datetime.")
    about = variable.attrs | {DECODED_FROM: variable.encoding.get("units", EPOCH)}
    days = xr.Variable(variable.dims, dates, about, {"units": EPOCH, "dtype": float})
    return xr.coders.CFDatetimeCoder().encode(days)


def with_zero_as_data(data: Any) -> xr.Dataset:
    """Without a tag that makes 0 no data, and with the zeros back where such a tag masked them."""
    dataset = _as_dataset(data)
    for name, array in dataset.data_vars.items():
        for key in FILL_MARKERS:
            if np.array_equal(array.attrs.get(key, 1), 0):
                del array.attrs[key]
        if array.encoding.get("_FillValue") == 0:
            dataset[name] = array.fillna(0)
    return dataset


def band_names(data: xr.DataArray, along: str | None) -> list[str | None]:
    """The bands' descriptions, which rioxarray keeps in `long_name`."""
    count, names = data.sizes[along] if along else 1, data.attrs.get("long_name")
    is_described = along == "band" and isinstance(names, tuple | list) and len(names) == count
    return list(names) if names and is_described else [None] * count
