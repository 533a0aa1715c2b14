"""All that the Snakefile asks of the library, whether it runs alone or as another's module."""

import os
import re
import shutil
import sys
import threading
from argparse import ArgumentParser
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import unquote_to_bytes
from uuid import uuid4

from snakemake.exceptions import WorkflowError
from snakemake.io import ancient, local

from causalgrid.atomic import write_text
from causalgrid.bundle import DEFAULT_CONFIG, LAUNCHED
from causalgrid.errors import CausalgridError, exit_on_error, marked
from causalgrid.workflow import inputs, paths
from causalgrid.workflow.fingerprints import text_digest
from causalgrid.workflow.folder import access, first_release, tidying
from causalgrid.workflow.folder.ownership import Folder
from causalgrid.workflow.folder.receipts import is_current, out_of_date
from causalgrid.workflow.jobs import Files, Job, make_ready, run_job, stamped
from causalgrid.workflow.plan import Plan, make_plan
from causalgrid.workflow.processes import end_processes, in_a_process
from causalgrid.workflow.resources import Resources
from causalgrid.workflow.settings import Settings


class Run:
    def __init__(self, plan: Plan, is_module: bool, is_quiet: bool) -> None:
        self.plan, self.is_module = plan, is_module
        self.is_quiet = is_quiet  # `causalgrid run` prints the results itself
        self.settings, self.resources = Settings(plan), Resources(plan)
        self._folder: Folder | None = None  # as the run found it; a spawned job has none
        self._was_current: dict[str, bool] = {}

    def names(self, by_cell: bool, mapped: bool) -> str:
        """A pattern for the analyses that fit each cell or not, and have a GeoPackage or not."""
        analyses, wanted = self.plan.study.analyses.items(), (by_cell, mapped)
        names = (name for name, one in analyses if (one.fits_each_cell, one.maps_cells) == wanted)
        return "|".join(map(re.escape, names)) or "(?!)"

    def files(self, rule: str, wildcards: paths.Wildcards | None = None) -> list[str]:
        """The user's files that a job reads."""
        sources = self.settings.sources(rule, wildcards or {})
        with exit_on_error():
            if self.is_module:  # `local` keeps the module's prefix off them
                return [*map(local, inputs.for_a_host(sources, self.plan.config))]
            return inputs.for_our_workflow(sources)

    def files_of_variable(self, wildcards: Any) -> list[str]:
        return self.files("variable", wildcards)

    def trigger(self, rule: str) -> Callable[[Any], str]:
        """An input that is newer than any output, and is ignored while a job's receipt holds.

        Snakemake goes by dates and by its own records, and trusts an output of which it has none.
        This makes it run the job whatever those say, with any --rerun-triggers.
        """

        def started(given: Any) -> str:
            name = paths.job_name(rule, wildcards := dict(given.items()))
            if self._folder and name not in self._was_current:
                with exit_on_error():
                    self._was_current[name] = is_current(self.plan, self._folder, rule, wildcards)
            return ancient(paths.STARTED) if self._was_current.get(name) else paths.STARTED

        return started

    def step(
        self,
        rule: str,
        input: Any,
        output: Any,
        params: Any,
        wildcards: Any,
        threads: int,
        log: Any,
    ) -> None:
        job = Job(
            rule=rule,
            wildcards=dict(wildcards.items()),
            param=params.settings,
            sources=self.settings.sources(rule, wildcards),
            inputs=_by_name(input, but=("files", "trigger")),
            outputs=_by_name(output),
            threads=threads,
            results=self.plan.results,
            log=Path(log[0]).absolute(),
        )
        try:
            if rule == "report" and set(out_of_date(self.plan)) - {"report"}:
                raise self._changed()
            in_a_process(run_job, job)
            if job.sources:
                self.check_unchanged()
        except CausalgridError as error:
            # On a cluster, only the log reaches the user.
            with suppress(OSError), job.log.open("a", encoding="utf-8") as file:
                print(stamped(marked(error)), file=file)
            print(marked(error), file=sys.stderr, flush=True)
            raise WorkflowError("The message above says why.") from None

    def begin(self, is_dry: bool) -> None:
        root = self.plan.results
        self._folder, unrecorded = access.inspect(self.plan, is_shared=self.is_module)
        if not is_dry:
            access.lock(root)
        (root / paths.STATE).mkdir(parents=True, exist_ok=True)
        (root / paths.STARTED).write_text(uuid4().hex)
        if is_dry:
            return
        tidying.clear_drafts(root)
        if not self.is_module:
            # Snakemake's own locks are plain files, which outlive a run that is killed.
            shutil.rmtree(root / paths.SNAKEMAKE_LOCKS, ignore_errors=True)
        if unrecorded:
            first_release.adopt(root, unrecorded)
        # A result that is dated in the future would seem newer than anything.
        now = (root / paths.STARTED).stat().st_mtime_ns
        for name in self._folder.written:
            path = root / name
            if path.is_file() and path.stat().st_mtime_ns > now and self._folder.is_ours(name):
                os.utime(path, ns=(now - 10**9, now - 10**9))
        if self._planned() != (digest := self._digest_of_study()):
            write_text(root / paths.PLANNED, digest)

    def check_unchanged(self) -> None:
        """Results of different jobs would otherwise rest on different versions of the study."""
        if self._planned() != self._digest_of_study():
            raise self._changed()

    def before_jobs(self) -> None:
        """Runs only when there is work to do, so a run with none never loads the readers."""
        with exit_on_error():
            in_a_process(make_ready, self.plan)

    def after_jobs(self) -> None:
        end_processes()
        # Snakemake's scheduler leaves an alarm set, for which Python would wait a second.
        for thread in threading.enumerate():
            if isinstance(thread, threading.Timer):
                thread.cancel()
        if not self.is_quiet and not any(out_of_date(self.plan)):
            self.plan.print_results()

    def _changed(self) -> CausalgridError:
        return CausalgridError(
            f"{self.plan.config}, or a file that it names, changed during the run. "
            "Give the same command again."
        )

    def _digest_of_study(self) -> str:
        """A host's rules may yet make the inputs, so for a module they do not count."""
        files = [] if self.is_module else inputs.all_files(self.plan.study.all_sources())
        states = [(file, file.stat().st_size, file.stat().st_mtime_ns) for file in files]
        return text_digest(f"{self.settings.everything()} {states}")

    def _planned(self) -> str:
        path = self.plan.results / paths.PLANNED
        return path.read_text(encoding="utf-8") if path.exists() else ""


