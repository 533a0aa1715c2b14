"""One analysis: every rung of the ladder, and what stands beside it."""

from dataclasses import replace
from functools import partial

import pandas as pd
import xarray as xr

from causalgrid.analyses.ave.calibrating import calibrate_ladder
from causalgrid.analyses.ave.findings import Ladder
from causalgrid.analyses.ave.options import resampling_of, stand_in
from causalgrid.config.analyses import Ave
from causalgrid.config.learners import NAMES
from causalgrid.diagnostics.learner_choice import learner_checks
from causalgrid.diagnostics.placebos import placebo_check
from causalgrid.diagnostics.suite import overviews, run_checks
from causalgrid.errors import CausalgridError
from causalgrid.estimators.ave.cells import Fits, Slope
from causalgrid.estimators.ave.estimate import fit_ave, lscm_beside
from causalgrid.estimators.ave.groups import group_labels
from causalgrid.estimators.ave.nonlinear.cross_validation import cross_validate
from causalgrid.estimators.ave.nonlinear.trial import cell_learner
from causalgrid.estimators.ave.poisson import Baseline
from causalgrid.estimators.ave.reach import lags_and_leads, with_reach
from causalgrid.estimators.ave.rungs import Contrast, fit_rung
from causalgrid.estimators.ave.screening import screened
from causalgrid.estimators.design import Design, make_design
from causalgrid.estimators.pooled import estimate_pooled
from causalgrid.estimators.two_way import comparisons
from causalgrid.inference.resampling import Resampling
from causalgrid.parallel.resuming import each
from causalgrid.results import AveFit


def design_of(panel: xr.Dataset, analysis: Ave) -> tuple[Design, pd.Series | None]:
    """The analysis's data and groups, or the reason why nothing can be learnt from them."""
    roles = analysis.treatment, analysis.outcome, analysis.covariates
    stated = analysis.fixed_effects, analysis.cluster, analysis.strategy
    lags, leads = lags_and_leads(analysis.lag)
    family = analysis.family, analysis.exposure, analysis.at_risk
    design = make_design(panel, *roles, lags[0], analysis.weights, *stated, *family)
    design = screened(with_reach(design, lags, leads, analysis.spillover_km))
    return design, group_labels(panel, analysis.by, analysis.outcome) if analysis.by else None


def fit_cells(design: Design, labels: pd.Series | None, analysis: Ave) -> dict[str, AveFit]:
    """The rungs that take the learner. They are the part that several jobs can share."""
    how = resampling_of(analysis), cell_learner(analysis.learner), labels, analysis.contrast
    rungs = {"guarded": partial(fit_ave, design, "guarded"), "lscm": partial(lscm_beside, design)}
    return each({rung: partial(fit, *how, weights=analysis.weights) for rung, fit in rungs.items()})


def climb(panel: xr.Dataset, analysis: Ave) -> Ladder:
    design, labels = design_of(panel, analysis)
    guarded, lscm = fit_cells(design, labels, analysis).values()
    resampling, adjustments = (
        resampling_of(analysis),
        [False, True][: 1 + bool(analysis.covariates)],
    )
    rungs = [
        estimate_pooled(_for_pooling(design, adjust), adjust, resampling) for adjust in adjustments
    ]
    if analysis.constant_over == "space":
        rungs.append(fit_ave(design, "across_cells", resampling))
    calibration = None
    if guarded.ci and analysis.calibration != 0:
        calibration = calibrate_ladder(analysis, adjustments, lscm, guarded, rungs)
    beside = comparisons(guarded.design, guarded, analysis.conley_km)
    beside += [guarded.equal_weights] if guarded.equal_weights else []

    seen, learners = overviews(design), _learners(design, analysis, lscm)
    to_check = replace(guarded, panel=panel), analysis.seed
    checked = run_checks(*to_check) if guarded.rates else run_checks(*to_check, seen, lscm)
    checked.checks.update(learner_checks(lscm, guarded, learners))
    if analysis.placebos:
        fit = partial(_placebo, panel, analysis, guarded)
        checked.checks.update(placebo_check(analysis.placebos, fit))
    return Ladder([*rungs, lscm, guarded], seen, checked, beside, calibration, learners)


def quick_fit(design: Design, analysis: Ave, curved: bool, contrast: Contrast | None) -> Fits:
    """The guarded rung on other data than the analysis's own."""
    learner, resampling = stand_in(analysis, curved), Resampling(seed=analysis.seed)
    return fit_rung(design, "guarded", resampling, learner, contrast).fits


def _for_pooling(design: Design, adjust: bool) -> Design:
    if design.family != "poisson":
        return design
    return Baseline.of(
        replace(design, covariates=design.covariates if adjust else {}, weights=None), "none"
    ).linear()


def _placebo(panel: xr.Dataset, analysis: Ave, guarded: AveFit, name: str) -> Slope:
    design, _ = design_of(
        panel,
        analysis.model_copy(
            update={"outcome": name, "family": "auto"}
            | dict.fromkeys(["by", "exposure", "at_risk"])
        ),
    )
    fits = quick_fit(design, analysis, guarded.is_curved, analysis.contrast)
    return Slope(fits.effect, fits.test)


def _learners(design: Design, analysis: Ave, lscm: AveFit) -> pd.DataFrame | None:
    wanted = analysis.compare_learners
    if not (lscm.is_curved if wanted is None else wanted):
        return None
    specs = [analysis.learner if name == analysis.learner.name else name for name in NAMES]
    try:
        return cross_validate(design, [cell_learner(spec) for spec in specs], analysis.seed)
    except CausalgridError:
        if wanted:
            raise
        return None
