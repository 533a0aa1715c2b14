"""What a result depends on that Snakemake cannot see: library code, and inputs with companions."""

import hashlib
import re
from collections.abc import Iterable, Iterator
from functools import cache
from html import unescape
from pathlib import Path

from causalgrid.bundle import PACKAGE
from causalgrid.config.base import SIDECARS, Source

# The packages that a stage never runs. Listing those, and not the ones that it does run, means
# that new code is covered by default.
NOT_RUN_BY = {
    "prepare": {"temporal", "cross_section", "checks", "report", "simulate", "bundle"},
    "estimate": {"prepare", "report", "simulate", "bundle"},
    "report": {"simulate", "bundle"},
}


@cache
def code_digest(stage: str) -> str:
    digest = hashlib.sha256()
    for path in sorted(PACKAGE.rglob("*")):
        inner = path.relative_to(PACKAGE)
        if (
            path.suffix in (".py", ".html", ".css", ".js")
            and inner.parts[0] not in NOT_RUN_BY[stage]
        ):
            digest.update(inner.as_posix().encode() + path.read_bytes())
    return digest.hexdigest()


def file_states(sources: Iterable[Source]) -> dict[str, list[int]]:
    """The size and times of each file. The change time also shows a copy that kept its date."""
    files = (part for source in sources for file in source.files() for part in _parts(file, set()))
    stats = {str(path): path.stat() for path in files}
    return {path: [s.st_size, s.st_mtime_ns, s.st_ctime_ns] for path, s in stats.items()}


def _parts(path: Path, seen: set[Path]) -> Iterator[Path]:
    if path.resolve() in seen or not path.exists():
        return
    seen.add(path.resolve())
    if path.is_dir():
        yield from sorted(part for part in path.rglob("*") if part.is_file())
        return
    yield path
    for ending in (*SIDECARS, *map(str.upper, SIDECARS)):
        yield from (p for p in (path.with_suffix(ending), Path(f"{path}{ending}")) if p.exists())
    if path.suffix.lower() == ".vrt":
        text = path.read_text(encoding="utf-8", errors="replace")
        for name in re.findall(r"<Source(?:Filename|Dataset)[^>]*>(.*?)</", text):
            yield from _parts(path.parent / unescape(name), seen)
