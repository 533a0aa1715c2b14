"""Digests of what Snakemake cannot see, such as the library's code."""

import hashlib
import os
from functools import cache

from causalgrid.bundle import PACKAGE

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


def text_digest(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()
