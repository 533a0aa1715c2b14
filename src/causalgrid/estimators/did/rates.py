"""A difference in differences in the rate of loss, for an outcome that is lost only once."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from causalgrid.errors import CausalgridError
from causalgrid.estimators.ave.poisson import MOST_STEPS, UNSETTLED, Baseline
from causalgrid.estimators.did.sample import Sample
from causalgrid.estimators.hazard import Rates

SETTLED = 1e-4  # log points


def of_rates(sample: Sample, fit_effect: Callable[[Sample], float]) -> Sample:
    """With Poisson's working outcome, at the factor which the method then finds again."""
    rates = Rates.of(sample.design)
    if rates.fault:
        raise CausalgridError(rates.fault.replace("No test: ", f"{sample.analysis.outcome}: "))
    baseline = Baseline.of(rates.design, "all")
    moved = last = 0.0
    for _ in range(2 * MOST_STEPS):
        linear = replace(sample, design=baseline.linear(), rates=rates)
        linear = linear.without(linear.weights == 0, "in cells that never lose any")
        step = fit_effect(linear) - baseline.slopes[0]
        if abs(step) < SETTLED:
            return linear
        # By the secant, as whole steps overshoot where losses are few.
        steepness = np.clip((last - step) / moved, 0.25, 10) if moved else 1
        slopes, moved, last = baseline.slopes.copy(), np.clip(step / steepness, -2, 2), step
        slopes[0] += moved
        baseline = replace(baseline, slopes=slopes)
    advice = "" if sample.analysis.method == "imputation" else " Or set 'method: imputation'."
    raise CausalgridError(UNSETTLED + advice)
