"""A raster file of any format as a tile of pixels, and one tile sampled onto another's."""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import rasterio
from affine import Affine
from pyproj import CRS
from rasterio.enums import MaskFlags

from causalgrid.arrays import Bools, Floats
from causalgrid.config.base import Input, Source
from causalgrid.errors import CausalgridError, located
from causalgrid.geodesy import metres_per_unit, same_crs, transformer
from causalgrid.io import containers
from causalgrid.io.crs import choose_crs
from causalgrid.io.producers import Chirps, Modis
from causalgrid.io.rasters.validity import Validity, named_classes, stated_ends, stored_limits
from causalgrid.io.truncation import check_length
from causalgrid.io.vectors import choose_part

Window = tuple[int, int, int, int]  # left, top, right, bottom
Pixels = tuple[np.ndarray, Bools]  # (band, row, column): the values, and where there are data

# Tiles whose pixels agree to this share of a pixel are on one lattice.
ALIGNED = 0.01
# Each window is decoded once, so a large cache would only hold memory.
GDAL_CACHE_BYTES = 2**24
# These read what lies past the end of a file as zeros.
RAW_DRIVERS = "ENVI", "EHdr"
CUBES = ".nc", ".nc4", ".cdf", ".zarr"
ZIPPED = *CUBES[:3], ".tif", ".tiff", ".grib", ".grb", ".grib2", ".grb2", ".bil", ".asc", ".img"
USUAL_NODATA = (-999, -9999, -99999, -32767, -32768, -2147483648)


@dataclass(frozen=True, eq=False)
class Tile:
    path: Input
    crs: CRS
    transform: Affine
    width: int
    height: int
    block: tuple[int, int, int]  # bands, rows and columns that are stored together
    band_names: Sequence[str | None]
    read: Callable[[Sequence[int], Window], Pixels]
    grib_tags: Sequence[Mapping[str, str]] = ()  # of each band

    @property
    def lattice(self) -> tuple[object, ...]:
        return self.crs.srs, self.transform[:6], self.width, self.height

    @property
    def pixel_metres(self) -> float:
        return abs(self.transform.determinant) ** 0.5 * metres_per_unit(self.crs)

    def corners(self, window: Window | None = None) -> np.ndarray:
        """(2, 4): the x and y of the corners of the tile, or of a window of it."""
        left, top, right, bottom = window or (0, 0, self.width, self.height)
        corners = (left, top), (right, top), (right, bottom), (left, bottom)
        return np.array([self.transform @ corner for corner in corners]).T

    @cached_property
    def bounds(self) -> list[float]:
        corners = self.corners()
        return [*corners.min(axis=1).tolist(), *corners.max(axis=1).tolist()]

    def may_overlap(self, other: "Tile") -> bool:
        (west, south, east, north), box = self.bounds, other.bounds
        is_apart = box[0] >= east or box[1] >= north or box[2] <= west or box[3] <= south
        return not is_apart or self.crs.srs != other.crs.srs

    def near(self, longitude: float) -> list["Tile"]:
        """The tile, at each turn of the globe at which it is within 180 degrees of `longitude`."""
        if not self.crs.is_geographic:
            return [self]
        x = self.corners()[0] - longitude
        turns = [turn for turn in (0, -360, 360) if x.min() + turn < 180 and x.max() + turn > -180]
        return [replace(self, transform=Affine.translation(t, 0) @ self.transform) for t in turns]


def zipped_raster(path: Input, source: Source) -> str | None:
    """Its name within the file, if that is a zip."""
    if not isinstance(path, Path) or path.suffix.lower() != ".zip":
        return None
    with located(path.name):
        names = containers.members(path, ZIPPED)
        return choose_part("raster", names, source.layer) if names else None


def open_tile(
    path: Path, source: Source, nodata: Sequence[float] = (), zero_is_data: bool = False
) -> Tile:
    """Any raster that GDAL reads."""
    name = containers.gdal_path(path, zipped_raster(path, source))
    with located(path.name), _opened(name) as file:
        if file.transform.is_identity or not file.count:
            raise CausalgridError(
                "it has no place on the map. Give a GeoTIFF with its coordinates."
            )
        is_raw = file.driver in RAW_DRIVERS and name == str(path)
        if is_raw and "NBITS" not in file.tags(1, "IMAGE_STRUCTURE"):
            depth = sum(np.dtype(kind).itemsize for kind in file.dtypes)
            check_length(path, file.width * file.height * depth)
        marks = file.nodata, *nodata, Chirps.NODATA if Chirps.NAME.search(path.name) else None
        markers = {v for v in marks if v is not None and (v or not zero_is_data)}
        wanted = named_classes(source) + ([0, Modis.UNBURNABLE] if zero_is_data else [])
        has_data = Validity(markers, _stated_range(file), wanted)
        grib = [*map(file.tags, file.indexes)] if "GRIB_VALID_TIME" in file.tags(1) else []
        has_mask = MaskFlags.per_dataset in file.mask_flag_enums[0]
        scales, offsets = np.array(file.scales), np.array(file.offsets)
        interleaved = file.interleaving == rasterio.enums.Interleaving.pixel
        rows, columns = file.block_shapes[0]
        block = (file.count if interleaved else 1, rows, columns)
        crs = choose_crs(source.crs, file.crs and file.crs.to_wkt())
        about = (crs, file.transform, file.width, file.height, block, file.descriptions)

    def read(bands: Sequence[int], window: Window) -> Pixels:
        spans = (window[1], window[3]), (window[0], window[2])
        with located(path.name), _opened(name) as file:
            values = file.read([band + 1 for band in bands], window=spans)
            valid = has_data(values)
            if has_mask:
                valid &= file.read_masks(1, window=spans) > 0
        scale, offset = (terms[list(bands), None, None] for terms in (scales, offsets))
        return values * scale + offset if (scale != 1).any() or offset.any() else values, valid

    return checked_degrees(Tile(path, *about, read, grib))


