"""Where a study's results come from: its config and its inputs, with nothing of this machine."""

import hashlib
import os
from collections.abc import Callable
from functools import cache
from importlib.metadata import version
from pathlib import Path
from platform import python_version
from typing import Any
from urllib.parse import urlsplit

import yaml

from causalgrid.config.base import Source
from causalgrid.config.study import Study

LIBRARIES = (
    *("causalgrid", "numpy", "scipy", "pandas", "xarray", "dask", "numba", "lightgbm"),
    *("scikit-learn", "networkx", "rasterio", "shapely", "pyproj", "pyogrio", "pyarrow"),
    *("netcdf4", "matplotlib", "pydantic", "snakemake"),
)
USERS_KEYS = "keep", "select", "priors"  # the keys under these are the user's own names
_version = cache(version)


def versions(*more: str) -> dict[str, str]:
    return {"python": python_version()} | {name: _version(name) for name in (*LIBRARIES, *more)}


def config_of(study: Study, placed: Callable[[Source], dict[str, Any]]) -> dict[str, Any]:
    """The keys that were set. `placed` gives those that stand for an input's path or URL."""

    def rewritten(keys: Any, depth: int = 0) -> Any:
        if not isinstance(keys, dict):
            return keys
        keys = {
            n: v if n in USERS_KEYS and depth > 1 else rewritten(v, depth + 1)
            for n, v in keys.items()
        }
        if isinstance(keys.get("url"), str):
            return placed(Source(url=keys.pop("url"), sha256=keys.pop("sha256"))) | keys
        for name in ("path", "areas"):
            if isinstance(keys.get(name), str | list):
                paths = placed(Source(path=keys[name]))["path"]
                keys[name] = paths[0] if len(paths) == 1 else paths
        return keys

    return rewritten(study.model_dump(mode="json", exclude_unset=True, exclude_none=True))


def portable_config(study: Study, folder: Path) -> dict[str, Any]:
    """With paths as from `folder`, and no password or token in a URL."""

    def placed(source: Source) -> dict[str, Any]:
        if source.url:
            return {"url": public_url(source.url), "sha256": source.sha256}
        return {"path": [portable_path(path, folder) for path in source.path or []]}

    return config_of(study, placed)


def as_yaml(config: dict[str, Any]) -> str:
    return yaml.safe_dump(config, sort_keys=False, allow_unicode=True, default_flow_style=None)


def public_url(url: str) -> str:
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


def portable_path(path: str, folder: Path) -> str:
    """Relative to `folder`; or, for a file that is far from it, its name alone."""
    relative = Path(os.path.relpath(path, folder))
    return relative.as_posix() if relative.parts.count("..") < 2 else f".../{relative.name}"


def checksum(path: Path) -> dict[str, Any]:
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    return {"bytes": path.stat().st_size, "sha256": digest}
