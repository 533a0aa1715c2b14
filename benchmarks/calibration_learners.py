"""Each learner's false alarms, and its bias and coverage where the response is curved.

python benchmarks/calibration_learners.py [PANELS] [LEARNER ...]
"""

import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import product

import dask
import numpy as np

from causalgrid import estimate_ave
from causalgrid.simulate.worlds import CURVES, simulate_curve, simulate_world

SIDE = 20
FIRST_SEED = 200_000
WORLDS = ["plain", "trend", "everything"]
DOSES = {
    "normal": lambda dose, rng: dose,
    "skewed": lambda dose, rng: np.exp(0.6 * dose),
    "count": lambda dose, rng: 1.0 * rng.poisson(4 * np.exp(dose / 2)),
}
# Of the dose's distance from a threshold, in its standard deviations. The noise's is 1.
BREAKS = {"jump": lambda beyond: 1.0 * (beyond > 0), "kink": lambda beyond: 2 * beyond.clip(0)}
# The threshold's rank among the doses. The contrast ends at 0.1 and 0.9.
PLACES = {"anywhere": (0.03, 0.97), "near an end": (0.87, 0.93)}
SIZES = [(7, 19), (SIDE, 19), (SIDE, 100)]


def fit(panel, learner, **options):
    with dask.config.set(scheduler="synchronous"):
        return estimate_ave(panel, "treatment", "outcome", learner=learner, **options)


def depth(curve):
    return curve["ave"].iloc[[0, -1]].mean() - curve["ave"].iloc[10]


def level(learner, world, seed):
    """Whether the effect's and a statistic's tests raise an alarm, and the estimate of 1."""
    none, one = (simulate_world(world, seed, effect, SIDE, binary=False) for effect in (0, 1))
    found = fit(none, learner, statistic=depth, permutations=199)
    alarms = not found.ci[0] <= 0 <= found.ci[1], found.p_value <= 0.05
    return *alarms, fit(one, learner, permutations=0).effect


def papers_level(learner, seed):
    return fit(simulate_world("plain", seed, 0, SIDE, binary=False), learner, guard=False).p_value


def judged(found, truth):
    """The error in the effect, whether its interval holds the truth, and its half width."""
    ends = np.array(found.contrast)
    effect = np.diff(truth(ends)).item() / np.diff(ends).item()
    return found.effect - effect, found.ci[0] <= effect <= found.ci[1], np.ptp(found.ci) / 2


def curved(learner, shape, periods, seed):
    """As `judged`; whether the band holds the whole curve; and this curve's and a line's errors."""
    panel = simulate_curve(seed, shape, "trend", SIDE, periods)
    found, truth = fit(panel, learner), CURVES[shape]
    curve = found.curve
    span = tuple(curve["dose"].iloc[[0, -1]])
    line = fit(panel, "linear", permutations=0, contrast=span).curve
    errors = [np.std(c["ave"] - truth(c["dose"])) for c in (curve, line)]
    untreated = panel["outcome"] - truth(panel["treatment"])
    whole = truth(curve["dose"]) + float(untreated.mean())
    holds = whole.between(curve["simultaneous_low"], curve["simultaneous_high"]).all()
    return *judged(found, truth), holds, *errors


def broken(learner, shape, place, size, seed):
    """As `judged`, for each kind of dose in turn."""
    panel, rng = simulate_world("trend", seed, 0, *size, binary=False), np.random.default_rng(seed)
    dose = [*DOSES.values()][seed % len(DOSES)](panel["treatment"].to_numpy(), rng)
    threshold = np.quantile(dose, rng.uniform(*PLACES[place]))

    def truth(doses):
        return BREAKS[shape]((doses - threshold) / dose.std())

    changed = {
        "treatment": panel["treatment"].copy(data=dose),
        "outcome": panel["outcome"] + truth(dose),
    }
    return judged(fit(panel.assign(changed), learner), truth)


def print_levels(run, learner, seeds):
    for world in WORLDS:
        *alarms, effects = np.transpose([*run(partial(level, learner, world), seeds)])
        numbers = [*np.mean(alarms, axis=1), effects.mean(), effects.std()]
        print_row(learner, f"`{world}`", len(seeds), *numbers)


def print_curves(run, learner, seeds):
    for shape, periods in product(CURVES, (19, 100)):
        some = seeds[: len(seeds) // (1 if periods == 19 else 2)]
        *numbers, ours, line = np.mean([*run(partial(curved, learner, shape, periods), some)], 0)
        print_row(learner, shape, periods, len(some), *numbers, ours / line)


def print_breaks(run, learner, seeds):
    for shape, place, size in product(BREAKS, PLACES, SIZES):
        some = seeds[: len(seeds) // (1 if size[1] == 19 else 2)]
        numbers = np.mean([*run(partial(broken, learner, shape, place, size), some)], axis=0)
        print_row(learner, f"{shape} {place}", f"{size[0] ** 2} x {size[1]}", len(some), *numbers)


def print_row(learner, *values):
    texts = (f"{value:.3f}" if isinstance(value, float) else str(value) for value in values)
    print(f"| `{learner}` | {' | '.join(texts)} |", flush=True)


if __name__ == "__main__":
    panels, *learners = sys.argv[1:] or ["400"]
    seeds = range(FIRST_SEED, FIRST_SEED + int(panels))
    with ProcessPoolExecutor() as pool:
        for learner in learners or ["spline", "random_forest", "lightgbm"]:
            print("| learner | world | panels | alarms | of a statistic | mean effect | its s.d. |")
            print_levels(pool.map, learner, seeds)
            alarms = np.array([*pool.map(partial(papers_level, learner), seeds)]) <= 0.05
            print_row(learner, "`plain`, lscm", len(seeds), alarms.mean())
            print("| learner | response | periods | panels | bias | coverage | half width | band |")
            print_curves(pool.map, learner, seeds)
            print("| learner | response | size | panels | bias | coverage | half width |")
            print_breaks(pool.map, learner, seeds)
