"""Level, bias and width of the guard with a list of lags, with spillovers, and for counts.

python benchmarks/calibration_reach.py [PANELS] [FIRST_SEED] [PATTERN]
"""

import re
import sys
from dataclasses import replace
from functools import partial

import numpy as np

import causalgrid as cg
from causalgrid.simulate.counts import as_counts, simulate_answered_counts
from causalgrid.simulate.policies import simulate_listing, simulate_parks, simulate_policy
from causalgrid.simulate.reach import AROUND_KM, DELAYED, with_delays, with_spillover
from causalgrid.simulate.worlds import WORLDS, simulate_world

SMALL = {"side": 24, "periods": 20}


def world(name, binary=True, **changes):
    return partial(simulate_world, replace(WORLDS[name], **SMALL | changes), binary=binary)


DESIGNS = {
    "`plain`": world("plain"),
    "memory of 0.8": world("plain", memory=0.8),
    "the same, continuous": world("plain", binary=False, memory=0.8),
    "`uneven_trend`": world("uneven_trend"),
    "`everything`": world("everything", effect_sd=0),
    "`several_drivers`": world("several_drivers"),
    "`vanishing`": world("vanishing"),
    "`feedback_memory`": world("feedback_memory"),
    "a policy": partial(simulate_policy, "step"),
    "parks": simulate_parks,
    "listed after a bad period": simulate_listing,
}


def cases():
    """A label, the panels, the keys, and the truth of the effect and of each term."""
    for name, draw in DESIGNS.items():
        yield (
            f"lags, {name}",
            lambda seed, draw=draw: with_delays(draw(seed)),
            {"lag": [0, 1, 2]},
            [sum(DELAYED), *DELAYED],
        )
    for name, draw in DESIGNS.items():
        yield (
            f"spillover, {name}",
            lambda seed, draw=draw: with_spillover(draw(seed), 0.4, -0.4),
            {"spillover_km": AROUND_KM},
            [0, 0.4, -0.4],
        )
    for name, lasting in (("after a bad period", False), ("listed for good after one", True)):
        yield (
            f"counts, {name}",
            partial(simulate_answered_counts, effect=0.4, lasting=lasting),
            {"family": "poisson"},
            [0.4],
        )
    # The exponent of a long tail has no mean; and a treatment cannot answer a rate that is unseen.
    designs = DESIGNS | {"`everything`": world("everything", effect_sd=0, lognormal=False)}
    del designs["`feedback_memory`"], designs["listed after a bad period"]
    for name, draw in designs.items():
        yield f"counts, {name}", partial(counted, draw), {"family": "poisson"}, [0.4]
    for name, how in {"rare": {"mean": 0.1}, "as areas": {"is_area": True}}.items():
        yield (
            f"counts, `uneven_trend`, {name}",
            partial(counted, DESIGNS["`uneven_trend`"], **how),
            {"family": "poisson"},
            [0.4],
        )


def counted(draw, seed, **how):
    return as_counts(draw(seed), seed, 0.4, **how)


def measured(draw, keys, truth, seeds):
    rows = []
    for seed in seeds:
        fit = cg.estimate_ave(draw(seed), "treatment", "outcome", **keys)
        parts = fit.terms[["effect", "low", "high"]].to_numpy().tolist()
        rows.append([[fit.effect, *(fit.ci or (np.nan, np.nan))], *parts][: len(truth)])
    effect, low, high = np.moveaxis(np.array(rows) - np.array(truth)[:, None], -1, 0)
    if not (tested := ~np.isnan(low)).any():
        return ["0.00", "", f"{effect[:, 0].mean():+.3f}", "", "", "", ""]
    covered = np.sum((low <= 0) & (high >= 0), axis=0) / tested.sum(axis=0)
    bias, width = np.nanmean(effect, axis=0), np.nanmedian(high[:, 0] - low[:, 0]) / 2
    numbers = [f"{tested[:, 0].mean():.2f}", f"{covered[0]:.3f}", f"{bias[0]:+.3f}", f"{width:.2f}"]
    numbers.append(f"{width / (1.96 * np.nanstd(effect[:, 0])):.1f}")
    if len(truth) == 1:
        return [*numbers, "", ""]
    return [*numbers, f"{covered[1:].min():.3f}", f"{max(bias[1:], key=abs):+.3f}"]


if __name__ == "__main__":
    count, first, pattern = [*sys.argv[1:], *(200, 800_000, "")[len(sys.argv) - 1 :]]
    print(
        "| case | tested | coverage | bias | half width | over the least | terms: coverage | bias |"
    )
    print("| --- " * 8 + "|")
    for label, *case in cases():
        if re.search(pattern, label):
            seeds = range(int(first), int(first) + int(count))
            print(f"| {label} | {' | '.join(measured(*case, seeds))} |", flush=True)
