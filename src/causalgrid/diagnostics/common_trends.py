"""Why the LSCM estimate and the guarded one differ, when they do."""

from dataclasses import replace

import numpy as np

from causalgrid.arrays import Floats, dot
from causalgrid.diagnostics.residualised import ResidualisedPanel
from causalgrid.errors import CausalgridError
from causalgrid.estimators.ave.common_factors import Shared
from causalgrid.estimators.ave.dose_paths import capped
from causalgrid.estimators.ave.lscm import fit_lscm
from causalgrid.estimators.design import Design
from causalgrid.estimators.series import Series
from causalgrid.inference.resampling import Resampling
from causalgrid.inference.result import ALPHA
from causalgrid.results import AveFit, Check, format_number, format_p

WEIGHTED = "weighted by variation"
PERIODS = "net of what moves the whole map"
UNEVENLY = "net of trends and hidden factors"
WHITENED = "net of the noise's memory"
CORRECTED, IMPUTED = "corrected for feedback", "against untreated cells"
CAUSES = {
    WEIGHTED: "cells whose treatment barely varies give wild slopes",
    UNEVENLY: "trends or shocks that hit some places more than others move both variables",
    WHITENED: "it rests on slow swings, in which the outcome drifts by itself",
    CORRECTED: "the treatment answers earlier outcomes",
    IMPUTED: "it takes all that changed since the treatment began for its effect",
}
# A series that correlates with time this much is said to rise or to fall.
TRENDING = 0.5


def common_trends_check(
    panel: ResidualisedPanel, lscm: AveFit, guarded: AveFit, period_means: Floats
) -> dict[str, Check]:
    """`period_means` are those of the treatment and the outcome."""
    assert guarded.ci
    path = {"the LSCM estimate": lscm.effect, **_steps(panel, guarded)}
    rows = [{"step": name, "effect": effect} for name, effect in path.items()]
    of_rate = " of the rate" if guarded.rates else ""
    unguarded = f"The LSCM estimate{of_rate} ({format_number(lscm.effect)})"
    if not guarded.ci[0] <= lscm.effect <= guarded.ci[1] or _only_lscm_rejects(lscm, guarded):
        moves = np.diff([*path.values()]) * np.sign(guarded.effect - lscm.effect)
        step = [*path][1 + moves.argmax()]
        cause = CAUSES.get(step) or _together(panel.design, period_means)
        if abs(guarded.effect - lscm.effect) < np.ptp(guarded.ci) / 8 < np.inf:
            cause = "its test assumes exchangeable periods and one effect in all cells"
        message = (
            f"{unguarded} should not be read as causal: {cause}{_backwards(panel)}; the guarded "
            f"rung leaves {format_number(guarded.effect)} (p-value {format_p(guarded.p_value)})."
        )
        return {"shared_course": Check("warn", message, rows)}
    return {"shared_course": Check("pass", f"{unguarded} agrees with the guarded one.", rows)}


def _only_lscm_rejects(lscm: AveFit, guarded: AveFit) -> bool:
    return (lscm.p_value or 1) <= ALPHA < (guarded.p_value or 0)


def _steps(panel: ResidualisedPanel, guarded: AveFit) -> dict[str, float]:
    design, shared = panel.design, panel.shared
    if guarded.strategy.imputes:
        return {IMPUTED: guarded.effect}

    def effect(effects: Series, columns: int) -> float:
        net = Shared(effects, shared.columns[:, :columns]).remove(design.series)
        weights = panel.used * capped(panel.used * net.x.squares) * design.cell_weights
        return float(weights @ dot(net.x.values, net.y.values) / (weights @ net.x.squares or 1))

    means = sum(name.startswith("mean of") for name in shared.names)
    steps = {
        WEIGHTED: effect(shared.period_effects.map(np.zeros_like), 0),
        PERIODS: effect(shared.period_effects, means),
        UNEVENLY: effect(shared.period_effects, len(shared.names)),
    }
    return steps | {CORRECTED if guarded.strategy.corrects_feedback else WHITENED: guarded.effect}


def _together(design: Design, period_means: Floats) -> str:
    centred = np.nan_to_num([*period_means, design.steps])
    centred -= centred.mean(axis=1, keepdims=True)
    x, y, time = (series / (np.linalg.norm(series) or 1) for series in centred)
    treatment, outcome = design.treatment_name, design.outcome_name
    verbs = ["rose" if series @ time > 0 else "fell" for series in (x, y)]
    if abs(y @ time) < TRENDING:
        return f"{treatment} and {outcome} move together over time across the whole map"
    if abs(x @ time) < TRENDING:
        return f"{outcome} {verbs[1]} over time across the whole map, with {treatment} in step"
    if verbs[0] == verbs[1]:
        return f"{treatment} and {outcome} both {verbs[0]} over time across the whole map"
    return f"{treatment} {verbs[0]} while {outcome} {verbs[1]} across the whole map"


def _backwards(panel: ResidualisedPanel) -> str:
    """A clause, if the LSCM estimator finds an effect of treatment that has yet to happen."""
    design = panel.design
    rows = design.rows_reaching(0, design.lag + 1)
    part = design.in_periods(rows)
    given = {f"dose {n}": design.treatment[rows + n] for n in range(design.lag + 1)}
    later = design.treatment[rows + design.lag + 1]
    part = replace(
        part, treatments={design.treatment_name: later}, covariates=part.covariates | given
    )
    try:
        fits = fit_lscm(part, Resampling(199, panel.seed).period_orders(len(rows)))
    except CausalgridError:
        return ""
    if (fits.test.p_value() or 1) > ALPHA / 2:
        return ""
    return (
        f", and by the same method next period's {design.treatment_name} would change this "
        f"period's {design.outcome_name} by {format_number(fits.effect)}, as if the treatment "
        "answered the outcome"
    )
