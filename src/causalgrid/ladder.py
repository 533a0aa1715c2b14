"""One analysis: every rung of the ladder, what stands beside it, and how that is stored."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from causalgrid.arrays import Floats
from causalgrid.checks.basic import basic_checks
from causalgrid.checks.calibration import MOST_VALUES, Calibration, Interval, calibrate
from causalgrid.checks.learners import learner_checks
from causalgrid.config.learners import NAMES, Spline
from causalgrid.config.study import Analysis
from causalgrid.cross_section.pooled import Pooled, estimate_pooled
from causalgrid.design import Design, make_design
from causalgrid.errors import CausalgridError
from causalgrid.overview import overview_of
from causalgrid.resampling import Resampling
from causalgrid.results import AveFit, Check, Estimate
from causalgrid.resuming import each
from causalgrid.summary import Summary
from causalgrid.temporal.ave import fit_ave
from causalgrid.temporal.fixed_effects import two_way_fixed_effects
from causalgrid.temporal.groups import group_labels
from causalgrid.temporal.learners.choice import LINEAR, learner_of
from causalgrid.temporal.learners.comparison import cross_validate
from causalgrid.temporal.rungs import Rung, fit_rung
from causalgrid.temporal.screening import screened


@dataclass(frozen=True)
class Ladder:
    rungs: list[Estimate]
    lscm: AveFit
    guarded: AveFit
    comparisons: list[Estimate]
    checks: dict[str, Check]
    calibration: Calibration | None
    learners: pd.DataFrame | None


def design_of(panel: xr.Dataset, analysis: Analysis) -> tuple[Design, pd.Series | None]:
    """The analysis's data and groups, or the reason why nothing can be learnt from them."""
    roles = analysis.treatment, analysis.outcome, analysis.covariates
    design = screened(make_design(panel, *roles, analysis.lag, analysis.weights))
    return design, group_labels(panel, analysis.by, analysis.outcome) if analysis.by else None


def fit_cells(design: Design, labels: pd.Series | None, analysis: Analysis) -> dict[str, AveFit]:
    """The rungs that take the learner. They are the part that several jobs can share."""
    how = _resampling(analysis), learner_of(analysis.learner), labels, analysis.contrast
    rungs: list[Rung] = ["guarded", "lscm"]
    return each({rung: partial(fit_ave, design, rung, *how) for rung in rungs})


def climb(panel: xr.Dataset, analysis: Analysis) -> Ladder:
    design, labels = design_of(panel, analysis)
    guarded, lscm = fit_cells(design, labels, analysis).values()
    resampling, adjustments = _resampling(analysis), [False, True][: 1 + bool(analysis.covariates)]
    rungs = [estimate_pooled(design, adjust, resampling) for adjust in adjustments]
    if analysis.constant_over == "space":
        rungs.append(fit_ave(design, "across_cells", resampling))
    calibration = None
    if guarded.ci and analysis.calibration != 0:
        calibration = _calibration(design, analysis, adjustments, guarded)
    comparisons = two_way_fixed_effects(design, _lonlat(panel, design), analysis.conley_km)
    learners = _learners(design, analysis, lscm)
    checks = basic_checks(lscm, guarded) | learner_checks(lscm, guarded, learners)
    rungs += [lscm, guarded]
    return Ladder(rungs, lscm, guarded, comparisons, checks, calibration, learners)


def _resampling(analysis: Analysis) -> Resampling:
    options = {"permutations", "seed", "alternative", "period_block", "cell_block"}
    return Resampling(**analysis.model_dump(include=options))


def _learners(design: Design, analysis: Analysis, lscm: AveFit) -> pd.DataFrame | None:
    wanted = analysis.compare_learners
    if not (lscm.is_curved if wanted is None else wanted):
        return None
    specs = [analysis.learner if name == analysis.learner.name else name for name in NAMES]
    try:
        return cross_validate(design, [learner_of(spec) for spec in specs], analysis.seed)
    except CausalgridError:
        if wanted:
            raise
        return None