def attach(workflow: Any, config: Mapping[str, Any]) -> Run:
    """The run that Snakemake's `workflow` and `config` ask for. One config file is read, whole.

    Snakemake documents no way for a Snakefile to learn how it was started. So this, and the two
    functions that it calls, read attributes of `workflow`; pyproject.toml bounds its version.
    """
    is_module = not workflow.modifier.is_main_snakefile()
    with exit_on_error():
        if is_module:
            prefix = Path(workflow.modifier.path_modifier.replace_prefix(paths.PANEL)).parent
            plan = make_plan(_of_a_module(workflow, config), prefix, inputs_exist=False)
        else:
            plan = make_plan(_of_its_own(workflow), workflow.overwrite_workdir)
        run = Run(plan, is_module, is_quiet=LAUNCHED in config)
        if workflow.is_main_process:
            _check_report(Path.cwd() if is_module else plan.results, plan.results / paths.REPORT)
            run.begin(is_dry=workflow.output_settings.dryrun)
        else:
            run.check_unchanged()
        return run


def _check_report(working_folder: Path, ours: Path) -> None:
    """`snakemake --report` has our page's name for its default, and `workflow` does not show it."""
    parser = ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--report", nargs="?", const=paths.REPORT)
    theirs = parser.parse_known_args([word for word in sys.argv[1:] if word != "--"])[0].report
    if theirs and (working_folder / theirs).resolve() == ours.resolve():
        raise CausalgridError(
            f"Snakemake's report would replace {ours}. Name another file: --report workflow.html"
        )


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


def _by_name(files: Any, but: tuple[str, ...] = ()) -> Files:
    def absolute(given: Any) -> Any:
        return Path(given).absolute() if isinstance(given, str) else [*map(absolute, given)]

    return {name: absolute(given) for name, given in files.items() if name not in but}