def _stated_range(file: rasterio.DatasetReader) -> Floats | None:
    """In stored units. GDAL keeps the tags of the HDF or NetCDF that a file was made from."""
    about = file.tags() | file.tags(1)
    # Such tags also outlive the unpacking of the values, after which they no longer hold.
    was_packed = about.get("scale_factor", "1") not in ("1", "1.0") and file.scales[0] == 1
    ends, stored = stated_ends(about), np.dtype(file.dtypes[0])
    if was_packed and stored.kind == "f":
        return None
    return stored_limits(ends, stored, file.scales[0], file.offsets[0])


def check_tagged(tile: Tile, values: np.ndarray, valid: Bools, nodata: Sequence[float]) -> None:
    if nodata or values.dtype.kind not in "if":
        return
    lowest = np.fmin.reduce(values, axis=None)
    # Among many real values, one may be just such a number by chance.
    if lowest in USUAL_NODATA and np.count_nonzero(valid & (values == lowest)) > (lowest == -999):
        raise CausalgridError(
            f"{tile.path.name} holds {lowest:g}, which looks like no data, though the file does "
            f"not say so. Set 'nodata: {lowest:.0f}', or any other number if it is a value."
        )


def checked_degrees(tile: Tile) -> Tile:
    x, y = np.abs(tile.corners())
    if tile.crs.is_geographic and (x.max() > 540 or y.max() > 100):
        raise CausalgridError(
            f"{tile.path.name}: its coordinates are not degrees, as its CRS says. Set 'crs'."
        )
    return tile


@contextmanager
def _opened(name: str) -> Iterator[rasterio.DatasetReader]:
    try:
        options = {"GDAL_CACHEMAX": GDAL_CACHE_BYTES, **containers.GDAL_OPTIONS}
        with rasterio.Env(**options), rasterio.open(name) as file:
            yield file
    except rasterio.errors.RasterioIOError as error:
        raise CausalgridError(
            f"this cannot be read as a raster ({error.__cause__ or error}). "
            "Check that it is complete."
        ) from None


# A raster with no coordinates gets an error of its own.
warnings.filterwarnings("ignore", category=rasterio.errors.NotGeoreferencedWarning)


def sample(tile: Tile, bands: Sequence[int], onto: Tile, window: Window) -> Pixels | None:
    """`tile` at the centres of the pixels in a window of `onto`, or None if it is not there."""
    if not tile.may_overlap(onto):
        return None
    left, top, right, bottom = window
    x, y = onto.corners(window)
    is_aligned = same_crs(tile.crs, onto.crs)
    if not is_aligned:
        box = transformer(onto.crs.srs, tile.crs.srs).transform_bounds(
            x.min(), y.min(), x.max(), y.max()
        )
        x, y = np.array(box)[[0, 2, 2, 0]], np.array(box)[[1, 1, 3, 3]]
    places = np.array(~tile.transform @ (x, y))
    corner = np.round(places[:, :1])
    expected = corner + np.array([[0, 1, 1, 0], [0, 0, 1, 1]]) * [[right - left], [bottom - top]]
    is_aligned = is_aligned and np.abs(places - expected).max() < ALIGNED
    low = np.clip(np.floor(places.min(axis=1) + ALIGNED), 0, [tile.width, tile.height]).astype(int)
    high = np.clip(np.ceil(places.max(axis=1) - ALIGNED), 0, [tile.width, tile.height]).astype(int)
    if (low >= high).any():
        return None
    pixels = tile.read(bands, (low[0], low[1], high[0], high[1]))
    shape = (len(bands), bottom - top, right - left)
    if is_aligned and pixels[0].shape == shape:
        return pixels
    values, valid = np.zeros(shape, pixels[0].dtype), np.zeros(shape, bool)
    for source, target in zip(pixels, (values, valid), strict=True):
        if is_aligned:
            (x0, y0), (x1, y1) = (np.array([low, high]) - corner.T).astype(int)
            target[:, y0:y1, x0:x1] = source
            continue
        from rasterio.warp import reproject

        reproject(
            source.view(np.uint8) if source.dtype == bool else source,
            target.view(np.uint8) if target.dtype == bool else target,
            src_transform=tile.transform @ Affine.translation(*low),
            src_crs=tile.crs.to_wkt(),
            dst_transform=onto.transform @ Affine.translation(left, top),
            dst_crs=onto.crs.to_wkt(),
        )
    return values, valid


def sample_mosaic(layers: Sequence[tuple[Tile, int]], onto: Tile, window: Window) -> Pixels:
    """A band of each tile, as `sample` gives it. The first with data counts."""
    samples = (pixels for tile, band in layers if (pixels := sample(tile, [band], onto, window)))
    if not (first := next(samples, None)):
        shape = 1, window[3] - window[1], window[2] - window[0]
        return np.zeros(shape, np.uint8), np.zeros(shape, bool)
    values, valid = first
    while not valid.all() and (later := next(samples, None)):
        values, valid = np.where(valid, values, later[0]), valid | later[1]
    return values, valid


def check_distinct_extents(tiles: Sequence[Tile], remedy: str) -> None:
    """Tiles may overlap, but two with the very same extent are different things."""
    seen: dict[object, Tile] = {}
    for tile in tiles:
        other = seen.setdefault(tuple(tile.corners().round(6).ravel()), tile)
        if other is not tile:
            raise CausalgridError(
                f"{other.path.name} and {tile.path.name} have the same extent. {remedy}"
            )
