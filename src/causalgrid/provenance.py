"""Where a study's results come from: its config and its inputs, with nothing of this machine."""

import hashlib
import os
from collections.abc import Iterable
from importlib.metadata import version
from pathlib import Path
from platform import python_version
from typing import Any
from urllib.parse import urlsplit

from causalgrid.config.study import Study

PATH_KEYS = "path", "areas"
LIBRARIES = (
    *("causalgrid", "numpy", "scipy", "pandas", "xarray", "dask", "numba", "lightgbm"),
    *("rasterio", "shapely", "pyproj", "pyogrio", "snakemake"),
)


def versions(*more: str) -> dict[str, str]:
    return {"python": python_version()} | {name: version(name) for name in (*LIBRARIES, *more)}


def portable_config(study: Study, folder: Path) -> dict[str, Any]:
    """The keys that were set, with paths as from `folder`, and no password or token in a URL."""

    def cleaned(value: Any, key: str = "") -> Any:
        if isinstance(value, dict):
            return {name: v if name == "keep" else cleaned(v, name) for name, v in value.items()}
        if isinstance(value, list):
            items = [cleaned(item, key) for item in value]
            return items[0] if key == "path" and len(items) == 1 else items
        if key == "url":
            parts = urlsplit(value)
            return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"
        return portable_path(value, folder) if key in PATH_KEYS else value

    return cleaned(study.model_dump(mode="json", exclude_unset=True))


def portable_path(path: str, folder: Path) -> str:
    """Relative to `folder`; or, for a file that is far from it, its name alone."""
    relative = Path(os.path.relpath(path, folder))
    return relative.as_posix() if relative.parts.count("..") < 2 else f".../{relative.name}"


def checksums(paths: Iterable[str], folder: Path) -> list[dict[str, Any]]:
    rows = []
    for path in map(Path, paths):
        with path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
        name = portable_path(str(path), folder)
        rows.append({"file": name, "bytes": path.stat().st_size, "sha256": digest})
    return rows
