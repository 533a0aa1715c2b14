"""`causalgrid run`: Snakemake on the bundled workflow, with only what a user needs to see."""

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
from causalgrid.report import layout
from causalgrid.workflow.locking import take_over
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
    plan.check_folder()
    plan.results.mkdir(parents=True, exist_ok=True)
    if not snakemake_args:
        take_over(plan.results)  # before Snakemake writes anything there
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
        logs = (path for path in plan.results.glob("logs/**/*.log") if path.stat().st_mtime > start)
        said = [path.read_text(encoding="utf-8", errors="replace") for path in logs] * slurm
        message = _explain("".join([*said, account.getvalue()]), plan.results)
        earlier = f"\nWhat is in {plan.results} is from an earlier run." * bool(after)
        sys.exit((message + earlier).strip() or status)
    # After a dry run, or a run of part of the workflow, the results may not be current.
    if after and not (snakemake_args and after == before):
        if after == before:
            print("Nothing to do: the results are up to date.")
        plan.print_results()


def _snakemake(plan: Plan, cores: int | None, more: list[str], slurm: bool) -> int | str | None:
    """In this process, so that killing the command kills the run."""
    arguments = ["--profile", str(SLURM_PROFILE)] * slurm
    # Under Slurm, Snakemake takes `--cores` as the most for all jobs together.
    arguments += ["--cores", str(cores or "all")] * bool(cores or not slurm)
    arguments += [*more, "--snakefile", str(SNAKEFILE)]
    # Not as --configfile, whose YAML Snakemake may run as a template.
    # Quoted as in a URL, because Snakemake would read the value as YAML.
    study = f"{LAUNCHED}={quote(bytes(plan.config.absolute()))}"
    try:
        with chdir(plan.results):
            from snakemake.cli import main  # only now, as it notes the folder that it starts in

            main([*arguments, "--directory", ".", "--config", study])
    except SystemExit as end:
        return end.code
    return 0


def _state(results: Path) -> int | None:
    report = results / layout.REPORT
    return report.stat().st_mtime_ns if report.exists() else None


def _explain(log: str, results: Path) -> str:
    if messages := re.findall(rf"^{ERROR_MARK}.*(?:\n  .*)*", log, re.MULTILINE):
        return "\n".join(dict.fromkeys(messages))
    if full := re.search(rf"\[Errno ({'|'.join(map(str, NO_ROOM))})\]", log):
        raise OSError(int(full[1]), os.strerror(int(full[1])), results)
    return "\n".join(log.splitlines()[-LAST_LINES:])
