"""Each learner's false alarms, and its bias and coverage where the response is curved.

python benchmarks/calibration_learners.py [PANELS] [LEARNER ...]
"""

import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import dask
import numpy as np

from causalgrid import estimate_ave
from causalgrid.simulate.worlds import CURVES, simulate_curve, simulate_world

SIDE = 20
FIRST_SEED = 200_000
WORLDS = ["plain", "trend", "everything"]


def fit(panel, learner, **options):
    with dask.config.set(scheduler="synchronous"):
        return estimate_ave(panel, "treatment", "outcome", learner=learner, **options)


def level(learner, world, seed):
    none, one = (simulate_world(world, seed, effect, SIDE, binary=False) for effect in (0, 1))
    return fit(none, learner).p_value <= 0.05, fit(one, learner, permutations=0).effect


def papers_level(learner, seed):
    return fit(simulate_world("plain", seed, 0, SIDE, binary=False), learner, guard=False).p_value


def curved(learner, shape, periods, seed):
    """The error in the effect, whether its interval holds the truth, and the curves' errors."""
    panel = simulate_curve(seed, shape, "trend", SIDE, periods)
    found, truth = fit(panel, learner), CURVES[shape]
    low, high = found.contrast
    effect, curve = (truth(high) - truth(low)) / (high - low), found.curve
    span = tuple(curve["dose"].iloc[[0, -1]])
    line = fit(panel, "linear", permutations=0, contrast=span).curve
    errors = [np.std(c["ave"] - truth(c["dose"])) for c in (curve, line)]
    return found.effect - effect, found.ci[0] <= effect <= found.ci[1], *errors


if __name__ == "__main__":
    panels, *learners = sys.argv[1:] or ["400"]
    seeds = range(FIRST_SEED, FIRST_SEED + int(panels))
    learners = learners or ["spline", "random_forest", "lightgbm"]
    with ProcessPoolExecutor() as pool:
        print("| learner | world | rung | alarms | mean effect | its s.d. |")
        for learner in learners:
            for world in WORLDS:
                alarms, effects = np.transpose([*pool.map(partial(level, learner, world), seeds)])
                numbers = f"{alarms.mean():.3f} | {effects.mean():.3f} | {effects.std():.3f}"
                print(f"| `{learner}` | `{world}` | guarded | {numbers} |", flush=True)
            alarms = np.array([*pool.map(partial(papers_level, learner), seeds)]) <= 0.05
            print(f"| `{learner}` | `plain` | lscm | {alarms.mean():.3f} | | |", flush=True)
        print("| learner | response | periods | panels | bias | coverage | error against linear |")
        for learner in learners:
            for shape, periods in [("plateau", 19), *((shape, 100) for shape in CURVES)]:
                work = partial(curved, learner, shape, periods)
                some = seeds[: len(seeds) // (2 if periods == 19 else 20)]
                bias, covered, ours, line = np.mean([*pool.map(work, some)], axis=0)
                numbers = f"{len(some)} | {bias:+.3f} | {covered:.2f} | {ours / line:.2f}"
                print(f"| `{learner}` | {shape} | {periods} | {numbers} |", flush=True)
