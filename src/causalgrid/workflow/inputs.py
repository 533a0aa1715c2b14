"""The user's files, as Snakemake is told of them."""

import os
import re
import time
from collections.abc import Iterable
from pathlib import Path

from causalgrid.config.base import Source
from causalgrid.config.sidecars import SIDECARS, with_sidecars
from causalgrid.errors import CausalgridError

# Snakemake takes these for a wildcard or a path variable, or cannot store them.
NOT_FOR_SNAKEMAKE = re.compile(r"[{}<>\n\ud800-\udfff]|\s$")


def named_files(sources: Iterable[Source]) -> list[Path]:
    """The files that a config names, with those that a host workflow has yet to make."""
    return [file for source in sources for file in _named(source)]


def all_files(sources: Iterable[Source]) -> list[Path]:
    """Those that are there, with their sidecar files."""
    return sorted({file for source in sources for file in with_sidecars(_named(source))})


def for_our_workflow(sources: Iterable[Source]) -> list[str]:
    return _declarable(map(str, all_files(sources)))


def for_a_host(sources: list[Source], config: Path) -> list[str]:
    """As a host's rules name them: from its working folder, unless the config has a full path.

    Sidecar files and a folder's files are left out. They appear only once the host has made the
    input, and Snakemake would then take them for a change.
    """
    named, text = named_files(sources), config.read_text(encoding="utf-8", errors="replace")
    of_vrts = with_sidecars(file for file in named if file.suffix.lower() == ".vrt")
    files = [*named, *(file for file in of_vrts if not file.name.lower().endswith(SIDECARS))]

    def spelled(file: Path) -> str:
        relative = os.path.relpath(file)
        is_near = file.is_relative_to(Path.cwd()) and Path(relative).resolve() == file.resolve()
        return relative if is_near and str(file) not in text else str(file)

    return _declarable(map(spelled, dict.fromkeys(files)))


def _declarable(files: Iterable[str]) -> list[str]:
    """Snakemake also fails a job whose input is dated in the future. Receipts cover the rest."""
    now = time.time()
    plain = (Path(file) for file in files if not NOT_FOR_SNAKEMAKE.search(file))
    return [str(file) for file in plain if not (file.exists() and file.stat().st_mtime > now)]


def _named(source: Source) -> list[Path]:
    if not source.path:
        return source.files()
    found = []
    for path in source.path:
        try:
            found += source.model_copy(update={"path": [path]}).files()
        except CausalgridError:
            if re.search(r"[*?]", Path(path).name):  # no rule can be asked for a glob
                raise
            found.append(Path(path))
    return found
