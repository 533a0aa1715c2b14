"""`causalgrid run`: Snakemake on the bundled workflow, with only what a user needs to see."""

import json
import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

from causalgrid import layout
from causalgrid.bundle import SLURM_PROFILE, SNAKEFILE
from causalgrid.errors import ERROR_MARK, CausalgridError
from causalgrid.plan import make_plan

LAST_LINES = 40


def launch(
    config: Path,
    out: Path | None,
    cores: int | None,
    snakemake_args: list[str],
    slurm: bool = False,
    scheduler: str | None = None,
) -> None:
    if slurm and not shutil.which("sbatch"):
        raise CausalgridError("--slurm needs `sbatch`. Run this on a cluster's login node.")
    plan = make_plan(config, out)
    plan.check_folder()
    try:
        plan.results.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise CausalgridError(f"{plan.results}: {error.strerror}. Give another --out.") from None
    # Not as --configfile, whose YAML Snakemake may run as a template.
    study = f"study={json.dumps(str(config.absolute()), ensure_ascii=False)}"
    command = [sys.executable, "-m", "snakemake", "--rerun-incomplete"]
    command += ["--profile", str(SLURM_PROFILE)] * slurm
    # Under Slurm, Snakemake takes `--cores` as the most for all jobs together.
    command += ["--cores", str(cores or "all")] * bool(cores or not slurm)
    command += [
        *snakemake_args,
        "--snakefile",
        str(SNAKEFILE),
        "--directory",
        ".",
        "--config",
        study,
    ]
    before, start = _state(plan.results), time.time()
    # Jobs report on standard output. Snakemake's own account is for those who pass it arguments.
    run = subprocess.run(
        command,
        cwd=plan.results,
        env=os.environ | ({"DASK_SCHEDULER_ADDRESS": scheduler} if scheduler else {}),
        stderr=None if snakemake_args else subprocess.PIPE,
        encoding="utf-8",
        errors="replace",
    )
    if run.returncode:
        earlier = f"\nWhat is in {plan.results} is from an earlier run." * bool(
            _state(plan.results)
        )
        # On a cluster, a job's message reaches only its log.
        logs = (path for path in plan.results.glob("logs/**/*.log") if path.stat().st_mtime > start)
        said = [path.read_text(encoding="utf-8") for path in logs] * slurm
        sys.exit((_explain("".join([*said, run.stderr or ""])) + earlier).strip() or run.returncode)
    after = _state(plan.results)
    # After a dry run, or a run of part of the workflow, the results may not be current.
    if after and not (snakemake_args and after == before):
        if after == before:
            print("Nothing to do: the results are up to date.")
        plan.print_results(plan.results)


def _state(results: Path) -> int | None:
    report = results / layout.REPORT
    return report.stat().st_mtime_ns if report.exists() else None


def _explain(log: str) -> str:
    if messages := re.findall(rf"^{ERROR_MARK}.*(?:\n  .*)*", log, re.MULTILINE):
        return "\n".join(dict.fromkeys(messages))
    return "\n".join(log.splitlines()[-LAST_LINES:])
