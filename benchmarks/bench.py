"""Every feature through Python, the command line and Snakemake, against its peers, on Linux.

python benchmarks/bench.py [CASE ...]    All of it needs 35 GB of temporary space.
"""

import logging
import shutil
import sys
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory

import cases_border
import cases_did
import cases_fits
import cases_land
import cases_prepare
import cases_rows
import numpy as np
from timing import apart, header, ratio, row, shown, time_call, time_command
from whole_runs import whole_runs

CASES = cases_prepare.CASES | cases_fits.CASES | cases_rows.CASES | cases_border.CASES
CASES |= cases_land.CASES | cases_did.CASES


def measure(case, size, folder):
    apart(case.write, folder, size, np.random.default_rng())
    config = folder / "config.yaml"
    runs = [shown(*time_command("causalgrid", "run", config))]
    shutil.rmtree(folder / "results")
    runs.append(shown(*time_command("snakemake", "--cores", "all", "--configfile", config)))
    shutil.rmtree(folder / "results")
    for name, contest in case.contests.items():
        how = case.load, folder, contest.repeats
        *ours, result = apart(time_call, contest.ours, *how)
        peers = {peer: apart(time_call, call, *how) for peer, call in contest.peers.items()}
        for peer, (*_, theirs) in peers.items():
            assert not contest.agree or contest.agree(result, theirs), (name, peer, result, theirs)
        peer = min(peers, key=lambda peer: peers[peer][0])
        against = f"{peer}: {shown(*peers[peer][:2])}", ratio(ours[0], peers[peer][0])
        row(name, case.sizes[size], *runs, shown(*ours), *against)
        runs = ["the same run"] * 2


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    logging.disable()
    chosen = sys.argv[1:] or ["runs", *CASES]
    with TemporaryDirectory() as folder:
        # Numba compiles, and matplotlib lists the fonts, once for an install.
        time_command("causalgrid", "init", folder)
        time_command("causalgrid", "run", Path(folder, "config.yaml"))
    if "runs" in chosen:
        whole_runs()
    header("feature", "size", "command line", "Snakemake", "Python", "fastest peer", "ratio")
    for case in (CASES[name] for name in chosen if name != "runs"):
        for size in case.sizes:
            with TemporaryDirectory() as folder:
                measure(case, size, Path(folder))
