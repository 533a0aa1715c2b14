"""Level, bias and power of the headline on forest loss, with and without matching.

python benchmarks/calibration_forest.py [PANELS] [FIRST_SEED] [PATTERN]
"""

import logging
import re
import sys
from dataclasses import replace
from functools import cache, partial

import numpy as np
from real_panels import DATA

import causalgrid as cg
from causalgrid.simulate.forests import Forest, simulate_forest

HALVING = np.log(0.5)
PIXELS = {"side": 80, "pixels": 1, "park_side": 8}
REAL = {"rise": 3, "uneven": 0.8, "shocks": 0.4, "onsets": (6, 10, 14)}
REMOTE = Forest(
    side=32, pixels=11_000, patch=10, inside=0.01, outside=0.01, remoteness=0.8, shocks=0.3
)
STAGGERED = replace(REMOTE, onsets=(6, 10, 14))


@cache
def real_clip(km):
    hansen = DATA / "files/hansen"
    cover = {"path": f"{hansen}/*treecover2000*.tif"}
    loss = {"kind": "event_raster", "path": f"{hansen}/*lossyear*.tif", "mask": cover | {"min": 25}}
    return cg.build_panel(
        {
            "region": [-71.737, 18.632, -71.690, 18.687],
            "grid": {"cell_size_km": km},
            "time": {"start": 2001, "end": 2023, "step": "year"},
            "variables": {"loss": loss, "cover": {"kind": "raster", **cover}},
        }
    ).transpose("time", "cell")


def with_parks(km, seed, effect=0.0):
    """Real loss, whose rate is multiplied in made-up parks of half a km."""
    panel, rng = real_clip(km), np.random.default_rng(seed)
    places = np.column_stack([panel["x"], panel["y"]]) // 500
    block = np.unique(places, axis=0, return_inverse=True)[1]
    founded = np.where(rng.random(999) < 0.3, rng.integers(8, 17, 999), 99)[block]
    park = 1.0 * (np.arange(panel.sizes["time"])[:, None] >= founded)
    real = np.nan_to_num((panel["loss"] / panel["loss_at_risk"]).to_numpy())
    rates, first = real * np.exp(effect * park), panel["loss_at_risk"].to_numpy()[0]
    standing = first * np.cumprod(np.vstack([np.ones(len(first)), 1 - rates[:-1]]), axis=0)
    saved = np.nansum(first * (np.prod(1 - rates, axis=0) - np.prod(1 - real, axis=0)))
    new = {"loss": standing * rates, "loss_at_risk": standing}
    new = {name: panel[name].copy(data=values) for name, values in new.items()}
    return panel.assign(**new, park=(("time", "cell"), park)).assign_attrs(saved=saved)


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
if DATA.is_dir():
    CASES |= {
        "real loss, 100 m": (0.1, {}),
        "real loss, 250 m": (0.25, {}),
        "real loss, 250 m, matched": (0.25, {"match": ["cover", "loss"]}),
        "`did`, real loss, 250 m": (0.25, {"did": True}),
    }


def measured(forest, keys, seeds):
    keys = dict(keys)
    estimate = cg.estimate_did if keys.pop("did", False) else cg.estimate_ave
    draw, rows = partial(simulate_forest if isinstance(forest, Forest) else with_parks, forest), []
    for seed in seeds:
        null = estimate(draw(seed), "park", "loss", **keys)
        panel = draw(seed, HALVING)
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
        f"{np.nanmedian(saved):.2f}",
    ]


if __name__ == "__main__":
    logging.disable()
    count, first, pattern = [*sys.argv[1:], *(200, 900_000, "")[len(sys.argv) - 1 :]]
    print("| case | tested | alarms | coverage | bias | half width | power | hectares |")
    print("| --- " * 8 + "|")
    for label, case in CASES.items():
        if re.search(pattern, label):
            seeds = range(int(first), int(first) + int(count))
            print(f"| {label} | {' | '.join(measured(*case, seeds))} |", flush=True)
