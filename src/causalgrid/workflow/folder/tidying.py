"""Clearing away our own files, so that a folder never mixes two versions of a study."""

import os
import re
import shutil
from collections.abc import Collection, Iterable
from contextlib import suppress
from itertools import count
from pathlib import Path

from causalgrid.atomic import DRAFT
from causalgrid.parallel.resuming import discard
from causalgrid.report.layout import FIGURES, TABLES
from causalgrid.workflow import paths
from causalgrid.workflow.folder.ownership import Folder

# Where a rule writes more than it promises. All of ours that is there is from one of its jobs.
UNPROMISED = {"variant": [paths.VARIANT_FOLDER], "draw": paths.DRAWN, "report": paths.OF_THE_REPORT}
# What is made from a rule's outputs, and so goes when they do.
DEPENDENT = {
    "panel": [paths.ANALYSES, *paths.OF_THE_REPORT],
    "estimate": [paths.ANALYSIS, *paths.OF_THE_REPORT],
    "robustness": [*paths.DRAWN, *paths.OF_THE_REPORT],
    "draw": paths.OF_THE_REPORT,
}


def unpromised(rule: str, wildcards: paths.Wildcards) -> list[str]:
    return [place.format_map(wildcards) for place in UNPROMISED.get(rule, ())]


def clear_for(folder: Folder, rule: str, wildcards: paths.Wildcards) -> None:
    """Snakemake has just deleted what this job promises."""
    dependent = (place.format_map(wildcards) for place in DEPENDENT.get(rule, ()))
    folder.delete(*dependent, *unpromised(rule, wildcards))


def retire_all_but(folder: Folder, analyses: Collection[str]) -> None:
    """Set aside the results of analyses that have left the config. Other files stay in place."""
    root = folder.root
    for pieces in (root / paths.PIECES).glob("*"):
        if pieces.name not in analyses:
            discard(pieces)
    for analysis in folder.analyses().difference(analyses):
        old = paths.ANALYSIS.format(name=analysis)
        files = [name.removeprefix(f"{old}/") for name in folder.ours(old)]
        folder.delete(*paths.OF_THE_REPORT, f"{paths.RETIRED}/{analysis}")
        new = free_place(folder, analysis, files)
        folder.record({f"{new}/{file}": str(folder.digest(f"{old}/{file}")) for file in files})
        for file in files:
            (root / new / file).parent.mkdir(parents=True, exist_ok=True)
            shutil.move(root / old / file, root / new / file)
        for emptied in (FIGURES, TABLES, "."):
            with suppress(OSError):
                (root / old / emptied).rmdir()


def free_place(folder: Folder, name: str, files: Collection[str]) -> str:
    """`retired/NAME`, or else `NAME-2` and so on, where these files would replace nothing."""
    places = (f"{paths.RETIRED}/{name}" + (f"-{n}" if n > 1 else "") for n in count(1))
    return next(place for place in places if _has_room(folder.root / place, files))


def _has_room(place: Path, files: Iterable[str]) -> bool:
    if os.path.lexists(place) and not place.is_dir():
        return False
    return not any(os.path.lexists(place / file) for file in files)


def clear_drafts(root: Path) -> None:
    """What a killed run left. Only the holder of the lock may call this."""
    trees = [root / paths.ANALYSES, root / paths.WORK, root / paths.SCRATCH]
    drafts = [draft for tree in trees for draft in tree.rglob(f"{DRAFT}*")]
    for place in (".", FIGURES, TABLES, paths.RECORDS, paths.STATE):
        drafts += (root / place).glob(f"{DRAFT}*")
    for draft in drafts:
        if re.fullmatch(rf"{re.escape(DRAFT)}\w{{8}}", draft.name):
            shutil.rmtree(draft, ignore_errors=True)
