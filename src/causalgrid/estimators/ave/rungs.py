"""One rung of the ladder that fits each cell, with any learner."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import numpy as np
import pandas as pd

from causalgrid.arrays import Floats
from causalgrid.errors import CausalgridError
from causalgrid.estimators.ave.cells import Fits, Status
from causalgrid.estimators.ave.curve import (
    POINTS,
    Statistic,
    average_line,
    curve_frame,
    dose_range,
    multiplied,
    statistics,
)
from causalgrid.estimators.ave.dose_paths import DosePaths
from causalgrid.estimators.ave.guard import fit_guarded
from causalgrid.estimators.ave.lscm import MOST_FOR_PRODUCTS, fit_lscm, permuted_lines
from causalgrid.estimators.ave.nonlinear.basis import OUTERMOST, basis_of
from causalgrid.estimators.ave.nonlinear.curved import Curved
from causalgrid.estimators.ave.nonlinear.guarded import GuardedCurve, curves_weight
from causalgrid.estimators.ave.nonlinear.trial import tried_on
from causalgrid.estimators.ave.poisson import fit_multiplied
from causalgrid.estimators.ave.uncertainty import tested, widened
from causalgrid.estimators.design import Design
from causalgrid.estimators.hazard import Rates
from causalgrid.estimators.learners.learner import LINEAR, Learner
from causalgrid.inference.resampling import Resampling
from causalgrid.inference.result import TestResult, permutation_test
from causalgrid.parallel.threads import one_blas_thread
from causalgrid.results import AreaEffect

Rung = Literal["lscm", "guarded", "across_cells"]
Contrast = tuple[float, float]

DESCRIPTIONS = {
    "across_cells": "within periods; assumes a confounder that is constant over space",
    "lscm": "within cells (Christiansen et al., 2022); assumes exchangeable periods",
    "guarded": "within cells, net of what they share over time",
}
NO_CURVE = (
    "A treatment that stays on is compared with untreated cells, in which no learner can see its "
    "curve, so this rung is linear."
)
CONTRAST = 0.1, 0.9
# The doses' quantiles of a larger panel are those of a sample of its cells.
MOST_DOSES = 2**22


@dataclass(frozen=True)
class Fitted:
    """A rung's fits, and the means to draw and test its curve."""

    design: Design
    rung: Rung
    resampling: Resampling
    fits: Fits
    learner: str = LINEAR.name
    contrast: Contrast | None = None
    curved: Curved | GuardedCurve | None = None
    note: str = ""
    linear: Design | None = None  # for Poisson, the working design that was fitted
    rates: Rates | None = None  # for an outcome that is lost only once

    def area_effect(self) -> AreaEffect | None:
        if not self.rates or np.isnan(self.fits.effect):
            return None
        fits, further = self.fits, self.design.terms[1:]
        slopes = np.array([fits.effect, *(fits.sums[term,].effect for term in further)])
        cells = np.isin(fits.cells["status"], [Status.USED, Status.ALL_ZERO])
        return self.rates.area_effect(slopes, fits.test.ci(self.resampling.alternative), cells)

    def curve(self) -> pd.DataFrame:
        if self.curved:
            return self.curved.curve()
        doses = np.linspace(*(self.contrast or dose_range(self.fits)), POINTS)
        line = average_line(self.design, self.fits, self.rung == "guarded", doses)
        frame = curve_frame(self.fits, doses, *line)
        return frame if self.linear is None else multiplied(frame, self.fits, self.design)

    def test(self, statistic: Statistic, frame: pd.DataFrame) -> TestResult:
        """Compare a function of the curve with the same function of each curve under no effect."""
        if self.curved:
            return self.curved.test(statistic, frame)
        doses, fits = frame["dose"].to_numpy(), self.fits
        if self.rung == "guarded":
            # The guard's null is of slopes, which turn the curve about the mean dose.
            assert fits.test.null is not None
            centre, slopes = fits.shares @ fits.cells["mean_dose"], fits.test.null
            levels = frame["ave"].iloc[0] + fits.effect * (centre - doses[0]) - centre * slopes
        else:
            design, orders = _as_permuted(self.design, self.rung, self.resampling)
            levels, slopes = permuted_lines(design, fits.cells, orders)
        lines = (levels[:, None] + np.outer(slopes, doses))[~np.isnan(slopes)]
        draws = statistics(statistic, doses, lines)
        return permutation_test(
            float(statistic(frame[["dose", "ave"]])), draws, np.zeros(len(draws))
        )


