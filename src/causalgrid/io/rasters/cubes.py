"""NetCDF, Zarr and xarray's own objects, read by the CF conventions."""

import re
import warnings
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from threading import Lock

import cftime
import numpy as np
import xarray as xr
from affine import Affine
from pyproj import CRS

from causalgrid.arrays import Floats
from causalgrid.config.base import InMemory, Input
from causalgrid.config.rasters import RasterFiles
from causalgrid.errors import CausalgridError, listing, located, suggestion
from causalgrid.geodesy import LONLAT
from causalgrid.io.crs import choose_crs
from causalgrid.io.rasters.data_arrays import as_stored, band_names
from causalgrid.io.rasters.tiles import Pixels, Tile, Window, checked_degrees, has_data
from causalgrid.io.stamps import EPOCH, REAL_CALENDARS, day_numbers
from causalgrid.io.truncation import check_netcdf, decoding
from causalgrid.io.vectors import choose_part

SUFFIXES = (".nc", ".nc4", ".cdf", ".zarr")
DEGREES = {"x": ("lon", "longitude", "degreeeast"), "y": ("lat", "latitude", "degreenorth")}
# The rows of a Gaussian grid stray from even spacing by less than this share of a pixel.
MOST_UNEVEN = 0.02
# NetCDF reads one thing at a time anyway. A file is closed after each, or it would stay locked.
_READING = Lock()


@dataclass(frozen=True)
class Cube:
    tile: Tile
    units: str
    days: Floats | None  # (band,) stamps or (band, 2) bounds, in days since 1970 of `calendar`
    calendar: str


def is_cube(path: Input) -> bool:
    if isinstance(path, InMemory):
        return isinstance(path.value, xr.DataArray | xr.Dataset)
    return path.suffix.lower() in SUFFIXES


def open_dataset(path: Input, decode_times: bool = True, is_checked: bool = False) -> xr.Dataset:
    if isinstance(path, InMemory):
        with warnings.catch_warnings(action="ignore", category=xr.SerializationWarning):
            return as_stored(path.value, decode_times)
    with decoding(), warnings.catch_warnings(action="ignore"):
        if not is_checked:
            check_netcdf(path)
        engine = "zarr" if path.suffix == ".zarr" else "netcdf4"
        return xr.open_dataset(
            path, engine=engine, cache=False, decode_timedelta=False, decode_times=decode_times
        )


def open_cube(path: Input, spec: RasterFiles) -> Cube:
    with located(path.name), open_dataset(path, decode_times=False) as dataset:
        x, y = _axis(dataset, "x"), _axis(dataset, "y")
        maps = [str(name) for name, data in dataset.data_vars.items() if {x, y} <= set(data.dims)]
        name = choose_part("variable", maps, spec.variable, "variable")
        data, chosen = dataset[name], _selected(dataset[name], spec)
        time = next((str(d) for d in data.dims if d not in chosen and _is_time(dataset[d])), None)
        has_bands = isinstance(path, InMemory) and "band" in data.dims and "band" not in chosen
        along = time or ("band" if has_bands else None)
        chosen |= {d: 0 for d in data.dims if d not in (along, y, x) and data.sizes[d] == 1}
        data = data.isel(chosen)
        if dim := next((d for d in data.dims if d not in (along, y, x)), None):
            raise CausalgridError(
                f"it has the further dimension {dim!r}. Set 'select: {{{dim}: VALUE}}' to one of: "
                f"{listing(data[dim].values)}."
            )
        crs = choose_crs(spec.crs, None if spec.crs else _own_crs(dataset, data, x, y))
        (left, across), (top, down) = _spacing(dataset[x], crs), _spacing(dataset[y], crs)
        days, calendar = _days(dataset, time) if time else (None, "standard")
    scale, offset = data.encoding.get("scale_factor", 1), data.encoding.get("add_offset", 0)
    markers = set() if spec.nodata is None else {float(spec.nodata * scale + offset)}
    limits = _valid_range(data)

    def read(bands: Sequence[int], window: Window) -> Pixels:
        where: dict = {y: slice(window[1], window[3]), x: slice(window[0], window[2])}
        if along:
            where[along] = slice(min(bands), max(bands) + 1)
        with _READING, located(path.name), decoding(), open_dataset(path, False, True) as again:
            values = again.variables[name].isel(chosen | where).load().transpose(..., y, x).values
        if not along:
            values = values[None]
        elif list(bands) != list(range(min(bands), max(bands) + 1)):
            values = values[np.array(bands) - min(bands)]
        kind = "uint8" if values.dtype == bool else values.dtype.newbyteorder("=")
        values = np.ascontiguousarray(values, kind)
        valid = has_data(values, markers)
        if limits:
            valid &= (values >= limits[0]) & (values <= limits[1])
        return values, valid

    chunks = data.encoding.get("preferred_chunks", {})
    block = (chunks.get(along, 1), chunks.get(y, 1), chunks.get(x, data.sizes[x]))
    transform = Affine(across, 0, left, 0, down, top)
    bands = band_names(data, along)
    tile = Tile(path, crs, transform, data.sizes[x], data.sizes[y], block, bands, read)
    return Cube(checked_degrees(tile), str(data.attrs.get("units", "")), days, calendar)


