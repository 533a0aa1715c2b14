"""The guarded estimator, which chooses its strategy from the panel unless the design states one."""

from dataclasses import replace

from scipy.special import ndtr

from causalgrid.arrays import ramp
from causalgrid.errors import CausalgridError
from causalgrid.estimators.ave import feedback
from causalgrid.estimators.ave.adoption import fit_adoption
from causalgrid.estimators.ave.blending import Part, blended
from causalgrid.estimators.ave.cells import Fits
from causalgrid.estimators.ave.dose_paths import DosePaths
from causalgrid.estimators.ave.imputation import FEWEST_CONTROLS, Adoption
from causalgrid.estimators.ave.static import FEEDBACK, fit_static, fit_within
from causalgrid.estimators.ave.strategy import Assumption, Strategy
from causalgrid.estimators.design import Design

# Imputation takes over as this share of the treated cells come to have untreated ones beside them,
# and as this share of all cells keep their first dose for a second period.
COMPARABLE, STAYING = (0.1, 0.3), (0.1, 0.2)
# A dose that drifts also needs this share of its sum to fall in periods that have controls.
COVERED = 0.05, 0.15
REASONS = {
    "stated": "The strategy was stated.",
    "lasting": (
        "The treatment changes for good or for one long spell, so it is compared with cells "
        "that have not changed yet."
    ),
    "no controls": (
        "The treatment changes about once in each cell, and hardly any stay as they were, so cells "
        "are compared by the size of their changes."
    ),
    "static": "The treatment keeps changing, and does not clearly follow earlier outcomes.",
    "feedback": (
        "The treatment follows earlier outcomes, so the fit conditions on the period before."
    ),
    "too short": (
        "The treatment follows earlier outcomes, but there are too few periods, or too little "
        "variation, to correct for that."
    ),
}


def fit_guarded(design: Design, with_event_study: bool = True) -> Fits:
    paths = DosePaths.of(design)
    if design.strategy != "auto":
        fits = _as_stated(design, paths, with_event_study)
        return replace(fits, reason=f"{REASONS['stated']} {fits.reason}".strip())
    parts, imputed = [], 0.0
    if paths.lasting > 0:
        adoption = Adoption(design, paths)
        imputed = float(ramp(adoption.comparable, *COMPARABLE) * ramp(adoption.staying, *STAYING))
        imputed *= max(paths.stepwise, ramp(adoption.covered, *COVERED))
        if imputed > 0:
            fits = fit_adoption(adoption, with_event_study)
            parts.append(Part(paths.lasting * imputed, _because(fits, "lasting")))
    if (by_size := paths.lasting * (1 - imputed) * paths.stepwise) > 0:
        parts.append(Part(by_size, _because(fit_within(design, paths), "no controls")))
    if (rest := 1 - sum(part.weight for part in parts)) > 1e-12:
        parts.append(Part(rest, _coming_and_going(design, paths)))
    return blended(parts)


def _as_stated(design: Design, paths: DosePaths, with_event_study: bool) -> Fits:
    strategy = Strategy(design.strategy)
    if strategy.imputes:
        if not (adoption := Adoption(design, paths)).comparable:
            raise CausalgridError(
                f"The treatment {design.treatment_name!r} never changes while {FEWEST_CONTROLS} "
                "other cells are still as they were. Include cells that stay untreated, or leave "
                "'strategy' out."
            )
        return fit_adoption(adoption, with_event_study)
    if not strategy.corrects_feedback:
        parts, z = fit_static(design, paths)
        return replace(blended(parts), screens={"feedback": float(2 * ndtr(-z))})
    if not feedback.has_room(design):
        raise CausalgridError(
            f"The strategy feedback needs {feedback.FEWEST_PERIODS + 1} periods in a row beyond "
            "the lag. Add periods, or leave 'strategy' out."
        )
    return feedback.fit_with_feedback(design, paths)


def _coming_and_going(design: Design, paths: DosePaths) -> Fits:
    static, z = fit_static(design, paths)
    weight, fits = float(ramp(z, *FEEDBACK)), blended(static)
    # The correction always removes the common factors.
    room = sum(part.weight for part in static if part.fits.assumption is Assumption.COMMON_FACTORS)
    if weight * room > 0 and feedback.has_room(design):
        weight *= room
        corrected = _because(feedback.fit_with_feedback(design, paths), "feedback")
        fits = blended([Part(1 - weight, _because(fits, "static")), Part(weight, corrected)])
    else:
        fits = _because(fits, "too short" if weight >= 0.5 else "static")
    return replace(fits, screens={"feedback": float(2 * ndtr(-z))} if fits.margins else {})


def _because(fits: Fits, reason: str) -> Fits:
    return replace(fits, reason=f"{REASONS[reason]} {fits.reason}".strip())
