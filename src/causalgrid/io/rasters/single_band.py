"""Rasters of one band and no date, in which 0 is a value: years of loss, and masks."""

from collections.abc import Sequence

from causalgrid.config.base import InMemory, Source
from causalgrid.config.rasters import RasterFiles
from causalgrid.errors import CausalgridError, located
from causalgrid.io.rasters.cubes import open_cube
from causalgrid.io.rasters.data_arrays import with_zero_as_data
from causalgrid.io.rasters.tiles import Tile, check_distinct_extents, open_tile
from causalgrid.io.rasters.validity import named_classes


def open_single_bands(
    source: Source, nodata: Sequence[float] = (), remedy: str = "Narrow 'path' to one of them."
) -> list[Tile]:
    """`remedy` is for two files with the same extent."""
    # 0 is no event, or no tree cover, even in files that tag it as no data.
    tiles = [open_tile(path, source, nodata, zero_is_data=True) for path in source.files()]
    wanted = [0, *named_classes(source)]
    for array in source.data or ():
        with located(array.name):
            whole = InMemory(with_zero_as_data(array.value))
        tiles.append(
            open_cube(
                whole, RasterFiles(data=[whole], crs=source.crs, nodata=[*nodata]), wanted
            ).tile
        )
    check_distinct_extents(tiles, remedy)
    if layered := [tile.path.name for tile in tiles if len(tile.band_names) > 1]:
        raise CausalgridError(f"{layered[0]} has several bands. Save the one that counts alone.")
    return tiles