def _words(coordinate: xr.DataArray) -> set[str]:
    said = [
        coordinate.name,
        *(coordinate.attrs.get(k, "") for k in ("standard_name", "units", "axis")),
    ]
    return {re.sub("^degrees?_?", "degree", str(word).lower()) for word in said}


def _axis(dataset: xr.Dataset, axis: str) -> str:
    known = {axis, f"projection_{axis}_coordinate", *DEGREES[axis]}
    for dim in dataset.dims:
        if dim in dataset.coords and _words(dataset[dim]) & known:
            return str(dim)
    raise CausalgridError(
        f"none of its dimensions ({listing(dataset.dims)}) has {DEGREES[axis][1]}s or {axis} "
        "coordinates. Regrid it to rows and columns, for example with `cdo remapcon`."
    )


def _is_time(coordinate: xr.DataArray) -> bool:
    return coordinate.name in ("time", "year") or " since " in str(coordinate.attrs.get("units"))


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


def _own_crs(dataset: xr.Dataset, data: xr.DataArray, x: str, y: str) -> CRS | str | None:
    for name in (data.attrs.get("grid_mapping"), "spatial_ref", "crs"):
        about = dataset[name].attrs if name in dataset.variables else {}
        if about.keys() & {"crs_wkt", "spatial_ref", "grid_mapping_name"}:
            return CRS.from_cf(about)
    in_degrees = _words(dataset[x]) & set(DEGREES["x"]) and _words(dataset[y]) & set(DEGREES["y"])
    return LONLAT if in_degrees else data.attrs.get("crs")


def _spacing(coordinate: xr.DataArray, crs: CRS) -> tuple[float, float]:
    """The outer edge of the first pixel, and the signed size of a pixel."""
    # Through text, so that 0.1 in single precision is 0.1.
    centres = coordinate.values.astype(str).astype(float)
    if len(centres) < 2:
        raise CausalgridError(f"with one {coordinate.name}, the size of its pixels is unknown.")
    if crs.is_geographic:
        centres = np.unwrap(centres, period=360)
    elif coordinate.attrs.get("units") == "km":
        centres = centres * 1000 / crs.axis_info[0].unit_conversion_factor
    step = (centres[-1] - centres[0]) / (len(centres) - 1)
    if np.abs(
        centres - np.linspace(centres[0], centres[-1], len(centres))
    ).max() > MOST_UNEVEN * abs(step):
        raise CausalgridError(f"its {coordinate.name} is not evenly spaced. Sort or regrid it.")
    return centres[0] - step / 2, step


def _valid_range(data: xr.DataArray) -> tuple[float, float] | None:
    about, packing = data.attrs, data.encoding
    ends = np.array(about.get("valid_range", [about.get("valid_min"), about.get("valid_max")]))
    limits = np.array(
        [-np.inf if ends[0] is None else ends[0], np.inf if ends[1] is None else ends[1]], float
    )
    if np.isinf(limits).all():
        return None
    # By the conventions the range is in packed units; whole numbers show that it is so here.
    if "scale_factor" in packing and all(
        end is None or isinstance(end, int | np.integer) for end in ends
    ):
        limits = (limits + np.array([-0.5, 0.5])) * packing["scale_factor"] + packing.get(
            "add_offset", 0
        )
    return limits.min(), limits.max()


def _days(dataset: xr.Dataset, time: str) -> tuple[Floats, str]:
    about = dataset[time].attrs
    units, calendar = str(about.get("units", "")), str(about.get("calendar", "standard")).lower()
    bounds = about.get("bounds", f"{time}_bnds")
    values = dataset[bounds if bounds in dataset.variables else time].transpose(time, ...).values
    counted = re.match(r"(month|year)s? since (\d+)(?:-(\d+))?", units)
    if counted and bounds not in dataset.variables:
        months = np.floor(values * (12 if counted[1] == "year" else 1) + 1e-6).astype(int)
        months += 12 * (int(counted[2]) - 1970) + int(counted[3] or 1) - 1
        return day_numbers(months.astype("datetime64[M]")), "standard"
    if (
        " since " not in units
        and values.dtype.kind in "iuf"
        and (np.abs(values - 2000) < 500).all()
    ):
        months = np.floor(12 * (values - 1970.0) + 1e-3).astype(int)
        return day_numbers(months.astype("datetime64[M]")), "standard"
    try:
        dates = cftime.num2date(values, units, calendar)
        days = np.asarray(cftime.date2num(dates, EPOCH, calendar), float)
    except (ValueError, TypeError):
        raise CausalgridError(
            f"its {time!r} holds neither years nor dates. Give it units such as '{EPOCH}'."
        ) from None
    return days, "standard" if calendar in REAL_CALENDARS else calendar
