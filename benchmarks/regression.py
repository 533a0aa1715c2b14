"""`estimate_regression` beside R's fixest and PyFixest, each on one thread, and from a large file.

python benchmarks/regression.py [peers] [streamed]

It needs Rscript with fixest on the PATH, as from conda-forge's r-fixest. `streamed` needs 16 GB of
temporary space.
"""

import os

os.environ |= dict.fromkeys(["RAYON_NUM_THREADS", "NUMBA_NUM_THREADS", "OMP_NUM_THREADS"], "1")

import subprocess
import sys
import warnings
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import dask.array as da
import numpy as np
import xarray as xr
from timing import apart, header, ratio, row, shown, time_call

from causalgrid import estimate_regression
from causalgrid.parallel.threads import thread_count

DIMS, ZONES, KM = ("cell", "time"), 16, 100
EFFECTS = ["cell", "zone^time"]
FITS = {
    "least squares": ("level", {"cluster": "cell"}),
    "Poisson": ("count", {"cluster": "cell", "family": "poisson"}),
    f"Conley, {KM} km": ("level", {"conley_km": KM}),
}
FIXEST = """
library(fixest); setFixest_nthreads(1); setFixest_notes(FALSE)
given <- commandArgs(TRUE); names <- strsplit(given[2], ",")[[1]]
values <- readBin(given[1], "double", file.size(given[1]) / 8)
d <- as.data.frame(matrix(values, ncol = length(names)))
names(d) <- names
for (name in c("cell", "time", "zone")) d[[name]] <- as.integer(d[[name]])
km <- as.numeric(given[4])
errors <- if (km == 0) ~cell else vcov_conley(~y, ~x, km, distance = "spherical")
fit <- if (given[3] == "count") fepois else feols
model <- as.formula(paste(given[3], "~ dose | cell + zone^time"))
times <- c()
while (length(times) < 7 && sum(times) < 4) {
  start <- Sys.time(); found <- coeftable(fit(model, d, vcov = errors))
  times <- c(times, as.numeric(Sys.time() - start, units = "secs"))
}
cat(sprintf("%.12g", c(min(times), found[1, 1:2])))
"""


def world(rng, cells, periods, missing):
    """On a lattice of 10 km, in zones that are blocks of it."""
    north, east = np.divmod(np.arange(cells), side := int(cells**0.5) + 1)
    zone = north * 4 // side * 4 + east * 4 // side
    shocks, levels = rng.normal(size=(ZONES, periods))[zone] / 2, rng.normal(size=(cells, 1))
    dose = rng.normal(size=(cells, periods)) + shocks + levels / 2
    signal = 0.2 * dose + shocks + levels
    values = {"dose": dose, "level": signal + rng.normal(size=dose.shape)}
    values["count"] = rng.poisson(np.exp(signal)).astype(float)
    gaps = rng.random(dose.shape) < missing
    variables = {name: (DIMS, np.where(gaps, np.nan, v)) for name, v in values.items()}
    coords = {"cell": np.arange(cells), "time": np.arange(periods)}
    coords |= {"x": ("cell", east * 0.09), "y": ("cell", north * 0.09)}
    return xr.Dataset(variables | {"zone": ("cell", zone)}, coords, {"crs": "EPSG:4326"})


def ours(outcome, keys, data):
    thread_count.set(1)
    fit = estimate_regression(
        data, "dose", outcome, fixed_effects=EFFECTS, coordinates=["x", "y"], **keys
    )
    return fit.effect, fit.standard_error


def by_pyfixest(outcome, frame):
    import pyfixest

    fit = pyfixest.fepois if outcome == "count" else pyfixest.feols
    lean = {"lean": True, "copy_data": False, "store_data": False}
    found = fit(f"{outcome} ~ dose | cell + zone^time", frame, vcov={"CRV1": "cell"}, **lean)
    return found.coef().iloc[0], found.se().iloc[0]


def by_fixest(outcome, km, frame):
    with TemporaryDirectory() as folder:
        frame.to_numpy(float).T.tofile(path := Path(folder, "rows"))
        Path(folder, "fit.R").write_text(FIXEST)
        command = ["Rscript", Path(folder, "fit.R"), path, ",".join(frame), outcome, str(km)]
        seconds, *found = map(float, subprocess.check_output(command).split())
    return seconds, 0, found


def warmed(call, data):
    """After a first call, so that neither imports nor Numba's compilation are timed."""
    call(data.isel(cell=slice(2000)) if isinstance(data, xr.Dataset) else data[:40_000])
    return data


def peers():
    header(
        "fit", "size", "a panel", "a DataFrame", "fixest", "PyFixest", "panel against the faster"
    )
    for cells, periods in (11_400, 19), (50_000, 100):
        for missing in 0, 0.1:
            panel = world(np.random.default_rng(), cells, periods, missing)
            frame = panel.to_dataframe().reset_index().dropna()
            for name, (outcome, keys) in FITS.items():
                calls = [
                    (partial(ours, outcome, keys), panel),
                    (partial(ours, outcome, keys), frame),
                ]
                calls += [] if "conley_km" in keys else [(partial(by_pyfixest, outcome), frame)]
                runs = [apart(time_call, call, partial(warmed, call), d, 3) for call, d in calls]
                runs.insert(2, by_fixest(outcome, keys.get("conley_km", 0), frame))
                for *_, (effect, error) in runs:
                    assert abs(effect - runs[2][2][0]) < 1e-6, (name, runs)
                    assert abs(error / runs[2][2][1] - 1) < 1e-3, (name, runs)
                times = [seconds for seconds, *_ in runs]
                size = f"{cells:,} x {periods}{', a tenth missing' if missing else ''}"
                row(
                    name,
                    size,
                    *[*map(shown, times), "has none"][:4],
                    ratio(times[0], min(times[2:])),
                )


def write_large(path, cells):
    rng, shape = da.random.default_rng(), (cells, 240)
    dose, noise = (rng.standard_normal(shape, chunks=(20_000, -1)) for _ in range(2))
    values = {"dose": (DIMS, dose), "level": (DIMS, 0.2 * dose + noise)}
    values["count"] = DIMS, da.floor(da.exp(values["level"][1])).astype("f4")
    values["zone"] = "cell", np.arange(cells) * ZONES // cells
    xr.Dataset(values, {"cell": np.arange(cells), "time": np.arange(240)}).to_netcdf(path)


def streamed():
    header("from a file", "size", "time and added memory", "reading it once")
    for cells in 200_000, 2_000_000:
        with TemporaryDirectory() as folder:
            apart(write_large, path := Path(folder, "panel.nc"), cells)

            def read(panel):
                return panel[["dose", "level"]].chunk(cell=20_000).sum().compute()

            once = apart(time_call, read, xr.open_dataset, path, 1)[0]
            for name, (outcome, keys) in [*[*FITS.items()][:2], ("default errors", ("level", {}))]:
                fit = partial(
                    estimate_regression,
                    treatment="dose",
                    outcome=outcome,
                    fixed_effects=EFFECTS,
                    **keys,
                )
                seconds, gigabytes, _ = apart(time_call, fit, xr.open_dataset, path, 1)
                row(name, f"{cells:,} x 240", shown(seconds, gigabytes), shown(once))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for part in (peers, streamed):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
