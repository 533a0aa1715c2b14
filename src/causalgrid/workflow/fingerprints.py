"""What a result depends on that Snakemake cannot see: library code, and inputs with companions."""

import hashlib
from collections.abc import Iterable
from functools import cache

from causalgrid.bundle import PACKAGE
from causalgrid.config.base import Source

# The packages that a stage never runs. Listing those, and not the ones that it does run, means
# that new code is covered by default.
BY_NONE = {"simulate", "bundle"}
NOT_RUN_BY = {
    "prepare": {"estimators", "inference", "graph", "diagnostics", "analyses", "report", *BY_NONE},
    "estimate": {"report", *BY_NONE},
    "report": BY_NONE,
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
    stats = {str(path): path.stat() for source in sources for path in source.parts()}
    return {path: [s.st_size, s.st_mtime_ns, s.st_ctime_ns] for path, s in stats.items()}
