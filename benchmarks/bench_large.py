"""Panels larger than memory: time and peak memory at two sizes, ten times apart.

python benchmarks/bench_large.py [CELLS]    It needs 25 GB of temporary space.
"""

import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import dask.array as da
import numpy as np
import xarray as xr

PERIODS, EFFECT = 240, 0.2
FIT = """
import sys, xarray, causalgrid
panel = xarray.open_dataset("panel.nc", chunks={chunks})
assert abs(causalgrid.estimate_ave(panel, "dose", "outcome").effect - {effect}) < 0.01
"""
CASES = {
    "`estimate_ave`, from NetCDF": ["-c", FIT.format(chunks=None, effect=EFFECT)],
    "the same, in a chunk for each period": ["-c", FIT.format(chunks={"time": 1}, effect=EFFECT)],
    "`causalgrid run`, to the report": ["-m", "causalgrid", "run", "config.yaml", "--cores", "2"],
}


def write_study(folder, cells):
    side = round(cells**0.5)
    rng, shape = da.random.default_rng(cells), (PERIODS, side, side)
    trend = np.linspace(-1, 1, PERIODS)[:, None, None]
    dose, noise = (trend + rng.standard_normal(shape, chunks=(4, -1, -1)) for _ in range(2))
    series = {"dose": dose, "outcome": EFFECT * dose + noise}
    metres = 1000.0 * np.arange(side)
    xr.Dataset(
        {name: (("time", "y", "x"), values) for name, values in series.items()},
        {"time": np.arange(PERIODS), "y": metres, "x": metres},
        {"crs": "EPSG:6933"},
    ).to_netcdf(folder / "panel.nc")
    analyses = "analyses: {main: {treatment: dose, outcome: outcome}}"
    (folder / "config.yaml").write_text(f"panel: {{path: panel.nc}}\n{analyses}\n")


def measure(folder, arguments):
    """Seconds, and the gigabytes of the largest process."""
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, *arguments], cwd=folder, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return time.perf_counter() - start, usage.ru_maxrss / 1e6


if __name__ == "__main__":
    cells = int(sys.argv[1]) if sys.argv[1:] else 2_000_000
    results = []
    for count in (cells // 10, cells):
        with TemporaryDirectory() as folder:
            write_study(Path(folder), count)
            results.append([measure(folder, arguments) for arguments in CASES.values()])
            page = Path(folder, "results/report.html").stat().st_size
            print(f"The page of {count:,} cells has {page / 1e6:.1f} MB.", flush=True)
    for case, small, large in zip(CASES, *results, strict=True):
        sizes = " | ".join(f"{seconds:.3g} s, {peak:.1f} GB" for seconds, peak in (small, large))
        print(f"| {case} | {sizes} | {large[0] / small[0]:.1f}x |")
