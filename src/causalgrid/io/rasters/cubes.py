"""NetCDF, Zarr and xarray's own objects, read by the CF conventions."""

import re
import warnings
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from pathlib import Path
from threading import Lock

import numpy as np
import xarray as xr

from causalgrid.arrays import Bools
from causalgrid.config.base import InMemory, Input, Source
from causalgrid.config.rasters import RasterFiles
from causalgrid.errors import CausalgridError, listing, located, suggestion
from causalgrid.io import containers
from causalgrid.io.producers import Era5
from causalgrid.io.rasters.cf_space import find_axis, placement
from causalgrid.io.rasters.cf_time import TimeAxis, as_written, is_time, time_axis
from causalgrid.io.rasters.data_arrays import as_stored, band_names
from causalgrid.io.rasters.tiles import CUBES, Pixels, Tile, Window, checked_degrees, zipped_raster
from causalgrid.io.rasters.validity import (
    Validity,
    are_whole,
    named_classes,
    stated_ends,
    stored_limits,
)
from causalgrid.io.truncation import check_netcdf, decoding
from causalgrid.io.vectors import choose_part

PLACES = "lon", "lat", "longitude", "latitude"
# NetCDF reads one thing at a time anyway. A file is closed after each, or it would stay locked.
_READING = Lock()


@dataclass(frozen=True)
class Cube:
    tile: Tile
    units: str
    time: TimeAxis | None
    is_accumulated: bool = False  # over a time that the file does not state
    ends_at_stamp: bool = False
    is_total: bool = False  # over each step, as rain is


def is_cube(path: Input, source: Source | None = None) -> bool:
    """With its `source`, also if it is in a zip."""
    if isinstance(path, InMemory):
        return isinstance(path.value, xr.DataArray | xr.Dataset)
    member = zipped_raster(path, source) if source else None
    return containers.inner_suffix(Path(member or path)) in CUBES


def open_dataset(path: Input, decode_times: bool = True, is_checked: bool = False) -> xr.Dataset:
    if isinstance(path, InMemory):
        with warnings.catch_warnings(action="ignore", category=xr.SerializationWarning):
            return as_stored(path.value, decode_times)
    path = containers.unpacked(path) if path.suffix.lower() in containers.STREAMS else path
    with decoding(), warnings.catch_warnings(action="ignore"):
        if not is_checked:
            check_netcdf(path)
        engine = "zarr" if path.suffix == ".zarr" else "netcdf4"
        dataset = xr.open_dataset(
            path, engine=engine, cache=False, decode_timedelta=False, decode_times=False
        )
        if not decode_times:
            return dataset
        for variable in dataset.variables.values():
            if " since " in (units := str(variable.attrs.get("units"))):
                variable.attrs["units"] = as_written(units)
        return xr.decode_cf(dataset, decode_timedelta=False)


