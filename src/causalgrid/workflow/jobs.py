"""All that happens around a step, in the process that runs it: its log, records and receipt."""

import gc
import json
import logging
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from causalgrid.atomic import DRAFT, watching
from causalgrid.config.base import Source
from causalgrid.errors import CausalgridError, located, machine_faults
from causalgrid.io.provenance import checksum
from causalgrid.parallel.progress import log
from causalgrid.parallel.threads import thread_count
from causalgrid.workflow import paths
from causalgrid.workflow.fingerprints import text_digest
from causalgrid.workflow.folder.ownership import FINISHED, LOG_STAMP, Folder
from causalgrid.workflow.folder.receipts import Digests, Receipt, digests_of
from causalgrid.workflow.folder.tidying import clear_for, retire_all_but
from causalgrid.workflow.inputs import all_files
from causalgrid.workflow.plan import Plan

Files = dict[str, Any]  # by the name that the rule gives it: a path, or a list of them


@dataclass(frozen=True)
class Job:
    rule: str
    wildcards: dict[str, str]
    param: str
    sources: list[Source]
    inputs: Files  # of other jobs
    outputs: Files
    threads: int
    results: Path
    log: Path

    @cached_property
    def settings(self) -> dict[str, Any]:
        return dict(json.loads(self.param))

    @cached_property
    def folder(self) -> Folder:
        return Folder(self.results)


class StampedLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return stamped(record.getMessage())


def stamped(message: str) -> str:
    return "\n".join(time.strftime(LOG_STAMP) + line for line in message.splitlines())


def run_job(job: Job) -> None:
    """In a process that runs one job at a time."""
    from causalgrid.workflow import steps

    with machine_faults(), _set_up(job):
        folder = job.folder
        if job.rule == "report":  # a module's `onstart` is never called
            retire_all_but(folder, job.settings["names"])
        clear_for(folder, job.rule, job.wildcards)
        listed = (files if isinstance(files, list) else [files] for files in job.inputs.values())
        inputs = digests_of(folder, (folder.name_of(file) for files in listed for file in files))
        sources = digests_of(folder, all_files(job.sources))
        with _recording(folder) as outputs:
            getattr(steps, job.rule)(job)
        if digests_of(folder, all_files(job.sources)) != sources:
            raise CausalgridError("an input changed during the run. Give the same command again.")
        if job.rule == "report":
            folder.record({FINISHED: folder.digest_of_results()})
            folder.merge_records()
        receipt = Receipt(text_digest(job.param), sources, inputs, outputs)
        receipt.save(job.results, paths.job_name(job.rule, job.wildcards))


def make_ready(plan: Plan) -> None:
    """Before any job: find what is wrong with the inputs, and set aside what is out of date."""
    from causalgrid.analyses.registry import check_installed
    from causalgrid.panel.variables.kinds import check_inputs

    with machine_faults(), located(plan.config):
        check_inputs(plan.study, plan.in_the_dag)
        for analysis in plan.study.analyses.values():
            check_installed(analysis)
        retire_all_but(Folder(plan.results), plan.study.analyses)


@contextmanager
def _recording(folder: Folder) -> Iterator[Digests]:
    """Each file that is written inside must have room, and is recorded before it appears."""
    written: Digests = {}

    def admit(draft: Path, path: Path) -> None:
        if not (name := folder.name_of(path)).startswith(f"{paths.PIECES}/"):
            folder.check_free([name])
            written[name] = digest = checksum(draft)["sha256"]
            folder.record({name: digest})

    with watching(admit):
        yield written


@contextmanager
def _set_up(job: Job) -> Iterator[None]:
    import dask
    import pyarrow

    thread_count.set(job.threads)
    pyarrow.set_cpu_count(job.threads)
    # Beside the results: a machine's own temporary folder is often small, or in its memory.
    (scratch := job.results / paths.SCRATCH).mkdir(parents=True, exist_ok=True)
    logging.raiseExceptions = False  # a line that a full disk cannot take is no reason for alarm
    log.setLevel(logging.INFO)
    with (
        TemporaryDirectory(
            prefix=DRAFT, dir=scratch, ignore_cleanup_errors=True
        ) as tempfile.tempdir,
        job.log.open("w", encoding="utf-8") as file,
        dask.config.set(num_workers=job.threads),
    ):
        terminal, kept = logging.StreamHandler(sys.stdout), logging.StreamHandler(file)
        label = job.wildcards.get("name", job.rule)
        terminal.setFormatter(logging.Formatter(f"{label}: %(message)s"))
        kept.setFormatter(StampedLines())
        log.handlers = [terminal, kept]
        try:
            yield
        finally:
            gc.collect()  # closes the job's files, before their folder goes
            tempfile.tempdir = None
