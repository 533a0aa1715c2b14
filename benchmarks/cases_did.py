"""Differences in differences on 20 periods and three cohorts, each with its event study.

R's did is a peer where `Rscript` has it. Only its fit is timed, and its memory is not measured.
"""

import shutil
import subprocess
import time
from functools import partial

import diff_diff
import pandas as pd
import xarray as xr
from timing import Case, Contest, Scaled, save_config, within

import causalgrid as cg
from causalgrid.simulate.rollouts import simulate_rollout

IN_R = """
rows <- data.table::fread(commandArgs(TRUE)[1])
rows$first <- as.numeric(rows$first)
library(did)
seconds <- system.time({
  fit <- att_gt("outcome", "time", "cell", "first", data = rows, bstrap = FALSE, cband = FALSE)
  effect <- aggte(fit, "simple")$overall.att
  aggte(fit, "dynamic")
})[["elapsed"]]
cat(format(effect, digits = 15), seconds)
"""


def write(folder, side, rng):
    panel = simulate_rollout(rng.integers(2**31), 0.5, side, 20)
    panel.to_netcdf(folder / "panel.nc")
    main = {"kind": "did", "treatment": "treated", "outcome": "outcome"}
    save_config(folder, panel="panel.nc", analyses={"main": main})
    first = panel["time"].where(panel["treated"] == 1).min("time").fillna(0).astype(int)
    rows = panel.assign(first=first).to_dataframe().reset_index()
    rows[["cell", "time", "first", "outcome"]].to_csv(folder / "rows.csv", index=False)


def load(folder):
    return xr.load_dataset(folder / "panel.nc"), pd.read_csv(folder / "rows.csv"), folder


def effect(data, **options):
    return cg.estimate_did(data[0], "treated", "outcome", **options).effect


def by_diff_diff(estimator, data):
    fit = estimator().fit(data[1], "outcome", "cell", "time", "first")
    fit.aggregate("event_study")
    return fit.overall_att


def by_r(data):
    start, command = time.perf_counter(), ["Rscript", "-e", IN_R, data[2] / "rows.csv"]
    found, seconds = map(float, subprocess.check_output(command, text=True).split())
    return Scaled(found, seconds / (time.perf_counter() - start))


def has_r():
    command = ["Rscript", "-e", "quit(status = !nzchar(system.file(package = 'did')))"]
    return shutil.which("Rscript") and subprocess.run(command).returncode == 0


PEERS = {"diff-diff": partial(by_diff_diff, diff_diff.CallawaySantAnna)}
PEERS |= {"R's did": by_r} if has_r() else {}
CASES = {
    "did": Case(
        {side: f"{side**2:,} cells x 20" for side in (24, 317)},
        write,
        load,
        {
            "`did`, spatial errors": Contest(effect, PEERS, within(1e-8)),
            "`did`, by cell": Contest(partial(effect, cluster="cell"), PEERS, within(1e-8)),
            "`did`, imputation, by cell": Contest(
                partial(effect, method="imputation", cluster="cell"),
                {"diff-diff": partial(by_diff_diff, diff_diff.ImputationDiD)},
                within(1e-6),
            ),
        },
    )
}
