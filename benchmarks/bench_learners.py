"""Trees in every cell, against plain loops of LightGBM's and scikit-learn's regressors.

A loop's whole test is not run: its time is that of one pass, times the 1,000 passes of a test.
"""

from functools import partial

import numpy as np
from lightgbm import LGBMRegressor
from sklearn.ensemble import RandomForestRegressor
from timing import best_of, row

from causalgrid import estimate_ave
from causalgrid.simulate.worlds import CURVES, simulate_curve, simulate_world

SIDE, NULL_PANELS = 20, 8
DOSES = np.linspace(-1.5, 1.5, 21)
# Each loop has one thread, which is faster on so few rows than two.
BOOSTED = partial(LGBMRegressor, min_child_samples=3, min_data_in_bin=1, n_jobs=1, verbose=-1)
LOOPS = {
    "lightgbm": {
        "100 trees": BOOSTED,
        "10 trees": partial(BOOSTED, n_estimators=10, learning_rate=0.4, num_leaves=4),
    },
    "random_forest": {
        "100 trees": RandomForestRegressor,
        "10 trees": partial(RandomForestRegressor, 10),
    },
}


def loop(regressor, panel):
    x, y = (panel[name].values.reshape(panel.sizes["time"], -1).T for name in panel.data_vars)
    fits = (regressor().fit(dose[:, None], outcome) for dose, outcome in zip(x, y, strict=True))
    return np.mean([fit.predict(DOSES[:, None]) for fit in fits], axis=0)


def ours(learner, panel, **options):
    return estimate_ave(panel, "treatment", "outcome", learner=learner, guard=False, **options)


def error(curve):
    return f"error {np.std(curve - CURVES['bowl'](DOSES)):.3f}"


if __name__ == "__main__":
    seeds = np.random.default_rng().integers(2**31, size=NULL_PANELS)
    for periods in (19, 100):
        curved = simulate_curve(seeds[0], side=SIDE, periods=periods)
        nulls = [simulate_world("plain", seed, 0, SIDE, periods, binary=False) for seed in seeds]
        for learner, loops in LOOPS.items():
            span = DOSES[0], DOSES[-1]
            fits, fit = best_of(2, ours, learner, curved, permutations=0, contrast=span)
            test = np.mean([best_of(1, ours, learner, null)[0] for null in nulls])
            case = f"`{learner}`, {SIDE**2} cells x {periods}"
            for name, regressor in loops.items():
                seconds, curve = best_of(1, loop, regressor, curved)
                peer = f"loop, {name} ({error(curve)})"
                row(f"{case}: fits ({error(fit.curve['ave'])})", fits, peer, seconds)
                row(f"{case}: test", test, f"loop, {name}", 1000 * seconds)