def fit_rung(
    design: Design,
    rung: Rung,
    resampling: Resampling,
    learner: Learner = LINEAR,
    contrast: Contrast | None = None,
    in_full: bool = False,
) -> Fitted:
    """On a screened design. Only `in_full` does it include an event study."""
    if learner.own is not None and (design.terms or design.family == "poisson"):
        raise CausalgridError(
            "A list of lags, 'spillover_km' and 'family: poisson' need 'learner: linear'."
        )
    # A curve is fitted in levels. A lasting treatment has none, and is where levels mislead.
    if design.at_risk and rung == "guarded" and (not learner.own or DosePaths.of(design).lasting):
        fitted = _fit_rates(Rates.of(design), resampling, contrast, in_full)
        return replace(fitted, note=f"{fitted.note} {NO_CURVE}".strip()) if learner.own else fitted
    with one_blas_thread():
        fit_line = partial(_fit_line, rung, resampling, in_full)
        if design.family == "poisson":
            linear, fits = fit_multiplied(design, rung == "guarded", fit_line)
            return Fitted(design, rung, resampling, fits, contrast=contrast, linear=linear)
        line = Fitted(design, rung, resampling, fit_line(design), learner.name, contrast)
        if learner.own is None:
            return line
        sample = design.sample(MOST_DOSES, among=line.fits.shares > 0)
        learner = tried_on(learner, sample)
        basis = basis_of(sample, learner.knots, rung == "guarded")
        # Through two doses, and with nothing else in the fit, every curve is a line.
        if learner.own is None or not len(basis.has_dose):
            return line
        weight = curves_weight(design, line.fits) if rung == "guarded" else 1
        if not weight:
            return replace(line, learner=LINEAR.name, note=NO_CURVE)
        if len(design.steps) > MOST_FOR_PRODUCTS:
            raise CausalgridError(
                f"A learner other than 'linear' is for at most {MOST_FOR_PRODUCTS:,} periods, and "
                f"there are {len(design.steps):,}. Use a longer step."
            )
        seen = sample.treatment[sample.series.complete()]
        doses = _doses(seen, line.fits, contrast)
        curved: Curved | GuardedCurve
        if rung == "guarded":
            curved = GuardedCurve(
                design, line.fits, fit_line, basis, doses, seen, learner, resampling, weight
            )
        else:
            curved = Curved(design, line.fits.shares, basis, doses, learner, resampling)
        contrast = float(doses[-2]), float(doses[-1])
        note = f"As the treatment nearly stays on, a line has {1 - weight:.0%} of the weight."
        note = note if weight < 0.995 else ""
        return replace(line, fits=curved.fits(), contrast=contrast, curved=curved, note=note)


def _fit_rates(
    rates: Rates, resampling: Resampling, contrast: Contrast | None, in_full: bool
) -> Fitted:
    fitted = fit_rung(rates.design, "guarded", resampling, LINEAR, contrast, in_full)
    fits = tested(fitted.fits, rates.fault) if rates.fault else fitted.fits
    if fits.margins and rates.unevenness:
        other = fit_rung(rates.if_uneven(rates.unevenness), "guarded", resampling).fits
        shift = np.nan_to_num(abs(other.effect - fits.effect))
        fits = widened(fits, 1 + shift / (fits.margins.half_width or np.inf))
    return replace(fitted, fits=fits, note=rates.sentence, rates=rates)


def _fit_line(rung: Rung, resampling: Resampling, in_full: bool, design: Design) -> Fits:
    if rung == "guarded":
        fits = fit_guarded(design, in_full)
        return fits if resampling.permutations else tested(fits, "No test was asked for.")
    return fit_lscm(*_as_permuted(design, rung, resampling))


def _as_permuted(design: Design, rung: Rung, resampling: Resampling) -> tuple[Design, np.ndarray]:
    if rung == "across_cells":
        return design.swapped(), resampling.cell_orders(design.places)
    return design, resampling.period_orders(len(design.steps))


def _doses(seen: Floats, fits: Fits, contrast: Contrast | None) -> Floats:
    """Those of the curve, and then the two ends of the contrast."""
    lowest, highest = dose_range(fits)
    if contrast and (contrast[0] < lowest or contrast[1] > highest):
        raise CausalgridError(
            f"The contrast {contrast[0]:g} to {contrast[1]:g} goes beyond the doses of the cells "
            f"used, {lowest:g} to {highest:g}, where no curve is known. Keep it within them."
        )
    span = contrast
    if span is None or contrast is None:
        first, low, high, last = np.quantile(seen, [OUTERMOST, *CONTRAST, 1 - OUTERMOST])
        span, contrast = ((first, last), (low, high)) if low < high else [(lowest, highest)] * 2
    return np.array([*np.linspace(*span, POINTS), *contrast])
