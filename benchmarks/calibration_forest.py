"""Level, bias and power of the headline on forest loss, with and without matching.

python benchmarks/calibration_forest.py [PANELS] [FIRST_SEED] [PATTERN]
"""

import re
import sys
from dataclasses import replace

import numpy as np

import causalgrid as cg
from causalgrid.simulate.forests import Forest, simulate_forest

HALVING = np.log(0.5)
PIXELS = {"side": 80, "pixels": 1, "park_side": 8}
REAL = {"rise": 3, "uneven": 0.8, "shocks": 0.4, "onsets": (6, 10, 14)}
REMOTE = Forest(
    side=32, pixels=11_000, patch=10, inside=0.01, outside=0.01, remoteness=0.8, shocks=0.3
)
STAGGERED = replace(REMOTE, onsets=(6, 10, 14))
CASES = {
    "pixels, 1% and 3%": (Forest(**PIXELS), {}),
    "pixels, 0.1% and 0.5%": (Forest(**PIXELS, inside=0.001, outside=0.005), {}),
    "pixels, 5% and 1%, rising": (Forest(**PIXELS, inside=0.05, outside=0.01, rise=2), {}),
    "pixels, uneven": (Forest(**PIXELS, **REAL), {}),
    "90 m, 2% and 5%": (Forest(side=40, pixels=9, inside=0.02, outside=0.05), {}),
    "300 m, 1% and 3%": (Forest(), {}),
    "300 m, 0.1% and 0.3%": (Forest(inside=0.001, outside=0.003), {}),
    "300 m, 1% and 5%, rising": (Forest(outside=0.05, rise=3), {}),
    "1 km in patches, uneven": (Forest(pixels=1100, patch=100, **REAL), {}),
    "10 km, 1% and 5%, rising": (Forest(pixels=110_000, outside=0.05, rise=3), {}),
    "10 km in patches, uneven": (Forest(pixels=110_000, patch=100, **REAL), {}),
    "`did`, pixels": (Forest(**PIXELS), {"did": True}),
    "`did`, 300 m, 1% and 5%, rising": (Forest(outside=0.05, rise=3), {"did": True}),
    "`did`, 10 km in patches, uneven": (Forest(pixels=110_000, patch=100, **REAL), {"did": True}),
    "remote parks": (REMOTE, {}),
    "remote parks, matched": (REMOTE, {"match": ["remoteness"]}),
    "remote parks, `time[remoteness]`": (REMOTE, {"fixed_effects": "time[remoteness]"}),
    "remote first, matched": (STAGGERED, {"match": ["remoteness"]}),
    "remote first, matched on loss too": (STAGGERED, {"match": ["remoteness", "loss"]}),
    "`did`, remote first": (STAGGERED, {"did": True}),
    "`did`, remote first, matched": (STAGGERED, {"did": True, "match": ["remoteness"]}),
    "300 m, 1% and 3%, in levels": (Forest(), {"family": "gaussian"}),
}


def measured(forest, keys, seeds):
    keys = dict(keys)
    estimate = cg.estimate_did if keys.pop("did", False) else cg.estimate_ave
    rows = []
    for seed in seeds:
        null = estimate(simulate_forest(forest, seed), "park", "loss", **keys)
        panel = simulate_forest(forest, seed, HALVING)
        fit = estimate(panel, "park", "loss", **keys)
        saved = -fit.area.hectares / (100 * panel.saved) if fit.area else np.nan
        rows.append([null.p_value, fit.p_value, fit.effect, *(fit.ci or (None, None)), saved])
    null, p_value, effect, low, high, saved = np.array(rows, float).T
    tested, alarms = ~np.isnan(p_value), np.mean(null[~np.isnan(null)] <= 0.05)
    if keys.get("family") == "gaussian":
        return [f"{tested.mean():.2f}", f"{alarms:.3f}", *[""] * 5]
    return [
        f"{tested.mean():.2f}",
        f"{alarms:.3f}",
        f"{np.mean(((low <= HALVING) & (high >= HALVING))[tested]):.3f}",
        f"{np.mean(effect[tested]) - HALVING:+.3f}",
        f"{np.nanmedian(high - low) / 2:.2f}",
        f"{np.mean(p_value <= 0.05):.2f}",
        f"{np.median(saved):.2f}",
    ]


if __name__ == "__main__":
    count, first, pattern = [*sys.argv[1:], *(200, 900_000, "")[len(sys.argv) - 1 :]]
    print("| case | tested | alarms | coverage | bias | half width | power | hectares |")
    print("| --- " * 8 + "|")
    for label, case in CASES.items():
        if re.search(pattern, label):
            seeds = range(int(first), int(first) + int(count))
            print(f"| {label} | {' | '.join(measured(*case, seeds))} |", flush=True)
