"""Where the pixels of a NetCDF lie: its axes, and its grid mapping."""

import re

import numpy as np
import xarray as xr
from affine import Affine
from pyproj import CRS
from pyproj.exceptions import CRSError

from causalgrid.errors import CausalgridError, listing
from causalgrid.geodesy import EARTH, LONLAT
from causalgrid.io.crs import choose_crs

DEGREES = {"x": ("lon", "longitude", "degreeeast"), "y": ("lat", "latitude", "degreenorth")}
ROTATED = {"x": ("rlon", "grid_longitude"), "y": ("rlat", "grid_latitude")}
# The rows of a Gaussian grid stray from even spacing by less than this share of a pixel.
MOST_UNEVEN = 0.02


def find_axis(dataset: xr.Dataset, axis: str) -> str:
    known = {axis, f"projection_{axis}_coordinate", *DEGREES[axis], *ROTATED[axis]}
    for dim in dataset.dims:
        if dim in dataset.coords and _words(dataset[dim]) & known:
            return str(dim)
    raise CausalgridError(
        f"none of its dimensions ({listing(dataset.dims)}) has {DEGREES[axis][1]}s or {axis} "
        "coordinates. Regrid it to rows and columns, for example with `cdo remapcon`."
    )


def placement(
    dataset: xr.Dataset, data: xr.DataArray, x: str, y: str, configured: str | None
) -> tuple[CRS, Affine]:
    crs = choose_crs(configured, None if configured else _own_crs(dataset, data, x, y))
    if is_rotated := crs.is_geographic and crs.is_derived:
        crs = _rotated_in_metres(crs)
    (left, across), (top, down) = (_spacing(dataset[dim], crs, is_rotated) for dim in (x, y))
    return crs, Affine(across, 0, left, 0, down, top)


def _words(coordinate: xr.DataArray) -> set[str]:
    said = [
        coordinate.name,
        *(coordinate.attrs.get(k, "") for k in ("standard_name", "units", "axis")),
    ]
    return {re.sub("^degrees?_?", "degree", str(word).lower()) for word in said}


def _in_km(coordinate: xr.DataArray) -> bool:
    return bool(re.fullmatch("km|kilomet(er|re)s?", str(coordinate.attrs.get("units")).lower()))


def _own_crs(dataset: xr.Dataset, data: xr.DataArray, x: str, y: str) -> CRS | str | None:
    named = str(data.attrs.get("grid_mapping", "")).strip()
    # The extended form has a mapping for each set of coordinates: "osgb: x y wgs84: lat lon".
    pairs = re.findall(r"(\S+?):((?:\s*[^\s:]+(?=\s|$))*)", named)
    named = next((name for name, axes in pairs if x in axes.split()), named)
    in_degrees = _words(dataset[x]) & set(DEGREES["x"]) and _words(dataset[y]) & set(DEGREES["y"])
    for name in (named, "spatial_ref", "crs"):
        about = dict(dataset[name].attrs) if name in dataset.variables else {}
        if about.keys() & {"crs_wkt", "spatial_ref"}:
            return _from_cf(about, name)
        is_plain = about.get("grid_mapping_name") == "latitude_longitude"
        if is_plain and not about.get("longitude_of_prime_meridian"):
            return LONLAT
        if "grid_mapping_name" in about:
            if _in_km(dataset[x]):  # CF gives these in the units of the axes
                about |= {k: 1000 * about.get(k, 0) for k in ("false_easting", "false_northing")}
            return _from_cf(about, name)
    return LONLAT if in_degrees else data.attrs.get("crs")


def _from_cf(about: dict, name: str) -> CRS:
    try:
        return CRS.from_cf(about)
    except (CRSError, KeyError, TypeError, ValueError) as error:
        raise CausalgridError(
            f"its grid mapping {name!r} cannot be read ({str(error)[:80]}). Set 'crs'."
        ) from None


def _rotated_in_metres(crs: CRS) -> CRS:
    """A rotated pole, as CORDEX's, as a projection: its degrees are no longitudes and latitudes."""
    about = crs.to_cf()
    if about.get("grid_mapping_name") != "rotated_latitude_longitude":
        raise CausalgridError("its CRS is not read. Regrid it, for example with `cdo remapcon`.")
    return CRS(
        f"+proj=ob_tran +o_proj=eqc +o_lat_p={about['grid_north_pole_latitude']} "
        f"+o_lon_p={about.get('north_pole_grid_longitude', 0)} "
        f"+lon_0={180 + about['grid_north_pole_longitude']} +R={EARTH.a} +units=m"
    )


def _spacing(coordinate: xr.DataArray, crs: CRS, is_rotated: bool) -> tuple[float, float]:
    """The outer edge of the first pixel, and the signed size of a pixel."""
    # Through text, so that 0.1 in single precision is 0.1.
    centres = coordinate.values.astype(str).astype(float)
    if len(centres) < 2:
        raise CausalgridError(f"with one {coordinate.name}, the size of its pixels is unknown.")
    if crs.is_geographic:
        centres = np.unwrap(centres, period=360)
    elif is_rotated:
        centres = np.unwrap(centres, period=360)
        centres = np.radians(centres - 360 * np.round(centres.mean() / 360)) * EARTH.a
    elif _in_km(coordinate):
        centres = centres * 1000 / crs.axis_info[0].unit_conversion_factor
    step = (centres[-1] - centres[0]) / (len(centres) - 1)
    if np.abs(
        centres - np.linspace(centres[0], centres[-1], len(centres))
    ).max() > MOST_UNEVEN * abs(step):
        raise CausalgridError(f"its {coordinate.name} is not evenly spaced. Sort or regrid it.")
    return centres[0] - step / 2, step
