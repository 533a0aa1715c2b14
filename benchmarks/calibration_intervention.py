"""Coverage, bias and width of the kind `intervention`, where strikes and attacks answer each other.

python benchmarks/calibration_intervention.py [PANELS [FIRST_SEED]]
"""

import sys
from functools import lru_cache

import numpy as np
import pandas as pd

from causalgrid import estimate_intervention
from causalgrid.simulate.strikes import COVARIATES, StrikeWorld, fixed, scaled

FIRST_SEED, DURATIONS, COPIES = 900_000, [1, 3, 7], 100_000
FEWEST_TESTS = 30  # for a row's figures to be shown
TRUE = {"covariates": COVARIATES}
CONFIG = {"covariates": "town_km", "history": [1, 7], "time_spline": 3}
FIXED = TRUE | {"density": "usual"}
CASES = {
    "0.8 to 1.25 times": ({}, TRUE),
    "0.67 to 1.5 times": ({}, TRUE | {"scale": (0.67, 1.5)}),
    "0.55 to 1.8 times": ({}, TRUE | {"scale": (0.55, 1.8)}),
    "0.5 to 2 times": ({}, TRUE | {"scale": (0.5, 2)}),
    "a fixed density, 4 to 6 a period": ({}, FIXED | {"rate": (4, 6)}),
    "5 a period, shifted to the town; outcome there": (
        {},
        FIXED | {"rate": (5, 5), "towards": "town_km", "towards_km": 30, "outcome_zone": "in_town"},
    ),
    "0.7 to 1.4 times, in a town with its own bursts": (
        {"town_shape": 2},
        TRUE | {"scale": (0.7, 1.4), "zone": "in_town"},
    ),
    "with a config's defaults, and a trend": ({"fall": 0.7}, CONFIG),
    "the same, on 70 periods, with `history: 1`": (
        {"fall": 0.7, "periods": 70},
        CONFIG | {"history": 1},
    ),
    "with no effect": ({"effect": 0, "strikes": 8}, TRUE),
    "with no bursts": ({"burst_shape": np.inf}, TRUE),
    "with bursts as wild as Iraq's": ({"burst_shape": 0.6}, TRUE),
    "with lognormal bursts": ({"is_lognormal": True}, TRUE),
}


def true_effects(world, keys, copies=COPIES):
    """By duration, from running the world under both interventions."""
    if "rate" in keys:
        pull = np.exp(-world.town_km / keys.get("towards_km", np.inf))
        policies = map(fixed, keys["rate"], (world.usual_shares, world.usual_shares * pull))
    else:
        zone = world.in_town if "zone" in keys else 1
        policies = (scaled(scale, zone) for scale in keys.get("scale", (0.8, 1.25)))
    effects = world.true_effects(*policies, max(DURATIONS), copies)
    totals = (effects * (world.in_town if "outcome_zone" in keys else 1)).sum(axis=1)
    return {periods: totals[periods - 1] if world.effect else 0 for periods in DURATIONS}


@lru_cache(1)
def panels_of(world, seeds):
    return [world.panel(seed) for seed in seeds]


def fits_in(world, keys, seeds):
    return [
        estimate_intervention(panel, "strikes", "attacks", periods=DURATIONS, **keys)
        for panel in panels_of(world, seeds)
    ]


def figures(rows, truth):
    """Among the panels that got a test. The ideal width holds 95% of their errors."""
    tested = rows.dropna(subset="low")
    cells = [f"{rows['effective_periods'].median():.0f}", f"{len(tested) / len(rows):.0%}"]
    if len(tested) < FEWEST_TESTS:
        return [*cells, "", "", "", ""]
    errors, biases = tested["effect"] - truth, tested[["effect", "corrected"]].mean() - truth
    return [
        *cells,
        f"{((tested['low'] <= truth) & (truth <= tested['high'])).mean():.1%}",
        "{} ({})".format(*(f"{b / truth:+.0%}" if truth else f"{b:+.2f}" for b in biases)),
        f"{(tested['high'] - tested['low']).median() / (2 * errors.abs().quantile(0.95)):.2f}",
        f"{(tested['p_value'] <= 0.05).mean():.0%}",
    ]


if __name__ == "__main__":
    given = [int(text) for text in sys.argv[1:]]
    panels, first = [*given, *(400, FIRST_SEED)[len(given) :]]
    print(
        "| case | periods | effect | effective | tested | coverage | bias | width | significant |"
    )
    print("| --- " * 9 + "|")
    objections = {}
    for name, (traits, keys) in CASES.items():
        world = StrikeWorld(**traits)
        fits, truths = fits_in(world, keys, range(first, first + panels)), true_effects(world, keys)
        for periods, rows in pd.concat(fit.durations for fit in fits).groupby("periods"):
            label, truth = name if periods == 1 else "", truths[periods]
            cells = [label, str(periods), f"{truth:.1f}", *figures(rows, truth)]
            print(f"| {' | '.join(cells)} |", flush=True)
        objects = [{n: c.status != "pass" for n, c in fit.checks.items()} for fit in fits]
        objections[name] = pd.DataFrame(objects, dtype=float).mean()
    print("\nThe share of panels in which each check warns or fails:")
    print(pd.DataFrame(objections).T.round(2).to_string())
