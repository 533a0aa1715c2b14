"""Each rung of a ladder, on panels that are simulated like the study's own."""

from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.special import ndtri

from causalgrid.analyses.ave.options import resampling_of, stand_in
from causalgrid.arrays import Floats
from causalgrid.config.analyses import Ave
from causalgrid.diagnostics.calibration import Calibration, Tests, calibrate
from causalgrid.diagnostics.residualised import MOST_VALUES
from causalgrid.errors import CausalgridError
from causalgrid.estimators.ave.lscm import lscm_tests
from causalgrid.estimators.ave.rungs import Rung, fit_rung
from causalgrid.estimators.ave.strategy import Assumption
from causalgrid.estimators.pooled import Pooled
from causalgrid.inference.resampling import Resampling
from causalgrid.inference.result import ALPHA, TestResult, Z
from causalgrid.parallel.overview import overview
from causalgrid.results import AveFit, Estimate


def calibrate_ladder(
    analysis: Ave, adjustments: list[bool], lscm: AveFit, guarded: AveFit, pooled: list[Estimate]
) -> Calibration:
    # A one-sided interval has an open end, and its other is that of a two-sided one at 90%.
    widening = 1 if analysis.alternative == "two-sided" else Z / ndtri(1 - ALPHA)
    widths = {
        one.method: 2 * widening * float(np.abs(np.subtract(one.ci, one.effect)).min())
        for one in (*pooled, lscm, guarded)
        if one.ci
    }
    run = partial(_calibrate, analysis, widths)
    if not guarded.rates:
        return run(guarded, adjustments, ["lscm", "guarded"])
    # The lower rungs stay in the outcome's own units.
    levels, rates = run(lscm, adjustments, ["lscm"]), run(guarded, [], ["guarded"])
    return replace(
        rates,
        false_alarms=levels.false_alarms | rates.false_alarms,
        least_effect=levels.least_effect | rates.least_effect,
    )


def _calibrate(
    analysis: Ave, widths: dict[str, float], fit: AveFit, adjustments: list[bool], rungs: list[Rung]
) -> Calibration:
    design, learner = fit.linear, stand_in(analysis, fit.is_curved)
    sample = design.sample(MOST_VALUES)
    # Cells whose treatment never varies play no part in these rungs, unless they are controls.
    doses = overview(sample.treatment)
    are_controls = fit.assumption is not Assumption.COMMON_FACTORS or bool(design.rings)
    cells = np.flatnonzero((doses.high > doses.low) | are_controls)
    varying = sample.in_cells(cells)
    varying = varying.with_series(varying.series.map(np.ascontiguousarray))

    def per_cell(rung: Rung, outcomes: list[Floats], draws: Resampling) -> list[TestResult | None]:
        outcomes = [outcome.take(cells, axis=1) for outcome in outcomes]
        if rung == "lscm" and not learner.own:
            with suppress(CausalgridError):
                return [*lscm_tests(varying, outcomes, draws.period_orders(len(varying.steps)))]
        tests: list[TestResult | None] = [None] * len(outcomes)
        for at, outcome in enumerate(outcomes):
            with suppress(CausalgridError):
                panel = replace(varying, outcome=outcome)
                tests[at] = fit_rung(panel, rung, draws, learner, fit.contrast).fits.test
        return tests

    def pooled(rung: Pooled, outcomes: list[Floats], draws: Resampling) -> list[TestResult]:
        return [rung.test(outcome, draws)[1] for outcome in outcomes]

    tests: dict[str, Tests] = {
        "adjusted" if adjust else "naive": partial(pooled, Pooled(sample, adjust))
        for adjust in adjustments
    }
    tests |= {rung: partial(per_cell, rung) for rung in rungs}
    return calibrate(sample, fit, tests, analysis.calibration, resampling_of(analysis), widths)
