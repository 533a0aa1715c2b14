"""The CRS of an input: the config's word, or else the file's."""

from typing import Any

from pyproj import CRS
from pyproj.exceptions import CRSError

from causalgrid.errors import CausalgridError


def choose_crs(configured: str | None, in_file: Any = None) -> CRS:
    if not (configured or in_file):
        raise CausalgridError(
            "it names no CRS. Set 'crs' beside its path, as in {path: FILE, crs: 'EPSG:4326'}."
        )
    try:
        # As a plain CRS: the subclasses that pyproj makes of CF attributes cannot be made 2D.
        return CRS(configured or in_file).to_2d()
    except CRSError:
        raise CausalgridError(
            f"{configured or in_file!r} is not a known CRS. Set 'crs' to such as 'EPSG:32618'."
        ) from None
