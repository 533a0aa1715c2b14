"""The files that belong to an input without being named in the config."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from html import unescape
from pathlib import Path

# They are no data of their own, though a glob may catch them.
SIDECARS = (
    *(".prj", ".dbf", ".shx", ".cpg", ".qix"),
    *(".aux.xml", ".ovr", ".msk", ".hdr"),
    *(".tfw", ".tifw", ".tiffw", ".wld", ".jgw", ".pgw"),
)
ENDINGS = *SIDECARS, *map(str.upper, SIDECARS)


def with_sidecars(files: Iterable[Path]) -> list[Path]:
    """And a Shapefile's parts, a VRT's sources, and all that a folder such as a Zarr holds."""
    # A folder is listed once: asking for each ending of thousands of files takes seconds.
    names_in = cache(lambda folder: set(os.listdir(folder)))  # noqa: PTH208
    seen: set[Path] = set()
    return [part for file in files for part in _parts(file, names_in, seen)]


def _parts(path: Path, names_in: Callable[[Path], set[str]], seen: set[Path]) -> Iterator[Path]:
    if (real := path.resolve()) in seen or not path.exists():
        return
    seen.add(real)
    if path.is_dir():
        yield from sorted(part for part in path.rglob("*") if part.is_file())
        return
    yield path
    beside, starts = names_in(path.parent), (path.stem, path.name)
    names = (start + ending for ending in ENDINGS for start in starts)
    yield from (path.with_name(name) for name in names if name in beside)
    if path.suffix.lower() == ".vrt":
        text = path.read_text(encoding="utf-8", errors="replace")
        for name in re.findall(r"<Source(?:Filename|Dataset)[^>]*>(.*?)</", text):
            yield from _parts(path.parent / unescape(name), names_in, seen)
