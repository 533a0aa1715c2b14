"""`causalgrid run`: Snakemake on the bundled workflow, with only what a user needs to see."""

import atexit
import gc
import os
import re
import shutil
import signal
import sys
import time
from contextlib import chdir, nullcontext, redirect_stderr
from io import StringIO
from pathlib import Path
from urllib.parse import quote

from causalgrid.bundle import LAUNCHED, SLURM_PROFILE, SNAKEFILE
from causalgrid.errors import ERROR_MARK, NO_ROOM, CausalgridError
from causalgrid.workflow import paths
from causalgrid.workflow.folder import access
from causalgrid.workflow.folder.ownership import STAMPED
from causalgrid.workflow.folder.receipts import out_of_date
from causalgrid.workflow.plan import Plan

LAST_LINES = 40


def launch(
    plan: Plan,
    cores: int | None,
    snakemake_args: list[str],
    slurm: bool = False,
    scheduler: str | None = None,
) -> None:
    if slurm and not shutil.which("sbatch"):
        raise CausalgridError("--slurm needs `sbatch`. Run this on a cluster's login node.")
    access.inspect(plan)
    plan.results.mkdir(parents=True, exist_ok=True)
    if not snakemake_args:
        access.lock(plan.results)  # before Snakemake writes anything there
    if scheduler:
        os.environ["DASK_SCHEDULER_ADDRESS"] = scheduler
    if not (slurm or snakemake_args):
        # Snakemake would wait for its jobs. With none on a cluster, there is nothing to cancel.
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    before, start = _state(plan.results), time.time()
    # Jobs report on standard output. Snakemake's own account is for those who pass it arguments.
    account = StringIO()
    with nullcontext() if snakemake_args else redirect_stderr(account):
        status = _snakemake(plan, cores, snakemake_args, slurm)
    after = _state(plan.results)
    if status:
        # On a cluster, a job's message reaches only its log.
        said = _logs_since(plan.results, start) if slurm else ""
        message = _explain(said + account.getvalue(), plan.results)
        if after:
            message += f"\nWhat is in {plan.results} is from an earlier run."
        sys.exit(message.strip() or status)
    # After a dry run, or a run of part of the workflow, the results may not be current.
    if snakemake_args and (after == before or any(out_of_date(plan))):
        return
    if after == before:
        print("Nothing to do: the results are up to date.")
    plan.print_results()


def _snakemake(plan: Plan, cores: int | None, more: list[str], slurm: bool) -> int | str | None:
    """In this process, so that killing the command kills the run."""
    arguments = ["--profile", str(SLURM_PROFILE)] if slurm else []
    # Under Slurm, Snakemake takes `--cores` as the most for all jobs together.
    if cores or not slurm:
        arguments += ["--cores", str(cores or "all")]
    arguments += [*more, "--snakefile", str(SNAKEFILE)]
    # Not as --configfile, whose YAML Snakemake may run as a template.
    # Quoted as in a URL, because Snakemake would read the value as YAML.
    study = f"{LAUNCHED}={quote(bytes(plan.config.absolute()))}"
    # Collecting among Snakemake's libraries, as they load and at the exit, took a quarter of a
    # run with nothing to do. The jobs' data are in other processes.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    try:
        with chdir(plan.results):
            from snakemake.cli import main  # only now, as it notes the folder that it starts in

            main([*arguments, "--directory", ".", "--config", study])
    except SystemExit as end:
        return end.code
    return 0


def _state(results: Path) -> int | None:
    report = results / paths.REPORT
    return report.stat().st_mtime_ns if report.exists() else None


def _logs_since(results: Path, start: float) -> str:
    logs = (log for log in (results / paths.LOGS).rglob("*.log") if log.is_file())
    texts = (log.read_text("utf-8", "replace") for log in logs if log.stat().st_mtime > start)
    return STAMPED.sub("", "".join(texts))


def _explain(log: str, results: Path) -> str:
    if messages := re.findall(rf"^{ERROR_MARK}.*(?:\n  .*)*", log, re.MULTILINE):
        return "\n".join(dict.fromkeys(messages))
    if full := re.search(rf"\[Errno ({'|'.join(map(str, NO_ROOM))})\]", log):
        raise OSError(int(full[1]), os.strerror(int(full[1])), results)
    return "\n".join(log.splitlines()[-LAST_LINES:])
