"""All that the Snakefile asks of the library, whether it runs alone or as another's module."""

import json
import os
import re
import shutil
import sys
import threading
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Any
from urllib.parse import unquote_to_bytes
from uuid import uuid4

from snakemake.exceptions import WorkflowError

from causalgrid.atomic import write_text
from causalgrid.bundle import DEFAULT_CONFIG, LAUNCHED
from causalgrid.errors import CausalgridError, exit_on_error, marked
from causalgrid.report import layout
from causalgrid.workflow.locking import take_over
from causalgrid.workflow.plan import Plan, make_plan
from causalgrid.workflow.processes import in_a_process
from causalgrid.workflow.resources import Resources
from causalgrid.workflow.settings import Settings


@dataclass(frozen=True)
class Run:
    plan: Plan
    settings: Settings
    resources: Resources
    is_module: bool
    is_quiet: bool  # `causalgrid run` prints the results itself

    def names(self, by_cell: bool) -> str:
        """A pattern for the names of the analyses that fit each cell, or of the others."""
        study = self.plan.study
        names = (name for name in study.analyses if (name in study.by_cell()) == by_cell)
        return "|".join(map(re.escape, names)) or "(?!)"

    def step(
        self, rule: str, inputs: Any, params: Any, wildcards: Any, threads: int, log: Any
    ) -> None:
        from causalgrid.workflow.steps import Job, run_step

        settings = json.loads(params.settings) | dict(wildcards.items())
        paths = {name: _absolute(given) for name, given in inputs.items()}
        job = Job(rule, settings, paths, threads, self.plan.results, Path(log[0]).absolute())
        try:
            in_a_process(run_step, job)
            if settings["files"]:
                self.check_unchanged()
        except CausalgridError as error:
            # On a cluster, only the log reaches the user.
            with suppress(OSError), job.log.open("a", encoding="utf-8") as file:
                print(marked(error), file=file)
            print(marked(error), file=sys.stderr, flush=True)
            raise WorkflowError("The message above says why.") from None

    def begin(self) -> None:
        take_over(self.plan.results)
        if not self.is_module:
            # Snakemake's own locks are plain files, which outlive a run that is killed.
            shutil.rmtree(self.plan.results / layout.SNAKEMAKE_LOCKS, ignore_errors=True)
        if self._planned() != (digest := _digest(self.settings.everything())):
            write_text(self.plan.results / layout.PLANNED, digest)

    def claim_results(self) -> None:
        """Renew the input of the first jobs, unless the results are those of our own records.

        Snakemake trusts an output of which it has no record, and cannot know what another workflow
        has since written there. So a copy of that input lies among the records.
        """
        home = Path() if self.is_module else self.plan.results
        name = _digest(os.path.relpath(self.plan.results, home))
        paths = self.plan.results / layout.CLAIM, home / layout.CLAIMS_KEPT / name
        if not all(map(Path.exists, paths)) or len({*map(Path.read_bytes, paths)}) > 1:
            claim = uuid4().hex
            for path in paths:
                write_text(path, claim)

    def check_unchanged(self) -> None:
        """Results of different jobs would otherwise rest on different versions of the study."""
        if self._planned() != _digest(self.settings.everything()):
            raise CausalgridError(
                f"{self.plan.config}, or a file that it names, changed during the run. "
                "Give the same command again."
            )

    def before_jobs(self) -> None:
        """Runs only when there is work to do, so a run with none never loads the readers."""
        from causalgrid.workflow.steps import make_ready

        with exit_on_error():
            in_a_process(make_ready, self.plan)

    def after_jobs(self) -> None:
        # Snakemake's scheduler leaves an alarm set, for which Python would wait a second.
        for thread in threading.enumerate():
            if isinstance(thread, threading.Timer):
                thread.cancel()
        if not self.is_quiet and (self.plan.results / layout.REPORT).exists():
            self.plan.print_results()

    def _planned(self) -> str:
        path = self.plan.results / layout.PLANNED
        return path.read_text(encoding="utf-8") if path.exists() else ""


def attach(workflow: Any, config: Mapping[str, Any]) -> Run:
    """The run that Snakemake's `workflow` and `config` ask for. One config file is read, whole."""
    is_module = not workflow.modifier.is_main_snakefile()
    with exit_on_error():
        if is_module:
            prefix = workflow.modifier.path_modifier.replace_prefix(layout.PANEL)
            plan = make_plan(_of_a_module(workflow, config), Path(prefix).parent)
        else:
            plan = make_plan(_of_its_own(workflow), workflow.overwrite_workdir)
        plan.check_folder()
        run = Run(plan, Settings(plan), Resources(plan), is_module, is_quiet=LAUNCHED in config)
        if not workflow.is_main_process:
            run.check_unchanged()
            return run
        if not workflow.output_settings.dryrun:
            run.begin()
        run.claim_results()
        return run


def _of_its_own(workflow: Any) -> Path:
    files, options = workflow.overwrite_configfiles, workflow.config_settings.config
    if len(files) + (LAUNCHED in options) > 1 or options.keys() - {LAUNCHED}:
        raise CausalgridError("a study is one file: give one --configfile, and no --config.")
    if LAUNCHED in options:
        return Path(os.fsdecode(unquote_to_bytes(options[LAUNCHED])))
    return Path(next(iter(files), DEFAULT_CONFIG))


def _of_a_module(workflow: Any, config: Mapping[str, Any]) -> Path:
    """The file, and not Snakemake's reading of it, in which NO is False and 01001 is 513."""
    if "study" in config:
        return Path(config["study"])
    files = set(map(Path, workflow.configfiles))
    if len(files) == 1 and config == workflow.config and not workflow.config_settings.config:
        return files.pop()
    raise CausalgridError('give the module the file of its study, as config: {"study": PATH}.')


def _absolute(paths: Any) -> Any:
    return Path(paths).absolute() if isinstance(paths, str) else [*map(_absolute, paths)]


def _digest(text: str) -> str:
    return sha256(os.fsencode(text)).hexdigest()[:16]
