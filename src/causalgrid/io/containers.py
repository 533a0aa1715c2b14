"""Files inside zip and gzip, as producers publish them."""

import hashlib
import re
import shutil
import zipfile
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory

import pyarrow as pa

from causalgrid.errors import CausalgridError, machine_faults
from causalgrid.io.truncation import decoding

ZIPS = ".zip", ".kmz"
STREAMS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4"}
# A table is read whole. Past both of these, its packed size gives no idea of the memory it takes.
MOST_UNPACKED, MOST_RATIO = 250_000_000, 40
# Or GDAL would write a file of its own beside a large gzip.
GDAL_OPTIONS = {"CPL_VSIL_GZIP_WRITE_PROPERTIES": False}


def inner_suffix(path: Path) -> str:
    """That of what a file holds.

    >>> inner_suffix(Path("chirps-v2.0.1981.01.tif.gz"))
    '.tif'
    """
    return (path.with_suffix("") if path.suffix.lower() in STREAMS else path).suffix.lower()


def members(path: Path, suffixes: Sequence[str]) -> list[str]:
    """The files in a zip that have these endings. A geodatabase, which is a folder, is one."""
    with decoding(), zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if not name.startswith("__MACOSX")]
    names = [re.sub(r"(?i)(\.gdb)/.*", r"\1", name) for name in names]
    return [name for name in dict.fromkeys(names) if name.lower().endswith(tuple(suffixes))]


def gdal_path(path: Path, member: str | None = None) -> str:
    """The name under which GDAL reads it, without unpacking it."""
    if member:
        return f"/vsizip/{{{path.absolute()}}}/{member}"
    return f"/vsigzip/{path.absolute()}" if path.suffix.lower() == ".gz" else str(path)


def open_stream(path: Path, member: str | None = None) -> pa.NativeFile:
    if member:
        return pa.PythonFile(zipfile.ZipFile(path).open(member), "r")
    return pa.input_stream(str(path), STREAMS.get(path.suffix.lower()))


def check_unpacked_size(path: Path, member: str | None = None) -> None:
    size, unpacked = path.stat().st_size, 0
    if member or path.suffix.lower() in (".xlsx", ".xlsm"):
        stem = str(PurePosixPath(member).with_suffix("")) if member else ""
        with zipfile.ZipFile(path) as archive:
            unpacked = sum(f.file_size for f in archive.infolist() if f.filename.startswith(stem))
    elif codec := STREAMS.get(path.suffix.lower()):
        # A stream does not state its size, so it is read for as long as it swells that much.
        with pa.OSFile(str(path)) as raw, pa.CompressedInputStream(raw, codec) as stream:
            while unpacked <= MOST_UNPACKED and (block := stream.read(2**22)):
                unpacked, size = unpacked + len(block), raw.tell()
                if unpacked < MOST_RATIO * (size - 2**16):
                    break
    if unpacked > max(MOST_UNPACKED, MOST_RATIO * size):
        raise CausalgridError(
            f"it unpacks to over {unpacked // 10**6:,} MB, and the limit is "
            f"{MOST_UNPACKED // 10**6} MB or {MOST_RATIO} times its size. If there is the memory "
            "to read it whole, unpack it and give that file, as CSV if it is a workbook."
        )


def unpacked(path: Path, member: str | None = None) -> Path:
    """A copy in the user's cache, for NetCDF, whose library reads only plain files."""
    import pooch

    with path.open("rb") as file:
        # Both formats end with the checksums of their content.
        file.seek(max(0, path.stat().st_size - 2**20))
        key = hashlib.sha256(f"{path.stat().st_size} {member}".encode() + file.read()).hexdigest()
    name = PurePosixPath(member).name if member else path.stem
    copy = pooch.os_cache("causalgrid") / "unpacked" / key / name
    if not copy.exists():
        with machine_faults(copy.parent):
            copy.parent.mkdir(parents=True, exist_ok=True)
            with TemporaryDirectory(dir=copy.parent) as folder:
                draft = Path(folder, name)
                with decoding(), open_stream(path, member) as stream, draft.open("wb") as out:
                    shutil.copyfileobj(stream, out, 2**22)
                draft.replace(copy)
    return copy
