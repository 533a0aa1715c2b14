"""Files that were cut short, in the formats whose readers would make up the rest or stop early."""

import struct
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from xml.parsers import expat
from zipfile import BadZipFile

from causalgrid.errors import NO_ROOM, CausalgridError

REMEDY = "Download or copy it again."
ENCODING = "Set 'encoding' to the file's own, such as cp1252, latin-1 or utf-16."


@contextmanager
def decoding() -> Iterator[None]:
    """For a library's reader, which has many ways to say that a file is damaged."""
    try:
        yield
    except CausalgridError:
        raise
    except UnicodeError as error:
        raise CausalgridError(f"its text cannot be decoded ({error}). {ENCODING}") from None
    except (OSError, ValueError, RuntimeError, struct.error, BadZipFile, expat.ExpatError) as error:
        if getattr(error, "errno", None) in NO_ROOM:
            raise
        raise CausalgridError(
            f"this cannot be read ({error}). Check that it is complete."
        ) from None


def check_length(path: Path, least: int) -> None:
    if (size := path.stat().st_size) < least:
        raise CausalgridError(
            f"{path.name} is cut short: it has {size:,} bytes, and its header calls for "
            f"{least:,}. {REMEDY}"
        )


def check_vector(path: Path) -> None:
    """GDAL gives the features up to the cut, or the rest with no shape."""
    if not path.is_file():  # a folder; or within a zip, which has checksums
        return
    with decoding():
        if path.suffix.lower() == ".gml":
            with path.open("rb") as file:
                expat.ParserCreate().ParseFile(file)
        elif path.suffix.lower() == ".shp":
            check_length(path, 2 * _header(path, ">24xi")[0])
            for table in filter(Path.exists, map(path.with_suffix, (".dbf", ".DBF"))):
                rows, start, width = _header(table, "<4xIHH")
                check_length(table, start + rows * width)


def check_netcdf(path: Path) -> None:
    """In the classic formats, what lies past the end of the file is read as zeros."""
    if path.is_dir() or (mark := _header(path, "3sB"))[0] != b"CDF":
        return
    if mark[1] == 5:  # the one version that SciPy does not read
        from netCDF4 import Dataset

        with Dataset(path) as file:
            return check_length(
                path, sum(v.size * v.dtype.itemsize for v in file.variables.values())
            )
    from scipy.io import netcdf_file

    try:
        with warnings.catch_warnings(action="ignore"), path.open("rb") as raw:
            netcdf_file(raw, mmap=True).close()  # it maps every variable, and reads none
    except (ValueError, IndexError):
        raise CausalgridError(f"it is cut short. {REMEDY}") from None


def _header(path: Path, form: str) -> tuple:
    with path.open("rb") as file:
        return struct.unpack(form, file.read(struct.calcsize(form)))
