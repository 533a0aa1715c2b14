"""False alarms of the estimators on rows, where few of 30 clusters are treated.

python benchmarks/calibration_clusters.py [TABLES]
"""

import sys

import numpy as np
import pandas as pd

from causalgrid import compare_ate, estimate_front_door, estimate_iv

CLUSTERS, ROWS, FIRST_SEED = 30, 15, 500_000
COVARIATES = ["c0", "c1"]
# The number of treated clusters, their noise against the others', and the s.d. of log sizes.
CASES = {
    "2": (2, 1, 0),
    "3": (3, 1, 0),
    "3, with twice the noise": (3, 2, 0),
    "4, with lognormal sizes": (4, 1, 1),
    "15": (15, 1, 0),
}


def p_values(seed, treated, noisier, unevenness):
    rng = np.random.default_rng(seed)
    sizes = np.maximum(3, ROWS * rng.lognormal(0, unevenness, CLUSTERS)).astype(int)
    village = np.repeat(np.arange(CLUSTERS), sizes)
    c0, c1, own, hidden, other = rng.standard_normal((5, len(village)))
    is_treated = village < treated
    noise = (0.7 * rng.standard_normal(CLUSTERS)[village] + own) * np.where(is_treated, noisier, 1)
    rows = pd.DataFrame({"village": village, "d": 1.0 * is_treated, "c0": c0, "c1": c1})
    rows = rows.assign(y=c0 + noise, x=2 * rows["d"] + hidden + noise / 2)
    rows = rows.assign(mediator=noise + hidden, later=noise + hidden + other)
    shared = {"cluster": "village"}
    return compare_ate(rows, "d", "y", COVARIATES, **shared).table["p_value"].to_dict() | {
        "iv": estimate_iv(rows, "x", "y", "d", COVARIATES, **shared).p_value,
        "front": estimate_front_door(rows, "d", "later", "mediator", COVARIATES, **shared).p_value,
    }


if __name__ == "__main__":
    seeds = range(FIRST_SEED, FIRST_SEED + int(sys.argv[1] if sys.argv[1:] else 400))
    print("| treated clusters | get a test | false alarms |\n| --- | --- | --- |")
    for name, case in CASES.items():
        found = pd.DataFrame([p_values(seed, *case) for seed in seeds], dtype=float)
        tested, alarms = found.notna().mean(), (found <= 0.05).sum() / found.notna().sum()
        ranges = (
            f"{tested.min():.2f} to {tested.max():.2f} | {alarms.min():.3f} to {alarms.max():.3f}"
        )
        print(f"| {name} | {ranges.replace('nan to nan', '')} |", flush=True)
