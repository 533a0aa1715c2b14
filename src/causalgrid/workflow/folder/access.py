"""Whether a study may be run in a folder, and one run at a time there."""

import os
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from filelock import FileLock, Timeout

from causalgrid.atomic import DRAFT
from causalgrid.errors import CausalgridError
from causalgrid.workflow import paths
from causalgrid.workflow.folder import first_release
from causalgrid.workflow.folder.ownership import Folder
from causalgrid.workflow.folder.receipts import Receipt
from causalgrid.workflow.inputs import named_files
from causalgrid.workflow.plan import Plan


def inspect(plan: Plan, is_shared: bool = False) -> tuple[Folder, dict[str, str]]:
    """Refuse a run that would harm a file. A host workflow may keep its own in a shared folder.

    Returns the folder, and the digests of 0.1.0's files that have yet to be recorded there.
    """
    _check_path(plan)
    folder = Folder(root := plan.results)
    unrecorded = first_release.recognise(folder)
    is_ours = folder.records or unrecorded or (root / paths.STATE).is_dir()
    if not (is_ours or is_shared) and (other := next(_others_files(folder), None)):
        raise CausalgridError(
            f"{root} is not a results folder: it holds other files, such as {other}. "
            "Give a new or empty folder as --out."
        )
    # Snakemake deletes a job's outputs and its log before the job can object.
    folder.check_free(_to_be_written(plan))
    return folder, unrecorded


@cache
def lock(results: Path) -> FileLock:
    """Hold the folder until this process ends."""
    (results / paths.LOCK).parent.mkdir(parents=True, exist_ok=True)
    held = FileLock(results / paths.LOCK)
    try:
        held.acquire(blocking=False)
    except Timeout:
        raise CausalgridError(
            f"another run is using {results}. Wait for it, or give another --out."
        ) from None
    return held


def _check_path(plan: Plan) -> None:
    root = plan.results
    if {"{", "}"} & set(str(root.resolve())):
        raise CausalgridError(
            f"{root}: Snakemake cannot work in a path with braces. Give another --out."
        )
    if root.exists() and not root.is_dir():
        raise CausalgridError(f"{root} is a file. Give a folder as --out.")
    outputs = [(root / name).resolve() for name in paths.NO_INPUTS_IN]
    for key, sources in plan.study.sources().items():
        for file in named_files(sources):
            if any(map(file.resolve().is_relative_to, outputs)):
                raise CausalgridError(
                    f"{plan.config}: {key}: {file} is among this run's results, and would be "
                    "overwritten. Copy it elsewhere, or give another --out."
                )


def _others_files(folder: Folder) -> Iterator[str]:
    """Hidden ones, such as .gitkeep, do not count."""
    for parent, folders, files in os.walk(folder.root):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        names = (folder.name_of(Path(parent, n)) for n in sorted(files) if not n.startswith("."))
        yield from (name for name in names if not folder.is_ours(name))


def _to_be_written(plan: Plan) -> Iterator[str]:
    yield from (f"{place}/{DRAFT}" for place in (paths.RECORDS, paths.SCRATCH))
    for rule, wildcards, outputs in paths.jobs_of(plan.study):
        yield paths.log_of(rule, wildcards)
        yield from (output.format_map(wildcards) for output in outputs)
        if receipt := Receipt.load(plan.results, paths.job_name(rule, wildcards)):
            yield from receipt.outputs
        if rule == "split":
            any_part = {**wildcards, **dict.fromkeys(["round", "part", "parts"], "*")}
            for pattern in (paths.PART.format_map(any_part), paths.log_of("part", any_part)):
                found = (p.relative_to(plan.results).as_posix() for p in plan.results.glob(pattern))
                yield from (name for name in found if re.search(r"/\d-\d+-of-\d+(\.log)?$", name))