def open_cube(given: Input, spec: RasterFiles, wanted: Sequence[float] = ()) -> Cube:
    """The `wanted` values are data, even outside a valid range."""
    path, member = given, zipped_raster(given, spec)
    if isinstance(given, Path) and (member or given.suffix.lower() in containers.STREAMS):
        with located(given.name):
            path = containers.unpacked(given, member)
    with located(given.name), open_dataset(path, decode_times=False) as dataset:
        x, y = find_axis(dataset, "x"), find_axis(dataset, "y")
        maps = [str(name) for name, data in dataset.data_vars.items() if {x, y} <= set(data.dims)]
        # A projected grid often comes with the longitude and latitude of each pixel.
        likely = [name for name in maps if name.lower() not in PLACES] or maps
        name = choose_part("variable", maps if spec.variable else likely, spec.variable, "variable")
        data, chosen = dataset[name], _selected(dataset[name], spec)
        time = next((str(d) for d in data.dims if d not in chosen and is_time(dataset[d])), None)
        has_bands = isinstance(path, InMemory) and "band" in data.dims and "band" not in chosen
        along = time or ("band" if has_bands else None)
        chosen |= {d: 0 for d in data.dims if d not in (along, y, x) and data.sizes[d] == 1}
        data = data.isel(chosen)
        if dim := next((d for d in data.dims if d not in (along, y, x)), None):
            raise CausalgridError(
                f"it has the further dimension {dim!r}. Set 'select: {{{dim}: VALUE}}' to one of: "
                f"{listing(data[dim].values)}."
            )
        crs, transform = placement(dataset, data, x, y, spec.crs)
        # An offset that the user gives is from UTC, and takes the place of the file's.
        in_utc = bool(getattr(getattr(spec, "daily", None), "utc_offset", 0))
        axis = time_axis(dataset, time, in_utc) if time else None
    has_data = _validity(data, spec.nodata, [*wanted, *named_classes(spec)])

    def read(bands: Sequence[int], window: Window) -> Pixels:
        where: dict = {y: slice(window[1], window[3]), x: slice(window[0], window[2])}
        if along:
            where[along] = slice(min(bands), max(bands) + 1)
        with _READING, located(given.name), decoding(), open_dataset(path, False, True) as again:
            values = again.variables[name].isel(chosen | where).load().transpose(..., y, x).values
        if not along:
            values = values[None]
        elif list(bands) != list(range(min(bands), max(bands) + 1)):
            values = values[np.array(bands) - min(bands)]
        kind = "uint8" if values.dtype == bool else values.dtype.newbyteorder("=")
        values = np.ascontiguousarray(values, kind)
        return values, has_data(values)

    chunks = data.encoding.get("preferred_chunks", {})
    block = (chunks.get(along, 1), chunks.get(y, 1), chunks.get(x, data.sizes[x]))
    bands = band_names(data, along)
    tile = Tile(given, crs, transform, data.sizes[x], data.sizes[y], block, bands, read)
    units, step = str(data.attrs.get("units", "")), data.attrs.get("GRIB_stepType")
    is_era5 = name in Era5.ACCUMULATED and (units in Era5.UNITS or step is not None)
    return Cube(
        checked_degrees(tile),
        units,
        axis,
        is_accumulated=is_era5 or step == "accum",
        ends_at_stamp=step in Era5.ENDS_AT_STAMP,
        is_total=f"{time}: sum" in str(data.attrs.get("cell_methods")),
    )


def _selected(data: xr.DataArray, spec: RasterFiles) -> dict[Hashable, int]:
    chosen: dict[Hashable, int] = {}
    for dim, wanted in spec.select.items():
        if dim not in data.dims:
            raise CausalgridError(
                f"select: there is no dimension {dim!r}. {suggestion(dim, data.dims)}"
            )
        values = data[dim].values
        is_number = values.dtype.kind in "iuf" and re.fullmatch(r"-?[\d.]+", wanted)
        hits = (
            np.isclose(values, float(wanted), 1e-6, 0)
            if is_number
            else values.astype(str) == wanted
        )
        if not hits.any():
            raise CausalgridError(f"select: {dim} has no {wanted!r}, only {listing(values)}.")
        chosen[dim] = int(hits.argmax())
    return chosen


def _validity(
    data: xr.DataArray, nodata: Sequence[float], wanted: Sequence[float]
) -> Callable[[np.ndarray], Bools]:
    """xarray masks the fill value, and leaves the rest of what netCDF4 masks to us."""
    from netCDF4 import default_fillvals

    packing, ends, markers = data.encoding, stated_ends(data.attrs), list(nodata)
    stored = np.dtype(packing.get("dtype", data.dtype))
    scale, offset = float(packing.get("scale_factor", 1)), float(packing.get("add_offset", 0))
    # Of a NetCDF, which alone has this key. Bytes have too few values to spare one.
    has_default_fill = "contiguous" in packing and "_FillValue" not in packing
    if str(packing.get("_Unsigned")).lower() == "true":
        if are_whole(ends):
            ends = [end and int(end) % 256**stored.itemsize for end in ends]
    elif stored.kind in "iu" and stored.itemsize > 1 and has_default_fill:
        markers += {float(default_fillvals[stored.str[1:]])} - {*wanted}
    limits = stored_limits(ends, stored, scale, offset)
    if (scale, offset) == (1, 0):
        return Validity(markers, limits, wanted)
    has_data = Validity(markers, limits)
    if limits is None and not markers:
        return has_data

    def of_unpacked(values: np.ndarray) -> Bools:
        packed = (values - offset) / scale
        return has_data(np.rint(packed) if stored.kind in "iu" else packed)

    return of_unpacked
