"""False alarms, coverage, bias and power of the guarded rung, with default settings.

python benchmarks/calibration.py [PANELS] [WORLD ...]
"""

import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import dask
import numpy as np
from real_panels import REAL_WORLDS
from threadpoolctl import threadpool_limits

from causalgrid import CausalgridError, estimate_ave
from causalgrid.simulate.policies import (
    PATHS,
    simulate_listing,
    simulate_parks,
    simulate_policy,
    simulate_provinces,
)
from causalgrid.simulate.worlds import WORLDS, simulate_world

EFFECT = 0.4
# Far from the seeds on which the guard's constants were chosen.
FIRST_SEED = 100_000
BY_PROVINCE = {"fixed_effects": ["province^time"]}


def listing(by, memory):
    return partial(simulate_listing, by=by, memory=memory)


# By world and dose: how to draw a panel, and the design that is stated.
CASES = {
    (world, dose): (partial(simulate_world, world, binary=dose == "binary"), {})
    for world in WORLDS
    for dose in ("binary", "continuous")
}
CASES |= {(world, "binary"): (draw, {}) for world, draw in REAL_WORLDS.items()}
CASES |= {(path, "lasting"): (partial(simulate_policy, path), {}) for path in PATHS}
CASES |= {
    ("parks", "lasting"): (simulate_parks, {}),
    ("listed_by_outcome", "lasting"): (listing("outcome", 0.5), {}),
    ("listed_with_memory", "lasting"): (listing("outcome", 0.9), {}),
    ("listed_once", "lasting"): (listing("once", 0.5), {}),
    ("listed_by_jump", "lasting"): (listing("jump", 0.5), {}),
    ("listed_by_shock", "lasting"): (listing("shock", 0.5), {}),
    ("provinces", "continuous"): (simulate_provinces, BY_PROVINCE),
    ("provinces", "lasting"): (partial(simulate_provinces, lasting=True), BY_PROVINCE),
}


def measure(panels, case):
    threadpool_limits(1)
    dask.config.set(scheduler="synchronous")
    (draw, design), rows = CASES[case], []
    for seed in range(FIRST_SEED, FIRST_SEED + panels):
        none, some = draw(seed=seed, effect=0), draw(seed=seed + panels, effect=EFFECT)
        try:
            null, planted = (
                estimate_ave(p, "treatment", "outcome", **design) for p in (none, some)
            )
        except CausalgridError:
            continue  # on a small map, a rare draw has no treatment to speak of
        if None in (null.ci, planted.ci):
            continue
        covers = planted.ci[0] <= EFFECT <= planted.ci[1]
        found = [fit.p_value <= 0.05 for fit in (null, planted)]
        rows.append([*found, covers, planted.effect - EFFECT, np.ptp(planted.ci) / 2])
    alarms, power, coverage, bias, _ = np.mean(rows, axis=0)
    half_width = np.median(rows, axis=0)[-1]
    numbers = f"{alarms:.3f} | {coverage:.3f} | {bias:+.3f} | {half_width:.3f} | {power:.2f}"
    return f"| `{case[0]}` | {case[1]} | {len(rows):,} | {numbers} |"


if __name__ == "__main__":
    panels, *chosen = sys.argv[1:] or ["1000"]
    cases = [case for case in CASES if case[0] in chosen or not chosen]
    print("| world | dose | panels | alarms | coverage | bias | half width | power |")
    print("| --- " * 8 + "|")
    with ProcessPoolExecutor() as pool:
        for line in pool.map(partial(measure, int(panels)), cases):
            print(line, flush=True)
