"""Files from the web, checked against their checksum and kept in the user's cache."""

import gzip
import zipfile
from glob import escape
from pathlib import Path
from typing import Any

import pooch
import requests

from causalgrid.errors import CausalgridError
from causalgrid.parallel.progress import log

RETRIES = 2
PASSING = 408, 429  # and all from 500 on
# Readers go by a file's ending, and an address such as /download?id=7 has none.
SIGNATURES = {
    b"PK\x03\x04": ".zip",
    b"\x1f\x8b": ".gz",
    b"SQLite format 3": ".gpkg",
    b"PAR1": ".parquet",
    b"<stata_dta>": ".dta",
    b"fgb\x03": ".fgb",
    b"{": ".json",
    **dict.fromkeys((b"CDF\x01", b"CDF\x02", b"CDF\x05", b"\x89HDF"), ".nc"),
}
KNOWN = (
    *SIGNATURES.values(),
    *(".kmz", ".xlsx", ".xlsm", ".geojson", ".topojson", ".geoparquet", ".nc4", ".cdf"),
    *(".csv", ".tsv", ".txt"),
)


def download(url: str, sha256: str, name: str) -> Path:
    folder = pooch.os_cache("causalgrid") / sha256
    if named := sorted(folder.glob(f"{escape(name)}.*")):
        return named[0]
    if not (path := folder / name).exists():
        _fetch(url, sha256, path)
    ending = "" if name.lower().endswith(KNOWN) else _ending(path)
    return path.replace(folder / (name + ending)) if ending else path


def _fetch(url: str, sha256: str, path: Path) -> None:
    log.info("downloading %s", url)
    pooch.get_logger().setLevel("WARNING")
    files = {"registry": {path.name: f"sha256:{sha256}"}, "urls": {path.name: url}}
    try:
        pooch.Pooch(path.parent, "", retry_if_failed=RETRIES, **files).fetch(
            path.name, downloader=_get
        )
    except OSError as error:
        cause = error.__cause__ if isinstance(error.__cause__, requests.HTTPError) else error
        answer = getattr(cause, "response", None)
        why = type(error).__name__ if answer is None else f"{answer.status_code} {answer.reason}"
        raise CausalgridError(
            f"Could not download {url} ({why}). Check the address and your connection."
        ) from None
    except ValueError:
        raise CausalgridError(
            f"The file at {url} does not have the sha256 {sha256}, so it was not kept. "
            "Check the address, and whether its publisher has changed the file."
        ) from None


def _get(*arguments: Any) -> None:
    try:
        pooch.HTTPDownloader()(*arguments)
    except requests.HTTPError as error:
        status = getattr(error.response, "status_code", 500)
        if status < 500 and status not in PASSING:
            raise OSError from error  # which pooch does not try again
        raise


def _ending(path: Path, opener: Any = open) -> str:
    """What the format's own first bytes say. A table of text needs no ending."""
    with opener(path, "rb") as file:
        start = file.read(16)
    ending = next((end for mark, end in SIGNATURES.items() if start.startswith(mark)), "")
    if ending == ".gz" and opener is open:
        return _ending(path, gzip.open) + ending
    is_workbook = zipfile.is_zipfile(path) and zipfile.Path(path, "xl/workbook.xml").exists()
    return ".xlsx" if is_workbook else ending
