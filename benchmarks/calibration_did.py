"""The coverage of `estimate_did`, on simulated maps and on real outcomes: docs/did.md's tables.

python benchmarks/calibration_did.py [maps few real clusters bounds] [--runs N] [--seed FIRST]
"""

import argparse
from functools import partial

import numpy as np
import pandas as pd
import xarray as xr
from real_panels import DATA
from timing import header, row

import causalgrid as cg
from causalgrid.config.did import Did
from causalgrid.estimators.did.estimate import estimate_by
from causalgrid.estimators.did.sample import sample_of
from causalgrid.inference.result import Z
from causalgrid.parallel.threads import one_blas_thread
from causalgrid.simulate.rollouts import simulate_rollout

BY_CELL = Did(kind="did", treatment="treated", outcome="outcome", cluster=["cell"])
SMOOTH = {"noise_reach": 2, "adoption_reach": 2}
MAPS = {
    "independent cells": {},
    "smooth noise, scattered adoption": {"noise_reach": 2},
    "smooth noise, clustered adoption": SMOOTH,
    "both twice as smooth": {"noise_reach": 4, "adoption_reach": 4},
    "smooth, memory 0.9": SMOOTH | {"memory": 0.9},
    "smooth, 4 periods": SMOOTH | {"periods": 4, "cohorts": 2},
    "smooth, 2 periods": SMOOTH | {"periods": 2, "cohorts": 1},
    "smooth, 5% treated": SMOOTH | {"treated_share": 0.05},
    "smooth, all treated in the end": SMOOTH | {"treated_share": 1, "cohorts": 4},
}
SMALL = SMOOTH | {"side": 6, "periods": 15, "cohorts": 1}
FEW = {f"{count} of 36 treated": SMALL | {"treated_share": count / 36} for count in (1, 3, 6)}
# The file, its cell and period, and its outcome.
REAL = {
    "homicide, 50 states": ("castle.csv", "state", "year", "l_homicide"),
    "cigarette sales, 46 states": ("cigar.csv", "state", "year", "lsales"),
    "violent crime, 51 states": ("guns.csv", "state", "year", "lvio"),
    "teen employment, 500 counties": ("mpdta.csv", "county", "year", "lemp"),
    "violence, 376 cells": ("seasia.csv.gz", "cell_id", "year", "violence"),
    "rain, 376 cells": ("seasia.csv.gz", "cell_id", "year", "rain"),
}
COLUMNS = "covers", "by cell: covers", "width", "by cell: width", "band covers", "pre-trend alarms"


def judged(fit, truth):
    """Whether it covers, and half its width. With no test, there is no false claim."""
    if fit.ci is None:
        return np.nan, np.nan
    return fit.ci[0] <= truth <= fit.ci[1], (fit.ci[1] - fit.ci[0]) / 2


def study(name, panels, method):
    """The true effect is 0. Widths are multiples of what the estimates' own spread calls for."""
    found = []
    for panel in panels:
        fit = cg.estimate_did(panel, "treated", "outcome", method=method)
        plain = fit  # placebos are the same either way
        if fit.placebos is None:
            plain = estimate_by(method, sample_of(panel, BY_CELL), with_events=False)
        events, p_value = fit.event_study, fit.pre_trends_p_value
        misses = (events["simultaneous_low"] > 0) | (events["simultaneous_high"] < 0)
        alarm = np.nan if p_value is None else p_value <= 0.05
        found.append((fit.effect, *judged(fit, 0), *judged(plain, 0), not misses.any(), alarm))
    names = "effect", "covers", "half", "plain", "plain_half", "band", "alarm"
    found = pd.DataFrame(found, columns=names, dtype=float)
    needed, means = Z * np.sqrt(np.mean(found["effect"] ** 2)), found.mean()
    shares = {key: "no test" if np.isnan(mean) else f"{mean:.1%}" for key, mean in means.items()}
    widths = (f"{found[key].median() / needed:.2f}" for key in ("half", "plain_half"))
    untested = found["covers"].isna().sum()
    name += f" ({untested} with no test)" if untested else ""
    row(
        name,
        f"`{method}`",
        shares["covers"],
        shares["plain"],
        *widths,
        shares["band"],
        shares["alarm"],
    )


def simulated(worlds, methods, seeds):
    for name, options in worlds.items():
        for method in methods(options):
            study(name, (simulate_rollout(seed, 0, **options) for seed in seeds), method)


def on_maps(options):
    if options.get("treated_share") == 1:
        return ["imputation"]
    return ["callaway_santanna", *(["imputation", "synthetic"] if options == SMOOTH else [])]


