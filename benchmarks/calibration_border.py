"""Coverage and width of the border design's interval, on maps whose neighbours are alike.

python benchmarks/calibration_border.py [MAPS [FIRST_SEED]]
"""

import sys
import warnings

import numpy as np
import pandas as pd
from diff_diff import RegressionDiscontinuity

from causalgrid import estimate_border
from causalgrid.simulate.fields import gaussian_fields

SIDE, FIRST_SEED, EFFECT, SEGMENTS = 48, 700_000, 1.0, 16
CHECKED = 4  # the checks are made on one map in this many
CASES = {
    "independent noise": {"reach": 0},
    "noise smooth over 1 cell": {"reach": 1},
    "over 2 cells": {"reach": 2},
    "over 6 cells": {"reach": 6},
    "over 1 cell; a straight border along the grid": {"reach": 1, "shape": "straight"},
    "over 1 cell; a round park": {"reach": 1, "shape": "round"},
    "over 1 cell; segments' fixed effects": {"reach": 1, "fixed_effects": "segment"},
    "over 1 cell; straddling cells left out": {"reach": 1, "is_mixed": True, "donut": 0.45},
    "over 1 cell; straddling cells kept": {"reach": 1, "is_mixed": True},
    "each side its own noise, over 1 cell": {"reach": 1, "is_shared": False},
    "each side its own noise, over 2 cells": {"reach": 2, "is_shared": False},
    "each side its own noise, over 4 cells": {"reach": 4, "is_shared": False},
    "the same, for that border's own mean jump": {"reach": 4, "is_shared": False, "is_own": True},
}


def simulate_map(
    seed, reach, shape="wavy", is_shared=True, is_mixed=False, is_own=False, side=SIDE
):
    """A curved trend and a jump. Four fifths of the noise's variance is a smooth field."""
    rng = np.random.default_rng(seed)
    y, x = np.indices((side, side)).reshape(2, -1) - (side - 1) / 2
    along = np.linspace(-0.5, 0.5, 20 * side)
    if shape == "round":
        line = side / 3.3 * np.exp(2j * np.pi * along)
        is_treated = np.hypot(x, y) < side / 3.3
    else:
        sway = side / 12 if shape == "wavy" else 0
        line = sway * np.sin(9 * along) + 1j * side * along
        is_treated = x > sway * np.sin(9 * y / side)
    apart = np.abs((x + 1j * y)[:, None] - line)
    distance = np.where(is_treated, 1, -1) * apart.min(axis=1)
    # The fields wrap around, so they are cut from larger ones.
    fields = gaussian_fields(rng, (2, 2 * side, 2 * side), reach or 0.01)[:, :side, :side]
    one, other = fields.reshape(2, -1)
    if is_own:
        one = one - (one - other)[apart.argmin(axis=0)].mean()
    field = one if is_shared else np.where(is_treated, one, other)
    noise = 0.8**0.5 * field + 0.2**0.5 * rng.standard_normal(len(x))
    dose = np.clip(0.5 + distance, 0, 1) if is_mixed else is_treated
    outcome = np.sin(3 * distance / side) + EFFECT * dose + noise
    segment = apart.argmin(axis=1) * SEGMENTS // len(line)
    return pd.DataFrame({"x": x, "y": y, "distance": distance, "segment": segment, "out": outcome})


def fitted(seed, fixed_effects=(), donut=0, **world):
    """Our default, and the interval for independent rows at the same bandwidths."""
    frame = simulate_map(seed, **world)
    keys = {"fixed_effects": fixed_effects, "donut": donut, "coordinates": ["x", "y"]}
    fit = estimate_border(frame, "distance", "out", **keys)
    frame = frame[frame["distance"].abs() >= donut]
    dummies = pd.get_dummies(frame["segment"], prefix="s", drop_first=True, dtype=float)
    with warnings.catch_warnings(action="ignore"):
        plain = RegressionDiscontinuity(h=fit.bandwidth, b=fit.bias_bandwidth).fit(
            frame.join(dummies), "out", "distance", covariates=[*dummies] if fixed_effects else None
        )
    return fit, plain.conf_int


def is_doubted(fit):
    """The check of straddling cells goes by the grid alone, so it is left out."""
    return any(c.status != "pass" for name, c in fit.checks.items() if name != "straddling")


def coverage(intervals):
    """No interval counts as a miss."""
    low, high = np.array([one or (np.nan, np.nan) for one in intervals]).T
    return np.mean((low <= EFFECT) & (high >= EFFECT)), np.nanmean(high - low)


if __name__ == "__main__":
    given = [int(text) for text in sys.argv[1:]]
    maps, first = [*given, *(300, FIRST_SEED)[len(given) :]]
    print("| map | bias | independent errors | our default | ideal width | a check objects |")
    print("| --- " * 6 + "|")
    for name, case in CASES.items():
        fits, plain = zip(*(fitted(s, **case) for s in range(first, first + maps)), strict=True)
        ideal = 2 * np.quantile([abs(fit.bias_corrected - EFFECT) for fit in fits], 0.95)
        objects = [is_doubted(fit) for fit in fits[::CHECKED]]
        cells = [
            name,
            f"{np.mean([fit.effect for fit in fits]) - EFFECT:+.2f}",
            *("{:.1%} ({:.2f})".format(*coverage(one)) for one in (plain, [f.ci for f in fits])),
            f"{ideal:.2f}",
            f"{np.mean(objects):.0%}",
        ]
        print(f"| {' | '.join(cells)} |", flush=True)
