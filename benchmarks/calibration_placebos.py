"""The guarded rung on real outcomes, under treatments that cannot have had an effect.

python benchmarks/calibration_placebos.py [DRAWS] [STUDY ...]
"""

import sys
from typing import NamedTuple

import numpy as np
import pandas as pd
from real_panels import DATA
from scipy.spatial.distance import pdist, squareform
from scipy.stats import t

from causalgrid import estimate_ave
from causalgrid.simulate.worlds import with_memory

FIRST_SEED = 100_000
# By name: the table, its id, and how a row gives the treatment and the outcome.
STUDIES = {
    "castle": ("studies/castle.csv", "state", lambda r: (r.post, r.l_homicide)),
    "cigar": ("studies/cigar.csv", "state", lambda r: (r.lprice, r.lsales)),
    "counties": ("studies/county_murders.csv.gz", "countyid", lambda r: (r.execs > 0, r.murdrate)),
    "growth": ("studies/djo.csv", "id", lambda r: (r.wtem, r.g)),
    "guns": ("studies/guns.csv", "state", lambda r: (r.law, r.lvio)),
    "roads": ("tables/fatalities.csv", "state", lambda r: (r.beertax, r.fatal / r["pop"])),
    "wages": ("studies/mpdta.csv", "county", lambda r: (r.post, r.lemp)),
}


class Row(NamedTuple):
    alarms: float
    clustered_alarms: float
    width: float  # the median, over that of two-way fixed effects clustered by cell


def balanced(name):
    """The treatment and the outcome as (period, cell), and the cells' places if there are any."""
    path, cell, columns = STUDIES[name]
    rows = pd.read_csv(DATA / path).set_index(["year", cell])
    x, y = (values.astype(float).unstack() for values in columns(rows))
    is_known = np.isfinite(x + y)
    is_known = is_known[is_known.any(axis=1)]
    at = is_known.index, is_known.columns[is_known.all()]
    places = rows.groupby(cell)[["lon", "lat"]].first().loc[at[1]] if "lon" in rows else None
    return x.loc[at].to_numpy(), y.loc[at].to_numpy(), places


def clustered(x, y):
    """Two-way fixed effects' estimate, and the half width of its interval."""
    x = x - x.mean(axis=0)
    x -= x.mean(axis=1, keepdims=True)
    y = y - y.mean(axis=1, keepdims=True)
    products, squares, cells = np.sum(x * y, axis=0), np.sum(x**2, axis=0), x.shape[1]
    effect = products.sum() / squares.sum()
    error = np.std(products - effect * squares, ddof=1) * cells**0.5 / squares.sum()
    return effect, t.isf(0.025, cells - 1) * error


def placebo_row(name, kind, draws):
    """`kind` is "shuffled", for other cells' treatments, or "smooth", for a field with memory."""
    real, y, places = balanced(name)
    periods, cells = np.indices(y.shape)
    table = {"time": 1900 + periods.ravel(), "cell": cells.ravel(), "outcome": y.ravel()}
    panel = pd.DataFrame(table).set_index(["time", "cell"]).to_xarray()
    if places is not None:
        panel = panel.assign_coords(x=("cell", places["lon"]), y=("cell", places["lat"]))
    if kind == "smooth":
        distances = pdist(places)
        sizes, patterns = np.linalg.eigh(np.exp(-2 * squareform(distances) / np.median(distances)))
        to_field = (patterns * np.sqrt(sizes.clip(0))).T
    found = []
    for seed in range(FIRST_SEED, FIRST_SEED + draws):
        rng = np.random.default_rng(seed)
        if kind == "smooth":
            x = with_memory(rng.standard_normal(y.shape) @ to_field, 0.8)
        else:
            x = rng.permutation(real, axis=1)
        fit = estimate_ave(panel.assign(dose=(("time", "cell"), x)), "dose", "outcome")
        low, high = fit.ci or (-np.inf, np.inf)
        effect, half_width = clustered(x, y)
        found.append([not low <= 0 <= high, abs(effect) > half_width, (high - low) / 2, half_width])
    ours, theirs = np.median(found, axis=0)[2:]
    return Row(*np.mean(found, axis=0)[:2], ours / theirs)


if __name__ == "__main__":
    draws, *chosen = sys.argv[1:] or ["400"]
    print("| study | placebo | alarms | clustered alarms | width |")
    print("| --- " * 5 + "|")
    for kind in ("shuffled", "smooth") if DATA.is_dir() else ():
        for name in chosen or STUDIES:
            if kind == "shuffled" or balanced(name)[2] is not None:
                row = placebo_row(name, kind, int(draws))
                print(
                    f"| {name} | {kind} | {row[0]:.3f} | {row[1]:.3f} | {row[2]:.2f} |", flush=True
                )
