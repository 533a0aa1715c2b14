"""Matching, beside one guarded fit of the same cells, in processor seconds.

python benchmarks/matching.py
"""

import time

import numpy as np
import xarray as xr
from timing import header, row, shown

from causalgrid import estimate_ave
from causalgrid.estimators.matching.match import matched

TRAITS = ["elevation", "slope", "road_km", "cover"]


def land(cells, periods=20):
    rng, dims = np.random.default_rng(), ("time", "cell")
    traits = rng.standard_normal((len(TRAITS), cells))
    onset = np.where(traits[0] + rng.standard_normal(cells) > 1, rng.integers(6, 15, cells), 99)
    park = 1.0 * (np.arange(periods)[:, None] >= onset)
    variables = {"park": (dims, park), "outcome": (dims, rng.standard_normal(park.shape))}
    variables |= {name: ("cell", values) for name, values in zip(TRAITS, traits, strict=True)}
    north, east = 1000.0 * np.array(np.divmod(np.arange(cells), int(cells**0.5)))
    return xr.Dataset(
        variables, {"time": range(periods), "x": ("cell", east), "y": ("cell", north)}
    )


def seconds(call, *arguments, **keys):
    start = time.process_time()
    call(*arguments, **keys)
    return time.process_time() - start


if __name__ == "__main__":
    header("cells x 20", "one guarded fit", "the matching", "matching and its fit")
    keys = {"covariates": [*TRAITS, "outcome"], "buffer_km": 1}
    estimate_ave(land(1000), "park", "outcome", match=keys)
    for cells in 10_000, 1_000_000:
        roles = land(cells), "park", "outcome"
        times = seconds(estimate_ave, *roles), seconds(matched, *roles, keys, None)
        row(f"{cells:,}", *map(shown, (*times, seconds(estimate_ave, *roles, match=keys))))
