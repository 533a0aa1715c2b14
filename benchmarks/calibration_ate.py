"""Bias and coverage of the methods for observed confounders, and false alarms for heterogeneity.

python benchmarks/calibration_ate.py [TABLES]
"""

import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np

from causalgrid import compare_ate, estimate_cate
from causalgrid.parallel.threads import thread_count
from causalgrid.simulate.confounded import simulate_table

FIRST_SEED = 400_000
COVARIATES = ["c0", "c1", "c2", "c3"]
CASES = {
    "both models right": ("linear", {}),
    "the same, on the treated": ("linear", {"target": "treated"}),
    "outcome's model wrong": ("curved_outcome", {}),
    "treatment's model wrong": ("curved_propensity", {}),
    "spatial, as if independent": ("spatial", {}),
    "spatial, with `coordinates`": ("spatial", {"coordinates": ["east", "north"]}),
    "outcome curved, `lightgbm`": ("curved_outcome", {"learner": "lightgbm"}),
}
METHODS = ["regression", "ipw", "matching", "dml", "aipw"]


def errors(design, options, seed):
    thread_count.set(1)
    table = compare_ate(simulate_table(design, seed), "x", "y", COVARIATES, **options).table
    table = table.reindex(METHODS)
    covers = ((table["low"] <= 1) & (table["high"] >= 1)).where(table["low"].notna())
    return np.array([table["effect"] - 1, covers], float)


def heterogeneity(learner, seed):
    thread_count.set(1)
    fit = estimate_cate(simulate_table("linear", seed), "x", "y", COVARIATES, "t", learner)
    return fit.heterogeneity_p_value <= 0.05, np.mean(
        (fit.groups["low"] < 1) & (fit.groups["high"] > 1)
    )


if __name__ == "__main__":
    seeds = range(FIRST_SEED, FIRST_SEED + int(sys.argv[1] if sys.argv[1:] else 1000))
    print("| design | tables |", " | ".join(f"`{method}`" for method in METHODS), "|")
    with ProcessPoolExecutor() as pool:
        for name, (design, options) in CASES.items():
            some = seeds[: len(seeds) // (5 if "learner" in options else 1)]
            means = np.mean(
                [*pool.map(partial(errors, design, options), some, chunksize=10)], axis=0
            )
            cells = (
                f"{bias:+.3f}, {cover:.3f}".replace("+nan, nan", "").replace("nan", "none")
                for bias, cover in means.T
            )
            print(f"| {name} | {len(some):,} |", " | ".join(cells), "|", flush=True)
        alarms, covered = np.mean([*pool.map(partial(heterogeneity, "linear"), seeds)], axis=0)
        print(
            f"With one effect in all rows: heterogeneity {alarms:.3f}; fifths cover {covered:.3f}"
        )
