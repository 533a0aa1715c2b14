"""Start-up, reruns and whole studies, each against its target."""

import shutil
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyfixest
import xarray as xr
from timing import CHECKOUT, apart, header, row, save_config, shown, time_command

from causalgrid.simulate.worlds import simulate_world

ANALYSIS = {"treatment": "treatment", "outcome": "outcome", "covariates": ["remoteness"]}
ONE_RULE = 'rule one:\n    output: touch("done")\n'


def best(*command, **options):
    return min(time_command(*command, **options)[0] for _ in range(7))


def against(case, ours, baseline, theirs, most):
    share = f"{ours / theirs:.2f}"
    share = share if ours <= most * theirs else f"**{share}**"
    row(case, shown(ours), f"{baseline}: {shown(theirs)}", share, f"{most:g}")


def write_panel(folder):
    rng = np.random.default_rng()
    panel = simulate_world("everything", rng.integers(2**31), 0.2, side=107)
    panel["remoteness"] = ("y", "x"), rng.random((107, 107))
    panel.assign_attrs(crs="EPSG:6933").to_netcdf(folder / "panel.nc")


def fixest_fits(folder):
    frame = xr.load_dataset(folder / "panel.nc").to_dataframe().reset_index()
    frame = frame.assign(cell=frame.groupby(["x", "y"]).ngroup())[["outcome", "treatment", "cell"]]
    lean = {"vcov": "iid", "lean": True, "copy_data": False, "store_data": False}
    for number in range(1000):
        if number == 1:
            start = time.perf_counter()
        pyfixest.feols("outcome ~ treatment | cell", frame, **lean)
    return time.perf_counter() - start


def papers_size(folder):
    apart(write_panel, folder)
    config = folder / "config.yaml"
    save_config(folder, panel="panel.nc", analyses={"main": ANALYSIS})
    one = time_command("causalgrid", "run", config)[0]
    case = "11,449 cells x 19, from a ready panel to the report"
    against(case, one, "999 PyFixest fits", apart(fixest_fits, folder), 1)

    shutil.rmtree(folder / "results")
    analyses = {f"a{n}": ANALYSIS | {"seed": n, "lag": n % 2} for n in range(20)}
    save_config(folder, panel="panel.nc", analyses=analyses)
    start, whole = time.time(), time_command("causalgrid", "run", config)[0]
    last = max(path.stat().st_mtime for path in folder.glob("results/analyses/*/summary.json"))
    against("twenty analyses of it, to the last summary", last - start, "that run", one, 5)
    row(
        "the same, to the report", shown(whole), f"that run: {shown(one)}", f"{whole / one:.2f}", ""
    )


def default_study(folder):
    config = folder / "config.yaml"
    time_command("causalgrid", "init", folder)
    row("the default study", shown(*time_command("causalgrid", "run", config)), "", "", "")
    (folder / "Snakefile").write_text(ONE_RULE)
    least = best("snakemake", "--cores", "1", cwd=folder)
    again = best("causalgrid", "run", config)
    against("its rerun, with nothing to do", again, "one rule", least, 1.5)
    again = best("snakemake", "--cores", "1", "--configfile", config, cwd=CHECKOUT)
    against("the same through Snakemake", again, "one rule", least, 1.5)
    for command in (["check", config], ["archive", config, "a.zip"], ["verify", "a.zip"]):
        measured = time_command("causalgrid", *command, cwd=folder)
        row(f"`causalgrid {command[0]}` of it", shown(*measured), "", "", "")


def whole_runs():
    header("case", "time", "baseline", "ratio", "target: at most")
    pandas = best("python", "-c", "import pandas")
    against("`causalgrid --help`", best("causalgrid", "--help"), "`import pandas`", pandas, 1)
    ours = best("python", "-c", "import causalgrid")
    against("`import causalgrid`", ours, "`import pandas`", pandas, 1)
    for study in (default_study, papers_size):
        with TemporaryDirectory() as folder:
            study(Path(folder))