def _calibration(
    design: Design, analysis: Analysis, adjustments: list[bool], guarded: AveFit
) -> Calibration:
    # The spline stands in for trees, whose refits in every panel would take days.
    spec = analysis.learner if isinstance(analysis.learner, Spline) else "spline"
    learner = learner_of(spec) if guarded.is_curved else LINEAR

    def per_cell(rung: Rung, design: Design, resampling: Resampling) -> tuple[float, float] | None:
        return fit_rung(design, rung, resampling, learner, guarded.contrast).fits.verdict.ci()

    def pooled(rung: Pooled, design: Design, resampling: Resampling) -> tuple[float, float] | None:
        return rung.test(design.outcome, resampling)[1].ci()

    sample = design.sample(MOST_VALUES)
    intervals: dict[str, Interval] = {
        "adjusted" if adjust else "naive": partial(pooled, Pooled(sample, adjust))
        for adjust in adjustments
    }
    intervals |= {"lscm": partial(per_cell, "lscm"), "guarded": partial(per_cell, "guarded")}
    return calibrate(sample, guarded, intervals, analysis.calibration, _resampling(analysis))


def _lonlat(panel: xr.Dataset, design: Design) -> Floats | None:
    if "crs" not in panel.attrs or design.locations is None:
        return None
    from causalgrid.geodesy import CRS, LONLAT, project  # here, because many panels have no CRS

    x, y = design.places.T
    return np.column_stack(project(x, y, CRS(panel.attrs["crs"]), LONLAT))


def summarise(ladder: Ladder, panel: xr.Dataset, analysis: Analysis) -> Summary:
    guarded, calibration = ladder.guarded, ladder.calibration
    reasons = guarded.cells["reason"].value_counts(sort=False)
    about: dict[str, Any] = {
        "units": {name: panel[name].attrs.get("units", "") for name in analysis.variables()},
        "is_binary": overview_of(panel[analysis.treatment]).is_binary,
        "cells": len(guarded.cells),
        "cells_left_out": {reason: count for reason, count in reasons.items() if reason and count},
        "periods": panel.sizes["time"],
        "periods_used": guarded.periods_used,
        "strategy": guarded.strategy,
        "shared_regressors": guarded.shared,
        "learner": guarded.learner,
        "is_curved": guarded.is_curved,
        "contrast": guarded.contrast,
    }
    return Summary(
        analysis=analysis.model_dump(mode="json"),
        estimates={estimate.method: estimate for estimate in ladder.rungs},
        comparisons={estimate.method: estimate for estimate in ladder.comparisons},
        checks=ladder.checks,
        about=about,
        groups={
            fit.method: {"p_value": fit.groups_p_value, "rows": _rows(fit.groups)}
            for fit in (ladder.lscm, guarded)
            if fit.groups is not None
        },
        learners=[] if ladder.learners is None else _rows(ladder.learners),
        event_study=[] if guarded.event_study is None else _rows(guarded.event_study),
        calibration={
            key: getattr(calibration, key)
            for key in ("panels", "cells", "false_alarms", "least_effect")
            if calibration
        },
    )


def _rows(frame: pd.DataFrame) -> list[dict[str, Any]]:
    return frame.astype(object).where(frame.notna(), None).to_dict("records")


def details(ladder: Ladder) -> xr.Dataset:
    """What the figures need beyond the summary: each cell's fit, the curves, nulls and power."""
    arrays = {
        f"{estimate.method}_null": (f"{estimate.method}_draw", estimate.null)
        for estimate in ladder.rungs
        if estimate.null is not None
    }
    for fit in (ladder.lscm, ladder.guarded):
        cells = fit.cells.assign(reason=fit.cells["reason"].cat.codes)
        for dim, frame in (("cell", cells), (f"{fit.method}_point", fit.curve)):
            arrays |= {f"{fit.method}_{name}": (dim, frame[name].to_numpy()) for name in frame}
    if ladder.calibration:
        arrays["planted"] = "planted", ladder.calibration.effects
        arrays |= {f"{rung}_power": ("planted", p) for rung, p in ladder.calibration.power.items()}
    return xr.Dataset(arrays, attrs={"reasons": [*ladder.guarded.cells["reason"].cat.categories]})