def with_a_placebo_policy(panel, seed):
    """Two cells in five adopt in three cohorts; where cells have places, neighbours together."""
    rng, periods, cells = np.random.default_rng(seed), panel.sizes["time"], panel.sizes["cell"]
    readiness = rng.normal(size=cells)
    if "x" in panel.coords:
        places = np.column_stack([panel["x"], panel["y"]])
        apart = np.linalg.norm(places[:, None] - places, axis=-1)
        alike = np.exp(-apart / (0.5 * np.median(apart))) + 1e-9 * np.eye(cells)
        readiness = np.linalg.cholesky(alike) @ readiness
    onset = np.full(cells, periods)
    for cohort, members in enumerate(np.array_split(np.argsort(readiness)[: 2 * cells // 5], 3)):
        onset[members] = periods * (2 + cohort) // 5
    treated = np.arange(periods)[:, None] >= onset
    return panel.assign(treated=xr.Variable(("time", "cell"), treated.astype(float)))


def real(seeds):
    for name, (file, cell, time, outcome) in REAL.items():
        frame = pd.read_csv(DATA / "studies" / file).rename(columns={outcome: "outcome"})
        places = ["lon", "lat"] if "lon" in frame else []
        if "month" in frame:
            frame["year"] = frame["month"].str[:4].astype(int)
        frame = frame.groupby([cell, time, *places], as_index=False)["outcome"].mean()
        panel = cg.as_panel(frame, cell, time, *places)
        study(name, map(partial(with_a_placebo_policy, panel), seeds), "callaway_santanna")


def in_provinces(seed, count, adopters):
    """Provinces of uneven sizes have shocks of their own, and each adopts in another period."""
    rng, panel = np.random.default_rng(seed), simulate_rollout(seed, 0, 15, 12)
    province = np.sort(np.append(np.arange(count), rng.geometric(2 / count, 225 - count) % count))
    onset = rng.permutation(np.append(4 + np.arange(adopters) % 7, [12] * (count - adopters)))
    shocks = rng.normal(size=(12, count)).cumsum(axis=0)[:, province] / 2
    treated = panel["treated"].copy(data=np.arange(12)[:, None] >= onset[province])
    return panel.assign(
        treated=treated, outcome=panel["outcome"] + shocks, province=("cell", province)
    )


def clusters(seeds):
    header("design", "method", "covers", "1.96 standard errors: cover", "with no test")
    designs = {
        f"{adopters} of {count} provinces, by province": (
            partial(in_provinces, count=count, adopters=adopters),
            {"cluster": ["province"]},
        )
        for count, adopters in ((30, 4), (10, 5), (30, 15))
    }
    smooth = partial(simulate_rollout, effect=0, **SMOOTH)
    designs["smooth, Conley's at 60 km"] = smooth, {"cluster": [], "conley_km": 60}
    for name, (simulate, errors) in designs.items():
        for method in ("callaway_santanna", "imputation"):
            analysis = BY_CELL.model_copy(update=errors)
            fits = [estimate_by(method, sample_of(simulate(s), analysis), False) for s in seeds]
            tested = [fit for fit in fits if fit.ci]
            covered = [(judged(f, 0)[0], abs(f.effect) < Z * f.standard_error) for f in tested]
            shares = *np.mean(covered, axis=0), 1 - len(tested) / len(fits)
            row(name, f"`{method}`", *(f"{share:.1%}" for share in shares))


def bounds(seeds):
    """The treated drift steadily, so the truth is at the edge of what a multiple of 1 allows."""
    header("drift in each period", "parallel trends: covers", "bounds at 1: cover")
    for drift in (0.02, 0.1, 0.5):
        covered = []
        for seed in seeds:
            panel = simulate_rollout(seed, 0, periods=4, cohorts=1, **SMOOTH)
            adopts = panel["treated"].max("time")
            panel["treated"] = adopts * (panel["time"] >= 2003)
            panel["outcome"] += drift * adopts * panel["time"]
            fit = cg.estimate_did(panel, "treated", "outcome")
            covered.append([low <= 0 <= high for low, high in (fit.ci, fit.bounds.interval(1))])
        row(str(drift), *(f"{share:.1%}" for share in np.mean(covered, axis=0)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["maps", "few", "real", "clusters", "bounds"])
    parser.add_argument("--runs", type=int, default=300)
    parser.add_argument("--seed", type=int, default=100_000)
    given = parser.parse_args()
    seeds = range(given.seed, given.seed + given.runs)
    header("design", "method", *COLUMNS)
    with one_blas_thread():
        if "maps" in given.parts:
            simulated(MAPS, on_maps, seeds)
        if "few" in given.parts:
            simulated(FEW, lambda options: ["synthetic"], seeds)
        if "real" in given.parts and DATA.is_dir():
            real(seeds)
        if "clusters" in given.parts:
            clusters(seeds)
        if "bounds" in given.parts:
            bounds(seeds)
